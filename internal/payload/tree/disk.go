package tree

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/payload/cache"
	"github.com/hfpipe/hfpipe/internal/payload/rules"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// clockTick is more than the step of the clock that stamps files.
const clockTick = 12 * time.Millisecond

// disk is a directory. All paths are opened relative to it, so it may lie at any depth.
type disk struct {
	fd   int
	path string // absolute, without links
}

// Walk lists the directory dir. The caller closes the tree.
func Walk(ctx context.Context, dir string, options Options) (*Tree, error) {
	started := time.Now()
	d, root, err := openDisk(dir)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, fs.ErrPermission) {
		return nil, fault.Reject("not_found", "cannot open the directory: %w", err).At(dir)
	} else if err != nil {
		return nil, fault.Env("io", "cannot open the directory: %w", err).At(dir)
	}
	t := newTree(d, root, options)
	t.started, t.keepsChangeTimes = started, keepsChangeTimes(d.fd)
	if err := t.prepare(ctx, d); err != nil {
		d.Close()
		return nil, err
	}
	if _, err = t.walk(ctx); err != nil {
		return nil, err
	}
	t.letClockTick()
	return t, nil
}

// prepare applies the options that only a directory has.
func (t *Tree) prepare(ctx context.Context, d *disk) (err error) {
	if under := t.Options.Under; under != "" {
		if f := rules.CheckLast(under); f != nil || baseName(under) != under {
			return cmp.Or(f, fault.Reject("bad_name", "is not one name").At(under)).WithHint("rename the directory")
		}
	}
	if len(t.Options.Only) > 0 {
		t.only = map[string]bool{}
	}
	for _, name := range t.Options.Only {
		if _, err := lstat(d.fd, name); errors.Is(err, fs.ErrNotExist) || baseName(name) != name {
			t.Refuse(fault.Reject("not_found", "is selected, but is no child of the directory").At(name))
		}
		t.only[name] = true
	}
	var listing cache.Key
	if t.Options.Git != nil {
		if t.git, err = t.Options.Git(ctx, d.path); err != nil {
			return err
		}
		listing = t.git.sum
	}
	if session := t.Options.Cache; session != nil {
		t.root.previous = session.Root()
		// The target of a link can change while the directory of the link does not.
		if t.sameListing = session.SameListing(listing); t.sameListing && !t.Options.FollowLinks {
			t.relisting = d
		}
	}
	return nil
}

func openDisk(dir string) (d *disk, root stamp, err error) {
	if _, err := os.Stat(dir); err != nil { // which also refuses ""
		return nil, root, err
	}
	d = new(disk)
	if d.path, err = fsys.Resolve(dir); err != nil {
		return nil, root, err
	}
	if d.fd, err = fsys.Open(unix.AT_FDCWD, d.path, unix.O_RDONLY|unix.O_DIRECTORY, 0); err != nil {
		return nil, root, err
	}
	if root, err = lstat(d.fd, "."); err != nil {
		d.Close()
	}
	return d, root, err
}

// letClockTick waits, if a file is brand new, until another write to it would get another time.
func (t *Tree) letClockTick() {
	newest := t.root.Ctime
	for _, e := range t.Entries {
		newest = max(newest, e.Ctime)
	}
	time.Sleep(min(clockTick, clockTick-time.Since(time.Unix(0, newest))))
}

func (d *disk) Close() error { return unix.Close(d.fd) }

//nolint:unconvert // the widths differ between systems
func stampOf(st *unix.Stat_t) stamp {
	return stamp{Device: uint64(st.Dev), Inode: st.Ino, Bytes: st.Size, Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano(), Mode: uint32(st.Mode)}
}

func lstat(dir int, path string) (stamp, error) {
	var st unix.Stat_t
	err := fsys.Retry(func() error { return unix.Fstatat(dir, path, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return stampOf(&st), err
}

func (d *disk) list(dir string, scratch []byte) ([]Entry, error) {
	fd, err := fsys.Open(d.fd, cmp.Or(dir, "."), unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	names := make([]string, 0, 16)
	for n := 1; n > 0; {
		if err := fsys.Retry(func() (err error) { n, err = unix.ReadDirent(fd, scratch); return err }); err != nil {
			return nil, err
		}
		_, _, names = unix.ParseDirent(scratch[:n], -1, names)
	}
	children := make([]Entry, 0, min(len(names), rules.MaxEntries))
	for _, name := range names {
		s, err := lstat(fd, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // gone before the walk saw it
		} else if err != nil {
			return nil, err
		}
		children = append(children, Entry{source: join(dir, name), stamp: s})
	}
	return children, nil
}

func (d *disk) resolve(link string) (target Entry, err error) {
	path := filepath.Join(d.path, link)
	if _, err := os.Stat(path); errors.Is(err, unix.ELOOP) {
		return target, errLoop
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return target, err
	}
	if path, err = filepath.Rel(d.path, path); err != nil || !filepath.IsLocal(path) {
		return target, errEscapes
	}
	if path != "." {
		target.source = path
	}
	target.stamp, err = lstat(d.fd, path)
	return target, err
}

func (d *disk) read(e *Entry, p []byte, offset int64) error {
	var st unix.Stat_t
	fd, err := fsys.OpenRegularAt(d.fd, e.source, &st)
	if errors.Is(err, fsys.ErrNotRegular) {
		return errChanged
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	// This proves that no parent was swapped for a link, and that these bytes are the walked file's.
	if stampOf(&st) != e.stamp {
		return errChanged
	}
	if err = fsys.ReadAt(fd, p, offset); errors.Is(err, io.ErrUnexpectedEOF) {
		return errChanged
	}
	return err
}
