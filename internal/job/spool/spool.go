// Package spool takes finished tries to the output in batches.
//
// Each try is masked and packed into a folder of this machine as soon as it ends, and leaves that folder only when the
// output has its batch. So what a kill or a full output leaves behind is safe to keep, and the next attempt sends it.
package spool

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	frameSuffix, recordSuffix = ".zst", ".json"
	// packTries allows for a process that outlives its trial and still rewrites a file.
	packTries = 5
)

// Spool holds the tries of one attempt that the output does not have yet.
type Spool struct {
	Out        *output.Dir
	Place      layout.Job
	Attempt    int
	PlanDigest string
	// Parent is the folder in which the spools of this machine lie.
	Parent string
	// Saved is told of each batch once it is durable.
	Saved func([]layout.Try)

	dir     *os.File // locked while this process lives
	packer  results.Packer
	batches int
	writer  string

	mu       sync.Mutex
	queue    []entry
	inMemory map[string][]byte // frames for which the spool's disk had no room
	err      error
	arrived  chan struct{}
	closing  chan struct{}
	closed   chan struct{}
}

// entry is a try in the spool. Its files are stem with each suffix.
type entry struct {
	try  layout.Try
	stem string
}

// prefix is the same for every attempt of this Job, and for no other Job.
func (s *Spool) prefix() string {
	place, _ := fsys.Abs(s.Out.Path(s.Place.Dir())) // without a working directory, the output was not written either
	return "hf-harbor-spool-" + canonical.SHA256([]byte(place + "\x00" + s.PlanDigest))[:16] + "-"
}

func (s *Spool) makeDir() error {
	if err := os.MkdirAll(s.Parent, 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(s.Parent, s.prefix())
	if err != nil {
		return err
	}
	if s.dir, err = os.Open(dir); err == nil {
		_, err = fsys.TryLock(s.dir)
	}
	return err
}

// Add packs the folder of a try, if it has one, and queues the try. It is not for concurrent use with itself.
func (s *Spool) Add(try *layout.Try, dir string) error {
	e := entry{stem: filepath.Join(s.dir.Name(), rand.Text())}
	if dir != "" {
		s.packer.Mask, s.packer.Warn = s.Out.Redactor(), s.Out.Warn
		span, err := s.pack(e.stem+frameSuffix, dir)
		for tries := 1; fault.CodeOf(err) == results.FileChanged && tries < packTries; tries++ {
			span, err = s.pack(e.stem+frameSuffix, dir)
		}
		if err != nil {
			return fault.Env("io", "cannot pack a finished trial: %w", err).At(dir)
		}
		span.Archive = e.stem + frameSuffix
		try.Files = &span
	}
	e.try = *try
	record, err := canonical.MarshalLine(try)
	if err != nil {
		return err
	}
	_ = os.WriteFile(e.stem+recordSuffix, record, 0o600) // it only serves an attempt after this one
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, e)
	select {
	case s.arrived <- struct{}{}:
	default:
	}
	return nil
}

func (s *Spool) pack(frame, dir string) (span layout.Span, err error) {
	name := s.packer.Mask.String(filepath.Base(dir))
	file, err := os.OpenFile(frame, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		span, err = s.packer.Pack(file, dir, name)
		err = errors.Join(err, file.Close())
	}
	if !output.IsFull(err) {
		return span, err
	}
	os.Remove(frame)
	var packed bytes.Buffer
	span, err = s.packer.Pack(&packed, dir, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inMemory[frame] = packed.Bytes()
	return span, err
}

// open is the [results.Opener] of the frames.
func (s *Spool) open(_ context.Context, frame string) (io.ReadCloser, error) {
	s.mu.Lock()
	data, held := s.inMemory[frame]
	s.mu.Unlock()
	if held {
		return io.NopCloser(bytes.NewReader(data)), nil
	}
	return fsys.OpenRegular(frame)
}

func (s *Spool) forget(e entry) {
	os.Remove(e.stem + recordSuffix)
	os.Remove(e.stem + frameSuffix)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.inMemory, e.stem+frameSuffix)
}

// Recover sends what earlier attempts on this machine packed and could not send, and returns how many tries that was.
func (s *Spool) Recover(ctx context.Context) (sent int, err error) {
	folders, _ := os.ReadDir(s.Parent) // without the folder there is nothing to recover
	prefix := s.prefix()
	for _, folder := range folders {
		if folder.IsDir() && strings.HasPrefix(folder.Name(), prefix) {
			n, err := s.recoverFrom(ctx, filepath.Join(s.Parent, folder.Name()))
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
		return 0, stranded(err, path)
	}
	return len(entries), os.RemoveAll(path)
}

// claim locks a spool of this user's whose process has ended. Parent may be shared, so another user's is not trusted.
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

func stranded(err error, dir string) error {
	code := fault.CodeOf(err)
	return fault.Env(code, "finished trials have not reached the output: %w", err).
		WithHint("they wait in %s; once the output works, a retry on this machine sends them and does not run them again", dir)
}
