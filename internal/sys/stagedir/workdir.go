package stagedir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
)

const (
	workPrefix  = ".hfpipe-partial-"
	treeName    = "tree"
	journalName = "moving"
)

// workDir is a hidden directory. Its owner holds a lock on it, which tells it from a leftover.
type workDir struct {
	path string
	lock *os.File
}

// siblingPrefix has a hash of the name, since the name itself may already be as long as a name can be.
func siblingPrefix(dest string) string {
	return fmt.Sprintf("%s%08x-", workPrefix, crc32.ChecksumIEEE([]byte(filepath.Base(dest))))
}

const randomLength = 10

// isRandomPart reports whether [newWorkDir] may have put s after a prefix. A folder with any other name may be the user's.
func isRandomPart(s string) bool {
	return len(s) == randomLength && strings.Trim(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

func newWorkDir(parent, prefix string) (*workDir, error) {
	for {
		path := filepath.Join(parent, prefix+rand.Text()[:randomLength])
		if err := os.Mkdir(path, 0o700); err != nil {
			return nil, err
		}
		w, err := claim(path)
		if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
			continue // another process took it for a leftover before we held the lock
		}
		if w == nil {
			return nil, err
		}
		return w, nil // on a file system without locks nobody can claim it, so it is ours
	}
}

// claim locks the directory at path. If only the locking failed, it returns the directory and the error.
func claim(path string) (*workDir, error) {
	lock, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	taken, err := fsys.TryLock(lock)
	if taken {
		_, err = os.Lstat(path)
	} else if err == nil {
		err = syscall.EWOULDBLOCK
	}
	if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
		lock.Close()
		return nil, err
	}
	return &workDir{path, lock}, err
}

// leftover claims path if a dead process left it.
func leftover(path string) *workDir {
	w, err := claim(path)
	if w != nil && err != nil {
		w.lock.Close()
		return nil
	}
	return w
}

func (w *workDir) moveTo(parent string) error {
	moved := filepath.Join(parent, filepath.Base(w.path))
	if err := syscall.Rename(w.path, moved); err != nil {
		return err
	}
	w.path = moved
	return nil
}

// remove also takes back the children that were already moved up.
func (w *workDir) remove() {
	for _, name := range w.movedUp() {
		os.RemoveAll(filepath.Join(filepath.Dir(w.path), name))
	}
	os.Remove(filepath.Join(w.path, journalName))
	os.RemoveAll(w.path)
	w.lock.Close()
}

// journalKey ties a journal to the directory it was written in, so that one unpacked from a bundle means nothing.
func (w *workDir) journalKey() string { return fmt.Sprint(w.stat().Ino, "\x00") }

func (w *workDir) stat() (st syscall.Stat_t) {
	_ = syscall.Fstat(int(w.lock.Fd()), &st)
	return st
}

// moveChildrenUp cannot be atomic, so it first notes what it will move.
func (w *workDir) moveChildrenUp() error {
	tree, journal := filepath.Join(w.path, treeName), filepath.Join(w.path, journalName)
	children, err := names(tree)
	if err != nil {
		return err
	}
	if err := os.WriteFile(journal, []byte(w.journalKey()+strings.Join(children, "\x00")+"\x00"), 0o600); err != nil {
		return err
	}
	for _, name := range children {
		target := filepath.Join(filepath.Dir(w.path), name)
		if _, err := os.Lstat(target); err == nil {
			return fs.ErrExist
		}
		if err := os.Rename(filepath.Join(tree, name), target); err != nil {
			return err
		}
	}
	// The journal goes last: until then a rerun can still take everything back.
	return errors.Join(os.Remove(tree), os.Remove(journal), os.Remove(w.path))
}

// movedUp lists the children that an unfinished moveChildrenUp has put in the destination.
func (w *workDir) movedUp() (moved []string) {
	journal, _ := os.ReadFile(filepath.Join(w.path, journalName))
	list, ours := strings.CutPrefix(string(journal), w.journalKey())
	if !ours || !strings.HasSuffix(list, "\x00") {
		return nil
	}
	for name := range strings.SplitSeq(list, "\x00") {
		_, err := os.Lstat(filepath.Join(w.path, treeName, name))
		if errors.Is(err, fs.ErrNotExist) && filepath.IsLocal(name) && name != "." {
			moved = append(moved, name)
		}
	}
	return moved
}

func names(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

func clearSiblings(dest string) {
	clearLeftovers(filepath.Dir(dest), siblingPrefix(dest), func(*workDir) bool { return true })
}

func clearLeftovers(parent, prefix string, chosen func(*workDir) bool) {
	siblings, _ := names(parent) // a parent that cannot be listed may still take a new entry
	for _, name := range siblings {
		if rest, found := strings.CutPrefix(name, prefix); !found || !isRandomPart(rest) {
			continue
		}
		if w := leftover(filepath.Join(parent, name)); w != nil {
			if chosen(w) {
				_ = RemoveTree(w.path)
			}
			w.lock.Close()
		}
	}
}

// clearInside removes the leftovers in dest and returns the names that remain.
func clearInside(dest string) ([]string, error) {
	children, err := names(dest)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.DeleteFunc(children, func(name string) bool { return !strings.HasPrefix(name, workPrefix) }) {
		if w := leftover(filepath.Join(dest, name)); w != nil {
			w.remove()
		}
	}
	return names(dest)
}
