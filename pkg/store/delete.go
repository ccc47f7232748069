package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// One pair of scans serves a batch of bundles, whose manifests wait in memory. A scan lists every run,
// so the batch grows with it, and the time for each bundle stays the same.
const (
	minBatchBundles    = 32
	scannedPerBundle   = 32
	batchManifestBytes = 32 << 20
)

// withdrawn is a bundle whose manifest has been deleted, and can be put back.
type withdrawn struct {
	Listing
	manifest []byte
}

// deleteSome deletes a batch from the start of garbage, and returns the rest.
// Whatever stops it, a bundle that still has its payload gets its manifest back.
func (c *collection) deleteSome(ctx context.Context, garbage []Listing) (rest []Listing, err error) {
	reached, err := c.locks.scan(ctx)
	if err != nil {
		return nil, err
	}
	var batch []withdrawn
	limit := max(minBatchBundles, c.locks.scanned/scannedPerBundle)
	defer func() { err = c.restoreAll(context.WithoutCancel(ctx), batch, err) }()
	for held := 0; len(garbage) > 0 && len(batch) < limit && held < batchManifestBytes; garbage = garbage[1:] {
		l := garbage[0]
		if reached[l.ContentDigest] {
			if err := c.report(newFinding(l, Kept, "lock_appeared")); err != nil {
				return nil, err
			}
			continue
		}
		manifest, err := objects.ReadAll(ctx, c.objects, manifestKey(l.ContentDigest), bundle.MaxManifestBytes)
		if errors.Is(err, objects.ErrNotFound) { // another collector has it
			continue
		} else if err != nil {
			return nil, err
		}
		batch, held = append(batch, withdrawn{l, manifest}), held+len(manifest)
		if err := c.objects.Delete(ctx, manifestKey(l.ContentDigest)); err != nil {
			return nil, err
		}
	}
	if reached, err = c.locks.scan(ctx); err != nil {
		return nil, err
	}
	for len(batch) > 0 {
		finding, err := c.settle(ctx, batch[0], reached[batch[0].ContentDigest])
		if err != nil {
			return nil, err
		}
		batch = batch[1:]
		if err := c.report(finding); err != nil {
			return nil, err
		}
	}
	return garbage, nil
}

// settle finishes a deletion, or undoes it.
func (c *collection) settle(ctx context.Context, w withdrawn, locked bool) (Finding, error) {
	if locked {
		return newFinding(w.Listing, Kept, "lock_appeared"), c.restore(ctx, w)
	}
	if repaired, err := c.exists(ctx, manifestKey(w.ContentDigest)); repaired || err != nil {
		return newFinding(w.Listing, Kept, "put_again"), err
	}
	keys := []string{payloadKey(w.ContentDigest)}
	if index := indexKey(w.ContentDigest); c.indexed[index] {
		keys = slices.Insert(keys, 0, index)
	}
	record, err := c.deleteAndRecord(ctx, w.Listing, "unreachable", keys...)
	if err != nil {
		return record, err
	}
	return record, c.dropDanglingManifest(ctx, w.ContentDigest)
}

// dropDanglingManifest cleans up after a repair that slipped in just before the payload went.
func (c *collection) dropDanglingManifest(ctx context.Context, digest string) error {
	found, err := c.objects.List(ctx, folderOf(digest))
	if err != nil || len(found) != 1 || found[0].Key != manifestKey(digest) {
		return err
	}
	return c.objects.Delete(ctx, manifestKey(digest))
}

// restoreAll undoes a batch that cause has stopped. It must be quick, since the cause may be a signal.
func (c *collection) restoreAll(ctx context.Context, batch []withdrawn, cause error) error {
	errs := make([]error, len(batch))
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, w := range batch {
		group.Go(func() error {
			errs[i] = c.restore(ctx, w)
			return errs[i]
		})
	}
	failed := group.Wait()
	if failed == nil {
		return cause
	}
	return fault.Env("gc_restore_failed", "%w; then its manifest could not be put back: %w", cause, failed).
		At(batch[slices.Index(errs, failed)].URI).WithHint("putting the bundle again repairs it; hf-stage gc lists any others")
}

func (c *collection) restore(ctx context.Context, w withdrawn) error {
	if whole, err := c.exists(ctx, payloadKey(w.ContentDigest)); !whole {
		return err
	}
	return objects.Ensure(ctx, c.objects, manifestKey(w.ContentDigest), objects.Bytes(w.manifest))
}

func (c *collection) exists(ctx context.Context, key string) (bool, error) {
	_, err := c.objects.Stat(ctx, key)
	if errors.Is(err, objects.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// deleteAndRecord deletes first: a full store has no room for the record until then.
func (c *collection) deleteAndRecord(ctx context.Context, l Listing, reason string, keys ...string) (Finding, error) {
	if err := ctx.Err(); err != nil {
		return Finding{}, err
	}
	ctx = context.WithoutCancel(ctx) // an interrupt must not come between a deletion and its record
	for _, key := range keys {
		if err := c.objects.Delete(ctx, key); err != nil {
			return Finding{}, err
		}
	}
	record := newFinding(l, Deleted, reason)
	record.DeletedAt = time.Now().UTC()
	line, err := canonical.MarshalLine(record)
	if err == nil {
		name := strings.TrimPrefix(l.ContentDigest, canonical.DigestPrefix) + "/" + record.DeletedAt.Format("20060102T150405.000000000Z") + ".json"
		err = objects.Ensure(ctx, c.objects, storepath.Deletions+"/"+name, objects.Bytes(line))
	}
	if err != nil {
		return Finding{}, fault.Env("gc_record_failed", "it is deleted, but the record of that could not be stored: %w", err).At(l.URI)
	}
	return record, nil
}
