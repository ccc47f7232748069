package launcher

import (
	"context"
	"errors"

	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/launch/toolkit"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

func (h *Handle) checkBundle(ctx context.Context) error {
	lock := h.run.Requests[0].SourceLock
	if lock.Source.Type != source.Bundle {
		return nil
	}
	bundles, err := store.Open(ctx, h.run.Store.URI(""))
	if err != nil {
		return err
	}
	return bundles.Check(ctx, lock)
}

// glanceAtBundle fails as checkBundle does if the bundle is absent, and reads no manifest if it is there.
func (h *Handle) glanceAtBundle(ctx context.Context) error {
	for _, volume := range h.run.Requests[0].Volumes {
		if volume.Name != "benchmark-source" {
			continue
		}
		if _, err := h.run.Store.Stat(ctx, volume.Prefix+"/"+bundle.ManifestName); err != nil {
			return h.checkBundle(ctx)
		}
	}
	return nil
}

// openToolkit returns nil if the target needs none.
func (h *Handle) openToolkit(ctx context.Context) (*toolkit.Toolkit, error) {
	arch, err := h.target.Arch(ctx)
	if err != nil || arch == "" {
		return nil, err
	}
	return toolkit.Open(ctx, arch)
}

// stageToolkit reads no stored copy back: it is large, and every Job hashes it before use.
func (h *Handle) stageToolkit(ctx context.Context, kit *toolkit.Toolkit) error {
	key := toolkit.Key(kit.SHA256)
	info, err := h.run.Store.Stat(ctx, key)
	switch {
	case errors.Is(err, objects.ErrNotFound):
		kit.Progress = h.Progress("uploading the toolkit")
		return objects.Ensure(ctx, h.run.Store, key, kit.Content)
	case err == nil && info.Size != kit.Size:
		return fault.Reject("store_conflict", "the stored toolkit has %d bytes, want %d", info.Size, kit.Size).
			At(h.run.Store.URI(key)).WithHint("find out who changed it, remove it, and submit again")
	}
	return err
}

// restage makes sure that a recorded run still has what it needs, before a Job is paid for.
// With input, which must be the run's, it puts back what is missing of it.
func (h *Handle) restage(ctx context.Context, input plan.Package) (err error) {
	if input != nil {
		err = runstore.WriteInput(ctx, h.run.Store, h.run.Requests[0], input)
	} else if input, err = runstore.ReadInput(ctx, h.run.Store, h.run.Requests[0]); err == nil {
		_, err = plan.Check(input, h.run.Requests[0].InputDigest)
	}
	if err != nil {
		return err
	}
	if err := h.checkBundle(ctx); err != nil || h.run.Toolkit == "" {
		return err
	}
	if _, err := h.run.Store.Stat(ctx, toolkit.Key(h.run.Toolkit)); !errors.Is(err, objects.ErrNotFound) {
		return err
	}
	kit, err := h.openToolkit(ctx)
	if err != nil {
		return err
	}
	if kit != nil {
		defer kit.Close()
		if kit.SHA256 == h.run.Toolkit {
			return h.stageToolkit(ctx, kit)
		}
	}
	return fault.Reject("toolkit_missing", "the run's toolkit is gone, and this install has another").At(h.run.Store.URI(toolkit.Key(h.run.Toolkit))).
		WithHint("use the release that started the run, or `hf-run delete %s` and submit again", h.run.RunID)
}
