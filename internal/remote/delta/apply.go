package delta

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// Encoder compresses one frame as the writer of the file did. Its result need last only until its next call.
type Encoder func(plain []byte) ([]byte, error)

// Apply writes what a patch describes to w, at most limit bytes. It tries the encoders on each changed frame until one
// gives the sender's bytes. Any failure but that of a write wraps [ErrRefused]. What was written before a patch
// ends early is a prefix of the whole result, so a transfer can resume after it.
func Apply(w io.Writer, base *io.SectionReader, patch io.Reader, limit int64, encoders []Encoder) error {
	plain, err := zstd.NewReader(patch, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(patchWindow))
	if err != nil {
		return err
	}
	defer plain.Close()
	a := applier{in: bufio.NewReader(plain), encoders: slices.Clone(encoders), buffer: make([]byte, 128<<10)}
	if a.base, err = newFrameCache(base); err != nil {
		return err
	}
	out := &output{w: w, room: limit}
	if err = a.run(out, base, true); err == nil {
		err = a.checkEnd()
	}
	if err != nil && out.err == nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}

// checkEnd reads to the end of the stream, where zstd's checksum is.
func (a *applier) checkEnd() error {
	_, err := a.in.ReadByte()
	if err == io.EOF { // only a bare EOF is an end
		return nil
	}
	return cmp.Or(err, errors.New("it goes on after its end"))
}

// output bounds what is written, and remembers a write that failed.
type output struct {
	w    io.Writer
	room int64
	err  error
}

func (o *output) Write(p []byte) (n int, _ error) {
	if o.room -= int64(len(p)); o.room < 0 {
		return 0, errors.New("it gives more bytes than were announced")
	}
	n, o.err = o.w.Write(p)
	return n, o.err
}

type applier struct {
	in       *bufio.Reader
	err      error // of the first number that was unreadable or out of range
	base     *frameCache
	encoders []Encoder // the last one that fitted comes first
	buffer   []byte
	plain    bytes.Buffer
}

// number reads a number from low to high. After a failure it returns 0.
func (a *applier) number(low, high int64) int64 {
	if a.err != nil {
		return 0
	}
	n, err := binary.ReadVarint(a.in)
	if err == nil && (n < low || n > high) {
		err = fmt.Errorf("it has %d where %d to %d fit", n, low, high)
	}
	if a.err = err; err != nil {
		return 0
	}
	return n
}

// stretch reads a range of a source of that size, and moves the cursor to its end.
func (a *applier) stretch(cursor *int64, size, longest int64) piece {
	offset := *cursor + a.number(-*cursor, size-*cursor)
	length := a.number(1, min(size-offset, longest))
	*cursor = offset + length
	return piece{offset: offset, size: length}
}

// run applies operations up to their end.
func (a *applier) run(out *output, source *io.SectionReader, framesAllowed bool) error {
	for cursor := int64(0); ; {
		op, err := a.in.ReadByte()
		switch {
		case err != nil || op == opEnd:
			return err
		case op == opLiteral:
			err = a.copy(out, a.in, a.number(1, out.room))
		case op == opCopy:
			p := a.stretch(&cursor, source.Size(), out.room)
			err = a.copy(out, io.NewSectionReader(source, p.offset, p.size), p.size)
		case op == opFrame && framesAllowed:
			err = a.frame(out, &cursor, source.Size())
		default:
			err = fmt.Errorf("it has the operation %d", op)
		}
		if err != nil {
			return err
		}
	}
}

func (a *applier) copy(out io.Writer, from io.Reader, length int64) error {
	if a.err != nil {
		return a.err
	}
	n, err := io.CopyBuffer(out, io.LimitReader(from, length), a.buffer)
	if err == nil && n < length {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (a *applier) frame(out io.Writer, cursor *int64, baseSize int64) error {
	checksum, size := uint32(a.number(0, math.MaxUint32)), a.number(1, maxFrame)
	sources := make([]piece, a.number(1, maxSources))
	for i := range sources {
		sources[i] = a.stretch(cursor, baseSize, maxFrame)
		sources[i].isFrame = true
	}
	if a.err != nil {
		return a.err
	}
	source, err := a.base.join(sources)
	if err != nil {
		return err
	}
	a.plain.Reset()
	if err := a.run(&output{w: &a.plain, room: size}, io.NewSectionReader(bytes.NewReader(source), 0, int64(len(source))), false); err != nil {
		return err
	}
	for i, encode := range a.encoders {
		frame, err := encode(a.plain.Bytes())
		if err != nil {
			return err
		}
		if crc32.ChecksumIEEE(frame) == checksum {
			a.encoders[0], a.encoders[i] = encode, a.encoders[0]
			_, err := out.Write(frame)
			return err
		}
	}
	return errors.New("no encoder gives the frame that the sender has")
}
