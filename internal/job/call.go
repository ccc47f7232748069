package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/job/process"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// How much of the end of Harbor's output goes into a message.
const tailLines, tailBytes = 6, 1200

// call is a Harbor that runs.
type call struct {
	*ledger.Call
	model       *model
	concurrency int
	harbor      *process.Process
	collector   *ledger.Collector

	logFile *os.File
	log     *redact.LineWriter
	tail    *redact.Tail

	// asking and running name Harbor's trials by their folders.
	asking   []string
	running  map[string]bool
	admitted int
	// stopped says that this Job has told Harbor to stop, and fruitful that a trial was finished or charged a try.
	stopped, fruitful bool
}

func (c *call) hasMoreToBegin() bool { return c.admitted < c.Size() && !c.stopped }

func (s *schedule) startCall(ctx context.Context, g *ledger.Group) error {
	model, err := s.openModel(ctx, g)
	if err != nil {
		return err
	}
	c := &call{Call: s.newCall(g), model: model, concurrency: s.Run.Concurrency(g.Cell, s.Wave), running: map[string]bool{}}
	config, err := s.writeConfig(ctx, c.Call, model.BaseURL)
	if err != nil {
		return err
	}
	cmd, err := s.setup.Prepare(c.Call, config, model.Access)
	if err == nil {
		c.logFile, err = os.OpenFile(filepath.Join(s.setup.CallDir(c.Call), layout.LogName), os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if err != nil {
		return blameScratch(err)
	}
	c.tail = &redact.Tail{Lines: tailLines, Bytes: tailBytes}
	c.log = s.out.Redactor().LineWriter(io.MultiWriter(c.tail, echo{s.Messages}, c.logFile))
	c.collector = s.ledger.Collector(c.Call, &ledger.Terms{
		Source: s.Run.Lock.SourceLock.Source, Digests: s.digests, Model: model.binding.HarborModel, Mask: s.out.Redactor(), Warn: s.warnOnce,
	}, s.setup.JobDir(c.Call))

	s.Messages.Note("call", "%s: starting Harbor on %d trials of %s", c.Name, c.Size(), c.Cell.Agent.ID)
	if c.harbor, err = process.Start(cmd, c.log, func(e process.Event) { s.events <- callEvent{c, e} }); err != nil {
		c.logFile.Close()
		return fault.Env("harbor_missing", "cannot start Harbor: %w", err)
	}
	s.calls = append(s.calls, c)
	slices.SortStableFunc(s.calls, func(a, b *call) int { return a.WaveIndex - b.WaveIndex })
	return nil
}

// newCall takes a name that the attempt has not used, even if a scheduler has started it a second time.
func (j *job) newCall(g *ledger.Group) *ledger.Call {
	for {
		j.callCount++
		name := fmt.Sprintf("call-%d", j.callCount)
		if _, err := os.Lstat(j.out.Path(j.place.Call(j.attempt.Attempt, name))); err != nil || j.LoadOnly {
			return g.Take(name)
		}
	}
}

// sweep records the tries of a call that have ended.
func (s *schedule) sweep(ctx context.Context, c *call) {
	findings, err := c.collector.Sweep(c.running)
	for _, f := range findings {
		s.settle(ctx, c, f)
	}
	if err != nil {
		s.abort(err)
	}
}

func (s *schedule) finishCall(ctx context.Context, c *call, exit error) {
	_ = c.log.Close() // the log is no result
	c.logFile.Close()
	c.running = nil
	s.sweep(ctx, c)
	interrupted := c.stopped || ctx.Err() != nil
	if exit != nil && !interrupted {
		if full := s.scratchFull(); full != nil {
			s.abort(full)
		} else {
			s.explain(fault.Env("harbor_failed", "Harbor ended with %w: %s", exit, cmp.Or(strings.Join(strings.Fields(c.tail.String()), " "), "it said nothing")).
				WithHint("its log is %s in the output", s.ofCall(c.Call, layout.LogName)))
		}
	}
	for _, f := range c.collector.Rest(exit == nil && !interrupted) {
		s.settle(ctx, c, f)
	}
	if state := s.groups[c.Group]; c.fruitful {
		state.fruitless = 0
	} else {
		state.fruitless++
		state.notBefore = time.Now().Add(s.retryDelay * time.Duration(state.fruitless))
	}
	s.keepLogs(ctx, c)
	os.RemoveAll(s.setup.JobDir(c.Call))
	os.RemoveAll(s.setup.CallDir(c.Call))
}

// keepLogs only warns of a failure: if the output is broken, the trials will say so.
func (s *schedule) keepLogs(ctx context.Context, c *call) {
	var errs []error
	for _, name := range []string{"job.log", harbor.LockName, harbor.ResultName} {
		errs = append(errs, s.out.Copy(ctx, filepath.Join(s.setup.JobDir(c.Call), name), s.ofCall(c.Call, path.Join(layout.JobDirName, name))))
	}
	if err := errors.Join(append(errs, s.out.Copy(ctx, c.logFile.Name(), s.ofCall(c.Call, layout.LogName)))...); err != nil {
		s.out.Warn(fault.Env("log_not_kept", "cannot keep Harbor's logs: %w", err))
	}
}

// ofCall names a file of a call in the output.
func (j *job) ofCall(c *ledger.Call, name string) string {
	return path.Join(j.place.Call(j.attempt.Attempt, c.Name), name)
}

// writeConfig puts a call's config into the output, and returns it unmasked.
func (j *job) writeConfig(ctx context.Context, c *ledger.Call, baseURL string) ([]byte, error) {
	config, err := j.setup.Config(c, baseURL)
	if err != nil {
		return nil, err
	}
	return config, j.out.Write(ctx, j.ofCall(c, layout.ConfigName), config)
}

// echo shows Harbor's output, which comes in whole lines, among the Job's own messages.
type echo struct{ Messages }

func (e echo) Write(p []byte) (int, error) {
	for line := range strings.Lines(string(p)) {
		if line = strings.TrimRight(line, " \r\n"); line != "" {
			e.Note("harbor_output", "harbor: %s", line)
		}
	}
	return len(p), nil
}
