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
	all := append([]*Entry{&t.root}, t.Entries...)
	for i := range t.links {
		all = append(all, &t.links[i])
	}
	batches := slices.Collect(slices.Chunk(all, recheckBatch))
	stampsDirs := stampsDirectories(d.fd)
	return parallel.Each(ctx, len(batches), func() func(context.Context, int) error {
		scratch := make([]byte, scratchSize)
		return func(_ context.Context, i int) error {
			for _, e := range batches[i] {
				now, err := lstat(d.fd, cmp.Or(e.source, "."))
				switch {
				case err != nil:
				case now == e.stamp && (!e.IsDir() || stampsDirs && e.device == t.root.device && e.ctime < d.settled):
				case e.IsDir() && now.IsDir() && now.inode == e.inode:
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

func (t *Tree) findAppeared(dir *Entry, scratch []byte) error {
	children, err := t.listFolder(dir, scratch)
	for _, e := range children {
		_, known := slices.BinarySearchFunc(t.Entries, e.Path, func(e *Entry, path string) int { return strings.Compare(e.Path, path) })
		excludedAsDir := e.kind() == unix.S_IFLNK && t.options.FollowLinks && t.options.Exclude.Match(e.Path, true)
		if !known && !excludedAsDir {
			t.refuseOnce(changed(e.Path, "appeared"))
		}
	}
	return err
}
