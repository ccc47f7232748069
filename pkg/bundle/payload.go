package bundle

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"sync"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

const hintDamaged = "the bundle is damaged; fetch or build it again"

// payloadReader gives exactly the bytes that the manifest states, and hashes and copies them as they pass.
type payloadReader struct {
	in       io.Reader
	want     Summary
	hash     hash.Hash
	checksum []byte // if set, what hash must give in place of the SHA-256
	read     int64
	progress func(done, total int64)
	copyTo   io.Writer
	// withheld is the last byte. Even a reader that ignores a tar's end cannot miss that.
	withheld []byte
	err      error // the first failure to read or copy
}

func newPayloadReader(in io.Reader, want Summary, copyTo io.Writer, progress func(done, total int64)) *payloadReader {
	return &payloadReader{in: in, want: want, hash: sha256.New(), copyTo: copyTo, progress: progress}
}

func (m *Manifest) checkPayloadSize(size int64) error {
	if size == m.Summary.PayloadBytes {
		return nil
	}
	return fault.Reject("payload_size", "has %d bytes, but the manifest states %d", size, m.Summary.PayloadBytes).
		At(PayloadName).WithHint(hintDamaged)
}

func (r *payloadReader) Read(p []byte) (int, error) {
	n, err := r.readUnhashed(p)
	r.hash.Write(p[:n])
	return n, err
}

func (r *payloadReader) readUnhashed(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	left := r.want.PayloadBytes - r.read
	if left == 0 {
		return 0, io.EOF
	}
	n, err := r.in.Read(p[:min(int64(len(p)), left)])
	r.read += int64(n)
	if r.progress != nil {
		r.progress(r.read, r.want.PayloadBytes)
	}
	if err == io.EOF { //nolint:errorlint // only a bare EOF is an end
		err = nil
		if int64(n) < left {
			err = fault.Reject("truncated", "ends after %d of its %d bytes", r.read, r.want.PayloadBytes).At(PayloadName).WithHint(hintUpstream)
		}
	}
	if err == nil {
		err = r.pass(p[:n])
	}
	r.err = err
	return n, err
}

func (r *payloadReader) pass(data []byte) error {
	if r.copyTo == nil || len(data) == 0 {
		return nil
	}
	if r.read == r.want.PayloadBytes {
		data, r.withheld = data[:len(data)-1], []byte{data[len(data)-1]}
	}
	_, err := r.copyTo.Write(data)
	return err
}

// finish reads what is left and compares the digest.
func (r *payloadReader) finish() error {
	if r.checksum != nil {
		return r.finishByChecksum()
	}
	// SHA-256 sets the pace, so one buffer is hashed while the other is read and copied.
	size := min(1<<20, r.want.PayloadBytes-r.read)
	filling, hashed := make([]byte, size), make([]byte, size)
	var hashing sync.WaitGroup
	for r.err == nil && r.read < r.want.PayloadBytes {
		n, _ := r.readUnhashed(filling) // r.err has the error
		hashing.Wait()
		filling, hashed = hashed, filling
		data := hashed[:n]
		hashing.Go(func() { r.hash.Write(data) })
	}
	hashing.Wait()
	if r.err != nil {
		return r.err
	}
	if got := hex.EncodeToString(r.hash.Sum(nil)); got != r.want.PayloadSHA256 {
		return fault.Reject("payload_digest", "has the SHA-256 %s, but the manifest states %s", got, r.want.PayloadSHA256).
			At(PayloadName).WithHint(hintDamaged)
	}
	return nil
}

func (r *payloadReader) finishByChecksum() error {
	buffer := make([]byte, 128<<10) // memory sets the pace, so this stays in the processor's cache
	for r.err == nil && r.read < r.want.PayloadBytes {
		_, _ = r.Read(buffer) // r.err has the error
	}
	if r.err == nil && !bytes.Equal(r.hash.Sum(nil), r.checksum) {
		return fault.Reject("payload_digest", "differs from the payload that was built with this manifest").At(PayloadName).WithHint(hintDamaged)
	}
	return r.err
}

// release completes the copy.
func (r *payloadReader) release() (err error) {
	if r.copyTo != nil {
		_, err = r.copyTo.Write(r.withheld)
	}
	return err
}
