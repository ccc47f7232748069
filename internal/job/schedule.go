package job

import (
	"context"
	"maps"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/job/process"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// tick is how often the schedule looks at what sends no event: time limits, the broker and the output.
	tick = 200 * time.Millisecond
	// maxCalls bounds the Harbors that run at once, each of which takes some hundreds of megabytes.
	maxCalls = 8
)

// schedule keeps the Job's slots full with few starts of Harbor. One call runs all waiting trials of a group. Once it has
// begun its last trial the next call starts, and takes the slots over as they come free. One goroutine runs all of it.
type schedule struct {
	*job
	events chan callEvent
	calls  []*call // those that live, by wave and then by age
	groups map[*ledger.Group]*groupState
	models map[modelKey]*model
	// deadlines holds the end of each wave that has begun.
	deadlines map[string]time.Time
	running   int

	// err ends the Job. draining lets the running trials finish, and admits no more.
	err      error
	draining bool
}

type groupState struct {
	started bool
	// fruitless counts the calls in a row that have moved no trial on.
	fruitless int
	notBefore time.Time
}

type callEvent struct {
	call *call
	process.Event
}

// runTrials returns when no trial can start and no Harbor is left.
func (j *job) runTrials(ctx context.Context) error {
	s := &schedule{
		job: j, events: make(chan callEvent),
		groups: map[*ledger.Group]*groupState{}, models: map[modelKey]*model{}, deadlines: map[string]time.Time{},
	}
	for _, g := range j.ledger.Groups {
		s.groups[g] = &groupState{}
	}
	defer s.closeIdleModels(true)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for cancelled := ctx.Done(); ; {
		s.watch(ctx)
		s.admit()
		wait, more := s.startNext(ctx)
		if !more && len(s.calls) == 0 {
			break
		}
		select {
		case e := <-s.events:
			s.handle(ctx, e)
		case <-ticker.C:
			for _, c := range s.calls {
				s.sweep(ctx, c)
			}
		case <-wait:
		case <-cancelled:
			cancelled = nil
		}
	}
	s.explainTimeouts(ctx)
	return s.err
}

// watch stops what must not go on.
func (s *schedule) watch(ctx context.Context) {
	if ctx.Err() != nil {
		s.abort(ctx.Err())
	}
	if denied := s.denied(); denied != nil {
		s.abort(denied)
	}
	if s.spool.Err() != nil || s.budget.Exhausted() {
		s.draining = true
	}
	for _, c := range s.calls {
		// A wave's time does not run while it waits for the slots of the one before.
		if _, begun := s.deadlines[c.Wave]; !begun && (c.admitted > 0 || s.running == 0) {
			s.deadlines[c.Wave] = time.Now().Add(s.waveLimit())
		}
		if s.expired(c.Wave) || s.draining && len(c.running) == 0 && len(c.asking) > 0 {
			s.stop(c)
		}
	}
}

// abort stops every call. The trials that were running stay pending.
func (s *schedule) abort(err error) {
	if s.err == nil {
		s.err = err
	}
	s.draining = true
	for _, c := range s.calls {
		s.stop(c)
	}
}

func (s *schedule) stop(c *call) {
	c.stopped = true
	c.harbor.Stop(s.Grace)
}

func (s *schedule) expired(wave string) bool {
	deadline, begun := s.deadlines[wave]
	return begun && !time.Now().Before(deadline)
}

func (s *schedule) admit() {
	for _, c := range s.calls {
		for !s.draining && !c.stopped && len(c.asking) > 0 && s.running < c.concurrency {
			name := c.asking[0]
			c.asking, c.running[name] = c.asking[1:], true
			c.admitted++
			s.running++
			c.harbor.Admit(name)
		}
	}
}

func (s *schedule) handle(ctx context.Context, e callEvent) {
	c := e.call
	switch e.Kind {
	case process.Asked:
		c.asking = append(c.asking, e.Trial)
	case process.Unbuilt:
		if f := c.collector.Unbuilt(e.Trial, e.Task, harbor.Exception{Type: e.Exception, Message: e.Message}); f != nil {
			s.settle(ctx, c, f)
		}
	case process.Ended:
		if c.running[e.Trial] {
			delete(c.running, e.Trial)
			s.running--
		}
		s.sweep(ctx, c) // before the slot is given away, so that the budget knows what this trial spent
	case process.Exited:
		s.running -= len(c.running)
		s.calls = slices.DeleteFunc(s.calls, func(other *call) bool { return other == c })
		s.finishCall(ctx, c, e.Err)
		s.closeIdleModels(false)
	}
}

// startNext starts a call if one is due. It reports whether there is more to start, and if that is a matter of time, when.
func (s *schedule) startNext(ctx context.Context) (wait <-chan time.Time, more bool) {
	if s.draining || len(s.calls) >= roomForCalls() {
		return nil, false
	}
	next := s.nextGroup()
	if next == nil || slices.ContainsFunc(s.calls, func(c *call) bool { return c.hasMoreToBegin() && c.WaveIndex <= next.WaveIndex }) {
		return nil, false
	}
	if delay := time.Until(s.groups[next].notBefore); delay > 0 {
		return time.After(delay), true
	}
	s.groups[next].started = true
	if err := s.startCall(ctx, next); err != nil {
		s.abort(err)
	}
	return nil, false
}

// nextGroup gives every trial one try before any gets another, so that a short outage does not use up a trial's tries.
// The retries of a wave come before the trials of the next, which could outlast its time limit.
func (s *schedule) nextGroup() (next *ledger.Group) {
	for _, g := range s.ledger.Groups {
		state := s.groups[g]
		if g.Waiting() == 0 || state.fruitless >= layout.MaxTries || s.expired(g.Wave) {
			continue
		}
		if next != nil && next.Wave != g.Wave {
			break
		}
		if !state.started {
			return g
		}
		if next == nil {
			next = g
		}
	}
	return next
}

func (s *schedule) waveLimit() time.Duration {
	return time.Duration(s.Run.Manifest.Execution.TimeoutSeconds) * time.Second
}

func (s *schedule) explainTimeouts(ctx context.Context) {
	cut := map[string]bool{}
	for _, g := range s.ledger.Groups {
		if g.Waiting() > 0 && s.expired(g.Wave) && ctx.Err() == nil {
			cut[g.Wave] = true
		}
	}
	for _, wave := range slices.Sorted(maps.Keys(cut)) {
		s.explain(fault.Env("wave_timeout", "%s was stopped after %s", wave, s.waveLimit()).
			WithHint("that is execution.timeout_seconds; a retry of the run gives its pending trials as much again"))
	}
}

// roomForCalls is how many calls the limit on open files has room for. One holds four, and more while it starts.
func roomForCalls() int {
	const ownFiles, filesPerCall = 24, 8
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return maxCalls
	}
	return min(maxCalls, max(1, (int(min(limit.Cur, math.MaxInt32))-ownFiles)/filesPerCall))
}
