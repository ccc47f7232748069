package stagedir

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Scratch is a private temporary directory that does not outlast a kill for long: the same user's next one clears it.
type Scratch struct{ work *workDir }

// NewScratch makes a directory in parent whose name starts with prefix.
func NewScratch(parent, prefix string) (*Scratch, error) {
	ClearScratch(parent, prefix)
	work, err := newWorkDir(parent, prefix)
	if err != nil {
		return nil, err
	}
	return &Scratch{work}, nil
}

// ClearScratch removes the directories of that kind which this user's dead processes have left.
func ClearScratch(parent, prefix string) {
	clearLeftovers(parent, prefix, func(w *workDir) bool { return int(w.stat().Uid) == os.Geteuid() })
}

// Path returns the directory.
func (s *Scratch) Path() string { return s.work.path }

// Lock returns what marks the directory as in use. A child that inherits it keeps the directory after this process is killed.
func (s *Scratch) Lock() *os.File { return s.work.lock }

// Close removes the directory and all in it.
func (s *Scratch) Close() error {
	defer s.work.lock.Close()
	return RemoveTree(s.work.path)
}

// RemoveTree is [os.RemoveAll] that also removes the read-only folders that a task may leave.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
