package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// Collection is one [launch.Collector.Collect] on the machine of this process.
type Collection struct {
	launch.CollectOptions
	Found []launch.Leftover
}

// HasRun reports whether the machine has a run's input package, which stays until the run is deleted.
// For "" it reports whether it has any.
func (m Machine) HasRun(runID string) bool {
	entries, err := os.ReadDir(filepath.Join(string(m), storepath.Inputs, runID))
	return len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
}

// Bundles collects those that no run needs. The machine's store must hold only copies.
func (c *Collection) Bundles(ctx context.Context, m Machine) error {
	bundles, err := store.Open(ctx, string(m))
	if err != nil {
		return err
	}
	return bundles.Collect(ctx, store.CollectOptions{Grace: c.Grace, Delete: c.Delete}, func(f store.Finding) error {
		if f.Action != store.Kept {
			c.Found = append(c.Found, launch.Leftover{Kind: "bundle", URI: f.URI, Bytes: f.StoredBytes, Deleted: f.Action == store.Deleted})
		}
		return nil
	})
}

// Outputs collects the results of deleted runs.
func (c *Collection) Outputs(m Machine) error {
	return c.OfDeletedRuns("results", filepath.Join(m.Output(), layout.RunDir("")), m)
}

// OfDeletedRuns collects the entries of dir that are named after a run which m no longer has. They are the user's work,
// so only [launch.CollectOptions.Results] deletes them.
func (c *Collection) OfDeletedRuns(kind, dir string, m Machine) error {
	return c.Entries(kind, dir, c.Delete && c.Results, func(runID string) bool { return !m.HasRun(runID) })
}

// Entries collects those entries of dir that are unused, and in which nothing has changed for the grace period.
func (c *Collection) Entries(kind, dir string, remove bool, unused func(name string) bool) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if !unused(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		size, changed := measure(path)
		if c.Grace > 0 && time.Since(changed) < c.Grace {
			continue
		}
		if remove {
			if err := stagedir.RemoveTree(path); err != nil {
				return err
			}
		}
		c.Found = append(c.Found, launch.Leftover{Kind: kind, URI: path, Bytes: size, Deleted: remove})
	}
	return nil
}

// measure skips what it cannot read. A file with several names, as in a toolkit, counts once.
func measure(root string) (size int64, changed time.Time) {
	counted := map[uint64]bool{}
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Lstat(path); err == nil {
			if info.ModTime().After(changed) {
				changed = info.ModTime()
			}
			if inode := info.Sys().(*syscall.Stat_t).Ino; info.Mode().IsRegular() && !counted[inode] {
				size, counted[inode] = size+info.Size(), true
			}
		}
		return nil
	})
	return size, changed
}
