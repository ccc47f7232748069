package fsys

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// SendFile has the kernel pass the first size bytes of f to w, if that is a file or a pipe, and returns how many it passed.
// The caller copies the rest, and so learns of any failure. f must not change until w's reader has the bytes.
func SendFile(w io.Writer, f *os.File, size int64) (sent int64) {
	out, ok := w.(*os.File)
	if !ok {
		return 0
	}
	raw, err := out.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) {
		for n := 1; n > 0 && sent < size; {
			n, _ = unix.Sendfile(int(fd), int(f.Fd()), &sent, int(size-sent))
		}
	})
	return sent
}
