package collect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// folder is an open directory, below which no link is followed: an agent writes much of what lies there.
// It is a bare descriptor, since an os.File costs more calls to the system than reading a trial does.
type folder int

func openFolder(path string) (folder, error) {
	fd, err := fsys.OpenFollowing(unix.AT_FDCWD, path, unix.O_DIRECTORY)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return -1, fault.Reject("not_found", "there is no such folder").At(path)
	} else if err != nil {
		return -1, fault.Env("io", "cannot open it: %w", err).At(path)
	}
	return folder(fd), nil
}

func (d folder) Close() error { return unix.Close(int(d)) }

// sub takes a slash-separated name.
func (d folder) sub(name string) (folder, error) {
	first, rest, nested := strings.Cut(name, "/")
	fd, err := fsys.Open(int(d), first, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil || !nested {
		return folder(fd), err
	}
	defer unix.Close(fd)
	return folder(fd).sub(rest)
}

// withFile calls use on a regular file.
func (d folder) withFile(name string, use func(fd int, size int64) error) error {
	if parent, base := path.Split(name); parent != "" {
		inner, err := d.sub(path.Clean(parent))
		if err != nil {
			return err
		}
		defer inner.Close()
		return inner.withFile(base, use)
	}
	var info unix.Stat_t
	fd, err := fsys.OpenRegularAt(int(d), name, &info)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd, info.Size)
}

func (d folder) has(name string) bool {
	return d.withFile(name, func(int, int64) error { return nil }) == nil
}

func (d folder) read(name string, limit int64) (data []byte, err error) {
	err = d.withFile(name, func(fd int, size int64) error {
		if size > limit {
			return fmt.Errorf("it has over %d bytes", limit)
		}
		data, err = readRange(fd, 0, size)
		return err
	})
	return data, err
}

// tail returns the last n bytes of a file.
func (d folder) tail(name string, n int64) (data []byte, err error) {
	err = d.withFile(name, func(fd int, size int64) error {
		data, err = readRange(fd, max(0, size-n), size)
		return err
	})
	return data, err
}

// readRange stops early at the end of a file that has shrunk.
func readRange(fd int, start, end int64) ([]byte, error) {
	data := make([]byte, 0, end-start)
	for len(data) < cap(data) {
		n, err := unix.Pread(fd, data[len(data):cap(data)], start+int64(len(data)))
		if errors.Is(err, unix.EINTR) {
			continue
		} else if n <= 0 {
			return data, err
		}
		data = data[:len(data)+n]
	}
	return data, nil
}

// parse reads one of Harbor's files. What it returns with an error is nil.
func parse[T any](d folder, name string, parser func([]byte) (*T, error)) (*T, error) {
	data, err := d.read(name, harbor.MaxResultBytes)
	if err != nil {
		return nil, err
	}
	value, err := parser(data)
	if err != nil {
		return nil, err
	}
	return value, nil
}

// subfolders returns the sorted names of the directories in path. A link to one is not among them.
func subfolders(path string) ([]string, error) {
	d, err := openFolder(path)
	if err != nil {
		return nil, err
	}
	listing := os.NewFile(uintptr(d), path)
	defer listing.Close()
	entries, err := listing.ReadDir(-1)
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	slices.Sort(names)
	return names, err
}
