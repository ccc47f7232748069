package store

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/internal/text/contentdigest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const (
	sourceLockName = "source.lock.json"
	runLockName    = "run.lock.json" // it also names the bundles of custom agents
	maxRecordBytes = 1 << 30
)

// lockScanner finds the content that retained locks reach.
type lockScanner struct {
	objects objects.Store
	keep    func() ([]source.Lock, error)
	known   map[objects.Info][]string // objects never change, so a later scan reads only the new ones
	scanned int                       // the objects and kept locks that the last scan went through
}

// scan returns the set of content digests. A lock that cannot be read might reach anything, so it is an error.
func (l *lockScanner) scan(ctx context.Context) (map[string]bool, error) {
	named, err := l.namedByRuns(ctx)
	if err != nil {
		return nil, err
	}
	if l.keep != nil {
		kept, err := l.keep()
		if err != nil {
			return nil, err
		}
		for _, lock := range kept {
			named = append(named, []string{lock.Source.ContentDigest})
		}
	}
	l.scanned = len(named)
	reached := map[string]bool{}
	for _, digest := range slices.Concat(named...) {
		reached[digest] = true
	}
	return reached, nil
}

// namedByRuns returns the content digests in each object of the input packages.
func (l *lockScanner) namedByRuns(ctx context.Context) ([][]string, error) {
	all, err := l.objects.List(ctx, storepath.Inputs)
	if err != nil {
		return nil, err
	}
	named, errs := make([][]string, len(all)), make([]error, len(all))
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, object := range all {
		if digests, ok := l.known[object]; ok {
			named[i] = digests
		} else if object.Link {
			errs[i] = fault.Reject("store_conflict", "it is a symbolic link, and locks are not looked for behind one")
		} else if name := path.Base(object.Key); name == sourceLockName || name == runLockName {
			group.Go(func() error {
				named[i], errs[i] = l.read(ctx, object.Key)
				return nil
			})
		}
	}
	_ = group.Wait() // errs has them all
	var unreadable fault.List
	for i, err := range errs {
		if err == nil {
			l.known[all[i]] = named[i]
		} else if !errors.Is(err, objects.ErrNotFound) { // else its run was deleted meanwhile
			f := &fault.Error{Kind: fault.KindOf(err), Code: "lock_unreadable", Err: err}
			unreadable.Add(f.At(l.objects.URI(all[i].Key)).WithHint("it may protect any bundle, so none is collected: restore it, or remove its input package"))
		}
	}
	return named, unreadable.Err()
}

func (l *lockScanner) read(ctx context.Context, key string) ([]string, error) {
	if path.Base(key) == runLockName {
		data, err := objects.ReadAll(ctx, l.objects, key, maxRecordBytes)
		if err == nil && !json.Valid(data) {
			err = fault.Reject("lock_invalid", "it is not JSON")
		}
		return contentdigest.All(data), err
	}
	r, err := l.objects.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	lock, err := source.ReadLock(r)
	return []string{lock.Source.ContentDigest}, err
}
