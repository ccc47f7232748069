package bundle

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// ExtractOptions tune [Reader.Extract].
type ExtractOptions struct {
	// Only, if not empty, names the files and directories to write. The rest is still checked.
	Only []string
	// Progress, if set, is called with the bytes of the payload read so far.
	Progress func(done, total int64)
}

// Extract checks the bundle while it writes its tree to dest, which must be absent or empty.
//
// The tree is built in a hidden directory and put in place only when all holds; a failure leaves nothing.
// Modes are the manifest's under any umask. Like tar, Extract does not sync the files.
func (r *Reader) Extract(ctx context.Context, dest string, options ExtractOptions) error {
	selected, err := r.Manifest.selected(Selection{Paths: options.Only})
	if err != nil {
		return err
	}
	staged, err := stagedir.Begin(dest)
	if err != nil {
		return err
	}
	defer staged.Abort()
	x := &extractor{entries: r.Manifest.Entries, dest: dest, selected: selected}
	if x.root, err = fsys.Open(unix.AT_FDCWD, staged.Path(), unix.O_RDONLY|unix.O_DIRECTORY, 0); err != nil {
		return cannotWrite(dest, "", err)
	}
	defer unix.Close(x.root)
	if err := x.probeModes(); err != nil {
		return cannotWrite(dest, "", err)
	}
	if err := cmp.Or(r.read(ctx, ReadOptions{Progress: options.Progress}, nil, x), ctx.Err()); err != nil {
		return err
	}
	return staged.Commit()
}

// extractor is the sink that creates files. It creates each one exclusively, and the tree holds no link,
// so nothing can be overwritten or reached outside it.
type extractor struct {
	entries  []Entry
	dest     string // for messages
	root     int
	selected []bool
	chmod    bool // whether a new file does not get the mode that is asked for
}

// probeModes spares every file a chmod where no umask, default ACL or set-group-ID bit is in the way.
func (x *extractor) probeModes() error {
	const probe = "probe"
	var st unix.Stat_t
	if err := unix.Mkdirat(x.root, probe, 0o755); err != nil {
		return err
	}
	err := unix.Fstatat(x.root, probe, &st, 0)
	x.chmod = st.Mode&0o7777 != 0o755
	return cmp.Or(err, unix.Unlinkat(x.root, probe, unix.AT_REMOVEDIR))
}

func (e *Entry) mode() uint32 { return uint32(e.header().Mode) }

func (x *extractor) Directory(index int) error {
	e := &x.entries[index]
	if !x.selected[index] {
		return nil
	}
	err := fsys.Retry(func() error { return unix.Mkdirat(x.root, e.Path, e.mode()) })
	if err == nil && x.chmod {
		err = fsys.Retry(func() error { return unix.Fchmodat(x.root, e.Path, e.mode(), 0) })
	}
	return cannotWrite(x.dest, e.Path, err)
}

func (x *extractor) File(index int, offset int64, data []byte) error {
	e := &x.entries[index]
	if !x.selected[index] {
		return nil
	}
	flags := unix.O_WRONLY
	if offset == 0 {
		flags |= unix.O_CREAT | unix.O_EXCL
	}
	fd, err := fsys.Open(x.root, e.Path, flags, e.mode())
	if err != nil {
		return cannotWrite(x.dest, e.Path, err)
	}
	if x.chmod && offset == 0 {
		err = fsys.Retry(func() error { return unix.Fchmod(fd, e.mode()) })
	}
	return cannotWrite(x.dest, e.Path, cmp.Or(err, fsys.WriteAt(fd, data, offset), unix.Close(fd)))
}

// cannotWrite explains a failure to write dest/name, and passes nil through.
func cannotWrite(dest, name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrExist):
		return fault.Reject("case_collision", "collides with another name of the bundle on this file system").At(filepath.Join(dest, name)).
			WithHint("extract to a file system that tells upper from lower case")
	}
	return fault.Env("io", "cannot be written: %w", err).At(filepath.Join(dest, name))
}
