// Package bucketstore keeps objects in a private Hugging Face Bucket.
//
// A Bucket has no conditional write. Put looks before it writes and compares the Hub's Xet hash and size with its own
// afterwards, but two writers that pass the look together both write, and the last one stays.
package bucketstore

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Store is a Bucket as an [objects.Store].
type Store struct {
	bucket  *hub.Bucket
	private atomic.Bool
	// Both map the SHA-256 of content to its [xet.Hash]: whatever was hashed, and what is in the CAS and awaits its Put.
	hashes, registered sync.Map
}

// ParseLocation returns the NAMESPACE/NAME of hf://buckets/NAMESPACE/NAME.
func ParseLocation(location string) (string, error) {
	id, ok := strings.CutPrefix(strings.TrimRight(location, "/"), hub.BucketScheme)
	if !ok {
		id = ""
	}
	return id, hub.CheckBucketID(id)
}

// New returns the store in the bucket NAMESPACE/NAME. It sends nothing yet.
func New(client *hub.Client, id string) (*Store, error) {
	bucket, err := client.Bucket(id)
	if err != nil {
		return nil, err
	}
	return &Store{bucket: bucket}, nil
}

// URI implements [objects.Store].
func (s *Store) URI(key string) string {
	if key == "" {
		return s.bucket.URI()
	}
	return s.bucket.URI() + "/" + key
}

// ProvePrivate implements [objects.Store].
func (s *Store) ProvePrivate(ctx context.Context, create bool) error {
	err := s.bucket.ProvePrivate(ctx, create)
	s.private.Store(err == nil)
	if !create && errors.Is(err, hub.ErrNotFound) {
		return nil
	}
	return err
}

// Put implements [objects.Store]. It sends nothing to a bucket that has not been proved private.
func (s *Store) Put(ctx context.Context, key string, c objects.Content) error {
	if err := objects.CheckKey(key); err != nil {
		return err
	}
	if err := s.wantPrivate(ctx); err != nil {
		return err
	}
	if err := s.wantAbsent(ctx, key, ""); err != nil {
		return err
	}
	hash, err := s.register(ctx, c)
	if err != nil {
		return err
	}
	// Looking again after the upload keeps the time in which a rival goes unseen short.
	noRival := func() error { return s.wantAbsent(ctx, key, hash.String()) }
	if err := noRival(); err != nil {
		return err
	}
	if err := s.bucket.Add(ctx, key, hash, noRival); err != nil {
		return err
	}
	stored, err := s.bucket.Stat(ctx, key)
	switch {
	case errors.Is(err, hub.ErrNotFound):
		return fault.Env("store_changed", "the Hub took the object, but does not show it").At(s.URI(key)).WithHint("run the command again")
	case err == nil && (stored.XetHash != hash.String() || stored.Size != c.Size):
		return fault.Reject("store_conflict", "%w: the Hub holds %d bytes with the Xet hash %.64q, and we sent %d with %q",
			objects.ErrExists, stored.Size, stored.XetHash, c.Size, hash).At(s.URI(key))
	}
	return err
}

func (s *Store) wantPrivate(ctx context.Context) error {
	if s.private.Load() {
		return nil
	}
	err := s.bucket.ProvePrivate(ctx, false)
	s.private.Store(err == nil)
	return err
}

// wantAbsent fails with [objects.ErrExists] if key holds anything but the content with the hash ours.
func (s *Store) wantAbsent(ctx context.Context, key, ours string) error {
	file, err := s.bucket.Stat(ctx, key)
	switch {
	case errors.Is(err, hub.ErrNotFound):
		return nil
	case err == nil && (ours == "" || file.XetHash != ours):
		return objects.Exists(s.URI(key))
	}
	return err
}

// Open implements [objects.Store].
func (s *Store) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	return s.OpenRange(ctx, key, 0, objects.ToEnd)
}

// OpenRange implements [objects.Store].
func (s *Store) OpenRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if err := objects.CheckKey(key); err != nil {
		return nil, err
	}
	r, err := s.bucket.OpenRange(ctx, key, retry.Range{Offset: offset, Length: length})
	return r, s.translate(err, key)
}

// Stat implements [objects.Store].
func (s *Store) Stat(ctx context.Context, key string) (objects.Info, error) {
	if err := objects.CheckKey(key); err != nil {
		return objects.Info{}, err
	}
	file, err := s.bucket.Stat(ctx, key)
	return describe(file), s.translate(err, key)
}

// List implements [objects.Store].
func (s *Store) List(ctx context.Context, folder string) ([]objects.Info, error) {
	files, err := s.bucket.List(ctx, folder)
	if err != nil && !errors.Is(err, hub.ErrNotFound) {
		return nil, err
	}
	var found []objects.Info
	for _, file := range files {
		found = append(found, describe(file))
	}
	return found, nil
}

// Delete implements [objects.Store].
func (s *Store) Delete(ctx context.Context, key string) error {
	if err := objects.CheckKey(key); err != nil {
		return err
	}
	return s.bucket.Delete(ctx, key)
}

func (s *Store) translate(err error, key string) error {
	if errors.Is(err, hub.ErrNotFound) {
		return objects.NotFound(s.URI(key))
	}
	return err
}

func describe(file hub.File) objects.Info {
	return objects.Info{Key: file.Path, Size: file.Size, Tag: file.XetHash, Modified: cmp.Or(file.UploadedAt, file.MTime)}
}
