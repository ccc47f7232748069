package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// parallelReads bounds the manifests and locks that are fetched at once.
const parallelReads = 4

// State is what a bundle's folder holds, as far as its listing and its manifest tell.
type State string

// The states of a folder.
const (
	Complete   State = "complete"   // a valid manifest, and a payload of the size that it declares
	Incomplete State = "incomplete" // only a payload: an upload is under way or was cut short
	Conflict   State = "conflict"   // anything else

	absent State = "absent"
)

// Listing describes one bundle's folder. The fields from its manifest are set if it is complete.
type Listing struct {
	ContentDigest string    `json:"content_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	URI           string    `json:"uri"`
	State         State     `json:"state" jsonschema:"enum=complete,enum=incomplete,enum=conflict"`
	Problem       string    `json:"problem,omitempty"`
	StoredBytes   int64     `json:"stored_bytes" jsonschema:"minimum=0"`
	StoredAt      time.Time `json:"stored_at,omitzero"` // of its newest object; zero if the store does not say

	ManifestSHA256 string `json:"manifest_sha256,omitempty" jsonschema:"pattern=^[0-9a-f]{64}$"`
	PayloadSHA256  string `json:"payload_sha256,omitempty" jsonschema:"pattern=^[0-9a-f]{64}$"`
	FileCount      int    `json:"file_count" jsonschema:"minimum=0"`
	TotalBytes     int64  `json:"total_bytes" jsonschema:"minimum=0"`
}

// folder is a bundle's folder at one moment.
type folder struct {
	digest   string
	objects  []objects.Info
	state    State
	problem  string           // why it is not complete
	manifest *bundle.Manifest // if it is complete
}

// folders returns each bundle's folder with its objects and no state, in the order of the digests.
func (s *Store) folders(ctx context.Context) ([]folder, error) {
	all, err := s.objects.List(ctx, storepath.Bundles)
	if err != nil {
		return nil, err
	}
	var folders []folder
	for _, object := range all {
		name, _, inFolder := strings.Cut(strings.TrimPrefix(object.Key, storepath.Bundles+"/"), "/")
		if !inFolder || !canonical.IsSHA256(name) {
			continue
		}
		if digest := canonical.DigestPrefix + name; len(folders) == 0 || folders[len(folders)-1].digest != digest {
			folders = append(folders, folder{digest: digest})
		}
		last := &folders[len(folders)-1]
		last.objects = append(last.objects, object)
	}
	return folders, nil
}

// List describes every bundle's folder, in the order of the digests. It reads no payload.
func (s *Store) List(ctx context.Context) ([]Listing, error) {
	folders, err := s.folders(ctx)
	if err != nil {
		return nil, err
	}
	listings := make([]Listing, len(folders))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, f := range folders {
		group.Go(func() error {
			err := s.judge(ctx, &f, s.readSummary)
			listings[i] = s.describe(&f)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return listings, nil
}

func (s *Store) describe(f *folder) Listing {
	l := Listing{ContentDigest: f.digest, URI: s.bundleURI(f.digest), State: f.state, Problem: f.problem}
	l.StoredBytes, l.StoredAt = measure(f.objects)
	if f.state == Complete {
		m := f.manifest.Summary
		l.ManifestSHA256, l.PayloadSHA256, l.FileCount, l.TotalBytes = m.ManifestSHA256, m.PayloadSHA256, m.FileCount, m.TotalBytes
	}
	return l
}

// measure returns the size of some objects, and the time of the newest.
func measure(some []objects.Info) (size int64, newest time.Time) {
	for _, object := range some {
		size += object.Size
		if object.Modified.After(newest) {
			newest = object.Modified.UTC()
		}
	}
	return size, newest
}

// manifestSource returns what the bundle.json of a folder says.
type manifestSource func(ctx context.Context, digest string, stored objects.Info) (*bundle.Manifest, error)

// inspect looks at one folder.
func (s *Store) inspect(ctx context.Context, digest string, load manifestSource) (*folder, error) {
	if !canonical.IsDigest(digest) {
		return nil, fault.Usage("%q is not a content digest", digest).WithHint("a digest is sha256: and 64 lower-case hex digits, as hf-stage ls prints it")
	}
	found, err := s.objects.List(ctx, folderOf(digest))
	if err != nil {
		return nil, err
	}
	f := &folder{digest: digest, objects: found}
	return f, s.judge(ctx, f, load)
}

// judge sets the state of a folder whose objects are known.
func (s *Store) judge(ctx context.Context, f *folder, load manifestSource) error {
	var manifest, payload *objects.Info
	for _, object := range f.objects {
		switch object.Key {
		case manifestKey(f.digest):
			manifest = &object
		case payloadKey(f.digest):
			payload = &object
		default:
			return f.mark(Conflict, "it holds %s, which is no part of a bundle", fault.Quote(strings.TrimPrefix(object.Key, folderOf(f.digest)+"/")))
		}
	}
	switch {
	case manifest == nil && payload == nil:
		return f.mark(absent, "")
	case manifest == nil:
		return f.mark(Incomplete, "it has a payload and no %s: an upload is under way or was cut short", bundle.ManifestName)
	case payload == nil:
		return f.mark(Conflict, "it has a manifest and no %s", bundle.PayloadName)
	case manifest.Size > bundle.MaxManifestBytes:
		return f.mark(Conflict, "%s is over the limit of %d bytes", bundle.ManifestName, bundle.MaxManifestBytes)
	}
	m, err := load(ctx, f.digest, *manifest)
	switch {
	case errors.Is(err, objects.ErrNotFound):
		return f.mark(Incomplete, "it is being deleted")
	case errors.Is(err, errDamaged):
		return f.mark(Conflict, "%s: %v", bundle.ManifestName, err)
	case err != nil:
		return err
	case m.Summary.ContentDigest != f.digest:
		return f.mark(Conflict, "its manifest is that of other content, %s", m.Summary.ContentDigest)
	case m.Summary.PayloadBytes != payload.Size:
		return f.mark(Conflict, "its payload has %d bytes, and its manifest declares %d", payload.Size, m.Summary.PayloadBytes)
	}
	f.state, f.manifest = Complete, m
	return nil
}

// mark returns nil, since a verdict is no error.
func (f *folder) mark(state State, format string, args ...any) error {
	f.state, f.problem = state, fmt.Sprintf(format, args...)
	return nil
}

// readManifest is the [manifestSource] that reads bundle.json itself.
func (s *Store) readManifest(ctx context.Context, _ string, stored objects.Info) (*bundle.Manifest, error) {
	var m *bundle.Manifest
	err := s.readObject(ctx, stored.Key, func(r io.Reader) (err error) {
		m, err = bundle.ParseManifest(r)
		return err
	})
	return m, err
}

// conflictCode is the code of every fault that says a folder holds the wrong thing.
const conflictCode = "store_conflict"

func (s *Store) conflict(digest, problem string) error {
	return fault.Reject(conflictCode, "%s", problem).At(s.bundleURI(digest)).
		WithHint("it stays for inspection; remove it with hf-stage gc --discard %s --delete, then put the bundle again", digest)
}
