package fsys

import (
	"os"

	"golang.org/x/sys/unix"
)

func createUnnamed(dir string) (*os.File, error) {
	if f, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600); err == nil {
		return f, nil
	}
	return createAndUnlink(dir) // not every file system has O_TMPFILE
}

// release gives back the space of a range that will not be read again.
func (s *Spool) release(offset, length int64) {
	_ = unix.Fallocate(int(s.File.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}
