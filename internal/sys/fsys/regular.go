package fsys

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// ErrNotRegular is wrapped by an open that found a symlink, a directory, a FIFO or a device.
var ErrNotRegular = errors.New("not a regular file")

// OpenRegular opens a file for reading. It follows no symlink at the end of path, and never waits on a FIFO.
func OpenRegular(path string) (*os.File, error) {
	var st unix.Stat_t
	fd, err := OpenRegularAt(unix.AT_FDCWD, path, &st)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// OpenRegularAt is [OpenRegular] for hot loops: path starts at the directory dir, and st gets the open file's status.
func OpenRegularAt(dir int, path string, st *unix.Stat_t) (fd int, err error) {
	fd, err = Open(dir, path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENXIO) { // a symlink, or a socket
		return -1, ErrNotRegular
	} else if err != nil {
		return -1, err
	}
	if err = Retry(func() error { return unix.Fstat(fd, st) }); err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		err = ErrNotRegular
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
