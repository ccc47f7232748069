package tree

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/payload/rules"
	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// maxLinkHops is where Linux calls a chain of links a loop.
const maxLinkHops = 40

// archive is the tree that a tar would unpack to. A file's inode is the offset of its bytes in the spool.
type archive struct {
	spool    *fsys.Spool
	spooled  int64
	stamps   map[string]stamp
	children map[string][]string
	targets  map[string]string // of symbolic links
}

// WalkTar reads a tar, which may be compressed, to its end and lists the tree that it would unpack to. The caller closes the tree.
func WalkTar(ctx context.Context, r io.Reader, options Options) (*Tree, error) {
	spool, err := fsys.NewSpool()
	if err != nil {
		return nil, err
	}
	root := stamp{Mode: unix.S_IFDIR}
	a := &archive{spool: spool, stamps: map[string]stamp{"": root}, children: map[string][]string{}, targets: map[string]string{}}
	plain, err := decompress(bufio.NewReaderSize(ustar.NewInput(ctx, r), 256<<10))
	if err == nil {
		err = a.load(ctx, ustar.NewInput(ctx, plain), options)
	}
	if err != nil {
		a.Close()
		if _, classified := errors.AsType[*fault.Error](err); !classified {
			err = fault.Reject("tar_invalid", "the input is not a whole tar, plain or in gzip, bzip2 or zstd: %w", err).
				WithHint("unpack any other archive first, or look at the messages of the command that wrote it")
		}
		return nil, err
	}
	options.Output = nil
	return newTree(a, root, options).walk(ctx)
}

func (a *archive) load(ctx context.Context, in *ustar.Input, options Options) error {
	end := &endWatcher{Reader: in}
	members, out := tar.NewReader(end), bufio.NewWriterSize(a.spool, 1<<20)
	for ctx.Err() == nil {
		end.zeros, end.watching = 0, true
		h, err := members.Next()
		end.watching = false
		if errors.Is(err, io.EOF) {
			if end.zeros < ustar.EndSize {
				return io.ErrUnexpectedEOF
			}
			if err := in.SkipZeros(0); err != nil {
				return err
			}
			return out.Flush()
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if h.Typeflag == tar.TypeXGlobalHeader { // git archive notes the commit there
			continue
		}
		name, s, err := a.describe(h)
		if err != nil {
			return err
		}
		data := io.Discard
		if s.IsFile() && h.Typeflag != tar.TypeLink {
			if f := a.checkRoom(name, s.Bytes, &options); f != nil && !options.Exclude.MatchFile(name) {
				return f
			} else if f == nil {
				data, a.spooled = out, a.spooled+s.Bytes
			} else {
				s.Inode = notSpooled
			}
		}
		if _, err := io.Copy(data, members); err != nil {
			return err
		}
		if err := a.add(name, s); err != nil {
			return err
		}
	}
	return fault.Env("interrupted", "%w", ctx.Err())
}

// endWatcher counts the zeros that end what was read while it watched. archive/tar takes a cut for the end of the tar,
// both between members and after a PAX header or a long name.
type endWatcher struct {
	io.Reader
	watching bool
	zeros    int
}

func (w *endWatcher) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if w.watching {
		text := len(bytes.TrimRight(p[:n], "\x00"))
		if text > 0 {
			w.zeros = 0
		}
		w.zeros += n - text
	}
	return n, err
}

// notSpooled marks an excluded file that was too large to keep for the links that might lead to it.
const notSpooled = 1<<64 - 1

func (a *archive) checkRoom(name string, size int64, options *Options) *fault.Error {
	if f := rules.CheckFileSize(name, size); f != nil {
		return options.OrExclude(f, "split it")
	}
	return rules.CheckTotals(0, a.spooled+size)
}

var tarKinds = map[byte]uint32{
	tar.TypeReg: unix.S_IFREG, tar.TypeGNUSparse: unix.S_IFREG, tar.TypeCont: unix.S_IFREG, tar.TypeDir: unix.S_IFDIR,
	tar.TypeSymlink: unix.S_IFLNK, tar.TypeFifo: unix.S_IFIFO, tar.TypeChar: unix.S_IFCHR, tar.TypeBlock: unix.S_IFBLK,
}

func (a *archive) describe(h *tar.Header) (string, stamp, error) {
	name, err := memberPath(h.Name)
	if err != nil {
		return "", stamp{}, err
	}
	if h.Typeflag == tar.TypeLink {
		target, err := memberPath(h.Linkname)
		s, known := a.stamps[target]
		if err != nil || !known || s.IsDir() {
			return "", s, fault.Reject("tar_invalid", "is a hard link to %q, which is no earlier file of the tar", h.Linkname).At(name)
		}
		if s.kind() == unix.S_IFLNK {
			a.targets[name] = a.targets[target]
		}
		return name, s, nil
	}
	kind, known := tarKinds[h.Typeflag]
	if !known {
		return "", stamp{}, fault.Reject("tar_invalid", "has the unknown tar type %q", h.Typeflag).At(name)
	}
	if kind == unix.S_IFLNK {
		a.targets[name] = h.Linkname
	}
	return name, stamp{Inode: uint64(a.spooled), Bytes: h.Size, Mode: kind | uint32(h.Mode)&0o777}, nil
}

// memberPath drops "./" and doubled slashes, as unpacking would.
func memberPath(name string) (string, error) {
	isRoot := strings.Trim(name, "/") == "" // as Python names it for arcname=""
	if path.IsAbs(name) && !isRoot || slices.Contains(strings.Split(name, "/"), "..") {
		return "", fault.Reject("bad_name", "the tar member lies outside the tree").At(name).
			WithHint("make the tar from inside the directory: tar -C DIR -c .")
	}
	name = path.Clean("/" + name)[1:]
	if len(name) > rules.MaxPathBytes {
		return "", rules.CheckLast(name)
	}
	return name, nil
}

// add lets a later file replace an earlier one and creates missing parents, as unpacking would.
func (a *archive) add(name string, s stamp) error {
	earlier, known := a.stamps[name]
	if known && earlier.IsDir() != s.IsDir() {
		return fault.Reject("tar_invalid", "the tar has it both as a directory and as something else").At(name)
	}
	a.stamps[name] = s
	if known {
		return nil
	}
	if f := rules.CheckTotals(len(a.stamps)-1, 0); f != nil {
		return f
	}
	parent := parentOf(name)
	a.children[parent] = append(a.children[parent], name)
	return a.add(parent, stamp{Mode: unix.S_IFDIR})
}

func (a *archive) list(dir string, _ []byte) ([]Entry, error) {
	children := make([]Entry, len(a.children[dir]))
	for i, name := range a.children[dir] {
		children[i] = Entry{source: name, stamp: a.stamps[name]}
	}
	return children, nil
}

func (a *archive) resolve(link string) (Entry, error) {
	at, rest := "", strings.Split(link, "/")
	for hops := 0; len(rest) > 0; {
		name := rest[0]
		rest = rest[1:]
		next := path.Join("/", at, name)[1:]
		s, exists := a.stamps[next]
		switch {
		case name == ".." && at == "", s.kind() == unix.S_IFLNK && path.IsAbs(a.targets[next]):
			return Entry{}, errEscapes
		case !exists || !a.stamps[at].IsDir():
			return Entry{}, fs.ErrNotExist
		case s.kind() != unix.S_IFLNK:
			at = next
		case hops == maxLinkHops:
			return Entry{}, errLoop
		default:
			hops++
			rest = append(strings.Split(a.targets[next], "/"), rest...)
		}
	}
	return Entry{source: at, stamp: a.stamps[at]}, nil
}

func (a *archive) read(e *Entry, p []byte, offset int64) error {
	if e.Inode == notSpooled {
		return errors.New("it is a link to an excluded file that was too large to keep")
	}
	_, err := a.spool.File.ReadAt(p, int64(e.Inode)+offset)
	return err
}

// recheck has nothing to do: nobody else can reach the spool.
func (a *archive) recheck(context.Context, *Tree) error { return nil }

func (a *archive) Close() error { return a.spool.Close() }
