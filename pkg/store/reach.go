package store

import (
	"context"
	"errors"
	"path"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const lockName = "source.lock.json"

// lockScanner finds the content that retained locks reach.
type lockScanner struct {
	objects objects.Store
	keep    func() ([]source.Lock, error)
	known   map[objects.Info]source.Lock // objects never change, so a later scan reads only the new ones
}

// scan returns the set of content digests. A lock that cannot be read might reach anything, so it is an error.
func (l *lockScanner) scan(ctx context.Context) (map[string]bool, error) {
	locks, err := l.storedLocks(ctx)
	if err != nil {
		return nil, err
	}
	if l.keep != nil {
		kept, err := l.keep()
		if err != nil {
			return nil, err
		}
		locks = append(locks, kept...)
	}
	reached := map[string]bool{}
	for _, lock := range locks {
		reached[lock.Source.ContentDigest] = true
	}
	return reached, nil
}

func (l *lockScanner) storedLocks(ctx context.Context) ([]source.Lock, error) {
	all, err := l.objects.List(ctx, storepath.Inputs)
	if err != nil {
		return nil, err
	}
	locks, errs := make([]source.Lock, len(all)), make([]error, len(all))
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, object := range all {
		if lock, ok := l.known[object]; ok {
			locks[i] = lock
		} else if object.Link {
			errs[i] = fault.Reject("store_conflict", "it is a symbolic link, and locks are not looked for behind one")
		} else if path.Base(object.Key) == lockName {
			group.Go(func() error {
				locks[i], errs[i] = l.read(ctx, object.Key)
				return nil
			})
		}
	}
	_ = group.Wait() // errs has them all
	var unreadable fault.List
	for i, err := range errs {
		if err == nil {
			l.known[all[i]] = locks[i]
		} else if !errors.Is(err, objects.ErrNotFound) { // else its run was deleted meanwhile
			f := &fault.Error{Kind: fault.KindOf(err), Code: "lock_unreadable", Err: err}
			unreadable.Add(f.At(l.objects.URI(all[i].Key)).WithHint("it may protect any bundle, so none is collected: restore it, or remove its input package"))
		}
	}
	return locks, unreadable.Err()
}

func (l *lockScanner) read(ctx context.Context, key string) (source.Lock, error) {
	r, err := l.objects.Open(ctx, key)
	if err != nil {
		return source.Lock{}, err
	}
	defer r.Close()
	return source.ReadLock(r)
}
