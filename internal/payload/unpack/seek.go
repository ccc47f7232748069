package unpack

import (
	"context"
	"errors"
	"io"
	"sort"

	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/internal/sys/parallel"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// ErrNotSeekable says that a payload has no seek table, or that its frames are not as the table says.
var ErrNotSeekable = errors.New("the payload cannot be read in parts")

// Ranges opens length bytes of a payload from an offset. It is called from several goroutines.
type Ranges = func(ctx context.Context, offset, length int64) (io.ReadCloser, error)

// blockSlack is the most that one zstd block takes, with its header.
const blockSlack = 128<<10 + 32

// extent is the part of a wanted file that lies in one frame.
type extent struct {
	index      int   // in the listing
	offset     int64 // in the file
	start, end int64 // in the frame
}

// Seek reads only the frames that hold the files with those indexes, which ascend, and each only as far as needed.
// It calls got from several goroutines, in no order, and not for an empty file.
//
// The places of the files are computed from the listing and the seek table, and neither proves them:
// the caller must hash what it gets.
func Seek(ctx context.Context, payload Ranges, size int64, listing Listing, indexes []int, got func(index int, offset int64, data []byte) error) error {
	starts, tarSize := listing.dataOffsets(indexes)
	spans, err := readTable(ctx, payload, size, tarSize)
	if err != nil {
		return err
	}
	extents := make([][]extent, len(spans))
	for i, index := range indexes {
		start, end := starts[i], starts[i]+listing.Header(index).Size
		for at := start; at < end; {
			frame := sort.Search(len(spans), func(f int) bool { return spans[f].PlainOffset+spans[f].PlainSize > at })
			base := spans[frame].PlainOffset
			stop := min(end, base+spans[frame].PlainSize)
			extents[frame] = append(extents[frame], extent{index, at - start, at - base, stop - base})
			at = stop
		}
	}
	return parallel.Each(ctx, len(spans), func() func(context.Context, int) error {
		var decoder frames.PrefixDecoder
		return func(ctx context.Context, frame int) error {
			wanted := extents[frame]
			if len(wanted) == 0 {
				return nil
			}
			plain, err := readPrefix(ctx, payload, &decoder, spans[frame], wanted[len(wanted)-1].end)
			for i := 0; i < len(wanted) && err == nil; i++ {
				err = got(wanted[i].index, wanted[i].offset, plain[wanted[i].start:wanted[i].end])
			}
			return err
		}
	})
}

// dataOffsets returns where the content of those members begins in a tar of our writer, and the size of that tar.
func (l Listing) dataOffsets(indexes []int) (starts []int64, tarSize int64) {
	for index := range l.Count {
		h := l.Header(index)
		tarSize += int64(h.Len())
		if len(starts) < len(indexes) && indexes[len(starts)] == index {
			starts = append(starts, tarSize)
		}
		tarSize += h.Size + int64(ustar.Padding(h.Size))
	}
	return starts, tarSize + ustar.EndSize
}

func readTable(ctx context.Context, payload Ranges, size, tarSize int64) ([]frames.Span, error) {
	tail := make([]byte, min(size, frames.TailSize(tarSize)))
	in := &rangeReader{open: bind(ctx, payload), at: size - int64(len(tail)), likelyEnd: size, end: size}
	defer in.close()
	if _, err := io.ReadFull(in, tail); err != nil {
		return nil, in.blame()
	}
	spans := frames.ParseTable(tail, size, tarSize)
	if spans == nil {
		return nil, ErrNotSeekable
	}
	return spans, nil
}

// readPrefix first asks for the frame's share of the bytes, since a server sends all of a range that is closed early.
func readPrefix(ctx context.Context, payload Ranges, decoder *frames.PrefixDecoder, span frames.Span, size int64) ([]byte, error) {
	likely := min(span.Size, span.Size*size/span.PlainSize+blockSlack)
	in := &rangeReader{open: bind(ctx, payload), at: span.Offset, likelyEnd: span.Offset + likely, end: span.Offset + span.Size}
	defer in.close()
	plain, err := decoder.Decode(in, int(size))
	if err != nil {
		return nil, in.blame()
	}
	return plain, nil
}

func bind(ctx context.Context, payload Ranges) func(offset, length int64) (io.ReadCloser, error) {
	return func(offset, length int64) (io.ReadCloser, error) { return payload(ctx, offset, length) }
}

// rangeReader reads up to likelyEnd with one request, and the rest, if it is needed, with another.
type rangeReader struct {
	open               func(offset, length int64) (io.ReadCloser, error)
	at, likelyEnd, end int64

	body io.ReadCloser
	err  error // of the source, as opposed to one of the data
}

func (r *rangeReader) Read(p []byte) (int, error) {
	if r.at == r.end {
		return 0, io.EOF
	}
	if r.at == r.likelyEnd {
		r.close()
		r.likelyEnd = r.end
	}
	if r.body == nil {
		body, err := r.open(r.at, r.likelyEnd-r.at)
		if r.err = err; err != nil {
			return 0, err
		}
		r.body = body
	}
	n, err := r.body.Read(p[:min(int64(len(p)), r.likelyEnd-r.at)])
	if r.at += int64(n); r.at == r.likelyEnd {
		return n, nil
	}
	if err != io.EOF { // only a bare EOF is an end
		r.err = err
	}
	return n, err
}

func (r *rangeReader) close() {
	if r.body != nil {
		r.body.Close()
		r.body = nil
	}
}

// blame explains a read that failed.
func (r *rangeReader) blame() error {
	if r.err == nil {
		return ErrNotSeekable
	}
	if _, classified := errors.AsType[*fault.Error](r.err); classified {
		return r.err
	}
	return fault.Env("io", "cannot read the payload: %w", r.err)
}
