package xet

import (
	"encoding/binary"
	"errors"
)

// Layout says where the CAS keeps each chunk of a file, in the file's order.
type Layout []Placed

// Placed is a chunk, and its place in a xorb.
type Placed struct {
	Chunk
	Xorb  Hash
	Index int
}

// follows reports whether p and the chunk before it can be in one term.
func (p Placed) follows(before Placed) bool {
	return p.Xorb == before.Xorb && p.Index == before.Index+1
}

// Chunks returns the file's chunks.
func (l Layout) Chunks() []Chunk {
	chunks := make([]Chunk, len(l))
	for i, p := range l {
		chunks[i] = p.Chunk
	}
	return chunks
}

// file returns the shard's record of the file, with terms that are as long as they can be.
func (l Layout) file() File {
	chunks := l.Chunks()
	file := File{Hash: FileHash(chunks)}
	for start, end := 0, 0; start < len(l); start = end {
		for end++; end < len(l) && l[end].follows(l[end-1]); {
			end++
		}
		run := chunks[start:end]
		file.Terms = append(file.Terms, Term{
			Xorb: l[start].Xorb, Size: Size(run), Start: l[start].Index, End: l[start].Index + len(run), Verification: VerificationHash(run),
		})
	}
	return file
}

// placedBytes is a chunk's hash and its xorb's, and its size and index as little-endian 32-bit numbers.
const placedBytes = 2*len(Hash{}) + 8

// Bytes returns the layout as [ParseLayout] reads it.
func (l Layout) Bytes() []byte {
	data := make([]byte, 0, len(l)*placedBytes)
	for _, p := range l {
		data = append(append(data, p.Hash[:]...), p.Xorb[:]...)
		data = binary.LittleEndian.AppendUint32(data, uint32(p.Size))
		data = binary.LittleEndian.AppendUint32(data, uint32(p.Index))
	}
	return data
}

// ParseLayout undoes [Layout.Bytes]. Whether the CAS really has the chunks there shows only when it checks a shard.
func ParseLayout(data []byte) (Layout, error) {
	if len(data)%placedBytes != 0 {
		return nil, errors.New("the layout is truncated")
	}
	layout := make(Layout, 0, len(data)/placedBytes)
	for ; len(data) > 0; data = data[placedBytes:] {
		size, index := binary.LittleEndian.Uint32(data[placedBytes-8:]), binary.LittleEndian.Uint32(data[placedBytes-4:])
		if size == 0 || size > MaxChunkBytes || index >= MaxXorbChunks {
			return nil, errors.New("the layout has a chunk that no xorb can hold")
		}
		layout = append(layout, Placed{Chunk{Hash(data), int64(size)}, Hash(data[len(Hash{}):]), int(index)})
	}
	return layout, nil
}
