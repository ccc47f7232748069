// Package dirstore keeps objects as files below a directory.
//
// A file is written and synced under .tmp, then linked to its name, which fails if the name is taken;
// then its folders are synced. All that is created is owner-only, or the group's if the root is setgid and group-writable.
// A temporary file is locked while its writer lives, so the next writer can tell what a killed one left, and removes it.
package dirstore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const tempFolder = ".tmp"

// Store is an [objects.Store].
type Store struct{ root string }

// New returns the store at dir, which need not exist.
func New(dir string) (*Store, error) {
	root, err := fsys.Abs(dir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err == nil && !info.IsDir() || errors.Is(err, syscall.ENOTDIR) {
		return nil, fault.Usage("the store is not a directory").At(dir).WithHint("name a directory, or a path where one can be made")
	}
	return &Store{root}, nil
}

// URI returns the absolute path of key.
func (s *Store) URI(key string) string { return filepath.Join(s.root, key) }

// ProvePrivate has nothing to prove, since files are closed to others whatever their folder allows.
// With create it also removes what killed writers left.
func (s *Store) ProvePrivate(ctx context.Context, create bool) error {
	if err := ctx.Err(); err != nil || !create {
		return err
	}
	if err := s.makeFolder(s.root); err != nil {
		return s.writeFault(s.root, err)
	}
	s.RemoveLeftovers()
	return nil
}

// Put implements [objects.Store]. A spool of this store is linked in place; anything else is copied, and hashed on the way.
func (s *Store) Put(ctx context.Context, key string, c objects.Content) error {
	if _, err := s.Stat(ctx, key); err == nil {
		return objects.Exists(s.URI(key))
	} else if !errors.Is(err, objects.ErrNotFound) {
		return err
	}
	if own, ok := c.Data.(*spool); ok && own.store == s && own.size == c.Size {
		defer c.Report(c.Size)
		return own.commit(key)
	}
	temp, err := s.newSpool()
	if err != nil {
		return err
	}
	defer temp.Close()
	if same, err := c.CopyMatching(ctx, temp, c.Reader()); err != nil {
		return err
	} else if !same {
		return fault.Reject("changed", "the content changed while it was stored").At(s.URI(key))
	}
	return temp.commit(key)
}

// Open implements [objects.Store].
func (s *Store) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	return s.OpenRange(ctx, key, 0, objects.ToEnd)
}

// OpenRange implements [objects.Store]. It refuses a link or a special file.
func (s *Store) OpenRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if _, err := s.lstat(ctx, key); err != nil {
		return nil, err
	}
	f, err := fsys.OpenRegular(s.URI(key))
	switch {
	case errors.Is(err, fsys.ErrNotRegular):
		return nil, fault.Reject("store_conflict", "%w", fsys.ErrNotRegular).At(s.URI(key))
	case isAbsent(err):
		return nil, objects.NotFound(s.URI(key))
	case err != nil:
		return nil, s.denied(err, s.URI(key))
	}
	if _, err := f.Seek(offset, io.SeekStart); err != nil {
		f.Close()
		return nil, err
	}
	return objects.Limit(f, length), nil
}

// Stat implements [objects.Store].
func (s *Store) Stat(ctx context.Context, key string) (objects.Info, error) {
	info, err := s.lstat(ctx, key)
	if err != nil {
		return objects.Info{}, err
	}
	return describe(key, info), nil
}

func (s *Store) lstat(ctx context.Context, key string) (fs.FileInfo, error) {
	if err := errors.Join(ctx.Err(), checkKey(key)); err != nil {
		return nil, err
	}
	info, err := os.Lstat(s.URI(key))
	if isAbsent(err) || err == nil && info.IsDir() {
		return nil, objects.NotFound(s.URI(key))
	}
	return info, s.denied(err, s.URI(key))
}

// List implements [objects.Store]. Links and special files are listed, so that nothing hides in a folder.
func (s *Store) List(ctx context.Context, folder string) ([]objects.Info, error) {
	if folder != "" {
		if err := objects.CheckKey(folder); err != nil {
			return nil, err
		}
	}
	found, err := s.appendBelow(ctx, nil, folder)
	slices.SortFunc(found, func(a, b objects.Info) int { return strings.Compare(a.Key, b.Key) })
	return found, err
}

func (s *Store) appendBelow(ctx context.Context, found []objects.Info, folder string) ([]objects.Info, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(s.URI(folder))
	if err != nil && !isAbsent(err) {
		return nil, s.denied(err, s.URI(folder))
	}
	if err != nil {
		if target, err := os.Readlink(s.URI(folder)); err == nil { // as to a disk that is not mounted
			return nil, fault.Env("io", "is a link to %s, which is no directory", fault.Quote(target)).At(s.URI(folder)).
				WithHint("restore what it leads to, or remove the link")
		}
	}
	for _, entry := range entries {
		key := path.Join(folder, entry.Name())
		info, err := entry.Info()
		switch {
		case key == tempFolder || isAbsent(err):
		case err != nil:
			return nil, s.denied(err, s.URI(folder))
		case !info.IsDir():
			found = append(found, describe(key, info))
		default:
			if found, err = s.appendBelow(ctx, found, key); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

// Delete implements [objects.Store], durably, and removes the folders that it leaves empty.
func (s *Store) Delete(ctx context.Context, key string) error {
	if _, err := s.lstat(ctx, key); errors.Is(err, objects.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if err := os.Remove(s.URI(key)); err != nil && !isAbsent(err) {
		return s.denied(err, filepath.Dir(s.URI(key)))
	}
	folder := filepath.Dir(s.URI(key))
	for folder != s.root && syscall.Rmdir(folder) == nil {
		folder = filepath.Dir(folder)
	}
	if err := syncFolder(folder); !isAbsent(err) {
		return err
	}
	return nil
}

// checkKey is laxer than [objects.CheckKey]: whatever List finds can be read and deleted.
func checkKey(key string) error {
	if top, _, _ := strings.Cut(key, "/"); top == tempFolder || key == "." || !filepath.IsLocal(key) || path.Clean(key) != key {
		return fault.Reject("key_invalid", "%q is no name for an object", key)
	}
	return nil
}

func describe(key string, info fs.FileInfo) objects.Info {
	return objects.Info{Key: key, Size: info.Size(), Modified: info.ModTime(), Link: info.Mode()&fs.ModeSymlink != 0}
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
