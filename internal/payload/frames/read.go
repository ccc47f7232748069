package frames

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

const (
	readSize        = 256 << 10
	streamChunk     = 2 << 20
	blockHeaderSize = 3
	checksumSize    = 4
	// decoderSlack lets the decoder copy in wide words past the end.
	decoderSlack = 64
)

// ErrWindow is the error of a frame that needs more history than [MaxWindow].
var ErrWindow = errors.New("a frame needs a window of over 128 MiB")

// Splitter cuts a stream into chunks by its block headers. It ignores the seek table,
// which comes last on a pipe and proves nothing.
type Splitter struct {
	in *bufio.Reader
	// stream takes over, for good, at a frame that may be too large for memory.
	stream *zstd.Decoder
}

// NewSplitter returns a Splitter on r.
func NewSplitter(r io.Reader) *Splitter { return &Splitter{in: bufio.NewReaderSize(r, readSize)} }

// Chunk is a part of a stream, with the buffers and the decoder that one goroutine reuses.
type Chunk struct {
	packed    []byte // a whole frame, or nothing if plain is filled already
	plainSize int
	plain     []byte
	decoder   *zstd.Decoder
}

func newDecoder(r io.Reader, options ...zstd.DOption) (*zstd.Decoder, error) {
	// With a concurrency of one, a decoder starts no goroutine and needs no Close.
	return zstd.NewReader(r, append(options, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxWindow),
		zstd.WithDecoderLowmem(false))...)
}

// Next reads the next part of the stream into c, or returns io.EOF. Calls must not overlap.
func (s *Splitter) Next(c *Chunk) error {
	c.packed = c.packed[:0]
	if s.stream == nil {
		whole, err := s.readFrame(c)
		if whole || err != nil {
			return err
		}
		if s.stream, err = newDecoder(io.MultiReader(bytes.NewReader(c.packed), s.in)); err != nil {
			return err
		}
		c.packed = nil
	}
	c.plain = Reserve(c.plain, streamChunk)
	for len(c.plain) < streamChunk { // io.ReadFull would not tell the end from a cut
		n, err := s.stream.Read(c.plain[len(c.plain):streamChunk])
		c.plain = c.plain[:len(c.plain)+n]
		if errors.Is(err, io.EOF) && len(c.plain) > 0 {
			break
		} else if err != nil {
			return explain(err)
		}
	}
	return nil
}

// readFrame reads a frame that declares a small size. Of any other it may leave the start in c.packed.
func (s *Splitter) readFrame(c *Chunk) (whole bool, _ error) {
	header, err := s.peekHeader()
	if err != nil || !header.HasFCS || header.FrameContentSize > MaxSize {
		return false, err
	}
	c.plainSize = int(header.FrameContentSize)
	c.packed = Reserve(c.packed, c.plainSize)
	if err := s.take(c, header.HeaderSize); err != nil {
		return false, err
	}
	for last := false; !last; {
		if len(c.packed) > MaxSize+MaxSize/8 { // empty blocks can make a small frame endless
			return false, nil
		}
		if err := s.take(c, blockHeaderSize); err != nil {
			return false, err
		}
		var size int
		size, last = parseBlockHeader(c.packed[len(c.packed)-blockHeaderSize:])
		if last && header.HasCheckSum {
			size += checksumSize
		}
		if err := s.take(c, size); err != nil {
			return false, err
		}
	}
	return true, nil
}

// peekHeader passes over skippable frames and returns the header of the next real one.
func (s *Splitter) peekHeader() (header zstd.Header, _ error) {
	for {
		start, err := s.in.Peek(zstd.HeaderMaxSize + len("\x28\xb5\x2f\xfd"))
		if len(start) == 0 || err != nil && !errors.Is(err, io.EOF) {
			return header, err
		}
		if err := header.Decode(start); err != nil || !header.Skippable {
			return header, err
		}
		if _, err := s.in.Discard(header.HeaderSize + int(header.SkippableSize)); err != nil {
			return header, unexpected(err)
		}
	}
}

// parseBlockHeader returns how many bytes follow it, and whether they end the frame.
func parseBlockHeader(b []byte) (size int, last bool) {
	const runLength = 1
	bits := int(b[0]) | int(b[1])<<8 | int(b[2])<<16
	if size = bits >> 3; bits>>1&3 == runLength {
		size = 1
	}
	return size, bits&1 == 1
}

func (s *Splitter) take(c *Chunk, n int) error {
	have := len(c.packed)
	c.packed = slices.Grow(c.packed, n)[:have+n]
	_, err := io.ReadFull(s.in, c.packed[have:])
	return unexpected(err)
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func explain(err error) error {
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return ErrWindow
	}
	return err
}

// Decode returns the chunk's bytes, which last until c is filled again. Different chunks decode in parallel.
func (c *Chunk) Decode() (_ []byte, err error) {
	if len(c.packed) == 0 {
		return c.plain, nil
	}
	if c.decoder == nil {
		if c.decoder, err = newDecoder(nil); err != nil {
			return nil, err
		}
	}
	c.plain, err = c.decoder.DecodeAll(c.packed, Reserve(c.plain, c.plainSize+decoderSlack))
	return c.plain, explain(err)
}
