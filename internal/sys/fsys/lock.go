package fsys

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Lock waits for the exclusive lock on f. The kernel releases it when the last copy of f is closed,
// so a lock is never stale, and a free one shows that its holder has died.
func Lock(f *os.File) error { return flock(f, unix.LOCK_EX) }

// TryLock takes the exclusive lock on f unless another open file holds it.
func TryLock(f *os.File) (taken bool, err error) {
	if err = flock(f, unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

// IsLocked reports whether someone holds the lock on the file at path. Two callers do not take each other for a holder.
func IsLocked(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return errors.Is(flock(f, unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

func flock(f *os.File, how int) error {
	return Retry(func() error { return unix.Flock(int(f.Fd()), how) })
}
