package delta

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// drift is how far from its expected place a piece's content is looked for.
const drift = 512 << 10

// Diff writes the patch that appends target[from:] to a file, and tells progress how far into target it has got.
// base may be empty, and a damaged one only makes a patch that is larger or that the receiver refuses.
func Diff(w io.Writer, base, target *io.SectionReader, from int64, progress func(done int64)) error {
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(patchWindow),
		zstd.WithEncoderConcurrency(1), zstd.WithAllLitEntropyCompression(true))
	if err != nil {
		return err
	}
	d := differ{out: opWriter{Writer: bufio.NewWriter(compressed)}, pieces: split(base), bySize: map[int64][]piece{}}
	if d.base, err = newFrameCache(base); err != nil {
		return err
	}
	for _, p := range d.pieces {
		d.bySize[p.size] = append(d.bySize[p.size], p)
	}
	for _, p := range split(target) {
		if p.offset+p.size <= from {
			continue
		}
		data, err := p.read(target)
		if err != nil {
			return err
		}
		if p.offset < from {
			d.out.literal(data[from-p.offset:])
		} else {
			d.describe(p, data)
		}
		if err := d.out.Flush(); err != nil {
			return err
		}
		progress(p.offset + p.size)
	}
	d.out.op(opEnd)
	if err := d.out.Flush(); err != nil {
		return err
	}
	return compressed.Close()
}

type differ struct {
	out    opWriter
	base   *frameCache
	pieces []piece // of the base
	bySize map[int64][]piece
	shift  int64 // from a place in the target's plain bytes to the same content in the base's, as last seen
}

// describe writes the cheapest operations that it finds for a piece of the target.
func (d *differ) describe(p piece, data []byte) {
	if twin, found := d.twin(p, data); found {
		d.out.copy(twin.offset, twin.size)
		d.shift = twin.start - p.start
		return
	}
	sources := d.near(p)
	source, err := d.base.join(sources)
	plain := data
	if err == nil && len(sources) > 0 && p.isFrame {
		plain, err = d.base.decoder.DecodeAll(data, nil)
	}
	if err != nil || len(sources) == 0 {
		d.out.literal(data)
		return
	}
	matches := findMatches(source, plain, int(p.start+d.shift-sources[0].start))
	unmatched := len(plain)
	for _, m := range matches {
		if unmatched -= m.length; m.length >= 1<<10 { // a short match may lie anywhere
			d.shift = sources[0].start + int64(m.from) - p.start - int64(m.at)
		}
	}
	const bytesPerMatch = 6
	switch {
	case unmatched+bytesPerMatch*len(matches) >= len(data):
		d.out.literal(data)
	case p.isFrame:
		d.out.frame(crc32.ChecksumIEEE(data), sources, plain, matches)
	default:
		d.out.edits(plain, matches, sources[0].offset)
	}
}

// twin finds a piece of the base with the same bytes. Of many with that size it reads only the nearest few.
func (d *differ) twin(p piece, data []byte) (piece, bool) {
	const reach = 2
	candidates := d.bySize[p.size]
	nearest := indexAt(candidates, p.start+d.shift)
	for _, c := range candidates[max(nearest-reach, 0):min(nearest+reach, len(candidates))] {
		if old, err := c.read(d.base.file); err == nil && bytes.Equal(old, data) {
			return c, true
		}
	}
	return piece{}, false
}

// near returns the pieces of the base, of the same kind as p, that lie where its content is expected.
func (d *differ) near(p piece) (sources []piece) {
	start := p.start + d.shift
	for _, c := range d.pieces[indexAt(d.pieces, start-drift):] {
		if c.start >= start+p.plain+drift || len(sources) == maxSources {
			break
		}
		if c.isFrame == p.isFrame {
			sources = append(sources, c)
		}
	}
	return sources
}

// indexAt returns the first of the pieces that ends after a place in the plain bytes.
func indexAt(pieces []piece, place int64) int {
	i, _ := slices.BinarySearchFunc(pieces, place, func(p piece, place int64) int {
		if p.start+p.plain <= place {
			return -1
		}
		return 1
	})
	return i
}

// opWriter encodes operations. A failed write shows at the next Flush.
type opWriter struct {
	*bufio.Writer
	cursor int64 // the end of the last copy
}

func (w *opWriter) op(code byte, numbers ...int64) {
	encoded := append(w.AvailableBuffer(), code)
	for _, n := range numbers {
		encoded = binary.AppendVarint(encoded, n)
	}
	_, _ = w.Write(encoded)
}

func (w *opWriter) literal(data []byte) {
	if len(data) > 0 {
		w.op(opLiteral, int64(len(data)))
		_, _ = w.Write(data)
	}
}

func (w *opWriter) copy(offset, length int64) {
	w.op(opCopy, offset-w.cursor, length)
	w.cursor = offset + length
}

// edits writes target as copies from a source that starts at origin, and literals between them.
func (w *opWriter) edits(target []byte, matches []match, origin int64) {
	covered := 0
	for _, m := range matches {
		w.literal(target[covered:m.at])
		w.copy(origin+int64(m.from), int64(m.length))
		covered = m.at + m.length
	}
	w.literal(target[covered:])
}

func (w *opWriter) frame(checksum uint32, sources []piece, plain []byte, matches []match) {
	numbers := []int64{int64(checksum), int64(len(plain)), int64(len(sources))}
	for _, source := range sources {
		numbers = append(numbers, source.offset-w.cursor, source.size)
		w.cursor = source.offset + source.size
	}
	w.op(opFrame, numbers...)
	inner := opWriter{Writer: w.Writer}
	inner.edits(plain, matches, 0)
	inner.op(opEnd)
}
