package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const findingSchemaVersion = "hfpipe/gc-record/v1"

// Outcome is what [Store.Collect] did with a folder.
type Outcome string

// The outcomes.
const (
	Kept        Outcome = "kept"
	WouldDelete Outcome = "would_delete"
	Deleted     Outcome = "deleted"
)

// Finding is a folder that no lock reaches, or that is not complete. That of a deletion is also stored, as its record.
type Finding struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/gc-record/v1"`
	Listing
	Action    Outcome   `json:"action" jsonschema:"enum=kept,enum=would_delete,enum=deleted"`
	Reason    string    `json:"reason" jsonschema:"enum=unreachable,enum=grace,enum=lock_appeared,enum=put_again,enum=not_complete,enum=discarded"`
	DeletedAt time.Time `json:"deleted_at,omitzero"`
}

// CollectOptions adjusts [Store.Collect].
type CollectOptions struct {
	// Keep returns locks to retain beside those of the input packages in the store. It is called at every scan.
	Keep func() ([]source.Lock, error)
	// Grace protects a bundle that is younger, because its run may still be being submitted.
	Grace time.Duration
	// Discard names folders that are incomplete, conflicting or damaged. If it names any, no other is touched.
	Discard []string
	// Delete is needed for anything to be deleted.
	Delete bool
}

// Collect passes each finding to report, and with Delete removes the complete bundles that no retained lock reaches.
//
// A submission should store its lock first and then call [Store.Check]: a manifest is deleted before the last scan
// for locks, so either that scan sees the lock and puts the manifest back, or the check fails.
// Only a submission that repairs the bundle while the payload's deletion is on its way can pass the check and lose it.
func (s *Store) Collect(ctx context.Context, opts CollectOptions, report func(Finding) error) error {
	c := collection{Store: s, CollectOptions: opts, report: report}
	c.locks = lockScanner{objects: s.objects, keep: opts.Keep, known: map[objects.Info][]string{}}
	reached, err := c.locks.scan(ctx)
	if err != nil {
		return err
	}
	if err := c.prepareToDelete(ctx); err != nil {
		return err
	}
	if len(opts.Discard) > 0 {
		return c.discard(ctx)
	}
	listings, err := c.listAndDropOrphans(ctx)
	if err != nil {
		return err
	}
	var garbage []Listing
	for _, l := range listings {
		switch {
		case l.State != Complete:
			err = report(newFinding(l, Kept, "not_complete"))
		case reached[l.ContentDigest]:
		case inGrace(opts.Grace, l.StoredAt):
			err = report(newFinding(l, Kept, "grace"))
		case !opts.Delete:
			err = report(newFinding(l, WouldDelete, "unreachable"))
		default:
			garbage = append(garbage, l)
		}
		if err != nil {
			return err
		}
	}
	for len(garbage) > 0 && err == nil {
		garbage, err = c.deleteSome(ctx, garbage)
	}
	return err
}

// inGrace takes what is of unknown age for young.
func inGrace(grace time.Duration, storedAt time.Time) bool {
	return grace > 0 && (storedAt.IsZero() || time.Since(storedAt) < grace)
}

// collection is one Collect.
type collection struct {
	*Store
	CollectOptions
	locks   lockScanner
	indexed map[string]bool // by the key of each index that was listed
	report  func(Finding) error
}

// prepareToDelete refuses a store that would take neither a record nor a manifest that is put back.
func (c *collection) prepareToDelete(ctx context.Context) error {
	if !c.Delete {
		return nil
	}
	if spooler, ok := c.objects.(objects.Spooler); ok {
		spooler.RemoveLeftovers()
	}
	return c.objects.ProvePrivate(ctx, false)
}

// listAndDropOrphans is [Store.List]. With Delete, it also removes the indexes of bundles that are gone.
func (c *collection) listAndDropOrphans(ctx context.Context) ([]Listing, error) {
	if !c.Delete {
		return c.List(ctx)
	}
	// An index is written after its bundle, so it is listed before.
	indexes, _ := c.objects.List(ctx, storepath.Indexes) // a collector's permissions may end at the bundles' folder
	listings, err := c.List(ctx)
	if err != nil {
		return nil, err
	}
	wanted := map[string]bool{}
	for _, l := range listings {
		wanted[indexKey(l.ContentDigest)] = true
	}
	c.indexed = map[string]bool{}
	for _, index := range indexes {
		if c.indexed[index.Key] = true; !wanted[index.Key] && strings.HasSuffix(index.Key, indexSuffix) {
			if err := c.objects.Delete(ctx, index.Key); err != nil {
				return nil, err
			}
		}
	}
	return listings, nil
}

func newFinding(l Listing, action Outcome, reason string) Finding {
	return Finding{SchemaVersion: findingSchemaVersion, Listing: l, Action: action, Reason: reason}
}

// discard removes the named folders, or none if one of them is absent or whole.
func (c *collection) discard(ctx context.Context) error {
	var folders []*folder
	for _, digest := range slices.Compact(slices.Sorted(slices.Values(c.Discard))) {
		f, err := c.inspectInFull(ctx, digest)
		switch {
		case err != nil:
			return err
		case f.state == absent:
			return fault.Reject("bundle_absent", "the store has nothing of %s", digest).At(c.objects.URI("")).WithHint("hf-stage ls shows what it has")
		case f.state == Complete:
			return fault.Reject("bundle_whole", "the bundle is whole, and only a broken one is discarded").
				At(c.bundleURI(digest)).WithHint("hf-stage gc --delete removes it once no lock reaches it")
		}
		folders = append(folders, f)
	}
	for _, f := range folders {
		var err error
		if c.Delete {
			err = c.discardFolder(ctx, f)
		} else {
			err = c.report(newFinding(c.describe(f), WouldDelete, "discarded"))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inspectInFull also reads the payload, and so finds the damage that keeps its size.
func (c *collection) inspectInFull(ctx context.Context, digest string) (*folder, error) {
	f, err := c.inspect(ctx, digest, c.readManifest)
	if err != nil || f.state != Complete {
		return f, err
	}
	err = c.read(ctx, f, func(r *bundle.Reader) error { return r.Verify(ctx, bundle.ReadOptions{}) })
	if damage, ok := errors.AsType[*fault.Error](err); ok && damage.Code == conflictCode {
		return f, f.mark(Conflict, "%v", damage.Err)
	}
	return f, err
}

func (c *collection) discardFolder(ctx context.Context, f *folder) error {
	if err := c.objects.Delete(ctx, manifestKey(f.digest)); err != nil {
		return err
	}
	var rest []string
	for _, object := range f.objects {
		if object.Key != manifestKey(f.digest) {
			rest = append(rest, object.Key)
		}
	}
	_ = c.objects.Delete(ctx, indexKey(f.digest)) // one that stays misleads no reader
	record, err := c.deleteAndRecord(ctx, c.describe(f), "discarded", rest...)
	if err != nil {
		return err
	}
	return c.report(record)
}
