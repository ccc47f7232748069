package tree

import (
	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
)

// Spooled returns the tree of members that are sorted and valid already, and whose content lies in spool without gaps.
// The caller closes the spool, and not the tree.
func Spooled(spool *fsys.Spool, members []ustar.Header) *Tree {
	t := &Tree{volume: &archive{spool: spool}, reported: map[string]bool{}}
	for _, h := range members {
		kind := uint32(unix.S_IFREG)
		if h.Dir {
			kind = unix.S_IFDIR
		}
		t.Entries = append(t.Entries, &Entry{Path: h.Path, stamp: stamp{inode: uint64(t.TotalBytes), size: h.Size, mode: kind | uint32(h.Mode)}})
		t.TotalBytes += h.Size
	}
	return t
}
