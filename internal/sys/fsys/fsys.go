// Package fsys is the thin layer of system calls under the hot loops, and the scratch files beside them.
//
// An os.File costs several system calls and a finalizer for each file, and on a tree of small files those set the pace.
package fsys

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// Retry repeats call while a signal interrupts it, which happens on network and FUSE file systems.
func Retry(call func() error) error {
	for {
		if err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno, in a hot loop
			return err
		}
	}
}

// Open opens path below the directory dir, never through a link at its end.
func Open(dir int, path string, flags int, mode uint32) (fd int, err error) {
	return openAt(dir, path, flags|unix.O_NOFOLLOW, mode)
}

// OpenFollowing opens path below the directory dir for reading, also through a link.
func OpenFollowing(dir int, path string, flags int) (fd int, err error) {
	return openAt(dir, path, flags|unix.O_RDONLY, 0)
}

func openAt(dir int, path string, flags int, mode uint32) (fd int, err error) {
	err = Retry(func() error {
		fd, err = unix.Openat(dir, path, flags|unix.O_CLOEXEC, mode)
		return err
	})
	return fd, err
}

// ReadAt fills p, or returns io.ErrUnexpectedEOF.
func ReadAt(fd int, p []byte, offset int64) error {
	return transfer(unix.Pread, fd, p, offset, io.ErrUnexpectedEOF)
}

// WriteAt writes all of p.
func WriteAt(fd int, p []byte, offset int64) error {
	return transfer(unix.Pwrite, fd, p, offset, io.ErrShortWrite)
}

func transfer(call func(int, []byte, int64) (int, error), fd int, p []byte, offset int64, stuck error) error {
	for len(p) > 0 {
		n, err := call(fd, p, offset)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case n == 0:
			return stuck
		default:
			p, offset = p[n:], offset+int64(n)
		}
	}
	return nil
}
