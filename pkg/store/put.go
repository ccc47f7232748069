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
	ReadBack bool         // download and hash the payload, even if the store's own checksum vouches for it
	Progress Progress
}

// Put verifies r in full and publishes it, or verifies and reuses the stored bundle with the same content.
// Nothing is published before r has been read to its end.
// A dry run that meets a conflict returns both its receipt and the error.
func (s *Store) Put(ctx context.Context, r *bundle.Reader, opts PutOptions) (Receipt, error) {
	p := publication{Store: s, PutOptions: opts, ours: r.Manifest, digest: r.Manifest.Summary.ContentDigest}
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
	reading := bundle.ReadOptions{Progress: p.Progress.start("verifying")}
	if p.DryRun || f.state == Complete || f.state == Conflict {
		err = r.Verify(ctx, reading)
	} else if p.spool, err = objects.NewSpool(p.objects); err == nil {
		defer p.spool.Close()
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
	return p.upload(ctx)
}

// look inspects our folder, and holds the lock against the encoding that it has or would get.
func (p *publication) look(ctx context.Context) (*folder, error) {
	f, err := p.inspect(ctx, p.digest, p.ours)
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
	// A payload with the hash of ours holds the entries that we have just verified.
	same := f.manifest.Summary.PayloadSHA256 == p.ours.Summary.PayloadSHA256
	err := p.read(ctx, f, func(r *bundle.Reader) error {
		return r.Verify(ctx, bundle.ReadOptions{Shallow: same, Progress: p.Progress.start("verifying the stored bundle")})
	})
	if err != nil {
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

func (p *publication) upload(ctx context.Context) (Receipt, error) {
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
	return p.receipt(action, "", p.ours), nil
}

// seal writes the manifest and reads it back. Then it makes sure that the payload is still ours:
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
	spool, err := objects.NewSpool(p.objects)
	if err != nil {
		return err
	}
	defer spool.Close()
	manifest := objects.Content{Data: spool, SHA256: p.ours.Summary.ManifestSHA256}
	if manifest.Size, err = p.ours.WriteTo(spool); err != nil {
		return err
	}
	if err := p.objects.Put(ctx, manifestKey(p.digest), manifest); err != nil && !errors.Is(err, objects.ErrExists) {
		return err
	}
	return objects.Compare(ctx, p.objects, manifestKey(p.digest), manifest)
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
	return objects.Compare(ctx, p.objects, payloadKey(p.digest), p.payload("checking the stored payload"))
}

func (p *publication) payload(stage string) objects.Content {
	return objects.Content{Data: p.spool, Size: p.ours.Summary.PayloadBytes, SHA256: p.ours.Summary.PayloadSHA256, Progress: p.Progress.start(stage)}
}

func (p *publication) receipt(action Action, would string, m *bundle.Manifest) Receipt {
	return Receipt{
		Action: action, Would: would, URI: p.bundleURI(p.digest), ContentDigest: p.digest,
		ManifestSHA256: m.Summary.ManifestSHA256, PayloadSHA256: m.Summary.PayloadSHA256,
		FileCount: m.Summary.FileCount, TotalBytes: m.Summary.TotalBytes,
	}
}
