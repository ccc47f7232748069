package pack

import (
	"hash/crc64"

	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/internal/payload/ustar"
)

// Changing any of these changes the payload of every tree, and so every lock. A test pins them.
const (
	minFrameSize = 2 << 20
	// bulkSize is the size above which a file gets frames of its own, and the size of those.
	bulkSize = 4 << 20
)

var pathHashTable = crc64.MakeTable(crc64.ECMA)

// piece is what one frame holds: a run of whole entries, or a part of one large file.
type piece struct {
	first, end int // a range of entries
	bulk       bool
	offset     int64 // of a bulk piece in its file
	size       int   // in the tar, or a little more
	dataSize   int64 // of its files
}

func headerOf(e *tree.Entry) ustar.Header {
	return ustar.NewHeader(e.Path, e.IsDir(), e.Executable(), e.Size())
}

// Plan is the division of a tree's tar into frames.
type Plan struct {
	TarSize int64

	tree   *tree.Tree
	pieces []piece
}

// Cut plans the frames of a tree.
//
// Whether a piece ends after an entry depends on that entry's path and size, and hardly on what came before.
// So after an edit the cuts fall into step again, and the frames further on keep their bytes.
func Cut(t *tree.Tree) *Plan {
	plan := &Plan{TarSize: ustar.EndSize, tree: t}
	var open piece
	closeAt := func(end int) {
		if open.end = end; open.first < end {
			plan.pieces = append(plan.pieces, open)
		}
		open = piece{first: end}
	}
	for i, e := range t.Entries {
		wrapping := headerOf(e).Len() + ustar.Padding(e.Size())
		plan.TarSize += int64(wrapping) + e.Size()
		if e.Size() > bulkSize {
			closeAt(i)
			for offset := int64(0); offset < e.Size(); offset += bulkSize {
				plan.pieces = append(plan.pieces, piece{first: i, end: i + 1, bulk: true, offset: offset, size: wrapping + bulkSize,
					dataSize: min(bulkSize, e.Size()-offset)})
			}
			open.first = i + 1
			continue
		}
		size := wrapping + int(e.Size())
		if open.size+size > frames.MaxSize-ustar.EndSize {
			closeAt(i)
		}
		open.dataSize += e.Size()
		if open.size += size; open.size >= minFrameSize && crc64.Checksum([]byte(e.Path), pathHashTable)%minFrameSize < uint64(size) {
			closeAt(i + 1)
		}
	}
	closeAt(len(t.Entries))
	return plan
}
