package tree

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

var (
	errChanged = errors.New("changed")
	errEscapes = errors.New("leads out of the tree")
	errLoop    = errors.New("leads into a loop")
)

func (t *Tree) changed(path, how string) *fault.Error {
	f := fault.Reject("changed_during_build", "%s while the tree was being read", how).At(path)
	return t.Options.OrExclude(f, "stop what writes there and run again")
}

// blame records an error that is the input's fault, and returns any other.
func (t *Tree) blame(path string, err error) error {
	switch {
	case err == nil:
	case errors.Is(err, fs.ErrNotExist):
		t.refuseOnce(t.changed(path, "vanished"))
	case errors.Is(err, errChanged), errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR):
		t.refuseOnce(t.changed(path, "changed"))
	case errors.Is(err, fs.ErrPermission):
		t.refuseOnce(t.Options.OrExclude(fault.Reject("unreadable", "cannot be read: %w", err).At(path), "make it readable"))
	default:
		return fault.Env("io", "cannot be read: %w", err).At(path)
	}
	return nil
}

var specialKinds = map[uint32]string{unix.S_IFIFO: "a FIFO", unix.S_IFSOCK: "a socket", unix.S_IFCHR: "a device", unix.S_IFBLK: "a device"}

func (t *Tree) refuseKind(e *Entry) *fault.Error {
	if e.kind() == unix.S_IFLNK {
		return t.Options.OrExclude(fault.Reject("symlink", "is a symbolic link").At(e.Path),
			"store a copy of its target with "+t.Options.Setting("--follow-links", "follow_links", ""))
	}
	f := fault.Reject("special_file", "is %s; a bundle holds only files and directories", specialKinds[e.kind()])
	return t.Options.OrExclude(f.At(e.Path), "")
}

func (t *Tree) refuseLink(path, why string) *fault.Error {
	return t.Options.OrExclude(fault.Reject("symlink", "is a symbolic link that %s", why).At(path), "replace it with a copy")
}

// adviseOnName adds the way out to a fault of the path rules.
func (t *Tree) adviseOnName(f *fault.Error) *fault.Error {
	if f.Code == "git_metadata" {
		return f.WithHint("leave it out with %s, or all that Git ignores with %s",
			t.Options.Excluding(".git"), t.Options.Setting("--gitignore", "gitignore", ""))
	}
	return t.Options.OrExclude(f, "rename it")
}
