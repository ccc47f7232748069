package hubtest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pierrec/lz4/v4"

	"github.com/hfpipe/hfpipe/internal/remote/xet"
)

// xorb is a stored xorb, as it came and taken apart.
type xorb struct {
	xet.Xorb
	body    []byte
	data    [][]byte // of each chunk, uncompressed
	offsets []int    // of each chunk in body, and then body's length
}

func parseXorb(body []byte) (*xorb, error) {
	x := &xorb{body: body, offsets: []int{0}}
	for rest := body; len(rest) > 0; x.offsets = append(x.offsets, len(body)-len(rest)) {
		if len(rest) < xet.ChunkHeaderBytes {
			return nil, errors.New("a chunk's header is cut short")
		}
		first, second := binary.LittleEndian.Uint32(rest), binary.LittleEndian.Uint32(rest[4:])
		stored, size := int(first>>8), int(second>>8)
		rest = rest[xet.ChunkHeaderBytes:]
		if byte(first) != 0 || stored > len(rest) || size == 0 || size > xet.MaxChunkBytes || len(x.data) == xet.MaxXorbChunks {
			return nil, fmt.Errorf("chunk %d has a bad version or length, or is one too many", len(x.data))
		}
		data, err := expand(byte(second), rest[:stored], size)
		if err != nil {
			return nil, fmt.Errorf("chunk %d: %w", len(x.data), err)
		}
		x.data, rest = append(x.data, data), rest[stored:]
	}
	if len(x.data) == 0 {
		return nil, errors.New("the xorb is empty")
	}
	x.Chunks = xet.HashChunks(x.data)
	x.Hash = xet.XorbHash(x.Chunks)
	return x, nil
}

const (
	uncompressed = iota
	lz4Frame
	groupedLZ4Frame // every fourth byte, four times over, and then LZ4
)

func expand(scheme byte, data []byte, size int) (_ []byte, err error) {
	if scheme > groupedLZ4Frame {
		return nil, fmt.Errorf("unknown compression %d", scheme)
	}
	if scheme != uncompressed {
		if data, err = io.ReadAll(io.LimitReader(lz4.NewReader(bytes.NewReader(data)), int64(size)+1)); err != nil {
			return nil, err
		}
	}
	if len(data) != size {
		return nil, fmt.Errorf("%d bytes where the header says %d", len(data), size)
	}
	if scheme != groupedLZ4Frame {
		return data, nil
	}
	plain := make([]byte, size)
	for group := range 4 {
		for i := group; i < size; i += 4 {
			plain[i], data = data[0], data[1:]
		}
	}
	return plain, nil
}

// flagSHA256 says that a file's SHA-256 follows its verification hashes. Buckets do not use it.
const flagSHA256 = 1 << 30

type record struct {
	hash       xet.Hash
	a, b, c, d int64
}

// shardReader hands out records, and ends of sections once it has none left.
type shardReader struct {
	rest []byte
	cut  bool
}

func (r *shardReader) next() record {
	if len(r.rest) < xet.RecordBytes {
		r.cut = true
		return record{hash: xet.SectionEnd}
	}
	number := func(i int) int64 { return int64(binary.LittleEndian.Uint32(r.rest[32+4*i:])) }
	rec := record{xet.Hash(r.rest), number(0), number(1), number(2), number(3)}
	r.rest = r.rest[xet.RecordBytes:]
	return rec
}

func (r *shardReader) holds(records int64) bool { return records <= int64(len(r.rest)/xet.RecordBytes) }

func parseShard(body []byte) (shard xet.Shard, err error) {
	r := &shardReader{rest: body}
	if r.next() != (record{hash: xet.ShardTag, a: xet.ShardVersion}) {
		return shard, errors.New("the header is not that of a version 2 shard without a footer")
	}
	for head := r.next(); head.hash != xet.SectionEnd; head = r.next() {
		if head.a&^flagSHA256 != xet.FlagVerified || !r.holds(head.b) {
			return shard, errors.New("a file lacks its terms or their verification")
		}
		file := xet.File{Hash: head.hash, Terms: make([]xet.Term, head.b)}
		for i := range file.Terms {
			term := r.next()
			file.Terms[i] = xet.Term{Xorb: term.hash, Size: term.b, Start: int(term.c), End: int(term.d)}
		}
		for i := range file.Terms {
			file.Terms[i].Verification = r.next().hash
		}
		if head.a&flagSHA256 != 0 {
			r.next()
		}
		shard.Files = append(shard.Files, file)
	}
	for head := r.next(); head.hash != xet.SectionEnd; head = r.next() {
		listed, err := r.xorb(head)
		if err != nil {
			return shard, err
		}
		shard.Xorbs = append(shard.Xorbs, listed)
	}
	if r.cut || len(r.rest) > 0 {
		return shard, errors.New("the shard is cut short, or has bytes after its end")
	}
	return shard, nil
}

func (r *shardReader) xorb(head record) (xet.Xorb, error) {
	listed := xet.Xorb{Hash: head.hash}
	if !r.holds(head.b) {
		return listed, errors.New("a xorb lacks its chunks")
	}
	var offset int64
	for range head.b {
		chunk := r.next()
		if chunk.a != offset {
			return listed, errors.New("a chunk has the wrong offset")
		}
		listed.Chunks, offset = append(listed.Chunks, xet.Chunk{Hash: chunk.hash, Size: chunk.b}), offset+chunk.b
	}
	if offset != head.c {
		return listed, errors.New("a xorb's length is not that of its chunks")
	}
	return listed, nil
}
