package store

import (
	"context"
	"errors"
	"io"

	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// GetOptions adjusts [Store.Get], [Store.GetPart] and [Store.GetFile].
type GetOptions struct {
	Lock     *source.Lock // if set, the stored bundle must be the locked one
	Shallow  bool         // Get only: check the payload's size and hash, and leave its entries to the next reader
	Progress Progress
}

// Get writes the bundle with a content digest to w as a bundle stream, whose end it withholds unless all holds.
// What it has downloaded when it fails waits in the user's cache, and the next Get continues from there.
func (s *Store) Get(ctx context.Context, digest string, w io.Writer, opts GetOptions) error {
	downloads := s.resuming()
	err := (&Store{objects: downloads}).get(ctx, digest, w, opts)
	return downloads.finish(err)
}

func (s *Store) get(ctx context.Context, digest string, w io.Writer, opts GetOptions) error {
	f, err := s.find(ctx, digest, opts.Lock, s.readManifest)
	if err != nil {
		return err
	}
	return s.read(ctx, f, func(r *bundle.Reader) error {
		return r.Copy(ctx, w, bundle.ReadOptions{Shallow: opts.Shallow, Progress: opts.Progress.start("fetching")})
	})
}

// GetPart writes the selected entries of a bundle to w, as a bundle stream of their own. It reads only the frames
// that hold them, and so proves nothing of the rest of the payload. w gets no byte before each file has its SHA-256.
func (s *Store) GetPart(ctx context.Context, digest string, part bundle.Selection, w io.Writer, opts GetOptions) error {
	return s.readRanges(ctx, digest, opts.Lock, func(r *bundle.Reader) error {
		_, err := r.CopyPart(ctx, w, part, bundle.ReadOptions{Progress: opts.Progress.start("fetching")})
		return err
	})
}

// GetFile writes the content of one file of a bundle to w. It reads as [Store.GetPart] does.
func (s *Store) GetFile(ctx context.Context, digest, path string, w io.Writer, opts GetOptions) error {
	return s.readRanges(ctx, digest, opts.Lock, func(r *bundle.Reader) error {
		return r.CopyFile(ctx, w, path, bundle.ReadOptions{Progress: opts.Progress.start("fetching")})
	})
}

// Entries returns the files and directories of a bundle, which must be the locked one if there is a lock. It reads no payload.
func (s *Store) Entries(ctx context.Context, digest string, lock *source.Lock) ([]bundle.Entry, error) {
	f, _, err := s.findQuickly(ctx, digest, lock)
	if err != nil {
		return nil, err
	}
	return f.manifest.Entries, nil
}

// findQuickly is find by way of the index. Only bundle.json can show that something is wrong with a bundle.
func (s *Store) findQuickly(ctx context.Context, digest string, lock *source.Lock) (f *folder, indexed bool, err error) {
	if f, err = s.find(ctx, digest, lock, s.readIndex); err == nil {
		return f, true, nil
	}
	f, err = s.find(ctx, digest, lock, s.readManifest)
	return f, false, err
}

// readRanges passes use a reader that fetches ranges of the payload. use writes nothing if it refuses the bundle.
func (s *Store) readRanges(ctx context.Context, digest string, lock *source.Lock, use func(*bundle.Reader) error) error {
	f, indexed, err := s.findQuickly(ctx, digest, lock)
	if err != nil {
		return err
	}
	err = s.useRanges(ctx, f, use)
	if indexed && errors.Is(err, errDamaged) { // the index may be left from another encoding
		if f, err = s.find(ctx, digest, lock, s.readManifest); err != nil {
			return err
		}
		err = s.useRanges(ctx, f, use)
	}
	return s.asConflict(digest, err)
}

func (s *Store) useRanges(ctx context.Context, f *folder, use func(*bundle.Reader) error) error {
	var w watcher
	err := use(bundle.NewRangeReader(f.manifest, func(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
		return w.open(ctx, func() (io.ReadCloser, error) { return s.objects.OpenRange(ctx, payloadKey(f.digest), offset, length) })
	}))
	if fault.CodeOf(err) == "not_found" { // what the caller asked for is not there
		return err
	}
	return w.blame(ctx, err)
}
