package harbor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/parallel"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Dir finds and digests the tasks of a directory. As for Harbor, a symlink to a file counts as that file, and one to a
// directory is hashed only as a task or as one of its four top folders.
func (s Scanner) Dir(ctx context.Context, dir string) (*Dataset, error) {
	root, err := fsys.OpenFollowing(unix.AT_FDCWD, dir, unix.O_DIRECTORY)
	if err != nil {
		return nil, readFault(dir, err)
	}
	defer unix.Close(root)
	names, err := listNames(root, make([]byte, readSize))
	if err != nil {
		return nil, readFault(dir, err)
	}
	rootIsTask := slices.Contains(names, configName)
	names = slices.DeleteFunc(names, func(name string) bool { return !s.wants(name) })
	slices.Sort(names)

	verdicts := make([]verdict, len(names))
	err = parallel.Each(ctx, len(names), func() func(context.Context, int) error {
		r := &diskReader{folder: &folder{}, dataset: dir, buffer: make([]byte, readSize), hash: sha256.New()}
		return func(ctx context.Context, i int) error {
			found, err := r.child(ctx, root, names[i])
			if found && err == nil {
				verdicts[i] = r.judge(s.Release)
			}
			return err
		}
	})
	if err != nil {
		return nil, err
	}
	return s.newDataset(verdicts, rootIsTask), nil
}

const (
	readSize = 256 << 10
	// maxAliased bounds what is listed behind a task's symlinks, which can multiply a small tree.
	maxAliased = 100_000
)

// diskReader reads one child after another. It works on descriptors: on a tree of small files, system calls set the pace.
type diskReader struct {
	*folder
	dataset string
	buffer  []byte
	hash    hash.Hash
	aliased int      // entries behind symlinks, in this child
	parents []string // the real paths of the directories being walked
}

// child fills the folder, and reports whether name is a directory.
func (r *diskReader) child(ctx context.Context, root int, name string) (bool, error) {
	r.folder, r.aliased, r.parents = &folder{name: name, entries: r.entries[:0]}, 0, append(r.parents[:0], ".")
	dir, err := fsys.OpenFollowing(root, name, unix.O_DIRECTORY)
	switch {
	case isAbsent(err):
		return false, nil
	case errors.Is(err, fs.ErrPermission): // lost+found
		r.unreadable = "it cannot be read: " + err.Error()
		return true, nil
	case err != nil:
		return false, r.blame("", err)
	}
	defer unix.Close(dir)
	names, err := listNames(dir, r.buffer)
	if err != nil {
		return false, r.blame("", err)
	}
	// These two come first: they say whether the rest is worth reading, and which of it must be readable.
	first := []string{gitignoreName, configName}
	for _, name := range first {
		if slices.Contains(names, name) {
			err = cmp.Or(err, r.visit(ctx, dir, name, entry{path: name}))
		}
	}
	if r.config == nil {
		r.holdsTasks = slices.ContainsFunc(names, func(name string) bool { return unix.Faccessat(dir, name+"/"+configName, unix.F_OK, 0) == nil })
		return true, err
	}
	for _, name := range names {
		if err == nil && r.config.problem == "" && !slices.Contains(first, name) {
			err = r.visit(ctx, dir, name, entry{path: name})
		}
	}
	slices.SortFunc(r.entries, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	return true, err
}

// visit adds the entry e, which is name in dir, and all below it.
func (r *diskReader) visit(ctx context.Context, dir int, name string, e entry) error {
	st, err := statAt(dir, name, unix.AT_SYMLINK_NOFOLLOW)
	isLink := err == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK
	if isLink {
		e.link = &link{target: r.resolve(e.path), aliased: e.link != nil && e.link.aliased}
		st, err = statAt(dir, name, 0)
	}
	switch {
	case isAbsent(err) && !isLink:
		return nil
	case isAbsent(err):
		e.kind, err = danglingEntry, nil
	case err != nil:
	case st.Mode&unix.S_IFMT == unix.S_IFDIR:
		e.kind = dirEntry
		return r.walk(ctx, dir, name, e, isLink)
	case st.Mode&unix.S_IFMT == unix.S_IFREG:
		if e.kind = fileEntry; st.Mode&0o111 != 0 {
			e.kind = executableEntry
		}
		err = r.readFile(ctx, dir, name, &e, st.Size)
	default:
		e.kind = specialEntry
	}
	if err != nil {
		return r.tolerate(e.path, err, r.inDigest(e.path) || isSettings(e.path))
	}
	r.entries = append(r.entries, e)
	return nil
}

func (r *diskReader) walk(ctx context.Context, parent int, name string, e entry, isLink bool) error {
	realPath, aliased := e.path, false
	if e.link != nil {
		realPath = e.link.target
		e.link.cycle = realPath != "" && slices.Contains(r.parents, realPath)
		aliased = e.link.aliased || isLink && !slices.Contains(digestedDirs, e.path)
	}
	if isLink && aliased {
		e.sum = sha256.Sum256([]byte(realPath))
		r.incomplete = r.incomplete || realPath == ""
	}
	r.entries = append(r.entries, e)
	if aliased && (realPath == "" || e.link.cycle) {
		return nil
	}
	dir, err := fsys.OpenFollowing(parent, name, unix.O_DIRECTORY)
	var names []string
	if err == nil {
		defer unix.Close(dir)
		names, err = listNames(dir, r.buffer)
	}
	if err != nil {
		top, _, _ := strings.Cut(e.path, "/")
		return r.tolerate(e.path, err, slices.Contains(digestedDirs, top))
	}
	if aliased {
		if r.aliased += len(names); r.aliased > maxAliased {
			r.unreadable = fmt.Sprintf("its symlinks lead to more than %d entries", maxAliased)
			return nil
		}
	}
	r.parents = append(r.parents, realPath)
	defer func() { r.parents = r.parents[:len(r.parents)-1] }()
	for _, name := range names {
		child := entry{path: e.path + "/" + name}
		if e.link != nil {
			if child.link = (&link{aliased: aliased}); realPath != "" {
				child.link.target = path.Join(realPath, name)
			}
		}
		if err := r.visit(ctx, dir, name, child); err != nil {
			return err
		}
	}
	return nil
}

// resolve returns where a symlink leads, relative to the task, or "" if it leaves the task.
func (r *diskReader) resolve(name string) string {
	root, _ := fsys.Resolve(r.dataset + "/" + r.name)
	target, err := fsys.Resolve(root + "/" + name)
	if err != nil { // a dangling symlink is judged by its text
		if target, _ = os.Readlink(root + "/" + name); !path.IsAbs(target) {
			target = fsys.Clean(root + "/" + path.Dir(name) + "/" + target)
		}
	}
	if relative, err := filepath.Rel(root, target); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return ""
}

func (r *diskReader) readFile(ctx context.Context, dir int, name string, e *entry, size int64) error {
	settings := isSettings(e.path) && r.admits(e.path, size)
	if e.link != nil && e.link.aliased && !settings {
		return nil
	}
	var text []byte
	r.hash.Reset()
	err := r.read(ctx, dir, name, size, func(part []byte) {
		if r.hash.Write(part); settings {
			text = append(text, part...)
		}
	})
	if settings && err == nil {
		r.take(e.path, text)
	}
	copy(e.sum[:], r.hash.Sum(r.buffer[:0]))
	return err
}

// tolerate passes over an entry that the user may not read, unless Harbor needs it.
func (r *diskReader) tolerate(name string, err error, needed bool) error {
	if needed || !errors.Is(err, fs.ErrPermission) {
		return r.blame(name, err)
	}
	r.incomplete = true
	return nil
}

func (r *diskReader) read(ctx context.Context, dir int, name string, size int64, take func([]byte)) error {
	fd, err := fsys.OpenFollowing(dir, name, unix.O_NONBLOCK) // in case a FIFO has taken the file's place
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for offset := int64(0); offset < size; offset += readSize {
		part := r.buffer[:min(readSize, size-offset)]
		if err := fsys.ReadAt(fd, part, offset); err != nil {
			return err
		}
		take(part)
		if len(part) == readSize && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

func (r *diskReader) blame(name string, err error) error {
	return readFault(filepath.Join(r.dataset, r.name, name), err)
}

func readFault(name string, err error) error {
	switch {
	case isAbsent(err):
		return fault.Reject("not_found", "cannot open the directory: %w", err).At(name)
	case os.IsPermission(err):
		return fault.Reject("unreadable", "cannot read it: %w", err).At(name).WithHint("Harbor must read every file of a task; check its mode")
	default:
		return fault.Env("io", "cannot read it: %w", err).At(name)
	}
}

// isAbsent covers a link that leads nowhere, and a file where a directory was wanted.
func isAbsent(err error) bool {
	return err != nil && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP))
}

func statAt(dir int, name string, flags int) (st unix.Stat_t, err error) {
	err = fsys.Retry(func() error { return unix.Fstatat(dir, name, &st, flags) })
	return st, err
}

func listNames(dir int, buffer []byte) ([]string, error) {
	names := make([]string, 0, 8)
	for {
		var n int
		if err := fsys.Retry(func() (err error) { n, err = unix.ReadDirent(dir, buffer); return err }); err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}
