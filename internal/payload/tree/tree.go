// Package tree lists and reads the files that go into a bundle, from a directory or from a tar.
//
// A walk gathers everything that a bundle cannot hold, each with its way out, and leaves nothing out in silence.
// Files are opened without following links, and [Tree.Recheck] proves afterwards that nothing changed meanwhile.
package tree

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/payload/cache"
	"github.com/hfpipe/hfpipe/internal/text/ignore"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Options say what a walk takes.
type Options struct {
	Exclude     *ignore.Rules
	FollowLinks bool
	// Output is a file that is being written, and so must not be in the tree.
	Output fs.FileInfo
	// KeepRefused lists links, special files and .git as entries instead of refusing them, for a comparison.
	KeepRefused bool
	// Git, if set, is [ListGitFiles], to leave out what Git would. As a function it keeps process code out of the programs
	// that only compare. It is for directories only, and so are Only, Under and Cache.
	Git func(ctx context.Context, root string) (*GitFiles, error)
	// Only, if not empty, names the children of the root that are taken.
	Only []string
	// Under, if set, is a folder in which the tree is put. Patterns do not see it.
	Under string
	// Field, if set, is the field of a run manifest from which these options came. Hints then name its keys, not flags.
	Field string

	// Cache, if set, has the last build of this tree with these options.
	Cache *cache.Session
	// SettleTime is how old a change must be for [Tree.Record] to keep its stamp.
	SettleTime time.Duration
}

// Local returns a path as patterns see it.
func (o *Options) Local(path string) string {
	if o.Under == "" {
		return path
	}
	return path[min(len(path), len(o.Under)+1):]
}

// Entry is one file or directory.
type Entry struct {
	Path   string
	source string
	stamp
	previous *cache.Record // of the same path, in the last build
}

// Source returns where the content lies, which differs from Path at or below a followed link.
func (e *Entry) Source() string { return e.source }

// stamp changes whenever a file does.
type stamp cache.Stamp

func (s stamp) kind() uint32 { return s.Mode & unix.S_IFMT }

// IsDir reports whether the entry is a directory.
func (s stamp) IsDir() bool { return s.kind() == unix.S_IFDIR }

// IsFile reports whether the entry is a regular file.
func (s stamp) IsFile() bool { return s.kind() == unix.S_IFREG }

// Executable reports whether the entry is a file with any execute bit.
func (s stamp) Executable() bool { return s.IsFile() && s.Mode&0o111 != 0 }

// Size returns the bytes of a file, and 0 for anything else.
func (s stamp) Size() int64 {
	if !s.IsFile() {
		return 0
	}
	return s.Bytes
}

// volume is what holds the files. Its paths are relative to its root, which is "".
type volume interface {
	// list returns the children of dir, with source and stamp.
	list(dir string, scratch []byte) ([]Entry, error)
	// resolve returns what a link leads to in the end, or errEscapes, errLoop or fs.ErrNotExist.
	resolve(link string) (Entry, error)
	// read fills p from an offset of a file, or returns errChanged.
	read(e *Entry, p []byte, offset int64) error
	recheck(ctx context.Context, t *Tree) error
	Close() error
}

// Tree is the outcome of a walk.
type Tree struct {
	// Entries are sorted by the bytes of their paths.
	Entries    []*Entry
	TotalBytes int64
	// OverLimit says that the tree breaks a limit, so that reading it would be wasted.
	OverLimit bool

	Options Options

	volume volume
	root   Entry
	links  []Entry // those that were followed, as they were themselves
	only   map[string]bool
	git    *GitFiles

	// These are set for a directory on disk.
	started          time.Time
	keepsChangeTimes bool
	sameListing      bool
	relisting        *disk // if the last build's listings may be used

	mu       sync.Mutex
	faults   fault.List
	warnings map[string]*warning // by code
	reported map[string]bool     // paths that could not be read, or changed
}

func newTree(v volume, root stamp, options Options) *Tree {
	return &Tree{volume: v, Options: options, root: Entry{Path: options.Under, stamp: root}, reported: map[string]bool{}, warnings: map[string]*warning{}}
}

// Refuse adds a fault to those that [Tree.Err] returns.
func (t *Tree) Refuse(f *fault.Error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults.Add(f)
}

// refuseOnce keeps a file that is read in many parts, and checked again, to one line.
func (t *Tree) refuseOnce(f *fault.Error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.reported[f.Path] {
		t.reported[f.Path] = true
		t.faults.Add(f)
	}
}

// warning is the first of its kind, by path, and how many there are.
type warning struct {
	first *fault.Error
	count int
}

// Warn adds a warning.
func (t *Tree) Warn(f *fault.Error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.warnings[f.Code]
	if w == nil {
		w = &warning{first: f}
		t.warnings[f.Code] = w
	}
	if w.count++; f.Path < w.first.Path {
		w.first = f
	}
}

// Warnings returns one warning of each kind, which counts the others.
func (t *Tree) Warnings() (warnings []*fault.Error) {
	for _, code := range slices.Sorted(maps.Keys(t.warnings)) {
		w := t.warnings[code]
		f := *w.first
		if w.count > 1 {
			f.Err = fmt.Errorf("%w (and %d more like it)", f.Err, w.count-1)
		}
		warnings = append(warnings, &f)
	}
	return warnings
}

// Err returns all that was refused so far, as a [fault.List], or nil.
func (t *Tree) Err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.faults.Err()
}

// Read fills p from an offset of a file. If the file has changed or may not be read,
// that is added to [Tree.Err] and p holds nothing of use. It is safe for concurrent use.
func (t *Tree) Read(e *Entry, p []byte, offset int64) (ok bool, _ error) {
	err := t.volume.read(e, p, offset)
	return err == nil, t.blame(e.Path, err)
}

// Recheck adds to [Tree.Err] each path that has appeared, vanished or changed since the walk.
func (t *Tree) Recheck(ctx context.Context) error { return t.volume.recheck(ctx, t) }

// Close releases the directory, or the copy of the tar.
func (t *Tree) Close() error { return t.volume.Close() }
