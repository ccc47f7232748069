// Package stagedir makes a directory appear whole or not at all.
//
// The tree is built in a hidden sibling of its destination and renamed into place. Where that cannot work
// (a mount point, the working directory, a parent that is not writable), it is built in a hidden folder inside
// the destination, and its children are moved up. What a killed process left is cleared by the next one.
package stagedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Dir is a directory under construction.
type Dir struct {
	name    string // the destination as the caller gave it, for messages
	dest    string
	mode    fs.FileMode
	parents []string // those that Begin created, innermost first
	work    *workDir
	inside  bool
}

// Begin prepares to create dest, which must be absent or empty. The caller defers [Dir.Abort].
func Begin(dest string) (*Dir, error) {
	if dest == "" {
		return nil, fault.Usage("the destination is an empty name")
	}
	d := &Dir{name: dest, dest: fsys.Clean(dest), mode: 0o755}
	info, err := os.Stat(d.dest)
	switch {
	case err == nil && info.IsDir():
		d.mode = info.Mode().Perm()
		err = d.beginOver(info)
	case err == nil || errors.Is(err, syscall.ENOTDIR):
		err = d.occupied("is not a directory, or lies below a file")
	case errors.Is(err, fs.ErrNotExist):
		err = d.beginNew()
	}
	if err != nil {
		d.Abort()
		return nil, d.explain(err)
	}
	return d, nil
}

// explain names the destination, where the system's error names a hidden directory.
func (d *Dir) explain(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fault.Env("io", "cannot create the destination: %w", errno).At(d.name).WithHint("name one in a directory that you can write to")
	}
	return err
}

func (d *Dir) occupied(why string) error {
	return fault.Reject("destination_exists", "the destination %s", why).At(d.name).
		WithHint("name a new or empty directory; nothing is ever overwritten")
}

func (d *Dir) beginNew() (err error) {
	if _, err := os.Lstat(d.dest); err == nil {
		return d.occupied("is a link to nothing")
	}
	parent := filepath.Dir(d.dest)
	for dir := parent; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); err == nil {
			break
		}
		d.parents = append(d.parents, dir)
	}
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return err
	}
	clearSiblings(d.dest)
	d.work, err = newWorkDir(parent, siblingPrefix(d.dest))
	return err
}

func (d *Dir) beginOver(info fs.FileInfo) (err error) {
	if d.dest, err = filepath.EvalSymlinks(d.dest); err != nil {
		return err
	}
	kept, err := clearInside(d.dest)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(kept, func(name string) bool { return name != "lost+found" }) {
		return d.occupied("is not empty")
	}
	if d.work, err = newWorkDir(d.dest, siblingPrefix(d.dest)); err != nil {
		return err
	}
	cwd, _ := os.Stat(".")
	owner, _ := info.Sys().(*syscall.Stat_t)
	// Only a rename tells whether dest is a mount point: a bind mount has the device of its parent.
	if len(kept) == 0 && !os.SameFile(info, cwd) && int(owner.Uid) == os.Geteuid() && d.work.moveTo(filepath.Dir(d.dest)) == nil {
		clearSiblings(d.dest)
		return nil
	}
	d.inside = true
	return os.Mkdir(d.Path(), 0o700)
}

// Path returns the directory to fill.
func (d *Dir) Path() string {
	if d.inside {
		return filepath.Join(d.work.path, treeName)
	}
	return d.work.path
}

// Commit puts the tree in place. It syncs nothing.
func (d *Dir) Commit() error {
	var err error
	if d.inside {
		err = d.work.moveChildrenUp()
	} else if err = os.Chmod(d.work.path, d.mode); err == nil {
		err = syscall.Rename(d.work.path, d.dest) // os.Rename would refuse an empty directory
	}
	if errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.ENOTDIR) {
		return d.occupied("was filled by someone else meanwhile")
	}
	if err != nil {
		return fault.Env("io", "cannot move the result into place: %w", err).At(d.name)
	}
	d.work.lock.Close()
	d.work, d.parents = nil, nil
	return nil
}

// CommitDurably is [Dir.Commit] for a flat directory of synced files, whose names then survive a power cut too.
func (d *Dir) CommitDurably() error {
	if err := syncDir(d.Path()); err != nil {
		return err
	}
	if err := d.Commit(); err != nil {
		return err
	}
	if d.inside {
		return syncDir(d.dest)
	}
	return syncDir(filepath.Dir(d.dest))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err == nil {
		defer dir.Close()
		err = dir.Sync()
	}
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
		return nil // this directory cannot be synced by us at all
	}
	return err
}

// Abort removes all that Begin and the caller made. After Commit it does nothing.
func (d *Dir) Abort() {
	if d.work != nil {
		d.work.remove()
	}
	for _, dir := range d.parents {
		_ = syscall.Rmdir(dir)
	}
	d.work, d.parents = nil, nil
}
