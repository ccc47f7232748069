package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
)

const (
	// maxSkipBytes is the longest gap that is read and dropped, which is cheaper than another request.
	maxSkipBytes = 256 << 10
	// minKeptFrameBytes is the size from which a try's frame is kept while it arrives. A smaller one is downloaded again after a cut.
	minKeptFrameBytes = 64 << 10
)

// Opener returns the [results.Opener] of a volume. Its files can seek, and send no request before their first read.
func Opener(volume Volume) results.Opener {
	return func(ctx context.Context, name string) (io.ReadCloser, error) {
		return &stream{ctx: ctx, volume: volume, name: name}, nil
	}
}

// stream reads a file of an output from wherever it is told to.
type stream struct {
	ctx    context.Context
	volume Volume
	name   string
	offset int64 // of the next read

	body       io.ReadCloser
	bodyOffset int64
}

// Seek takes only [io.SeekStart].
func (s *stream) Seek(offset int64, whence int) (int64, error) {
	if whence != io.SeekStart {
		return 0, errors.ErrUnsupported
	}
	s.offset = offset
	return offset, nil
}

func (s *stream) Read(p []byte) (n int, err error) {
	if gap := s.offset - s.bodyOffset; s.body == nil || gap < 0 || gap > maxSkipBytes {
		s.Close()
		if s.body, err = s.volume.OpenOutput(s.ctx, s.name, s.offset); err != nil {
			s.body = nil
			return 0, notExist(err)
		}
	} else if _, err := io.CopyN(io.Discard, s.body, gap); err != nil {
		s.Close()
		return 0, err
	}
	n, err = s.body.Read(p)
	s.offset += int64(n)
	s.bodyOffset = s.offset
	return n, err
}

func (s *stream) Close() error {
	if s.body != nil {
		s.body.Close()
		s.body = nil
	}
	return nil
}

// archiveOpener returns the opener of the archives that hold tries.
func (d *downloader) archiveOpener(tries []layout.Try) results.Opener {
	large := map[string][]layout.Span{}
	for _, try := range tries {
		if span := try.Files; span != nil && span.Bytes >= minKeptFrameBytes {
			large[span.Archive] = append(large[span.Archive], *span)
		}
	}
	for _, spans := range large {
		slices.SortFunc(spans, func(a, b layout.Span) int { return cmp.Compare(a.Offset, b.Offset) })
	}
	return func(ctx context.Context, name string) (io.ReadCloser, error) {
		if _, listed := d.listed[name]; !listed {
			return nil, notExist(objects.NotFound(name))
		}
		return &archive{stream: stream{ctx: ctx, volume: d.volume, name: name}, downloader: d, large: large[name]}, nil
	}
}

// archive is a stream that keeps each large frame in a part file until its last byte has been read.
// So a fetch that is cut within a trial of gigabytes resumes there.
type archive struct {
	stream
	downloader *downloader
	large      []layout.Span // by offset

	part     *os.File
	partOf   layout.Span
	partSize int64
}

func (a *archive) Read(p []byte) (n int, err error) {
	i := slices.IndexFunc(a.large, func(s layout.Span) bool { return s.Offset+s.Bytes > a.offset })
	if i < 0 {
		return a.stream.Read(p)
	}
	frame := a.large[i]
	if a.offset < frame.Offset {
		return a.stream.Read(limit(p, frame.Offset-a.offset))
	}
	if a.part == nil || a.partOf != frame {
		a.closePart()
		if a.part, a.partSize, err = a.downloader.openPart(frame.SHA256); err != nil {
			return 0, err
		}
		a.partOf = frame
	}
	n, err = a.readFrame(limit(p, frame.Offset+frame.Bytes-a.offset), a.offset-frame.Offset)
	if a.offset == frame.Offset+frame.Bytes { // its reader checks the digest now, and a damaged part must not be read again
		os.Remove(a.part.Name())
		a.closePart()
	}
	return n, err
}

// readFrame reads from the part file what that has at the position within the frame, and else extends it.
func (a *archive) readFrame(p []byte, position int64) (int, error) {
	if position < a.partSize {
		n, err := a.part.ReadAt(limit(p, a.partSize-position), position)
		a.offset += int64(n)
		return n, err
	}
	n, err := a.stream.Read(p)
	if position == a.partSize {
		written, writeErr := a.part.Write(p[:n])
		a.partSize, err = a.partSize+int64(written), cmp.Or(writeErr, err)
	}
	return n, err
}

func limit(p []byte, n int64) []byte { return p[:min(int64(len(p)), n)] }

func (a *archive) closePart() {
	if a.part != nil {
		a.part.Close()
		a.part = nil
	}
}

func (a *archive) Close() error {
	a.closePart()
	return a.stream.Close()
}
