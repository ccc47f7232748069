package launcher

import (
	"context"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// How often a wait reads the heartbeats of running Jobs: for a person who watches, and otherwise to warn of a stale one.
const (
	watchedInterval   = time.Second
	unwatchedInterval = time.Minute
)

// WaitOptions say how to wait.
type WaitOptions struct {
	// MaxOutage is how long the target or the store may be out of reach.
	MaxOutage time.Duration
	// Watch, if set, is given the status while the run goes on.
	Watch func(*runreport.Status)
}

// Wait starts the run's queued Jobs as places come free, and returns the status once no Job is pending or running.
func (h *Handle) Wait(ctx context.Context, opts WaitOptions) (*runreport.Status, error) {
	w := &waiter{Handle: h, watch: opts.Watch, interval: unwatchedInterval, lastStatus: time.Now(), warnedStale: map[string]bool{}}
	if opts.Watch != nil {
		// Each status reads a heartbeat for each Job, and the Hub counts requests.
		w.interval, w.lastStatus = max(watchedInterval, h.target.Timing().MaxPoll/4*time.Duration(len(h.run.Requests))), time.Time{}
	}
	away := outage{Handle: h, limit: opts.MaxOutage}
	for began := time.Now(); ; {
		status, err := w.look(ctx)
		switch {
		case w.queue.failures > h.Retry.Retries:
		case err != nil:
			err = away.waitOut(ctx, err)
		case status != nil && status.State.Ended():
			h.warnOfEndpoints(ctx)
			return status, nil
		default:
			away.over()
			err = h.pause(ctx, began)
		}
		if err != nil {
			return nil, err
		}
	}
}

// waiter is the state of one [Handle.Wait].
type waiter struct {
	*Handle
	watch       func(*runreport.Status)
	interval    time.Duration
	lastStatus  time.Time
	warnedStale map[string]bool
	queue       queueRunner
}

// look returns a nil status if a Job is live and none is due.
func (w *waiter) look(ctx context.Context) (*runreport.Status, error) {
	histories, err := w.histories(ctx, w.queue.started...)
	if err == nil {
		histories, err = w.queue.advance(ctx, w.Handle, histories)
	}
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(histories, history.live) && time.Since(w.lastStatus) < w.interval {
		return nil, nil
	}
	_, status, err := w.settledStatus(ctx, histories)
	if err != nil || status.State.Ended() {
		return status, err
	}
	if w.lastStatus = time.Now(); w.watch != nil {
		w.watch(status)
	}
	for _, job := range status.Jobs {
		if job.Stale && !w.warnedStale[job.ID] {
			w.Warn(fault.Env("heartbeat_stale", "the Job %s runs, but its heartbeat is stale", job.ID).WithHint("%s", job.WayOn(w.run.RunID)))
		}
		w.warnedStale[job.ID] = job.Stale
	}
	return status, nil
}

// settledStatus lists again while a Job is missing, since a new Job may be listed late.
func (h *Handle) settledStatus(ctx context.Context, histories []history) ([]history, *runreport.Status, error) {
	if h.firstSeenEnded == nil {
		h.firstSeenEnded = map[string]time.Time{}
	}
	missing := func(h history) bool { return h.job().State == launch.Missing && !h.queued() }
	for try := 1; try < searches && slices.ContainsFunc(histories, missing); try++ {
		err := retry.Sleep(ctx, time.Duration(try)*h.Retry.Delay)
		if err == nil {
			histories, err = h.histories(ctx)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	status, err := h.statusOf(ctx, histories)
	return histories, status, err
}
