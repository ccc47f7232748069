package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

var errDamaged = errors.New("the stored bundle is damaged")

// readObject passes an object to parse, and tells bad bytes, which are [errDamaged], from a failure to get them.
func (s *Store) readObject(ctx context.Context, key string, parse func(io.Reader) error) error {
	var w watcher
	r, err := w.open(ctx, func() (io.ReadCloser, error) { return s.objects.Open(ctx, key) })
	if err == nil {
		defer r.Close()
		err = parse(r)
	}
	return w.blame(ctx, err)
}

// asConflict turns [errDamaged] into the fault that says how to discard the bundle.
func (s *Store) asConflict(digest string, err error) error {
	if errors.Is(err, errDamaged) {
		return s.conflict(digest, err.Error())
	}
	return err
}

// watcher remembers the first failure of the store, whatever a parser makes of it.
// That must never be confused with bad bytes: a damaged bundle may be discarded.
type watcher struct{ failure atomic.Pointer[error] }

// open watches a download. One that its reader has cancelled is no failure of the store.
func (w *watcher) open(ctx context.Context, open func() (io.ReadCloser, error)) (io.ReadCloser, error) {
	note := func(err error) {
		if ctx.Err() == nil {
			w.failure.CompareAndSwap(nil, &err)
		}
	}
	r, err := open()
	if err == nil {
		return watchedReader{r, note}, nil
	}
	if fault.CodeOf(err) != conflictCode { // else it is not a regular file, which is damage
		note(err)
	}
	return nil, err
}

// blame returns the real cause of a parser's error.
func (w *watcher) blame(ctx context.Context, err error) error {
	switch failure := w.failure.Load(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case failure != nil:
		return *failure
	case fault.KindOf(err) == fault.Rejected:
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return err
}

type watchedReader struct {
	io.ReadCloser
	note func(error)
}

func (r watchedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		r.note(err)
	}
	return n, err
}
