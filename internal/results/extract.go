package results

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Visitor takes one member of a try, named from the try's folder, which is itself ".".
type Visitor func(name string, header *tar.Header, content io.Reader) error

// Walk passes the members of a try to visit. They are proven only once it has returned nil.
func Walk(ctx context.Context, open Opener, try *layout.Try, visit Visitor) error {
	decoder, err := newDecoder()
	if err != nil {
		return err
	}
	defer decoder.Close()
	return eachFrame(ctx, open, []*layout.Try{try}, func(_ *layout.Try, frame io.Reader) error {
		return walkFrame(decoder, frame, try.Files, visit)
	})
}

func newDecoder() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes))
}

// walkFrame reads all of frame, and tells a damaged archive from a link that was cut and from a visitor that failed.
func walkFrame(decoder *zstd.Decoder, frame io.Reader, span *layout.Span, visit Visitor) error {
	var visitErr error
	err := decoder.Reset(frame)
	if err == nil {
		visitErr, err = walkTar(&io.LimitedReader{R: decoder, N: span.TarBytes}, span.Name, visit)
	}
	if err == nil && visitErr != nil {
		return visitErr
	}
	if frameErr := pump(io.Discard, frame); frameErr != nil || err == nil {
		return frameErr
	}
	return damaged(span.Archive, "%s cannot be unpacked: %w", fault.Quote(span.Name), err)
}

func walkTar(r *io.LimitedReader, top string, visit Visitor) (visitErr, err error) {
	members, sums := tar.NewReader(r), newDigester()
	for {
		header, err := members.Next()
		if err != nil {
			return nil, err
		}
		digest := newDigester()
		content := &errorKeeper{r: io.TeeReader(members, digest)}
		name, inside := memberName(header, top)
		if inside {
			visitErr = visit(name, header, content)
		} else if header.Name != top+sumsSuffix {
			return nil, errors.New("it holds " + fault.Quote(header.Name) + ", which no Job writes")
		}
		if visitErr == nil {
			_ = pump(io.Discard, content) // it keeps the error
		}
		switch {
		case content.err != nil || visitErr != nil:
			return visitErr, content.err
		case !inside && digest.sum() != sums.sum():
			return nil, errors.New("its files do not have the digests that it lists")
		case !inside:
			return nil, nil
		case header.Typeflag == tar.TypeReg:
			_, _ = io.WriteString(sums, sumLine(digest.sum(), header.Name)) // a hash takes all
		}
	}
}

// memberName returns the name of a member from the folder top, if it lies there and is of a type that Pack writes.
func memberName(header *tar.Header, top string) (name string, ok bool) {
	if header.Typeflag == tar.TypeDir && header.Name == top+"/" {
		return ".", true
	}
	name, ok = strings.CutPrefix(strings.TrimSuffix(header.Name, "/"), top+"/")
	known := header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeSymlink
	// A sparse file, which only PAX records can make of a regular one, is larger than what is read.
	return name, ok && known && len(header.PAXRecords) == 0 && name != "." && name == path.Clean(name) && filepath.IsLocal(name)
}

// errorKeeper remembers why a read failed, whatever its reader makes of that.
type errorKeeper struct {
	r   io.Reader
	err error
}

func (k *errorKeeper) Read(p []byte) (int, error) {
	n, err := k.r.Read(p)
	if err != io.EOF {
		k.err = cmp.Or(k.err, err)
	}
	return n, err
}

// extractor writes the members of one try into a new directory.
type extractor struct {
	dir     string
	links   map[string]string // made last, so that no write passes through one
	skipped []skippedFile
}

type skippedFile struct {
	name   string
	reason error
}

func (e *extractor) visit(name string, header *tar.Header, content io.Reader) error {
	target, mode := filepath.Join(e.dir, filepath.FromSlash(name)), header.FileInfo().Mode().Perm()
	switch {
	case name == ".":
		return nil
	case header.Typeflag == tar.TypeDir:
		return e.skipIfRefused(name, os.Mkdir(target, mode|0o700))
	case header.Typeflag == tar.TypeSymlink:
		e.links[name] = header.Linkname
		return nil
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode|0o400)
	if err != nil {
		return e.skipIfRefused(name, err)
	}
	return errors.Join(pump(file, content), file.Close())
}

// makeLinks makes the symlinks that only lead downwards. No chain of those leaves the folder.
func (e *extractor) makeLinks() error {
	for name, target := range e.links {
		if path.IsAbs(target) || slices.Contains(strings.Split(target, "/"), "..") {
			e.skipped = append(e.skipped, skippedFile{name, errors.New("it is a symlink that may lead out of its trial")})
		} else if err := e.skipIfRefused(name, os.Symlink(target, filepath.Join(e.dir, filepath.FromSlash(name)))); err != nil {
			return err
		}
	}
	return nil
}

// skipIfRefused lets the rest of a try arrive on a disk that ignores case, or that takes only some names.
func (e *extractor) skipIfRefused(name string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.EEXIST:
		e.skipped = append(e.skipped, skippedFile{name, errors.New("this disk takes it for another file of the trial")})
	case syscall.EILSEQ, syscall.EINVAL, syscall.ENAMETOOLONG, syscall.ENOENT, syscall.ENOTDIR, syscall.EACCES, syscall.EPERM, syscall.ELOOP:
		if _, statErr := os.Lstat(e.dir); errors.Is(statErr, fs.ErrNotExist) {
			return err
		}
		e.skipped = append(e.skipped, skippedFile{name, errno})
	default:
		return err
	}
	return nil
}
