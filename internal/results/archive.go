package results

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// endFrame is a zstd frame of 1,024 zero bytes, which end a tar: the magic number, a header with that size, and one
// run-length block.
var endFrame = []byte{0x28, 0xb5, 0x2f, 0xfd, 0x60, 0x00, 0x03, 0x03, 0x20, 0x00, 0x00}

// Write writes an archive of tries whose files lie in other archives, and returns its record. Frames are checked against
// their digests and copied as they are, and each archive is opened once. The caller may have given the tries other ids,
// and passes at most [layout.MaxBatchTries]. It stores the record only after the archive.
func Write(ctx context.Context, w io.Writer, open Opener, planDigest string, tries []layout.Try) (layout.Batch, error) {
	batch := layout.Batch{SchemaVersion: layout.BatchSchema, PlanDigest: planDigest, Tries: slices.Clone(tries)}
	var packed []*layout.Try
	for i := range batch.Tries {
		t := &batch.Tries[i]
		t.SchemaVersion, t.Dir = layout.TrySchema, ""
		if t.Files != nil {
			packed = append(packed, t)
		}
	}
	whole := newDigester()
	out := io.MultiWriter(w, whole)
	for _, group := range byArchive(packed) {
		err := eachFrame(ctx, open, group, func(t *layout.Try, frame io.Reader) error {
			moved := *t.Files
			moved.Archive, moved.Offset = "", whole.n
			t.Files = &moved
			return pump(out, frame)
		})
		if err != nil {
			return batch, err
		}
	}
	_, err := out.Write(endFrame)
	batch.ArchiveBytes, batch.ArchiveSHA256 = whole.n, whole.sum()
	return batch, err
}

// Check reads the frames of the tries, and returns those that are damaged or gone. Any other failure is an error.
func Check(ctx context.Context, open Opener, tries []*layout.Try) (lost []*layout.Try, err error) {
	for _, group := range byArchive(tries) {
		whole := map[*layout.Try]bool{}
		err := eachFrame(ctx, open, group, func(t *layout.Try, frame io.Reader) error {
			err := pump(io.Discard, frame)
			if whole[t] = err == nil; isDamage(err) {
				return nil
			}
			return err
		})
		if err != nil && !isDamage(err) {
			return nil, err
		}
		lost = append(lost, slices.DeleteFunc(group, func(t *layout.Try) bool { return whole[t] })...)
	}
	return lost, nil
}

// byArchive groups tries by their archive, each group in the order of its frames.
func byArchive(tries []*layout.Try) (groups [][]*layout.Try) {
	for _, t := range slices.SortedStableFunc(slices.Values(tries), func(a, b *layout.Try) int {
		return cmp.Or(cmp.Compare(a.Files.Archive, b.Files.Archive), cmp.Compare(a.Files.Offset, b.Files.Offset))
	}) {
		if last := len(groups) - 1; last >= 0 && groups[last][0].Files.Archive == t.Files.Archive {
			groups[last] = append(groups[last], t)
		} else {
			groups = append(groups, []*layout.Try{t})
		}
	}
	return groups
}

// eachFrame passes on the frames of tries that share an archive. A frame ends in an error unless its digest holds.
func eachFrame(ctx context.Context, open Opener, tries []*layout.Try, visit func(*layout.Try, io.Reader) error) error {
	a := archiveReader{open: open, name: tries[0].Files.Archive}
	defer a.close()
	for _, t := range tries {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := a.seek(ctx, t.Files.Offset); err != nil {
			return err
		}
		frame := &frameReader{span: *t.Files, from: a.buffer, read: newDigester()}
		err := visit(t, frame)
		if a.offset += frame.read.n; err != nil {
			return err
		}
	}
	return nil
}

type archiveReader struct {
	open   Opener
	name   string
	file   io.ReadCloser
	buffer *bufio.Reader
	offset int64
}

func (a *archiveReader) close() {
	if a.file != nil {
		a.file.Close()
	}
}

func (a *archiveReader) seek(ctx context.Context, offset int64) error {
	if a.file == nil || offset < a.offset { // two tries may share a frame
		a.close()
		file, err := a.open(ctx, a.name)
		if a.file = nil; errors.Is(err, fs.ErrNotExist) {
			return damaged(a.name, "it is missing")
		} else if err != nil {
			return err
		}
		a.file, a.buffer, a.offset = file, bufio.NewReaderSize(file, copyBytes), 0
	}
	gap := offset - a.offset
	a.offset = offset
	if seeker, ok := a.file.(io.Seeker); ok && gap > int64(a.buffer.Buffered()) {
		a.buffer.Reset(a.file)
		_, err := seeker.Seek(offset, io.SeekStart)
		return err
	}
	_, err := io.CopyN(io.Discard, a.buffer, gap)
	if err == io.EOF { //nolint:errorlint // a wrapped one is a link that was cut
		return damaged(a.name, "it is shorter than its record says")
	}
	return err
}

// frameReader reads one span, and replaces its end with an error if the digest differs.
type frameReader struct {
	span layout.Span
	from io.Reader
	read *digester
	err  error
}

func (f *frameReader) Read(p []byte) (n int, _ error) {
	if f.err != nil {
		return 0, f.err
	}
	n, f.err = f.from.Read(p[:min(int64(len(p)), f.span.Bytes-f.read.n)])
	_, _ = f.read.Write(p[:n]) // a hash takes all
	switch {
	case f.read.n == f.span.Bytes && f.read.sum() == f.span.SHA256:
		f.err = io.EOF
	case f.read.n == f.span.Bytes:
		f.err = damaged(f.span.Archive, "the digest of %s differs from its record", fault.Quote(f.span.Name))
	case f.err == io.EOF: //nolint:errorlint // a wrapped one is a link that was cut
		f.err = damaged(f.span.Archive, "it is shorter than its record says")
	}
	return n, f.err
}

const damageCode = "archive_damaged"

func damaged(archive, format string, args ...any) *fault.Error {
	return fault.Reject(damageCode, format, args...).At(archive).
		WithHint("if the run has just ended, fetch again; otherwise hf-run retry runs the trials that were lost")
}

func isDamage(err error) bool { return fault.CodeOf(err) == damageCode }

const copyBytes = 64 << 10

var copyBuffers = sync.Pool{New: func() any { return new([copyBytes]byte) }}

// pump is io.Copy without a new buffer for each small file.
func pump(w io.Writer, r io.Reader) error {
	buffer, _ := copyBuffers.Get().(*[copyBytes]byte)
	defer copyBuffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer[:])
	return err
}
