package tree

import (
	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
)

// Spooled returns the tree of members that are sorted and valid already, and whose content lies in spool without gaps.
// The caller closes the spool, and not the tree.
func Spooled(spool *fsys.Spool, members []ustar.Header) *Tree {
	t := newTree(&archive{spool: spool}, stamp{}, Options{})
	for _, h := range members {
		kind := uint32(unix.S_IFREG)
		if h.Dir {
			kind = unix.S_IFDIR
		}
		t.Entries = append(t.Entries, &Entry{Path: h.Path, stamp: stamp{Inode: uint64(t.TotalBytes), Bytes: h.Size, Mode: kind | uint32(h.Mode)}})
		t.TotalBytes += h.Size
	}
	return t
}
