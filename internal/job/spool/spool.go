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
	"sync"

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
	// Parents are the folders in which the spools of this machine lie. All but the first are for when its disk is full,
	// as it is when the output shares it.
	Parents []string
	// Saved is told of each batch once it is durable.
	Saved func([]layout.Try)

	dir     *os.File // locked while this process lives
	packer  results.Packer
	batches int
	writer  string

	mu        sync.Mutex
	queue     []entry
	inMemory  map[string][]byte // frames for which the spool's disk had no room
	unspooled map[string]entry  // by stem, the tries whose frame or record is not on that disk
	err       error
	arrived   chan struct{}
	closing   chan struct{}
	closed    chan struct{}
}

// entry is a try in the spool. Its files are stem with each suffix.
type entry struct {
	try  layout.Try
	stem string
}

func (e entry) writeRecord() error {
	record, err := canonical.MarshalLine(e.try)
	if err != nil {
		return err
	}
	return os.WriteFile(e.stem+recordSuffix, record, 0o600)
}

// prefix is the same for every attempt of this Job, and for no other Job.
func (s *Spool) prefix() string {
	place, _ := fsys.Abs(s.Out.Path(s.Place.Dir())) // without a working directory, the output was not written either
	return "hf-harbor-spool-" + canonical.SHA256([]byte(place + "\x00" + s.PlanDigest))[:16] + "-"
}

// makeDir returns a new spool, which stays locked until it is closed.
func (s *Spool) makeDir(parent string) (*os.File, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	path, err := os.MkdirTemp(parent, s.prefix())
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err == nil {
		_, _ = fsys.TryLock(dir) // where locks fail, so does claim
	}
	return dir, err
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
	err := e.writeRecord()
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, held := s.inMemory[e.stem+frameSuffix]; held || err != nil {
		s.unspooled[e.stem] = e
	}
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
	delete(s.unspooled, e.stem)
}
