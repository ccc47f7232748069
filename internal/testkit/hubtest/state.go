package hubtest

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/xet"
)

// Visibility is what the Hub says of a bucket.
type Visibility int

// The visibilities.
const (
	Private Visibility = iota
	Public
	Undisclosed // the field is left out
)

type bucket struct {
	id         string
	visibility Visibility
	created    time.Time
	entries    map[string]entry
	shared     *sharedDir // once a Job has mounted it writable
}

type entry struct {
	hash            xet.Hash
	mtime, uploaded time.Time
}

func (s *Server) set(b *bucket, key string, hash xet.Hash, mtime time.Time) {
	b.entries[key] = entry{hash: hash, mtime: mtime, uploaded: time.Now()}
	b.shared.write(key, s.files[hash])
}

func (b *bucket) remove(key string) {
	delete(b.entries, key)
	b.shared.remove(key)
}

// find returns a bucket with all that Jobs have written to it so far, or nil.
func (s *Server) find(id string) *bucket {
	b := s.buckets[id]
	if b != nil && b.shared != nil && b.shared.writers > 0 {
		s.absorb(b)
	}
	return b
}

func (s *Server) findOrCreate(id string) *bucket {
	if s.buckets[id] == nil {
		s.buckets[id] = &bucket{id: id, created: time.Now(), entries: map[string]entry{}}
	}
	return s.find(id)
}

// CreateBucket creates the bucket NAMESPACE/NAME, or changes its visibility.
func (s *Server) CreateBucket(id string, visibility Visibility) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.findOrCreate(id).visibility = visibility
}

// Buckets returns the visibility of each bucket.
func (s *Server) Buckets() map[string]Visibility {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := map[string]Visibility{}
	for id, b := range s.buckets {
		all[id] = b.visibility
	}
	return all
}

// Put writes a file as another client would, over whatever is there. A missing bucket is created private.
func (s *Server) Put(id, key string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(s.findOrCreate(id), key, s.ingest(data).Hash, time.Now())
}

// Rot flips a bit in the middle of a file that is not empty, and leaves its size and hash on record as they were.
func (s *Server) Rot(id, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rotten := *s.files[s.find(id).entries[key].hash]
	rotten.data = slices.Clone(rotten.data)
	chunk := &rotten.data[len(rotten.data)/2]
	*chunk = bytes.Clone(*chunk)
	(*chunk)[len(*chunk)/2] ^= 1
	s.files[rotten.Hash] = &rotten
}

// ForgetXorbs empties the CAS of its xorbs, so that a shard which names one is refused. Files stay readable through resolve.
func (s *Server) ForgetXorbs() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.xorbs)
}

// File returns the bytes of a file, if it exists.
func (s *Server) File(id, key string) ([]byte, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.find(id); b != nil {
		if e, ok := b.entries[key]; ok {
			return s.files[e.hash].bytes(), true
		}
	}
	return nil, false
}

// Delete removes a file.
func (s *Server) Delete(id, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.find(id); b != nil {
		b.remove(key)
	}
}

// Keys returns the sorted paths of a bucket's files.
func (s *Server) Keys(id string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.find(id); b != nil {
		return slices.Sorted(maps.Keys(b.entries))
	}
	return nil
}
