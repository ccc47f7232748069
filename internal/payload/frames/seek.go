package frames

import (
	"encoding/binary"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	tableHeaderSize = 8
	tableRowSize    = 8
	tableFooterSize = 9
)

// Span is where one frame lies in a payload, and where its content lies in the decompressed stream.
type Span struct {
	Offset, Size           int64
	PlainOffset, PlainSize int64
}

// TailSize returns how many bytes at the end of a payload hold its seek table, if [Writer] made it of plainSize bytes.
func TailSize(plainSize int64) int64 {
	const leastMeanFrameSize = 1 << 20
	return 1024 + tableRowSize*(plainSize/leastMeanFrameSize)
}

// ParseTable returns the frames that the seek table at the end of tail lists. It returns nil unless they account for
// exactly size bytes of payload and plainSize bytes of content. Nothing proves that the frames really lie there.
func ParseTable(tail []byte, size, plainSize int64) []Span {
	if len(tail) < tableHeaderSize+tableFooterSize {
		return nil
	}
	number := func(b []byte) int64 { return int64(binary.LittleEndian.Uint32(b)) }
	footer := tail[len(tail)-tableFooterSize:]
	tableSize := tableHeaderSize + tableRowSize*number(footer) + tableFooterSize
	if footer[4] != noChecksums || number(footer[5:]) != seekableMagic || tableSize > int64(len(tail)) {
		return nil
	}
	var spans []Span
	var next Span
	for rows := tail[int64(len(tail))-tableSize+tableHeaderSize : len(tail)-tableFooterSize]; len(rows) > 0; rows = rows[tableRowSize:] {
		next.Size, next.PlainSize = number(rows), number(rows[4:])
		if next.Size == 0 || next.PlainSize > MaxSize {
			return nil
		}
		spans = append(spans, next)
		next.Offset += next.Size
		next.PlainOffset += next.PlainSize
	}
	if next.Offset+tableSize != size || next.PlainOffset != plainSize {
		return nil
	}
	return spans
}

// PrefixDecoder decodes the starts of frames, with buffers that one goroutine reuses.
type PrefixDecoder struct {
	decoder *zstd.Decoder
	plain   []byte
}

// Decode returns the first size bytes of the frame in r, which last until the next call. It reads no block beyond them.
func (d *PrefixDecoder) Decode(r io.Reader, size int) (_ []byte, err error) {
	if d.decoder == nil {
		if d.decoder, err = newDecoder(nil, zstd.WithDecoderMaxMemory(MaxSize)); err != nil {
			return nil, err
		}
	}
	if err := d.decoder.Reset(r); err != nil {
		return nil, err
	}
	d.plain = Reserve(d.plain, size)[:size]
	_, err = io.ReadFull(d.decoder, d.plain)
	return d.plain, err
}
