package bundle

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// copyFile checks the payload in f, and then writes the stream.
func (r *Reader) copyFile(ctx context.Context, w io.Writer, f *os.File, options ReadOptions) error {
	seen, err := newFingerprints()
	if err != nil {
		return err
	}
	if err := r.checkAndRewind(ctx, f, options, seen); err != nil {
		return err
	}
	r.used = true
	return writeStream(w, r.Manifest, func() error { return seen.copyUnchanged(ctx, w, f) })
}

// checkAndRewind leaves the Reader as if it were unused.
func (r *Reader) checkAndRewind(ctx context.Context, f *os.File, options ReadOptions, copyTo io.Writer) error {
	start, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	if err := r.read(ctx, options, copyTo, nil); err != nil {
		return err
	}
	r.used = false
	_, err = f.Seek(start, io.SeekStart)
	return err
}

// fingerprints remembers what is written to it, so that a second read can be held to the first.
// It uses GMAC, which is several times as fast as SHA-256, and as hard to fool while its key and its tags stay in this process.
type fingerprints struct {
	mac    cipher.AEAD
	pieces []fingerprint
}

type fingerprint struct {
	size int
	tag  [16]byte
}

func newFingerprints() (*fingerprints, error) {
	block, err := aes.NewCipher([]byte(rand.Text())[:24])
	if err != nil {
		return nil, err
	}
	mac, err := cipher.NewGCM(block)
	return &fingerprints{mac: mac}, err
}

func (f *fingerprints) of(piece []byte) fingerprint {
	return fingerprint{len(piece), [16]byte(f.mac.Seal(nil, make([]byte, f.mac.NonceSize()), nil, piece))}
}

func (f *fingerprints) Write(piece []byte) (int, error) {
	f.pieces = append(f.pieces, f.of(piece))
	return len(piece), nil
}

// copyUnchanged writes no piece that differs from the first read.
func (f *fingerprints) copyUnchanged(ctx context.Context, w io.Writer, payload io.Reader) error {
	var piece []byte
	for _, want := range f.pieces {
		piece = slices.Grow(piece[:0], want.size)[:want.size]
		n, err := io.ReadFull(payload, piece)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
			return fault.Env("io", "cannot read the input: %w", err)
		case f.of(piece[:n]) != want:
			return fault.Reject("payload_digest", "changed after it was checked").At(PayloadName).WithHint("stop what writes there, and run again")
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}
