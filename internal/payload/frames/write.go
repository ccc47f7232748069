// Package frames encodes and decodes a zstd stream on many cores, as independent frames.
//
// What it writes depends only on the frames' content: not on the number of threads, the machine or the clock.
// It reads any valid zstd stream whose window is at most [MaxWindow].
package frames

import (
	"context"
	"encoding/binary"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/internal/sys/parallel"
)

const (
	// MaxSize is the most that a frame of ours holds, and that a reader decodes in one piece.
	MaxSize = 8 << 20
	// MaxWindow is where the zstd command stops too.
	MaxWindow = 128 << 20

	encoderWindow  = 4 << 20
	seekTableMagic = 0x184D2A5E
	seekableMagic  = 0x8F92EAB1
	noChecksums    = 0 // the descriptor of a seek table
)

// Writer puts frames in order as they are finished, and ends them with a seek table.
// Each frame, and the table, is one call of Write.
type Writer struct {
	w io.Writer

	mu       sync.Mutex
	finished map[int]frame // waiting for an earlier one
	next     int
	flushing bool
	advanced chan struct{} // closed when next grows
	spare    [][]byte
	table    []byte
}

type frame struct {
	data      []byte
	plainSize int
}

// NewWriter returns a Writer on w.
func NewWriter(w io.Writer) *Writer {
	return &Writer{w: w, finished: map[int]frame{}, advanced: make(chan struct{})}
}

// Encoder compresses frames for a Writer. Each goroutine needs its own.
type Encoder struct {
	w      *Writer
	levels map[zstd.EncoderLevel]*zstd.Encoder
}

// NewEncoder returns an Encoder whose frames go to w.
func (w *Writer) NewEncoder() *Encoder {
	return &Encoder{w, map[zstd.EncoderLevel]*zstd.Encoder{}}
}

// Encode compresses plain as the frame with that index. Every index from 0 up must be encoded once.
//
// bulk says that plain is part of a large file. No one level is both fast and small enough:
// the fastest loses little on such data, and much on a run of small files.
func (e *Encoder) Encode(ctx context.Context, index int, plain []byte, bulk bool) error {
	level := zstd.SpeedDefault
	if bulk {
		level = zstd.SpeedFastest
	}
	if e.levels[level] == nil {
		// No CRC: SHA-256 covers the same bytes twice. A single segment always declares its size.
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithWindowSize(encoderWindow),
			zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithSingleSegment(true))
		if err != nil {
			return err
		}
		e.levels[level] = encoder
	}
	buffer, err := e.w.bufferFor(ctx, index)
	if err != nil {
		return err
	}
	return e.w.put(index, frame{e.levels[level].EncodeAll(plain, Reserve(buffer, len(plain))), len(plain)})
}

// Copy takes a frame that an Encoder made earlier, in place of [Encoder.Encode].
func (e *Encoder) Copy(ctx context.Context, index int, encoded *io.SectionReader) error {
	buffer, err := e.w.bufferFor(ctx, index)
	if err != nil {
		return err
	}
	buffer = Reserve(buffer, int(encoded.Size()))[:encoded.Size()]
	if _, err := io.ReadFull(encoded, buffer); err != nil {
		return err
	}
	var header zstd.Header
	if err := header.Decode(buffer); err != nil {
		return err
	}
	return e.w.put(index, frame{buffer, int(header.FrameContentSize)})
}

// bufferFor waits until the frame is near enough to its turn, which bounds the frames in memory.
func (w *Writer) bufferFor(ctx context.Context, index int) (buffer []byte, _ error) {
	w.mu.Lock()
	for index > w.next+parallel.Workers() {
		advanced := w.advanced
		w.mu.Unlock()
		select {
		case <-advanced:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		w.mu.Lock()
	}
	if last := len(w.spare) - 1; last >= 0 {
		buffer, w.spare = w.spare[last], w.spare[:last]
	}
	w.mu.Unlock()
	return buffer, nil
}

// put leaves the frame to whoever is writing, or else writes all that are in turn. So no core waits for another.
func (w *Writer) put(index int, f frame) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.finished[index] = f
	for !w.flushing {
		f, ready := w.finished[w.next]
		if !ready {
			break
		}
		delete(w.finished, w.next)
		w.flushing = true
		w.mu.Unlock()
		_, err := w.w.Write(f.data)
		w.mu.Lock()
		if err != nil {
			return err
		}
		w.table = binary.LittleEndian.AppendUint32(w.table, uint32(len(f.data)))
		w.table = binary.LittleEndian.AppendUint32(w.table, uint32(f.plainSize))
		w.spare = append(w.spare, f.data[:0])
		w.next++
		w.flushing = false
		close(w.advanced)
		w.advanced = make(chan struct{})
	}
	return nil
}

// Close writes the seek table, in the zstd seekable format.
func (w *Writer) Close() error {
	table := binary.LittleEndian.AppendUint32(w.table, uint32(w.next))
	table = binary.LittleEndian.AppendUint32(append(table, noChecksums), seekableMagic)
	header := binary.LittleEndian.AppendUint32(nil, seekTableMagic)
	header = binary.LittleEndian.AppendUint32(header, uint32(len(table)))
	_, err := w.w.Write(append(header, table...))
	return err
}
