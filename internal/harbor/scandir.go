package harbor

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/parallel"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// ScanDir finds and digests the tasks of a directory. As for Harbor, a link to a file counts as that file, and a
// link to a directory counts only as a task or as one of its four top folders.
func ScanDir(ctx context.Context, dir string) (*Dataset, error) {
	return ScanDirFunc(ctx, dir, func(string) bool { return true })
}

// ScanDirFunc is [ScanDir] for the children that want picks.
func ScanDirFunc(ctx context.Context, dir string, want func(name string) bool) (*Dataset, error) {
	root, err := openAt(unix.AT_FDCWD, dir, unix.O_DIRECTORY)
	if err != nil {
		return nil, readFault(dir, err)
	}
	defer unix.Close(root)
	names, err := listNames(root, make([]byte, readSize))
	if err != nil {
		return nil, readFault(dir, err)
	}
	rootIsTask := slices.Contains(names, configName)
	names = slices.DeleteFunc(names, func(name string) bool { return !want(name) })
	slices.Sort(names)

	verdicts := make([]verdict, len(names))
	err = parallel.Each(ctx, len(names), func() func(context.Context, int) error {
		r := &diskReader{dataset: dir, buffer: make([]byte, readSize), hash: sha256.New()}
		return func(ctx context.Context, i int) (err error) {
			verdicts[i], err = r.child(ctx, root, names[i])
			return err
		}
	})
	if err != nil {
		return nil, err
	}
	return newDataset(verdicts, rootIsTask), nil
}

const readSize = 256 << 10

// diskReader reads one child after another. It works on descriptors: on a tree of small files, system calls set the pace.
type diskReader struct {
	candidate
	dataset string
	buffer  []byte
	hash    hash.Hash
}

func (r *diskReader) child(ctx context.Context, root int, name string) (verdict, error) {
	files := r.files[:0]
	r.candidate = newCandidate(name)
	r.files = files
	dir, err := openAt(root, name, unix.O_DIRECTORY)
	switch {
	case isAbsent(err):
		return verdict{}, nil
	case errors.Is(err, fs.ErrPermission): // lost+found
		return verdict{task: Task{Name: name}, reason: "it cannot be read: " + err.Error()}, nil
	case err != nil:
		return verdict{}, r.blame("", err)
	}
	defer unix.Close(dir)
	names, err := listNames(dir, r.buffer)
	if err != nil {
		return verdict{}, r.blame("", err)
	}
	if err := r.readSettings(dir, names); err != nil {
		return verdict{}, err
	}
	if r.config == nil {
		r.holdsTasks = slices.ContainsFunc(names, func(name string) bool { return unix.Faccessat(dir, name+"/"+configName, unix.F_OK, 0) == nil })
	}
	if r.config == nil || r.config.problem != "" || r.unreadable != "" {
		return r.judge(), nil
	}
	for _, name := range names {
		switch {
		case name != configName && slices.Contains(digestedFiles, name):
			err = r.visit(ctx, dir, name, name, false)
		case slices.Contains(digestedDirs, name):
			err = r.walk(ctx, dir, name, name)
		}
		if err != nil {
			return verdict{}, err
		}
	}
	return r.judge(), nil
}

// readSettings reads .gitignore, and then task.toml, which its rules apply to as well.
func (r *diskReader) readSettings(dir int, names []string) error {
	for _, name := range []string{ignoreName, configName} {
		if !slices.Contains(names, name) {
			continue
		}
		st, err := statAt(dir, name, 0)
		if isAbsent(err) || err == nil && (st.Mode&unix.S_IFMT != unix.S_IFREG || !r.admits(name, st.Size)) {
			continue
		}
		text := make([]byte, 0, st.Size)
		if err == nil {
			err = r.read(context.Background(), dir, name, st.Size, func(part []byte) { text = append(text, part...) })
		}
		switch {
		case err != nil:
			return r.blame(name, err)
		case name == ignoreName:
			r.setRules(text)
		default:
			r.config = parseTaskConfig(text)
			r.files = append(r.files, taskFile{name, sha256.Sum256(text), !r.rules.MatchFile(name)})
		}
	}
	return nil
}

func (r *diskReader) walk(ctx context.Context, parent int, name, path string) error {
	dir, err := openAt(parent, name, unix.O_DIRECTORY)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return r.blame(path, err)
	}
	defer unix.Close(dir)
	r.hasEnvironment = r.hasEnvironment || path == "environment"
	names, err := listNames(dir, r.buffer)
	if err != nil {
		return r.blame(path, err)
	}
	for _, name := range names {
		if err := r.visit(ctx, dir, name, path+"/"+name, true); err != nil {
			return err
		}
	}
	return nil
}

func (r *diskReader) visit(ctx context.Context, dir int, name, path string, descend bool) error {
	st, err := statAt(dir, name, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK {
		descend = false
		st, err = statAt(dir, name, 0)
	}
	switch {
	case isAbsent(err):
		return nil
	case err != nil:
		return r.blame(path, err)
	case st.Mode&unix.S_IFMT == unix.S_IFDIR && descend:
		return r.walk(ctx, dir, name, path)
	case st.Mode&unix.S_IFMT != unix.S_IFREG:
		return nil
	}
	file := taskFile{path: path, hashed: !r.rules.MatchFile(path)}
	if file.hashed {
		r.hash.Reset()
		if err := r.read(ctx, dir, name, st.Size, func(part []byte) { r.hash.Write(part) }); err != nil {
			return r.blame(path, err)
		}
		copy(file.sum[:], r.hash.Sum(r.buffer[:0]))
	}
	r.files = append(r.files, file)
	return nil
}

func (r *diskReader) read(ctx context.Context, dir int, name string, size int64, take func([]byte)) error {
	fd, err := openAt(dir, name, unix.O_NONBLOCK) // in case a FIFO has taken the file's place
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

func (r *diskReader) blame(path string, err error) error {
	return readFault(filepath.Join(r.dataset, r.name, path), err)
}

func readFault(path string, err error) error {
	switch {
	case isAbsent(err):
		return fault.Reject("not_found", "cannot open the directory: %w", err).At(path)
	case os.IsPermission(err):
		return fault.Reject("unreadable", "cannot read it: %w", err).At(path).WithHint("Harbor must read every file of a task; check its mode")
	default:
		return fault.Env("io", "cannot read it: %w", err).At(path)
	}
}

// isAbsent covers a link that leads nowhere, and a file where a directory was wanted.
func isAbsent(err error) bool {
	return err != nil && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP))
}

func openAt(dir int, name string, flags int) (fd int, err error) {
	err = fsys.Retry(func() error {
		fd, err = unix.Openat(dir, name, flags|unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return err
	})
	return fd, err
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
