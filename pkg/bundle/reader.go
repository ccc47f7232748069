package bundle

import (
	"context"
	"crypto/sha256"
	"io"
	"os"
	"sync"

	"github.com/hfpipe/hfpipe/internal/payload/cache"
	"github.com/hfpipe/hfpipe/internal/payload/unpack"
	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Reader is a bundle whose manifest has been checked and whose payload is still unread.
//
// It is used once, by one of Verify, Copy, CopyPayload, ReadFiles, ReadChecked and Extract. Each reads the input to its real end,
// and returns nil only if the payload has the manifest's size and digest and holds exactly its entries.
// Or it is used once by CopyPart or CopyFile, which vouch only for the files that they give.
type Reader struct {
	Manifest *Manifest

	source   io.Reader // at the start of the payload
	ranges   *Ranges   // in place of source; a pointer keeps Reader comparable
	inStream bool      // whether the end of a bundle stream follows the payload
	file     *os.File  // if Open opened one
	used     bool
}

// ReadOptions tune a [Reader].
type ReadOptions struct {
	// Shallow checks the payload's size and digest but does not decompress it.
	// That is enough ahead of an extraction, which checks everything itself.
	Shallow bool
	// Cache, if set, is a [BuildOptions.Cache]. The payload of a bundle that was built with it is not decompressed or hashed,
	// but compared with a checksum from that build. That finds damage, but not a forgery.
	Cache string
	// Progress, if set, is called with the bytes of the payload read so far.
	Progress func(done, total int64)
}

// Close closes the file that [Open] opened, if any.
func (r *Reader) Close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

// Verify checks the bundle.
func (r *Reader) Verify(ctx context.Context, options ReadOptions) error {
	return r.read(ctx, options, nil, nil)
}

// CopyPayload checks the bundle while it copies payload.tar.zst to w. It withholds the last byte until all holds.
func (r *Reader) CopyPayload(ctx context.Context, w io.Writer, options ReadOptions) error {
	return r.read(ctx, options, w, nil)
}

// Copy checks the bundle and writes it to w as a bundle stream, whose end it withholds until all holds.
//
// From a regular file it finishes checking before it writes a byte, and holds what it then writes to what it checked,
// since a mount can change under it.
func (r *Reader) Copy(ctx context.Context, w io.Writer, options ReadOptions) error {
	if f, ok := r.regularFile(); ok {
		return r.copyFile(ctx, w, f, options)
	}
	return writeStream(w, r.Manifest, func() error { return r.CopyPayload(ctx, w, options) })
}

// ReadFiles checks the bundle, and calls got with the bytes of each file that want accepts.
// Both are called from several goroutines, and the bytes last only for the call.
// A file is whole in memory then, so want should mind its size. If ReadFiles fails, discard what got was given.
func (r *Reader) ReadFiles(ctx context.Context, want func(Entry) bool, got func(Entry, []byte)) error {
	return r.read(ctx, ReadOptions{}, nil, &collector{entries: r.Manifest.Entries, want: want, got: got, partial: map[*Entry][]byte{}})
}

// ReadChecked is [Reader.ReadFiles]. But of a file that was built with options.Cache, it decompresses
// only the frames that hold the wanted files.
func (r *Reader) ReadChecked(ctx context.Context, options ReadOptions, want func(Entry) bool, got func(Entry, []byte)) error {
	f, ok := r.regularFile()
	if _, built := r.builtHere(options); !ok || !built {
		return r.ReadFiles(ctx, want, got)
	}
	if err := r.checkAndRewind(ctx, f, options, nil); err != nil {
		return err
	}
	return r.readPart(ctx, want, got)
}

func (r *Reader) builtHere(options ReadOptions) (cache.Checksum, bool) {
	return cache.Built(usercache.Open(options.Cache), r.Manifest.Summary.ManifestSHA256)
}

// read is every pass over the payload. Unless they are nil, copyTo gets its bytes and files its entries.
func (r *Reader) read(ctx context.Context, options ReadOptions, copyTo io.Writer, files unpack.Sink) error {
	if r.used {
		return errUsed()
	}
	r.used = true
	source := r.source
	if r.ranges != nil {
		body, err := (*r.ranges)(ctx, 0, r.Manifest.Summary.PayloadBytes)
		if err != nil {
			return err
		}
		defer body.Close()
		source = body
	}
	in := ustar.NewInput(ctx, source)
	payload := newPayloadReader(in, r.Manifest.Summary, copyTo, options.Progress)
	var inside error
	if checksum, built := r.builtHere(options); built {
		payload.hash, payload.checksum = cache.NewChecksum(), checksum[:]
	} else if !options.Shallow {
		inside = unpack.Run(ctx, payload, r.Manifest.listing(), files)
		if inside != nil && fault.KindOf(inside) != fault.Rejected {
			return inside
		}
	}
	// A payload that is damaged or cannot be read also has wrong insides, but the former is what to report.
	if inside != nil {
		payload.copyTo = nil
	}
	if err := payload.finish(); err != nil {
		return err
	}
	if inside != nil {
		return inside
	}
	if err := r.readEnd(in); err != nil {
		return err
	}
	return payload.release()
}

func errUsed() error { return fault.Usage("a bundle.Reader is used only once") }

func (m *Manifest) listing() unpack.Listing {
	return unpack.Listing{
		Name: PayloadName, Count: len(m.Entries), TotalBytes: m.Summary.TotalBytes,
		Header: func(index int) ustar.Header { return m.Entries[index].header() },
		SHA256: func(index int) [sha256.Size]byte { return m.Entries[index].SHA256 },
	}
}

func (r *Reader) readEnd(in *ustar.Input) error {
	if r.inStream {
		return readStreamEnd(in, r.Manifest)
	}
	n, err := io.CopyN(io.Discard, in, 1)
	if n > 0 {
		return fault.Reject("payload_size", "has more than the %d bytes that the manifest states", r.Manifest.Summary.PayloadBytes).
			At(PayloadName).WithHint(hintDamaged)
	}
	if err == io.EOF { //nolint:errorlint // only a bare EOF is an end
		return nil
	}
	return err
}

// collector is the sink of ReadFiles.
type collector struct {
	entries []Entry
	want    func(Entry) bool
	got     func(Entry, []byte)

	mu      sync.Mutex
	partial map[*Entry][]byte
}

func (c *collector) Directory(int) error { return nil }

func (c *collector) File(index int, offset int64, data []byte) error {
	e := &c.entries[index]
	if int64(len(data)) == e.Bytes {
		if c.want(*e) {
			c.got(*e, data)
		}
		return nil
	}
	wanted := offset == 0 && c.want(*e)
	c.mu.Lock()
	soFar, begun := c.partial[e]
	delete(c.partial, e)
	if wanted || begun {
		if soFar = append(soFar, data...); int64(len(soFar)) < e.Bytes {
			c.partial[e] = soFar
		}
	}
	c.mu.Unlock()
	if int64(len(soFar)) == e.Bytes {
		c.got(*e, soFar)
	}
	return nil
}
