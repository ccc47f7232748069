// Package store publishes bundles to a directory, a Hugging Face Bucket, S3 or an SSH host, fetches them, and collects the unreachable ones.
//
// A bundle lies in benchmark-bundles/sha256/HEX/, where HEX is its content digest, as bundle.json and payload.tar.zst.
// The manifest is written last and deleted first, so a manifest implies its payload.
// Nothing is overwritten: what does not belong in a bundle's folder is a conflict, and stays for inspection.
// Nothing stored is trusted: a bundle is verified whenever it is fetched, and reused only if it verifies
// or a checksum shows that it is the very one that was just verified.
package store

import (
	"context"
	"io"
	"strings"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// Store is an open store. Its methods are safe for concurrent use, also by several processes.
type Store struct {
	objects  objects.Store
	cacheDir string // "" for none
}

// Open returns the store at location: a directory, hf://buckets/NAMESPACE/NAME, s3://BUCKET/PREFIX or ssh://HOST/PATH.
// "" means $HFPIPE_STORE, or else hfpipe/store in the user's data directory.
// The user's cache directory, or $HFPIPE_CACHE, spares work and transfers; losing it only costs time.
// A store that does not exist is empty, and the first [Store.Put] creates it.
func Open(ctx context.Context, location string) (*Store, error) {
	o, err := drivers.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	return &Store{objects: o, cacheDir: usercache.Dir()}, nil
}

// bundleURI returns the folder in which the bundle with a content digest lies, or would lie.
func (s *Store) bundleURI(digest string) string { return s.objects.URI(folderOf(digest)) }

func folderOf(digest string) string {
	return storepath.Bundles + "/" + strings.TrimPrefix(digest, canonical.DigestPrefix)
}

func manifestKey(digest string) string { return folderOf(digest) + "/" + bundle.ManifestName }
func payloadKey(digest string) string  { return folderOf(digest) + "/" + bundle.PayloadName }

// Progress is called at the start of each stage of a transfer, and returns the function that counts its bytes.
type Progress func(stage string) func(done, total int64)

func (p Progress) start(stage string) func(done, total int64) {
	if p == nil {
		return nil
	}
	return p(stage)
}

// Check fails unless the store has the locked bundle. It reads the manifest, and of the payload only the size.
func (s *Store) Check(ctx context.Context, lock source.Lock) error {
	_, err := s.find(ctx, lock.Source.ContentDigest, &lock, s.readSummary)
	return err
}

// Resolve returns the lock of the stored bundle with the content that lock names, which may be another encoding of it.
// If there is none, or lock names no bundle, it returns lock, and stored is false.
func (s *Store) Resolve(ctx context.Context, lock source.Lock) (resolved source.Lock, stored bool, err error) {
	if lock.Source.Type != source.Bundle {
		return lock, false, nil
	}
	f, err := s.inspect(ctx, lock.Source.ContentDigest, s.readSummary)
	if err != nil || f.state != Complete {
		return lock, false, err
	}
	return f.manifest.Summary.Lock(), true, nil
}

// find returns a complete bundle, and the locked one if there is a lock.
func (s *Store) find(ctx context.Context, digest string, lock *source.Lock, load manifestSource) (*folder, error) {
	if err := checkLockedContent(lock, digest); err != nil {
		return nil, err
	}
	f, err := s.inspect(ctx, digest, load)
	if err != nil {
		return nil, err
	}
	switch f.state {
	case absent:
		return nil, s.absent(digest)
	case Incomplete:
		return nil, fault.Reject("bundle_incomplete", "%s", f.problem).At(s.bundleURI(digest)).WithHint("put the bundle again")
	case Conflict:
		return nil, s.conflict(digest, f.problem)
	}
	return f, s.checkLockedEncoding(lock, f.manifest)
}

func (s *Store) absent(digest string) error {
	return fault.Reject("bundle_absent", "the store has no bundle %s", digest).
		At(s.objects.URI("")).WithHint("hf-stage ls shows what it has; hf-bundle DIR | hf-stage put adds one")
}

// read passes a complete bundle to use. If use refuses it, the bundle is damaged.
func (s *Store) read(ctx context.Context, f *folder, use func(*bundle.Reader) error) error {
	err := s.readObject(ctx, payloadKey(f.digest), func(payload io.Reader) error {
		return use(bundle.NewPartsReader(f.manifest, payload))
	})
	return s.asConflict(f.digest, err)
}

func checkLockedContent(lock *source.Lock, digest string) error {
	switch {
	case lock == nil:
		return nil
	case lock.Source.Type != source.Bundle:
		return fault.Reject("lock_mismatch", "the lock names a %s source, and a store holds only bundles", lock.Source.Type)
	case lock.Source.ContentDigest != digest:
		return fault.Reject("lock_mismatch", "the bundle has the content %s, and the lock wants %s", digest, lock.Source.ContentDigest).
			WithHint("the files have changed since the lock was made: restore them, or plan again")
	}
	return nil
}

// checkLockedEncoding takes the manifest that the store has, or is about to get.
func (s *Store) checkLockedEncoding(lock *source.Lock, m *bundle.Manifest) error {
	if lock == nil || lock.Source.ManifestSHA256 == m.Summary.ManifestSHA256 {
		return nil
	}
	return fault.Reject("lock_mismatch", "the content is the locked one, but in this store its manifest_sha256 is %s, and the lock wants %s",
		m.Summary.ManifestSHA256, lock.Source.ManifestSHA256).
		At(s.objects.URI("")).WithHint("plan again against that store; hf-stage resolve prints the lock of what it holds")
}
