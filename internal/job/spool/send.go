package spool

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// The pause after a batch grows with each one: a short run shows its trials at once, and a long one makes few files.
	// The longest pause leaves ten seconds of the thirty in which a trial is to be durable.
	pauseStep, maxPause = 250 * time.Millisecond, 20 * time.Second
	// maxBatchBytes bounds what a failed upload sends again. A larger try is a batch by itself.
	maxBatchBytes = 256 << 20
)

// Start makes the spool's folder, and sends what is added until [Spool.Close]. Once ctx ends it no longer pauses.
func (s *Spool) Start(ctx context.Context) (err error) {
	if s.dir, err = s.makeDir(s.Parents[0]); err != nil {
		return fault.Env("io", "cannot make a folder for finished trials: %w", err).WithHint("make room, or set %s to another place", layout.SpoolVariable)
	}
	s.inMemory, s.unspooled = map[string][]byte{}, map[string]entry{}
	s.arrived, s.closing, s.closed = make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(s.closed)
		for {
			select {
			case <-s.arrived:
			case <-s.closing:
				s.flush(ctx)
				return
			}
			next := time.After(pauseAfter(s.batches + 1))
			s.flush(ctx)
			select {
			case <-next:
			case <-ctx.Done():
			case <-s.closing:
			}
		}
	}()
	return nil
}

func pauseAfter(batches int) time.Duration { return min(time.Duration(batches)*pauseStep, maxPause) }

// Err returns the first failure to send. The spool goes on with the tries after it.
func (s *Spool) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close sends the rest. It keeps the spool's folder only if that holds tries which the output refused.
func (s *Spool) Close() error {
	close(s.closing)
	<-s.closed
	defer s.dir.Close()
	if s.err == nil {
		return os.RemoveAll(s.dir.Name())
	}
	dirs := s.rescue()
	if os.Remove(s.dir.Name()) != nil {
		dirs = append(dirs, s.dir.Name())
	}
	return stranded(s.err, len(s.unspooled), dirs...)
}

func (s *Spool) flush(ctx context.Context) {
	s.mu.Lock()
	entries := s.queue
	s.queue = nil
	s.mu.Unlock()
	if err := s.send(ctx, entries); err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.err = cmp.Or(s.err, err)
	}
}

func (s *Spool) send(ctx context.Context, entries []entry) (full error) {
	for len(entries) > 0 {
		n, size := 0, int64(0)
		for ; n < min(len(entries), layout.MaxBatchTries) && size < maxBatchBytes; n++ {
			if files := entries[n].try.Files; files != nil {
				size += files.Bytes
			}
		}
		if err := s.sendWhatFits(ctx, entries[:n]); output.IsFull(err) {
			full = err
		} else if err != nil {
			return err
		}
		entries = entries[n:]
	}
	return full
}

// sendWhatFits halves a batch for which the output has no room.
func (s *Spool) sendWhatFits(ctx context.Context, entries []entry) error {
	tries := make([]layout.Try, len(entries))
	for i, e := range entries {
		tries[i] = e.try
	}
	err := s.writeBatch(ctx, s.open, tries)
	if half := len(entries) / 2; output.IsFull(err) && half > 0 {
		return cmp.Or(s.sendWhatFits(ctx, entries[:half]), s.sendWhatFits(ctx, entries[half:]))
	} else if err != nil {
		return err
	}
	for _, e := range entries {
		s.forget(e)
	}
	if s.Saved != nil {
		s.Saved(tries)
	}
	return nil
}

func (s *Spool) writeBatch(ctx context.Context, open results.Opener, tries []layout.Try) error {
	// Two Jobs can have one attempt number, after a requeue or a race between two launches.
	s.writer = cmp.Or(s.writer, strings.ToLower(rand.Text()[:8]))
	s.batches++
	record, archive := s.Place.Batch(fmt.Sprintf("%d-%s-%05d", s.Attempt, s.writer, s.batches))
	var batch layout.Batch
	err := s.Out.Store(ctx, archive, func(w io.Writer) (err error) {
		batch, err = results.Write(context.WithoutCancel(ctx), w, open, s.PlanDigest, tries)
		return err
	})
	if err != nil {
		return err
	}
	if err = s.Out.WriteJSON(ctx, record, batch); err != nil {
		_ = s.Out.Remove(archive) // without a record it only takes room
	}
	return err
}

// DropLost checks the archives of recorded tries, and returns the tries that are whole. It replaces a damaged batch with
// one of its whole tries, so that no reader counts a try whose files are gone.
func (s *Spool) DropLost(ctx context.Context, open results.Opener, tries []layout.Try) ([]layout.Try, error) {
	var packed []*layout.Try
	for i := range tries {
		if tries[i].Files != nil && tries[i].Files.Archive != "" {
			packed = append(packed, &tries[i])
		}
	}
	var lost []*layout.Try
	err := s.Out.Retry(ctx, func() (err error) {
		lost, err = results.Check(ctx, open, packed)
		return err
	})
	if err != nil || len(lost) == 0 {
		return tries, err
	}
	isLost, damaged := map[*layout.Span]bool{}, map[string]bool{}
	for _, t := range lost {
		isLost[t.Files], damaged[t.Batch] = true, true
		s.Out.Warn(fault.Env("result_lost", "a try of %s is gone or damaged, and no longer counts", fault.Quote(t.TaskName)).At(t.Files.Archive))
	}
	tries = slices.DeleteFunc(tries, func(t layout.Try) bool { return isLost[t.Files] })
	for record := range damaged {
		if whole := slices.DeleteFunc(slices.Clone(tries), func(t layout.Try) bool { return t.Batch != record }); len(whole) > 0 {
			if err := s.writeBatch(ctx, open, whole); err != nil {
				return nil, err
			}
		}
		if err := s.Out.Remove(record); err != nil {
			return nil, err
		}
	}
	return tries, nil
}
