package hubtest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"
)

func (s *Server) newDir() (_ string, err error) {
	if s.scratch == "" {
		if s.scratch, err = os.MkdirTemp("", "hubtest-"); err != nil {
			return "", err
		}
	}
	return os.MkdirTemp(s.scratch, "")
}

func (s *Server) removeScratch() {
	if s.scratch != "" {
		_ = chmodFolders(s.scratch, 0o700)
		os.RemoveAll(s.scratch)
	}
}

func chmodFolders(root string, mode fs.FileMode) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chmod(path, mode)
	})
}

// mount returns the directory that stands for a volume. A read-only one is a copy without write permission,
// and what root writes there all the same never reaches the bucket. As in a bucket, no file is executable.
func (s *Server) mount(j *job, v Volume) (string, error) {
	b := s.find(v.Source)
	if v.Type != "bucket" || b == nil {
		return "", errors.New("no such source")
	}
	prefix := strings.TrimPrefix(strings.TrimSuffix(v.Path, "/")+"/", "/")
	inside := map[string]*content{}
	for key, e := range b.entries {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			inside[name] = s.files[e.hash]
		}
	}
	if prefix != "" && len(inside) == 0 {
		return "", errors.New("no such folder")
	}
	dir, err := s.newDir()
	if err != nil {
		return "", err
	}
	if v.ReadOnly {
		for name, c := range inside {
			if err := writeFile(filepath.Join(dir, name), c, 0o444); err != nil {
				return "", err
			}
		}
		return dir, chmodFolders(dir, 0o555)
	}
	if b.shared == nil {
		b.shared = &sharedDir{root: dir, known: map[string]fs.FileInfo{}, refused: map[string]bool{}}
		for key, e := range b.entries {
			b.shared.write(key, s.files[e.hash])
		}
	}
	b.shared.writers++
	j.writesTo = append(j.writesTo, b)
	return filepath.Join(b.shared.root, prefix), nil
}

func writeFile(path string, c *content, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, c.bytes(), mode)
}

// sharedDir is a bucket as all Jobs that may write to it see it. Its methods do nothing on nil.
type sharedDir struct {
	root    string
	known   map[string]fs.FileInfo // each file as the bucket last saw it
	refused map[string]bool
	writers int // the Jobs that have it mounted
}

// write leaves out a key that a file system cannot hold, such as one below a file.
func (d *sharedDir) write(key string, c *content) {
	if d == nil || writeFile(filepath.Join(d.root, key), c, 0o644) != nil {
		return
	}
	if info, err := os.Stat(filepath.Join(d.root, key)); err == nil {
		d.known[key] = info
	}
}

func (d *sharedDir) remove(key string) {
	if d != nil {
		os.Remove(filepath.Join(d.root, key))
		delete(d.known, key)
	}
}

// settled is how old a file must be for its time to show any later change, on a clock that moves in ticks.
const settled = 50 * time.Millisecond

// unfit returns why hf-mount, which serves a real Job's volumes, would not keep an entry, or "".
func unfit(key string, info fs.FileInfo) string {
	switch name := info.Name(); {
	case strings.HasPrefix(name, "._") || slices.Contains([]string{".DS_Store", "__MACOSX", "Thumbs.db", "desktop.ini"}, name):
		return "hf-mount answers EACCES for this name"
	case !utf8.ValidString(key) || !validKey(key):
		return "it is no key of a Bucket"
	case info.IsDir():
		return ""
	case !info.Mode().IsRegular():
		return "a Bucket holds no symlink or special file"
	case info.Sys().(*syscall.Stat_t).Nlink > 1:
		return "a Bucket holds no hard link"
	}
	return ""
}

// absorb takes what Jobs have written or removed into the bucket. A plain directory cannot fail the system call,
// so what is unfit is refused afterwards: it never reaches the bucket, and is a violation.
func (s *Server) absorb(b *bucket) {
	d, present := b.shared, map[string]bool{}
	_ = filepath.WalkDir(d.root, func(path string, file fs.DirEntry, err error) error {
		if err != nil || path == d.root {
			return nil // a running Job changes the tree under the walk
		}
		key := filepath.ToSlash(path[len(d.root)+1:])
		info, err := file.Info()
		if err != nil {
			return nil
		}
		if why := unfit(key, info); why != "" && d.known[key] == nil {
			if !d.refused[key] {
				d.refused[key] = true
				s.violations = append(s.violations, fmt.Sprintf("a Job wrote %q to its volume, but %s", key, why))
			}
			return skip(file)
		}
		if file.IsDir() {
			return nil
		}
		present[key] = true
		if old := d.known[key]; old != nil && old.Size() == info.Size() && old.ModTime().Equal(info.ModTime()) {
			return nil
		}
		d.known[key] = nil
		if time.Since(info.ModTime()) > settled {
			d.known[key] = info
		}
		if data, err := os.ReadFile(path); err == nil {
			b.entries[key] = entry{hash: s.ingest(data).Hash, mtime: info.ModTime(), uploaded: info.ModTime()}
		}
		return nil
	})
	for key := range d.known {
		if !present[key] {
			delete(d.known, key)
			delete(b.entries, key)
		}
	}
}

func skip(file fs.DirEntry) error {
	if file.IsDir() {
		return filepath.SkipDir
	}
	return nil
}
