package store

import "github.com/hfpipe/hfpipe/internal/objects"

// On returns the store over any objects, without a cache.
func On(o objects.Store) *Store { return &Store{objects: o} }

// Caching is On with a cache.
func Caching(o objects.Store, dir string) *Store { return &Store{objects: o, cacheDir: dir} }

const (
	BatchBundles     = minBatchBundles
	ScannedPerBundle = scannedPerBundle
	RivalPolls       = rivalPolls
	MaxRecent        = maxRecent
)
