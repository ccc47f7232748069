package dirstore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	ownFolderMode    = 0o700
	sharedFolderMode = 0o770 | fs.ModeSetgid
	sharedFileMode   = 0o660
)

// shared reports whether the root is setgid and group-writable, which is how Unix marks a directory as a group's.
func (s *Store) shared() bool {
	const marks = fs.ModeSetgid | 0o020
	info, err := os.Stat(s.root)
	return err == nil && info.Mode()&marks == marks
}

// makeFolder makes dir and its missing parents, each durably. Below a shared root they are the group's under any umask.
func (s *Store) makeFolder(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	err := os.Mkdir(dir, ownFolderMode)
	if err == nil && s.shared() {
		err = os.Chmod(dir, sharedFolderMode)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if len(dir) > len(s.root) {
		return nil // commit syncs every folder inside the store
	}
	return syncFolder(filepath.Dir(dir))
}

// denied words a refusal that comes from something of another user's in the store, and returns any other error as it is.
func (s *Store) denied(err error, path string) error {
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	for ; len(path) >= len(s.root) && path != "/"; path = filepath.Dir(path) {
		info, statErr := os.Lstat(path)
		if statErr != nil {
			continue
		}
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
			return fault.Env("io", "%w: it belongs to the user with id %d", fs.ErrPermission, owner).At(path).
				WithHint(`after a run with sudo, take the store back with sudo chown -R "$USER" STORE; `+
					"to share it, run chgrp -R GROUP STORE; chmod -R g+rwX STORE; chmod g+s STORE (STORE is %s)", fault.Quote(s.root))
		}
		break
	}
	return err
}
