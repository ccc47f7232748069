package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/hfpipe/hfpipe/internal/text/redact"
)

const maxMemoryBytes = 2 << 30

// sandbox keeps mutants, which remove the wrong files as readily as the right ones, away from the checkout.
// A test runs in a copy of it, with a new HOME and TMPDIR, and with none of the caller's variables or programs.
type sandbox struct {
	root     string               // the checkout
	programs string               // on disk, since /dev/shm often forbids execution
	scratch  string               // in memory where that can be had
	copied   map[string]time.Time // when each file of the copy was written
}

func newSandbox(root string) (s *sandbox, err error) {
	s = &sandbox{copied: map[string]time.Time{}}
	if s.root, err = filepath.Abs(root); err != nil {
		return nil, err
	}
	if s.programs, err = os.MkdirTemp("", "mutate-"); err != nil {
		return nil, err
	}
	// A container's /dev/shm may be tiny, and a full disk would pass for a kill.
	parent := s.programs
	if shm := new(syscall.Statfs_t); syscall.Statfs("/dev/shm", shm) == nil && float64(shm.Bavail)*float64(shm.Bsize) > 2*maxMemoryBytes {
		parent = "/dev/shm"
	}
	if s.scratch, err = os.MkdirTemp(parent, "mutate-"); err == nil {
		err = fs.WalkDir(os.DirFS(s.root), ".", s.copyEntry)
	}
	if err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

func (s *sandbox) inCopy(name string) string { return filepath.Join(s.scratch, "checkout", name) }

func (s *sandbox) copyEntry(name string, entry fs.DirEntry, err error) error {
	switch {
	case err != nil:
		return err
	case entry.IsDir() && slices.Contains([]string{".git", "bin", "build", "dist"}, name):
		return fs.SkipDir
	case entry.IsDir():
		return os.Mkdir(s.inCopy(name), 0o755)
	case !entry.Type().IsRegular():
		return nil // a link could lead back into the checkout
	}
	info, err := entry.Info()
	if err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(s.root, name))
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.inCopy(name), data, info.Mode()); err != nil {
		return err
	}
	if info, err = os.Stat(s.inCopy(name)); err == nil {
		s.copied[name] = info.ModTime()
	}
	return err
}

// checkCopy fails if a mutant has harmed the copy, since that would have killed the mutants after it.
func (s *sandbox) checkCopy() error {
	for name, written := range s.copied {
		if info, err := os.Stat(s.inCopy(name)); err != nil || !info.ModTime().Equal(written) {
			return fmt.Errorf("a test has changed its copy of %s, so no outcome can be trusted; let it work in t.TempDir", name)
		}
	}
	return nil
}

func (s *sandbox) remove() {
	os.RemoveAll(s.scratch)
	os.RemoveAll(s.programs)
}

type result struct {
	passed    bool
	stopped   bool // at the deadline, or at the limit on CPU time
	output    string
	cpu, wall time.Duration
}

// run runs the test binary of a package once.
func (s *sandbox) run(ctx context.Context, t *target, timeout time.Duration, env []string, args ...string) (result, error) {
	home, err := os.MkdirTemp(s.scratch, "")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(home)
	deadline, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	output := &redact.Tail{Lines: 10_000, Bytes: 1 << 20}
	cmd := exec.CommandContext(deadline, t.binary, append(args, "-test.short", "-test.failfast")...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.inCopy(t.testDir()), output, output
	cmd.Env = append([]string{
		"HOME=" + home, "TMPDIR=" + home, "GOMAXPROCS=2", fmt.Sprint("MUTATE_MEMORY_BYTES=", maxMemoryBytes),
		"RAPID_SEED=1", "RAPID_NOFAILFILE=true", "RAPID_SHRINKTIME=0s",
	}, env...)
	start := time.Now()
	err = cmd.Run()
	state := cmd.ProcessState
	if state == nil || ctx.Err() != nil {
		return result{}, cmp.Or(ctx.Err(), err)
	}
	return result{state.Success(), !state.Exited(), output.String(), state.UserTime() + state.SystemTime(), time.Since(start)}, nil
}
