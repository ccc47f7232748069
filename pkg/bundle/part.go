package bundle

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path"

	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/internal/payload/pack"
	"github.com/hfpipe/hfpipe/internal/payload/tree"
	"github.com/hfpipe/hfpipe/internal/payload/unpack"
	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/meter"
	"github.com/hfpipe/hfpipe/internal/sys/parallel"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// CopyPart writes a bundle stream of the selected entries, under the same paths, and returns its manifest.
// The stream is what a [Builder] makes of those paths alone, and w gets no byte before every file has its SHA-256.
//
// From a file or a [NewRangeReader] it reads only the frames that it needs, and so proves nothing of the rest of the payload.
// From a pipe, or if the payload has no usable seek table, it reads and checks all. The files wait in TMPDIR.
func (r *Reader) CopyPart(ctx context.Context, w io.Writer, s Selection, options ReadOptions) (*Manifest, error) {
	selected, err := r.Manifest.selected(s)
	if err != nil {
		return nil, err
	}
	p, err := r.fetch(ctx, func(index int) bool { return selected[index] }, options)
	if err != nil {
		return nil, err
	}
	defer p.spool.Close()
	payload, err := fsys.NewSpool()
	if err != nil {
		return nil, err
	}
	defer payload.Close()
	m, err := p.encode(ctx, payload)
	if err == nil {
		err = writeStream(w, m, func() error { return payload.Drain(ctx, w) })
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// CopyFile writes the content of one file to w, which gets no byte before the file has its SHA-256. It reads as [Reader.CopyPart] does.
func (r *Reader) CopyFile(ctx context.Context, w io.Writer, name string, options ReadOptions) error {
	wanted, found := r.Manifest.find(path.Clean(name))
	if !found {
		return notInBundle(name)
	}
	if r.Manifest.Entries[wanted].Dir {
		return fault.Reject("not_found", "%s is a directory of the bundle, not a file", fault.Quote(name))
	}
	p, err := r.fetch(ctx, func(index int) bool { return index == wanted }, options)
	if err != nil {
		return err
	}
	defer p.spool.Close()
	return p.spool.Drain(ctx, w)
}

// readPart is [Reader.ReadFiles], but reads as [Reader.CopyPart] does, and calls got only after all the files have their SHA-256.
func (r *Reader) readPart(ctx context.Context, want func(Entry) bool, got func(Entry, []byte)) error {
	entries := r.Manifest.Entries
	p, err := r.fetch(ctx, func(index int) bool { return !entries[index].Dir && want(entries[index]) }, ReadOptions{})
	if err != nil {
		return err
	}
	defer p.spool.Close()
	return p.eachFile(ctx, func(e *Entry, content io.Reader) error {
		data := make([]byte, e.Bytes)
		_, err := io.ReadFull(content, data)
		if err == nil {
			got(*e, data)
		}
		return err
	})
}

// part is some entries of a bundle, with the content of its files in a spool, one after the other.
type part struct {
	all     []Entry
	indexes []int
	offsets map[int]int64 // in the spool, by index
	spool   *fsys.Spool
}

// fetch returns the wanted entries, checked. The caller closes the spool.
func (r *Reader) fetch(ctx context.Context, want func(index int) bool, options ReadOptions) (_ *part, err error) {
	if r.used {
		return nil, errUsed()
	}
	p := &part{all: r.Manifest.Entries, offsets: map[int]int64{}}
	var size int64
	for index := range p.all {
		if want(index) {
			p.indexes, p.offsets[index] = append(p.indexes, index), size
			size += p.all[index].Bytes
		}
	}
	if p.spool, err = fsys.NewSpool(); err != nil {
		return nil, err
	}
	if err = r.seek(ctx, p); errors.Is(err, unpack.ErrNotSeekable) {
		err = r.read(ctx, ReadOptions{Progress: options.Progress}, nil, p)
	}
	if r.used = true; err != nil {
		p.spool.Close()
		return nil, err
	}
	return p, nil
}

// seek fills the spool from the frames that the seek table names. Whatever is wrong with those makes it
// return [unpack.ErrNotSeekable]: only a full read can tell a bad table from a bad file.
func (r *Reader) seek(ctx context.Context, p *part) error {
	var ranges Ranges
	if r.ranges != nil {
		ranges = *r.ranges
	}
	if f, ok := r.regularFile(); ok {
		start, err := f.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		ranges = func(_ context.Context, offset, length int64) (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(f, start+offset, length)), nil
		}
	}
	if ranges == nil {
		return unpack.ErrNotSeekable
	}
	if err := unpack.Seek(ctx, ranges, r.Manifest.Summary.PayloadBytes, r.Manifest.listing(), p.indexes, p.File); err != nil {
		return err
	}
	return p.eachFile(ctx, func(e *Entry, content io.Reader) error {
		hash := sha256.New()
		if _, err := io.CopyBuffer(hash, content, make([]byte, min(e.Bytes+1, 256<<10))); err != nil {
			return err
		}
		if [sha256.Size]byte(hash.Sum(nil)) != e.SHA256 {
			return unpack.ErrNotSeekable
		}
		return nil
	})
}

// regularFile returns the source, if it can be read again and at any offset.
func (r *Reader) regularFile() (*os.File, bool) {
	f, ok := r.source.(*os.File)
	if !ok {
		return nil, false
	}
	info, err := f.Stat()
	return f, err == nil && info.Mode().IsRegular()
}

func (p *part) Directory(int) error { return nil }

func (p *part) File(index int, offset int64, data []byte) error {
	start, wanted := p.offsets[index]
	if !wanted {
		return nil
	}
	if _, err := p.spool.File.WriteAt(data, start+offset); err != nil {
		return fault.Env("scratch", "cannot write a temporary file: %w", err).WithHint("set TMPDIR to a directory with room")
	}
	return nil
}

// eachFile calls do from several goroutines.
func (p *part) eachFile(ctx context.Context, do func(*Entry, io.Reader) error) error {
	return parallel.Each(ctx, len(p.indexes), func() func(context.Context, int) error {
		return func(_ context.Context, i int) error {
			e := &p.all[p.indexes[i]]
			if e.Dir {
				return nil
			}
			return do(e, io.NewSectionReader(p.spool.File, p.offsets[p.indexes[i]], e.Bytes))
		}
	})
}

// encode writes the payload of the part alone.
func (p *part) encode(ctx context.Context, w io.Writer) (*Manifest, error) {
	entries, members := make([]Entry, len(p.indexes)), make([]ustar.Header, len(p.indexes))
	for i, index := range p.indexes {
		entries[i], members[i] = p.all[index], p.all[index].header()
	}
	hash := sha256.New()
	var size meter.Count
	out := frames.NewWriter(io.MultiWriter(hash, &size, w))
	if err := pack.Cut(tree.Spooled(p.spool, members)).Run(ctx, pack.Options{Hashed: func(int, [sha256.Size]byte) {}, Out: out}); err != nil {
		return nil, err
	}
	if err := out.Close(); err != nil {
		return nil, err
	}
	return newManifest(entries, int64(size), hex.EncodeToString(hash.Sum(nil))), nil
}
