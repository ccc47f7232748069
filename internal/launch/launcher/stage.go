package launcher

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/launch/toolkit"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// putBundles is hf-stage put for each path, under the run's lock of that content. It returns the receipt of the tasks' bundle.
func (h *Handle) putBundles(ctx context.Context, paths []string, dryRun bool) (tasks *store.Receipt, _ error) {
	for _, path := range paths {
		receipt, err := h.putBundle(ctx, path, dryRun)
		if receipt.Action != "" && receipt.ContentDigest == h.run.Requests[0].SourceLock.Source.ContentDigest {
			tasks = &receipt
		}
		if err != nil {
			return tasks, err
		}
	}
	return tasks, nil
}

func (h *Handle) putBundle(ctx context.Context, path string, dryRun bool) (store.Receipt, error) {
	r, err := bundle.Open(path)
	if err != nil {
		return store.Receipt{}, err
	}
	defer r.Close()
	locks := h.run.Requests[0].Bundles()
	i := slices.IndexFunc(locks, func(l source.Lock) bool { return l.Source.ContentDigest == r.Manifest.Summary.ContentDigest })
	if i < 0 {
		return store.Receipt{}, fault.Reject("lock_mismatch", "the run locks no bundle with the content %s", r.Manifest.Summary.ContentDigest).At(path).
			WithHint("give --bundle the bundles from which the run was planned")
	}
	bundles, err := store.Open(ctx, h.run.Store.URI(""))
	if err != nil {
		return store.Receipt{}, err
	}
	return bundles.Put(ctx, r, store.PutOptions{Lock: &locks[i], DryRun: dryRun, Progress: h.Progress})
}

// checkBundles fails unless the store has the tasks' bundle and those of the agents' code, as they are locked.
func (h *Handle) checkBundles(ctx context.Context) error {
	for _, lock := range h.run.Requests[0].Bundles() {
		bundles, err := store.Open(ctx, h.run.Store.URI(""))
		if err == nil {
			err = bundles.Check(ctx, lock)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// statBundles fails as checkBundles does if a bundle is absent, and reads no manifest if all are there.
func (h *Handle) statBundles(ctx context.Context) error {
	for _, volume := range h.run.Requests[0].Volumes {
		if !strings.HasPrefix(volume.Prefix, storepath.Bundles+"/") {
			continue
		}
		if _, err := h.run.Store.Stat(ctx, volume.Prefix+"/"+bundle.ManifestName); err != nil {
			return h.checkBundles(ctx)
		}
	}
	return nil
}

// runToolkit is the toolkit that the run's next Jobs mount from the store. Toolkit is nil if they need none.
type runToolkit struct {
	*toolkit.Toolkit
	h *Handle
}

// openToolkit chooses this install's toolkit, whichever the record names: a program from a store is never run.
func (h *Handle) openToolkit(ctx context.Context) (runToolkit, error) {
	arch, err := h.target.Arch(ctx)
	if err != nil || arch == "" {
		return runToolkit{}, err
	}
	kit, err := toolkit.Open(ctx, arch)
	if err != nil {
		return runToolkit{}, err
	}
	h.run.Toolkit = kit.SHA256
	return runToolkit{kit, h}, nil
}

func (k runToolkit) close() {
	if k.Toolkit != nil {
		k.Close()
	}
}

// stage reads no stored copy back: it is large, and every Job hashes it before use.
func (k runToolkit) stage(ctx context.Context) error {
	if k.Toolkit == nil {
		return nil
	}
	key, store := toolkit.Key(k.SHA256), k.h.run.Store
	info, err := store.Stat(ctx, key)
	switch {
	case errors.Is(err, objects.ErrNotFound):
		k.Progress = k.h.Progress("uploading the toolkit")
		return objects.Ensure(ctx, store, key, k.Content)
	case err == nil && info.Size != k.Size:
		return fault.Reject("store_conflict", "the stored toolkit has %d bytes, want %d", info.Size, k.Size).
			At(store.URI(key)).WithHint("find out who changed it, remove it, and submit again")
	}
	return err
}

// restage makes sure that the store still has what a recorded run needs, before a Job is paid for.
// With input, which must be the run's, it puts back what is missing of it.
func (h *Handle) restage(ctx context.Context, input plan.Package) (err error) {
	if input != nil {
		err = runstore.WriteInput(ctx, h.run.Store, h.run.Requests[0], input)
	} else {
		_, err = h.plan(ctx)
	}
	if err != nil {
		return err
	}
	if err := h.checkBundles(ctx); err != nil {
		return err
	}
	kit, err := h.openToolkit(ctx)
	if err != nil {
		return err
	}
	defer kit.close()
	return kit.stage(ctx)
}
