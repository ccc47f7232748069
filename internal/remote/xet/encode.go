package xet

import (
	"context"
	"encoding/binary"
	"io"

	"golang.org/x/sync/errgroup"
)

// The bounds of a xorb, whose length counts the header of each chunk.
const (
	MaxXorbBytes     = 64 << 20
	MaxXorbChunks    = 8192
	ChunkHeaderBytes = 8
)

// A download costs a request for each term, and every edit adds two. A file may have spareTerms, and one more
// for every shortTermChunks of its chunks. Past that, chunks are sent again rather than named in shorter terms.
const (
	shortTermChunks = 8
	spareTerms      = 16
)

// Upload is what the CAS must get for one file: the xorbs of Shard, and then Shard, which registers the file as Files[0].
// It depends on nothing but the arguments of [Pack], so a second attempt has the xorbs of the first.
type Upload struct {
	Shard  Shard
	Layout Layout

	offsets [][]int64 // in the file, of each chunk of each xorb
}

// Pack plans the upload of a file. It names the chunks that base has, and packs the others into xorbs of at most
// xorbBytes, which is more than a chunk with its header. Equal xorbs are sent once.
func Pack(chunks []Chunk, base Layout, xorbBytes int) Upload {
	u := pack(chunks, reuse(chunks, base, 1), xorbBytes)
	if len(base) > 0 && len(u.Shard.Files[0].Terms) > spareTerms+len(chunks)/shortTermChunks {
		return pack(chunks, reuse(chunks, base, shortTermChunks), xorbBytes)
	}
	return u
}

// reuse places the runs of at least minChunks that lie together in one of base's xorbs. The other places stay zero.
func reuse(chunks []Chunk, base Layout, minChunks int) Layout {
	first := make(map[Chunk]int, len(base))
	for i := len(base) - 1; i >= 0; i-- {
		first[base[i].Chunk] = i
	}
	layout := make(Layout, len(chunks))
	for i, n := 0, 0; i < len(chunks); i += n {
		at, known := first[chunks[i]]
		for n = 1; known && i+n < len(chunks) && at+n < len(base) && base[at+n].Chunk == chunks[i+n] && base[at+n].follows(base[at+n-1]); {
			n++
		}
		if known && n >= minChunks {
			copy(layout[i:], base[at:at+n])
		}
	}
	return layout
}

// pack gives a place in a new xorb to each chunk that has none in layout.
func pack(chunks []Chunk, layout Layout, xorbBytes int) Upload {
	u := Upload{Layout: layout}
	listed := map[Hash]bool{}
	var (
		xorb    Xorb
		members []int
		offsets []int64
		length  int64
	)
	finish := func() {
		xorb.Hash = XorbHash(xorb.Chunks)
		for index, i := range members {
			layout[i] = Placed{chunks[i], xorb.Hash, index}
		}
		if !listed[xorb.Hash] {
			listed[xorb.Hash] = true
			u.Shard.Xorbs, u.offsets = append(u.Shard.Xorbs, xorb), append(u.offsets, offsets)
		}
		xorb, members, offsets, length = Xorb{}, nil, nil, 0
	}
	var offset int64
	for i, chunk := range chunks {
		if layout[i] == (Placed{}) {
			if length+ChunkHeaderBytes+chunk.Size > int64(xorbBytes) || len(members) == MaxXorbChunks {
				finish()
			}
			xorb.Chunks, members, offsets = append(xorb.Chunks, chunk), append(members, i), append(offsets, offset)
			length += ChunkHeaderBytes + chunk.Size
		}
		offset += chunk.Size
	}
	if len(members) > 0 {
		finish()
	}
	u.Shard.Files = []File{layout.file()}
	return u
}

// Send calls send for each new xorb, with at most inFlight calls at once. body reads the xorb from the file r,
// into a buffer that send may not keep.
func (u Upload) Send(ctx context.Context, r io.ReaderAt, inFlight int, send func(ctx context.Context, xorb Xorb, body func() ([]byte, error)) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	spare := make(chan []byte, inFlight)
	for range inFlight {
		spare <- nil
	}
	for i, xorb := range u.Shard.Xorbs {
		group.Go(func() error {
			buffer := <-spare
			defer func() { spare <- buffer }()
			if running.Err() != nil {
				return context.Cause(running)
			}
			return send(running, xorb, func() (_ []byte, err error) {
				buffer, err = readXorb(buffer, r, xorb.Chunks, u.offsets[i])
				return buffer, err
			})
		})
	}
	return group.Wait()
}

func readXorb(buffer []byte, r io.ReaderAt, chunks []Chunk, offsets []int64) ([]byte, error) {
	if length := int(Size(chunks)) + len(chunks)*ChunkHeaderBytes; cap(buffer) < length {
		buffer = make([]byte, 0, length+MaxChunkBytes) // with room for any other xorb of this upload
	}
	body := buffer[:0]
	for i, chunk := range chunks {
		// Version 0 and the stored length, then compression 0 and the real length.
		body = binary.LittleEndian.AppendUint64(body, uint64(chunk.Size)<<8|uint64(chunk.Size)<<40)
		start := len(body)
		body = body[:start+int(chunk.Size)]
		if err := readAt(r, body[start:], offsets[i]); err != nil {
			return nil, err
		}
	}
	return body, nil
}
