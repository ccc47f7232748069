package xet

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
)

// The layout of a shard: records of a hash and four little-endian 32-bit numbers.
const (
	RecordBytes   = 48
	MaxShardBytes = 64 << 20
	ShardVersion  = 2
	// FlagVerified says that a file's terms are followed by their verification hashes.
	FlagVerified = 1 << 31
)

// The hashes of a shard's first record, and of the record that ends each of its two sections.
var (
	ShardTag   = Hash([]byte("HFRepoMetaData\x00\x55\x69\x67\x45\x6a\x7b\x81\x57\x83\xa5\xbd\xd9\x5c\xcd\xd1\x4a\xa9"))
	SectionEnd = Hash(bytes.Repeat([]byte{0xff}, len(Hash{})))
)

// Shard registers files, and lists the xorbs that were uploaded for them.
type Shard struct {
	Files []File
	Xorbs []Xorb
}

// File is its terms, in order.
type File struct {
	Hash  Hash
	Terms []Term
}

// Term is the chunks of a xorb from Start up to, and without, End.
type Term struct {
	Xorb         Hash
	Size         int64
	Start, End   int
	Verification Hash
}

// Xorb is a run of chunks that is stored as one object.
type Xorb struct {
	Hash   Hash
	Chunks []Chunk
}

// Size returns the uncompressed length of chunks.
func Size(chunks []Chunk) (total int64) {
	for _, chunk := range chunks {
		total += chunk.Size
	}
	return total
}

// Bytes returns the body of the upload. Files and xorbs are listed once each, ordered by hash.
func (s Shard) Bytes() []byte {
	var body []byte
	record := func(hash Hash, a, b, c, d int64) {
		body = append(body, hash[:]...)
		for _, number := range [...]int64{a, b, c, d} {
			body = binary.LittleEndian.AppendUint32(body, uint32(number))
		}
	}
	record(ShardTag, ShardVersion, 0, 0, 0)
	for _, file := range byHash(s.Files, func(f File) Hash { return f.Hash }) {
		record(file.Hash, FlagVerified, int64(len(file.Terms)), 0, 0)
		for _, term := range file.Terms {
			record(term.Xorb, 0, term.Size, int64(term.Start), int64(term.End))
		}
		for _, term := range file.Terms {
			record(term.Verification, 0, 0, 0, 0)
		}
	}
	record(SectionEnd, 0, 0, 0, 0)
	for _, xorb := range byHash(s.Xorbs, func(x Xorb) Hash { return x.Hash }) {
		record(xorb.Hash, 0, int64(len(xorb.Chunks)), Size(xorb.Chunks), 0)
		var offset int64
		for _, chunk := range xorb.Chunks {
			record(chunk.Hash, offset, chunk.Size, 0, 0)
			offset += chunk.Size
		}
	}
	record(SectionEnd, 0, 0, 0, 0)
	return body
}

func byHash[T any](items []T, hash func(T) Hash) []T {
	order := func(a, b T) int { return strings.Compare(hash(a).String(), hash(b).String()) }
	return slices.CompactFunc(slices.SortedFunc(slices.Values(items), order), func(a, b T) bool { return hash(a) == hash(b) })
}
