package fsys

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Spool is a temporary file without a name, so that not even a kill leaves it behind.
type Spool struct {
	File *os.File
	dir  string
}

// NewSpool creates a spool in TMPDIR.
func NewSpool() (*Spool, error) {
	s := &Spool{dir: os.TempDir()}
	var err error
	if s.File, err = createUnnamed(s.dir); err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

func createAndUnlink(dir string) (*os.File, error) {
	f, err := os.CreateTemp(dir, "hfpipe-spool-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Write appends to the spool. Its error says which directory failed.
func (s *Spool) Write(p []byte) (int, error) {
	n, err := s.File.Write(p)
	if err != nil {
		return n, s.explain(err)
	}
	return n, nil
}

// Close frees the spool.
func (s *Spool) Close() error { return s.File.Close() }

func (s *Spool) explain(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fault.Env("scratch", "cannot write a temporary file here: %w", err).At(s.dir).
		WithHint("set TMPDIR to a directory with room")
}

// Drain copies the spool to w, and gives its space back as it goes.
func (s *Spool) Drain(ctx context.Context, w io.Writer) error {
	buffer := make([]byte, 1<<20)
	for offset := int64(0); ctx.Err() == nil; {
		n, readErr := s.File.ReadAt(buffer, offset)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		s.release(offset, int64(n))
		if _, err := w.Write(buffer[:n]); err != nil || readErr != nil {
			return err
		}
		offset += int64(n)
	}
	return ctx.Err()
}
