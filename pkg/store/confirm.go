package store

import (
	"context"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// byChecksum reports whether the store's own checksum may stand in for a download.
func (p *publication) byChecksum() bool {
	_, able := p.objects.(objects.Checksummer)
	return able && !p.ReadBack
}

// samePayload reports whether a complete bundle declares our payload, which holds the entries that we have verified.
func (p *publication) samePayload(f *folder) bool {
	return f.manifest.Summary.PayloadSHA256 == p.ours.Summary.PayloadSHA256
}

// confirm fails with [objects.ErrDiffers] unless key holds c.
func (p *publication) confirm(ctx context.Context, key string, c objects.Content) error {
	if p.byChecksum() {
		return objects.Confirm(ctx, p.objects, key, c)
	}
	return objects.Compare(ctx, p.objects, key, c)
}

// recognizeManifest is the [manifestSource] that does not parse ours a second time.
func (p *publication) recognizeManifest(ctx context.Context, digest string, stored objects.Info) (_ *bundle.Manifest, err error) {
	if stored == p.confirmed {
		return p.ours, nil
	}
	if stored.Size == p.ours.Size() {
		ours := objects.Content{Size: stored.Size, SHA256: p.ours.Summary.ManifestSHA256}
		if p.byChecksum() {
			if ours, err = p.manifest(); err != nil {
				return nil, err
			}
		}
		if err = p.confirm(ctx, stored.Key, ours); err == nil {
			p.confirmed = stored
			p.rememberSummary(stored, p.ours)
		}
		if fault.CodeOf(err) != conflictCode {
			return p.ours, err
		}
	}
	return p.readManifest(ctx, digest, stored)
}

func (p *publication) verifyStored(ctx context.Context, f *folder) error {
	const stage = "verifying the stored bundle"
	if p.byChecksum() && p.samePayload(f) {
		if holds, err := p.objects.(objects.Checksummer).Holds(ctx, payloadKey(p.digest), p.payload(stage)); holds || err != nil {
			return err
		}
	}
	return p.read(ctx, f, func(r *bundle.Reader) error {
		options := p.reading(stage)
		options.Shallow = p.samePayload(f)
		return r.Verify(ctx, options)
	})
}
