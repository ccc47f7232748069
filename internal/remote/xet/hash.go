// Package xet encodes a file as the Hub's content-addressed storage (CAS) takes it.
//
// A file is cut into chunks where its content says, the chunks are packed into xorbs, and a shard names the runs of chunks
// (terms) that make up the file. Every hash is keyed BLAKE3. The file's hash depends on its bytes alone, not on the packing.
// Chunks are stored as they are: what hfpipe uploads in bulk is compressed already. The package does no I/O of its own.
package xet

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"github.com/zeebo/blake3"
)

// Hash is a raw hash, as a shard holds it. URLs and JSON use [Hash.String].
type Hash [32]byte

// String returns the hash as four little-endian words in hex, which is not the hex of its bytes.
func (h Hash) String() string {
	h.swapWords()
	return hex.EncodeToString(h[:])
}

func (h *Hash) swapWords() {
	for word := range slices.Chunk(h[:], 8) {
		slices.Reverse(word)
	}
}

// ParseHash undoes [Hash.String].
func ParseHash(text string) (Hash, error) {
	var h Hash
	raw, _ := hex.DecodeString(text)
	copy(h[:], raw)
	h.swapWords()
	if h.String() != text {
		return Hash{}, fmt.Errorf("%.80q is not 64 lower-case hex digits", text)
	}
	return h, nil
}

// Chunk is the hash and the length of a chunk, or of a node above several.
type Chunk struct {
	Hash Hash
	Size int64
}

var (
	dataKey   = keyed("6697f5775b9550de3135cbaca597181c9de421109beb2b58b4d0b04b93adf229")
	nodeKey   = keyed("017ec5c7a5472996fd946666b48a02e65ddd536f37c76dd2f86352e64a53713f")
	verifyKey = keyed("7f1857d6ce56ed66127ff913e7a5c3f3a4cd26d5b5db49e64124987f28fb94c3")
	fileKey   = keyed("0000000000000000000000000000000000000000000000000000000000000000")
)

// keyed returns a hasher to clone.
func keyed(key string) *blake3.Hasher {
	raw, _ := hex.DecodeString(key)
	hasher, err := blake3.NewKeyed(raw)
	if err != nil {
		panic(err)
	}
	return hasher
}

func sum(hasher *blake3.Hasher, data []byte) (h Hash) {
	hasher.Reset()
	_, _ = hasher.Write(data)
	hasher.Sum(h[:0])
	return h
}

// HashChunks hashes the uncompressed bytes of each chunk.
func HashChunks(data [][]byte) []Chunk {
	hasher := dataKey.Clone()
	chunks := make([]Chunk, len(data))
	for i, bytes := range data {
		chunks[i] = Chunk{Hash: sum(hasher, bytes), Size: int64(len(bytes))}
	}
	return chunks
}

// XorbHash returns the root of the tree over one or more chunks.
func XorbHash(chunks []Chunk) Hash {
	hasher := nodeKey.Clone()
	var text []byte
	for len(chunks) > 1 {
		var parents []Chunk
		for len(chunks) > 0 {
			n, size := groupLength(chunks), int64(0)
			text = text[:0]
			for _, member := range chunks[:n] {
				text = append(append(text, member.Hash.String()...), " : "...)
				text = append(strconv.AppendInt(text, member.Size, 10), '\n')
				size += member.Size
			}
			parents, chunks = append(parents, Chunk{Hash: sum(hasher, text), Size: size}), chunks[n:]
		}
		chunks = parents
	}
	return chunks[0].Hash
}

// groupLength ends a node at its third to ninth member, the first whose last word is a multiple of four.
func groupLength(chunks []Chunk) int {
	longest := min(len(chunks), 9)
	for i := 2; i < longest; i++ {
		if chunks[i].Hash[24]&3 == 0 {
			return i + 1
		}
	}
	return longest
}

// FileHash returns the identity of the file that has these chunks. That of an empty file is zero.
func FileHash(chunks []Chunk) Hash {
	if len(chunks) == 0 {
		return Hash{}
	}
	root := XorbHash(chunks)
	return sum(fileKey.Clone(), root[:])
}

// VerificationHash proves to the CAS that the sender of a term knows its chunks.
func VerificationHash(chunks []Chunk) Hash {
	hashes := make([]byte, 0, len(chunks)*len(Hash{}))
	for _, chunk := range chunks {
		hashes = append(hashes, chunk.Hash[:]...)
	}
	return sum(verifyKey.Clone(), hashes)
}
