package dirstore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	tempPattern = "put-*"
	// writebackBytes is how much is written before the disk is told to start on it, so that the final sync finds little to do.
	writebackBytes = 8 << 20
)

// spool is a locked temporary file in the store.
type spool struct {
	store         *Store
	file          *os.File
	size, flushed int64
}

// NewSpool implements [objects.Spooler].
func (s *Store) NewSpool() (objects.Spool, error) {
	temp, err := s.newSpool()
	if err != nil {
		return nil, err
	}
	return temp, nil
}

func (s *Store) newSpool() (*spool, error) {
	if err := s.makeFolder(s.URI(tempFolder)); err != nil {
		return nil, s.writeFault(s.root, err)
	}
	for {
		f, err := os.CreateTemp(s.URI(tempFolder), tempPattern)
		if err != nil {
			return nil, s.writeFault(s.URI(tempFolder), err)
		}
		if s.shared() {
			_ = f.Chmod(sharedFileMode) // a file system without modes has none to widen
		}
		// Where locks do not work they fail for RemoveLeftovers too, which then removes nothing.
		_ = fsys.Lock(f)
		if _, err := os.Lstat(f.Name()); !isAbsent(err) {
			return &spool{store: s, file: f}, nil
		}
		f.Close() // another writer took it for a leftover before it was locked
	}
}

// RemoveLeftovers implements [objects.Spooler]. It does its best: what it cannot remove harms no write.
func (s *Store) RemoveLeftovers() {
	entries, _ := os.ReadDir(s.URI(tempFolder))
	for _, entry := range entries {
		if ours, _ := filepath.Match(tempPattern, entry.Name()); !ours || !entry.Type().IsRegular() {
			continue
		}
		f, err := os.OpenFile(filepath.Join(s.URI(tempFolder), entry.Name()), os.O_RDWR, 0)
		if err != nil {
			continue
		}
		if taken, _ := fsys.TryLock(f); taken {
			os.Remove(f.Name())
		}
		f.Close()
	}
}

func (t *spool) Write(p []byte) (int, error) {
	n, err := t.file.Write(p)
	t.size += int64(n)
	if err != nil {
		return n, t.store.writeFault(t.store.root, err)
	}
	if t.size-t.flushed >= writebackBytes {
		startWriteback(t.file, t.flushed, t.size-t.flushed)
		t.flushed = t.size
	}
	return n, nil
}

func (t *spool) ReadAt(p []byte, offset int64) (int, error) { return t.file.ReadAt(p, offset) }

func (t *spool) Close() error {
	os.Remove(t.file.Name())
	return t.file.Close()
}

// commit makes the bytes durable, and only then gives them their name.
func (t *spool) commit(key string) error {
	if err := objects.CheckKey(key); err != nil {
		return err
	}
	name := t.store.URI(key)
	err := t.file.Sync()
	if err == nil {
		err = t.store.place(t.file.Name(), name)
	}
	if errors.Is(err, fs.ErrExist) {
		return objects.Exists(name)
	}
	// Every level is synced: a racing or killed writer may have made a folder and not synced it.
	for folder := name; err == nil && folder != t.store.root; {
		folder = filepath.Dir(folder)
		err = syncFolder(folder)
	}
	if err != nil {
		return t.store.writeFault(name, err)
	}
	return nil
}

// place gives the file temp its name, unless that is taken.
func (s *Store) place(temp, name string) (err error) {
	const attempts = 100 // a Delete nearby may remove a folder that is still empty
	for range attempts {
		if err = s.makeFolder(filepath.Dir(name)); err == nil {
			err = os.Link(temp, name)
		}
		if errors.Is(err, syscall.EPERM) || errors.Is(err, errors.ErrUnsupported) { // a file system without hard links
			err = renameExclusive(temp, name)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

func syncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	// Some network file systems cannot sync a folder, and need not.
	if err := f.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func (s *Store) writeFault(path string, err error) error {
	if explained, ok := errors.AsType[*fault.Error](s.denied(err, path)); ok {
		return explained
	}
	hint := "check the directory and its owner, or choose another with --store"
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
		if errno == syscall.ENOSPC || errno == syscall.EDQUOT || errno == syscall.EFBIG {
			hint = "free some space there (hf-stage gc lists the bundles that no run needs), or choose another --store"
		}
	}
	return fault.Env("io", "cannot write to the store: %w", err).At(path).WithHint("%s", hint)
}
