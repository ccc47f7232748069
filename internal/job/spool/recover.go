package spool

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// rescue looks in each parent for room for the tries that only this process holds, and returns the folders that it used.
func (s *Spool) rescue() (dirs []string) {
	for _, parent := range s.Parents {
		if len(s.unspooled) == 0 {
			break
		}
		dir, err := s.makeDir(parent)
		if err != nil {
			continue
		}
		for _, e := range s.unspooled {
			if moved := (entry{e.try, filepath.Join(dir.Name(), rand.Text())}); s.copyEntry(e, moved) == nil {
				s.forget(e)
			} else {
				s.forget(moved)
			}
		}
		if dir.Close(); os.Remove(dir.Name()) != nil {
			dirs = append(dirs, dir.Name())
		}
	}
	return dirs
}

func (s *Spool) copyEntry(from, to entry) error {
	if from.try.Files != nil {
		frame, err := s.open(context.Background(), from.stem+frameSuffix)
		if err != nil {
			return err
		}
		defer frame.Close()
		data, err := io.ReadAll(frame)
		if err == nil {
			err = os.WriteFile(to.stem+frameSuffix, data, 0o600)
		}
		if err != nil {
			return err
		}
	}
	return to.writeRecord()
}

// stranded explains what has become of the tries that the output refused.
func stranded(err error, lost int, dirs ...string) error {
	var hints []string
	if len(dirs) > 0 {
		hints = append(hints, "once the output works, a retry on this machine sends those that wait in "+strings.Join(dirs, " and ")+", and does not run them again")
	}
	if lost > 0 {
		hints = append(hints, fmt.Sprintf("no disk had room for %d of them; set %s to a folder on another disk than the output", lost, layout.SpoolVariable))
	}
	return fault.Env(fault.CodeOf(err), "finished trials have not reached the output: %w", err).WithHint("%s", strings.Join(hints, "; "))
}

// Recover sends what earlier attempts on this machine packed and could not send, and returns how many tries that was.
func (s *Spool) Recover(ctx context.Context) (sent int, err error) {
	for _, parent := range s.Parents {
		names, _ := fs.Glob(os.DirFS(parent), s.prefix()+"*") // the pattern is sound
		for _, name := range names {
			n, err := s.recoverFrom(ctx, filepath.Join(parent, name))
			if sent += n; err != nil {
				return sent, err
			}
		}
	}
	return sent, nil
}

func (s *Spool) recoverFrom(ctx context.Context, path string) (int, error) {
	dir, abandoned := claim(path)
	if !abandoned {
		return 0, nil
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return 0, err
	}
	var entries []entry
	for _, name := range names {
		if stem, isRecord := strings.CutSuffix(filepath.Join(path, name), recordSuffix); isRecord {
			e, whole, err := s.readEntry(ctx, stem)
			if err != nil {
				return 0, err
			} else if whole {
				entries = append(entries, e)
			}
		}
	}
	if err := s.send(ctx, entries); err != nil {
		return 0, stranded(err, 0, path)
	}
	return len(entries), os.RemoveAll(path)
}

// claim locks a spool of this user's whose process has ended. Its parent may be shared, so another user's is not trusted.
func claim(path string) (*os.File, bool) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, false
	}
	var stat syscall.Stat_t
	if syscall.Fstat(int(dir.Fd()), &stat) == nil && int(stat.Uid) == os.Geteuid() {
		if taken, _ := fsys.TryLock(dir); taken {
			return dir, true
		}
	}
	dir.Close()
	return nil, false
}

// readEntry reports false for a try that a kill or a power cut has truncated.
func (s *Spool) readEntry(ctx context.Context, stem string) (e entry, whole bool, err error) {
	data, err := os.ReadFile(stem + recordSuffix)
	if err != nil {
		return e, false, err
	}
	e.stem = stem
	if e.try, err = layout.ParseTry(data); err != nil || e.try.Files == nil {
		return e, err == nil, nil
	}
	e.try.Files.Archive = stem + frameSuffix
	lost, err := results.Check(ctx, s.open, []*layout.Try{&e.try})
	return e, len(lost) == 0, err
}
