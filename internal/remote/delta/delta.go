// Package delta describes a file by its difference from a base that both ends have.
//
// A file in zstd's seekable format is compared by the plain bytes of its frames, and the receiver compresses each changed
// frame again. So a small edit makes a small patch, although it changes a whole frame's compressed bytes.
// Any other file is compared as it is. Each end holds only a few frames in memory.
//
// A patch is a zstd stream of operations. Numbers are varints, and an offset is relative to the end of the last copy.
//
//	literal  LENGTH BYTES                               appends the bytes
//	copy     OFFSET LENGTH                              appends bytes of the base
//	frame    CRC32 SIZE COUNT (OFFSET LENGTH)… OPS end  decodes COUNT frames of the base, applies the literals and copies
//	                                                    of OPS to those, and appends the result, compressed
//	end
//
// A patch proves nothing: the receiver must check the result against a hash.
package delta

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	opEnd byte = iota
	opLiteral
	opCopy
	opFrame
)

const (
	// maxFrame bounds a frame, plain or compressed. A file with a larger one is compared as it is.
	maxFrame = 9 << 20
	// maxSources bounds the frames of the base from which one frame is rebuilt.
	maxSources = 4
	// rawPiece is how much of any other file is compared at a time.
	rawPiece = 4 << 20
	// patchWindow is the history of the patch's own compression.
	patchWindow = 1 << 20
)

// ErrRefused is wrapped when a patch is damaged, or does not fit the receiver's base or encoder.
var ErrRefused = errors.New("the patch does not apply")

// piece is a zstd frame, or a stretch of other bytes.
type piece struct {
	offset, size int64 // in the file
	start, plain int64 // in the file's plain bytes
	isFrame      bool
}

func (p piece) read(file io.ReaderAt) ([]byte, error) {
	data := make([]byte, p.size)
	_, err := io.ReadFull(io.NewSectionReader(file, p.offset, p.size), data)
	return data, err
}

// split cuts a file into the frames that its seek table lists, and the rest into raw pieces.
func split(file *io.SectionReader) []piece {
	pieces := listFrames(file)
	var last piece
	if len(pieces) > 0 {
		last = pieces[len(pieces)-1]
	}
	for last.offset+last.size < file.Size() {
		last = piece{offset: last.offset + last.size, start: last.start + last.plain}
		last.size = min(rawPiece, file.Size()-last.offset)
		last.plain = last.size
		pieces = append(pieces, last)
	}
	return pieces
}

// listFrames returns nothing unless the file ends in a seek table that accounts for all of it.
func listFrames(file *io.SectionReader) (frames []piece) {
	const headerSize, entrySize, footerSize, maxEntries = 8, 8, 9, 1 << 20
	footer, err := piece{offset: max(file.Size()-footerSize, 0), size: footerSize}.read(file)
	if err != nil || string(footer[4:]) != "\x00\xb1\xea\x92\x8f" {
		return nil
	}
	count := int64(binary.LittleEndian.Uint32(footer))
	end := file.Size() - footerSize - count*entrySize - headerSize
	if count > maxEntries || end < 0 {
		return nil
	}
	table, err := piece{offset: end + headerSize, size: count * entrySize}.read(file)
	if err != nil {
		return nil
	}
	next := piece{isFrame: true}
	for ; len(table) > 0; table = table[entrySize:] {
		next.size, next.plain = int64(binary.LittleEndian.Uint32(table)), int64(binary.LittleEndian.Uint32(table[4:]))
		if next.size > maxFrame || next.plain > maxFrame {
			return nil
		}
		frames = append(frames, next)
		next.offset, next.start = next.offset+next.size, next.start+next.plain
	}
	if next.offset != end {
		return nil
	}
	return frames
}

// frameCache decodes frames of a base, and keeps those of the last call: neighbouring frames share most of their sources.
type frameCache struct {
	file    io.ReaderAt
	decoder *zstd.Decoder
	kept    map[[2]int64][]byte
	joined  []byte
}

func newFrameCache(file io.ReaderAt) (*frameCache, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrame))
	return &frameCache{file: file, decoder: decoder}, err
}

// join returns the plain bytes of the pieces, which last until the next call.
func (c *frameCache) join(pieces []piece) ([]byte, error) {
	kept := map[[2]int64][]byte{}
	c.joined = c.joined[:0]
	for _, p := range pieces {
		place := [2]int64{p.offset, p.size}
		plain, known := c.kept[place]
		if !known {
			var err error
			if plain, err = p.read(c.file); err == nil && p.isFrame {
				plain, err = c.decoder.DecodeAll(plain, nil)
			}
			if err != nil {
				return nil, err
			}
		}
		kept[place], c.joined = plain, append(c.joined, plain...)
	}
	c.kept = kept
	return c.joined, nil
}
