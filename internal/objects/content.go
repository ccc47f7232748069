package objects

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const copyBufferBytes = 256 << 10

// Content is what a Put stores. The caller vouches for SHA256; a store may read Data more than once, and concurrently.
type Content struct {
	Data     io.ReaderAt
	Size     int64
	SHA256   string                  // bare hex
	Progress func(done, total int64) // may be nil; may be called concurrently
}

// Bytes returns data as content.
func Bytes(data []byte) Content {
	return Content{Data: bytes.NewReader(data), Size: int64(len(data)), SHA256: canonical.SHA256(data)}
}

// Reader returns the content from its start.
func (c Content) Reader() *io.SectionReader { return io.NewSectionReader(c.Data, 0, c.Size) }

// Report passes the bytes done so far to Progress, if there is one.
func (c Content) Report(done int64) {
	if c.Progress != nil {
		c.Progress(done, c.Size)
	}
}

// CopyMatching copies r to w, and reports whether it held exactly the content. It reads at most one byte too many.
func (c Content) CopyMatching(ctx context.Context, w io.Writer, r io.Reader) (bool, error) {
	hash := sha256.New()
	size, err := io.CopyBuffer(io.MultiWriter(w, hash, &progressWriter{ctx: ctx, content: c}), io.LimitReader(r, c.Size+1),
		make([]byte, min(c.Size+1, copyBufferBytes)))
	return size == c.Size && hex.EncodeToString(hash.Sum(nil)) == c.SHA256, err
}

// progressWriter reports progress, and ends a copy that was cancelled.
type progressWriter struct {
	ctx     context.Context
	content Content
	done    int64
}

func (m *progressWriter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	m.content.Report(m.done)
	return len(p), m.ctx.Err()
}

// Compare reads an object and fails with [ErrDiffers] unless it has the size and hash of want, whose Data is not used.
func Compare(ctx context.Context, s Store, key string, want Content) error {
	r, err := s.Open(ctx, key)
	if err != nil {
		return err
	}
	defer r.Close()
	same, err := want.CopyMatching(ctx, io.Discard, r)
	if err == nil && !same {
		return fault.Reject("store_conflict", "%w", ErrDiffers).At(s.URI(key))
	}
	return err
}

// Ensure puts c unless the key holds it already. Other bytes there stay, and fail with [ErrDiffers].
func Ensure(ctx context.Context, s Store, key string, c Content) error {
	err := s.Put(ctx, key, c)
	if errors.Is(err, ErrExists) {
		return Confirm(ctx, s, key, c)
	}
	return err
}

// ReadAll returns an object of at most limit bytes.
func ReadAll(ctx context.Context, s Store, key string, limit int64) ([]byte, error) {
	r, err := s.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fault.Reject("too_large", "the object is over its limit of %d bytes", limit).At(s.URI(key))
	}
	return data, nil
}
