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
	// settled is the latest ctime that no change after the start of the walk can repeat.
	settled int64
}

// Walk lists the directory dir. The caller closes the tree.
func Walk(ctx context.Context, dir string, options Options) (*Tree, error) {
	d, root, err := openDisk(dir)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, fs.ErrPermission) {
		return nil, fault.Reject("not_found", "cannot open the directory: %w", err).At(dir)
	} else if err != nil {
		return nil, fault.Env("io", "cannot open the directory: %w", err).At(dir)
	}
	t, err := walk(ctx, d, root, options)
	if err == nil {
		t.letClockTick()
	}
	return t, err
}

func openDisk(dir string) (d *disk, root stamp, err error) {
	if _, err := os.Stat(dir); err != nil { // which also refuses ""
		return nil, root, err
	}
	d = &disk{settled: time.Now().Add(-clockTick).UnixNano()}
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
	newest := t.root.ctime
	for _, e := range t.Entries {
		newest = max(newest, e.ctime)
	}
	time.Sleep(min(clockTick, clockTick-time.Since(time.Unix(0, newest))))
}

func (d *disk) Close() error { return unix.Close(d.fd) }

//nolint:unconvert // the widths differ between systems
func stampOf(st *unix.Stat_t) stamp {
	return stamp{uint64(st.Dev), st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano(), uint32(st.Mode)}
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
	// O_NONBLOCK, in case a FIFO has taken the file's place.
	fd, err := fsys.Open(d.fd, e.source, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// This proves that no parent was swapped for a link, and that these bytes are the walked file's.
	var st unix.Stat_t
	if err := fsys.Retry(func() error { return unix.Fstat(fd, &st) }); err != nil {
		return err
	}
	if stampOf(&st) != e.stamp {
		return errChanged
	}
	if err = fsys.ReadAt(fd, p, offset); errors.Is(err, io.ErrUnexpectedEOF) {
		return errChanged
	}
	return err
}
