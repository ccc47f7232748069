package tree

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/sys/parallel"
)

// recheckBatch is how many entries a worker takes at once.
const recheckBatch = 256

// recheck is the second walk. It needs no recursion: a new directory is a fault by itself.
func (d *disk) recheck(ctx context.Context, t *Tree) error {
	all := t.toRecheck()
	for i := range t.links {
		all = append(all, &t.links[i])
	}
	batches := slices.Collect(slices.Chunk(all, recheckBatch))
	return parallel.Each(ctx, len(batches), func() func(context.Context, int) error {
		scratch := make([]byte, scratchSize)
		return func(_ context.Context, i int) error {
			for _, e := range batches[i] {
				now, err := lstat(d.fd, cmp.Or(e.source, "."))
				switch {
				case err != nil:
				case now == e.stamp && (!e.IsDir() || t.trustsStamp(e, clockTick)):
				case e.IsDir() && now.IsDir() && now.Inode == e.Inode:
					// Its times also move for an excluded file, so only its names can tell.
					err = t.findAppeared(e, scratch)
				default:
					err = errChanged
				}
				if err := t.blame(cmp.Or(e.Path, "."), err); err != nil {
					return err
				}
			}
			return nil
		}
	})
}

// toRecheck leaves out the entries that the cache vouched for, if nothing in the tree is younger than the walk.
// Each of those then stood still from before the walk until it was seen, so the bundle is the tree of one moment.
func (t *Tree) toRecheck() []*Entry {
	all := append([]*Entry{&t.root}, t.Entries...)
	if t.root.previous == nil || slices.ContainsFunc(all, func(e *Entry) bool { return !t.trustsStamp(e, clockTick) }) {
		return all
	}
	// The parents of what was read are looked at too: renaming a directory does not stamp what lies in it.
	var some []*Entry
	parents := map[string]bool{}
	for _, e := range slices.Backward(all) {
		if e.Known() == nil || e.IsDir() && parents[e.Path] {
			some, parents[parentOf(e.Path)] = append(some, e), true
		}
	}
	return some
}

func (t *Tree) findAppeared(dir *Entry, scratch []byte) error {
	children, err := t.listFolder(dir, scratch)
	for _, e := range children {
		_, known := slices.BinarySearchFunc(t.Entries, e.Path, func(e *Entry, path string) int { return strings.Compare(e.Path, path) })
		excludedAsDir := e.kind() == unix.S_IFLNK && t.Options.FollowLinks && t.excludes(e.Path, true)
		if !known && !excludedAsDir {
			t.refuseOnce(t.changed(e.Path, "appeared"))
		}
	}
	return err
}
