package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
	"github.com/hfpipe/hfpipe/pkg/bundle"
)

// summaryKey names a stored manifest in the cache by the store's tag for its bytes. A small one is not worth an item.
func (s *Store) summaryKey(stored objects.Info) (key string, usable bool) {
	return fmt.Sprintln("summary v1", s.objects.URI(stored.Key), stored.Size, stored.Tag), stored.Tag != "" && stored.Size >= minIndexedBytes
}

// readSummary is the [manifestSource] for a caller that needs no entries. It downloads a large manifest only once.
func (s *Store) readSummary(ctx context.Context, digest string, stored objects.Info) (*bundle.Manifest, error) {
	if key, usable := s.summaryKey(stored); usable {
		var known bundle.Manifest
		if data, ok := usercache.Open(s.cacheDir).Get(key); ok && json.Unmarshal(data, &known.Summary) == nil {
			return &known, nil
		}
	}
	m, err := s.readManifest(ctx, digest, stored)
	if err == nil {
		s.rememberSummary(stored, m)
	}
	return m, err
}

func (s *Store) rememberSummary(stored objects.Info, m *bundle.Manifest) {
	if key, usable := s.summaryKey(stored); usable {
		data, _ := json.Marshal(m.Summary)
		usercache.Open(s.cacheDir).Put(key, data)
	}
}
