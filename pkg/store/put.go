package store

import (
	"context"
	"errors"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// A payload of another encoding that is this fresh may be a rival's whose manifest is on its way.
const (
	rivalAge   = time.Minute
	rivalPolls = 8
	rivalPause = 250 * time.Millisecond
)

// Action is what [Store.Put] did.
type Action string

// The actions.
const (
	Planned  Action = "planned"  // a dry run
	Uploaded Action = "uploaded" // payload and manifest were written
	Reused   Action = "reused"   // the store had the content, in this or another encoding
	Repaired Action = "repaired" // the store had the payload, and got its manifest
)

// Receipt describes the bundle that the store holds after [Store.Put].
type Receipt struct {
	Action         Action `json:"action" jsonschema:"enum=planned,enum=uploaded,enum=reused,enum=repaired"`
	Would          string `json:"would,omitempty" jsonschema:"enum=upload,enum=reuse,enum=repair,enum=conflict"` // only in a dry run
	URI            string `json:"uri"`
	ContentDigest  string `json:"content_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	ManifestSHA256 string `json:"manifest_sha256" jsonschema:"pattern=^[0-9a-f]{64}$"`
	PayloadSHA256  string `json:"payload_sha256" jsonschema:"pattern=^[0-9a-f]{64}$"`
	FileCount      int    `json:"file_count" jsonschema:"minimum=0"`
	TotalBytes     int64  `json:"total_bytes" jsonschema:"minimum=0"`
}

// PutOptions adjusts [Store.Put].
type PutOptions struct {
	Lock     *source.Lock // if set, the content must be the locked one, and so must the encoding that the store ends up with
	DryRun   bool         // run every check, and write nothing
	ReadBack bool         // download and hash what is stored, even if the store's own checksum vouches for it
	Progress Progress
}

// Put verifies r in full and publishes it, or verifies and reuses the stored bundle with the same content.
// Nothing is published before r has been read to its end.
// A dry run that meets a conflict returns both its receipt and the error.
func (s *Store) Put(ctx context.Context, r *bundle.Reader, opts PutOptions) (Receipt, error) {
	p := publication{Store: s, PutOptions: opts, ours: r.Manifest, digest: r.Manifest.Summary.ContentDigest}
	defer p.close()
	receipt, err := p.run(ctx, r)
	if opts.DryRun && fault.CodeOf(err) == conflictCode {
		return p.receipt(Planned, "conflict", p.ours), err
	}
	return receipt, err
}

// publication is one Put.
type publication struct {
	*Store
	PutOptions
	ours   *bundle.Manifest
	digest string
	spool  objects.Spool // our payload; nil if the first look showed no need for it

	manifestSpool objects.Spool   // nil until it is needed
	encodedIndex  objects.Content // likewise
	confirmed     objects.Info    // the stored manifest, once it is known to be ours
}

func (p *publication) close() {
	for _, spool := range []objects.Spool{p.spool, p.manifestSpool} {
		if spool != nil {
			spool.Close()
		}
	}
}

func (p *publication) run(ctx context.Context, r *bundle.Reader) (Receipt, error) {
	if err := checkLockedContent(p.Lock, p.digest); err != nil {
		return Receipt{}, err
	}
	// This first look spares the work that a lock dooms, and the copy of a payload that the store has.
	f, err := p.look(ctx)
	if err != nil {
		return Receipt{}, err
	}
	if err := p.objects.ProvePrivate(ctx, !p.DryRun); err != nil {
		return Receipt{}, err
	}
	reading := p.reading("verifying")
	if !p.needsPayload(f) {
		err = r.Verify(ctx, reading)
	} else if p.spool, err = objects.NewSpool(p.objects); err == nil {
		err = r.CopyPayload(ctx, p.spool, reading)
	}
	if err == nil {
		f, err = p.look(ctx)
	}
	switch {
	case err != nil:
		return Receipt{}, err
	case f.state == Complete || f.state == Conflict:
		return p.reuse(ctx, f)
	case p.DryRun:
		return p.predict(ctx, f)
	case p.spool == nil:
		return Receipt{}, fault.Env("store_changed", "the stored bundle was deleted while this one was read").
			At(p.bundleURI(p.digest)).WithHint("run the command again")
	}
	return p.upload(ctx, f)
}

// reading lets the checksum of a bundle that was built here stand in for its SHA-256, unless all is to be read back.
// A put can only guard against accidents: whoever may write to the store can change it afterwards, so every reader hashes.
func (p *publication) reading(stage string) bundle.ReadOptions {
	options := bundle.ReadOptions{Progress: p.Progress.start(stage)}
	if !p.ReadBack {
		options.Cache = p.cacheDir
	}
	return options
}

// needsPayload reports whether our payload must be kept: for an upload, or to compute the store's kind of checksum.
func (p *publication) needsPayload(f *folder) bool {
	if f.state == Complete {
		return p.byChecksum() && p.samePayload(f)
	}
	return f.state != Conflict && !p.DryRun
}

// look inspects our folder, and holds the lock against the encoding that it has or would get.
func (p *publication) look(ctx context.Context) (*folder, error) {
	f, err := p.inspect(ctx, p.digest, p.recognizeManifest)
	switch {
	case err != nil || f.state == Conflict:
		return f, err
	case f.state == Complete:
		return f, p.checkLockedEncoding(p.Lock, f.manifest)
	}
	return f, p.checkLockedEncoding(p.Lock, p.ours)
}

func (p *publication) reuse(ctx context.Context, f *folder) (Receipt, error) {
	if f.state != Complete {
		return Receipt{}, p.conflict(p.digest, f.problem)
	}
	if err := p.verifyStored(ctx, f); err != nil {
		return Receipt{}, err
	}
	if p.DryRun {
		return p.receipt(Planned, "reuse", f.manifest), nil
	}
	return p.receipt(Reused, "", f.manifest), nil
}

// predict ends a dry run on a folder that is absent or incomplete.
func (p *publication) predict(ctx context.Context, f *folder) (Receipt, error) {
	if f.state == absent {
		return p.receipt(Planned, "upload", p.ours), nil
	}
	if err := p.readBack(ctx); errors.Is(err, objects.ErrDiffers) {
		return Receipt{}, p.conflict(p.digest, foreignPayload)
	} else if err != nil {
		return Receipt{}, err
	}
	return p.receipt(Planned, "repair", p.ours), nil
}

const foreignPayload = "it has no manifest, and a payload that is not this bundle's"

// upload starts from a folder that is absent or incomplete.
func (p *publication) upload(ctx context.Context, f *folder) (Receipt, error) {
	if f.state == absent {
		if published, err := p.sendDelta(ctx); err != nil {
			return Receipt{}, err
		} else if published {
			return p.accept(ctx)
		}
	}
	action := Uploaded
	err := p.objects.Put(ctx, payloadKey(p.digest), p.payload("uploading"))
	if errors.Is(err, objects.ErrExists) {
		action, err = Repaired, p.readBack(ctx)
	} else if err == nil && p.ReadBack {
		err = p.readBack(ctx)
	}
	if err == nil {
		err = p.seal(ctx)
	}
	if errors.Is(err, objects.ErrDiffers) {
		return p.yield(ctx)
	} else if err != nil {
		return Receipt{}, err
	}
	if index, wanted := p.index(); wanted {
		// The bundle is whole without it, and a writer's permissions may end at the bundles' folder.
		_ = p.objects.Put(ctx, indexKey(p.digest), index)
		if p.byChecksum() {
			_, _ = p.look(ctx) // this remembers the manifest, so that a Check need not download it
		}
	}
	return p.receipt(action, "", p.ours), nil
}

// accept checks the bundle that the store has published from a delta.
func (p *publication) accept(ctx context.Context) (Receipt, error) {
	receipt, err := p.yield(ctx)
	if receipt.ManifestSHA256 == p.ours.Summary.ManifestSHA256 {
		receipt.Action = Uploaded
	}
	return receipt, err
}

// seal writes the manifest and checks it. Then it makes sure that the payload is still ours:
// on a store without conditional writes a rival can replace it, and on any a collector can delete it.
func (p *publication) seal(ctx context.Context) error {
	before, err := p.objects.Stat(ctx, payloadKey(p.digest))
	if err != nil {
		return err
	}
	if before.Size != p.ours.Summary.PayloadBytes {
		return objects.ErrDiffers
	}
	if err := p.putManifest(ctx); err != nil {
		return err
	}
	after, err := p.objects.Stat(ctx, payloadKey(p.digest))
	if errors.Is(err, objects.ErrNotFound) || err == nil && (after.Size != before.Size || after.Tag != before.Tag) {
		return objects.Ensure(ctx, p.objects, payloadKey(p.digest), p.payload("checking the stored payload"))
	}
	return err
}

func (p *publication) putManifest(ctx context.Context) error {
	manifest, err := p.manifest()
	if err != nil {
		return err
	}
	if err := p.objects.Put(ctx, manifestKey(p.digest), manifest); err != nil && !errors.Is(err, objects.ErrExists) {
		return err
	}
	return p.confirm(ctx, manifestKey(p.digest), manifest)
}

// yield follows the discovery of bytes that are not ours. If a rival makes a whole bundle of them, that is reused.
func (p *publication) yield(ctx context.Context) (Receipt, error) {
	for poll := 0; ; poll++ {
		f, err := p.look(ctx)
		if err != nil {
			return Receipt{}, err
		}
		if f.state == Complete || f.state == Conflict {
			return p.reuse(ctx, f)
		}
		if poll == rivalPolls || time.Since(p.describe(f).StoredAt) > rivalAge {
			return Receipt{}, p.conflict(p.digest, foreignPayload+", unless another upload is about to finish")
		}
		select {
		case <-time.After(rivalPause):
		case <-ctx.Done():
			return Receipt{}, ctx.Err()
		}
	}
}

func (p *publication) readBack(ctx context.Context) error {
	return p.confirm(ctx, payloadKey(p.digest), p.payload("checking the stored payload"))
}

func (p *publication) payload(stage string) objects.Content {
	return objects.Content{Data: p.spool, Size: p.ours.Summary.PayloadBytes, SHA256: p.ours.Summary.PayloadSHA256, Progress: p.Progress.start(stage)}
}

func (p *publication) manifest() (_ objects.Content, err error) {
	if p.manifestSpool == nil {
		if p.manifestSpool, err = objects.NewSpool(p.objects); err == nil {
			_, err = p.ours.WriteTo(p.manifestSpool)
		}
	}
	return objects.Content{Data: p.manifestSpool, Size: p.ours.Size(), SHA256: p.ours.Summary.ManifestSHA256}, err
}

func (p *publication) index() (_ objects.Content, wanted bool) {
	if p.ours.Size() < minIndexedBytes {
		return objects.Content{}, false
	}
	if p.encodedIndex.Data == nil {
		p.encodedIndex = objects.Bytes(encodeIndex(p.ours))
	}
	return p.encodedIndex, true
}

func (p *publication) receipt(action Action, would string, m *bundle.Manifest) Receipt {
	return Receipt{
		Action: action, Would: would, URI: p.bundleURI(p.digest), ContentDigest: p.digest,
		ManifestSHA256: m.Summary.ManifestSHA256, PayloadSHA256: m.Summary.PayloadSHA256,
		FileCount: m.Summary.FileCount, TotalBytes: m.Summary.TotalBytes,
	}
}
