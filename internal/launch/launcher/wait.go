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

// Waiting polls at a tenth of the time waited so far, within these bounds: a short Job is noticed at once,
// and a long one costs about a hundred requests in its first five minutes and thirty in any later five.
const (
	minPoll = 10 * time.Millisecond
	maxPoll = 10 * time.Second
	// heartbeatPoll is how often a wait looks for stale Jobs.
	heartbeatPoll = time.Minute
)

// Wait returns the status once no Job of the run is pending or running.
func (h *Handle) Wait(ctx context.Context) (*runreport.Status, error) {
	_, status, err := h.settled(ctx, h.untilEnded)
	return status, err
}

// settled looks again at a Job that is missing or has no completion marker. A new Job may be listed late,
// and the last write to a mounted Bucket may show a moment after its Job has ended.
func (h *Handle) settled(ctx context.Context, list func(context.Context) ([]slot, error)) ([]slot, *runreport.Status, error) {
	mayLag := func(j runreport.JobStatus) bool { return j.State == launch.Missing || j.Message == noMarker }
	for try := 1; ; try++ {
		slots, err := list(ctx)
		if err != nil {
			return nil, nil, err
		}
		status, err := h.statusOf(ctx, slots)
		if err != nil || try == searches || !slices.ContainsFunc(status.Jobs, mayLag) {
			return slots, status, err
		}
		if err := retry.Sleep(ctx, time.Duration(try)*h.Retry.Delay); err != nil {
			return nil, nil, err
		}
	}
}

func (h *Handle) untilEnded(ctx context.Context) ([]slot, error) {
	lastLook := time.Now()
	return h.until(ctx, func(slots []slot) (bool, error) {
		if time.Since(lastLook) > heartbeatPoll {
			lastLook = time.Now()
			if err := h.warnOfStale(ctx, slots); err != nil {
				return false, err
			}
		}
		return !slices.ContainsFunc(slots, func(s slot) bool { return !s.job().State.Ended() }), nil
	})
}

func (h *Handle) warnOfStale(ctx context.Context, slots []slot) error {
	status, err := h.statusOf(ctx, slots)
	if err != nil {
		return err
	}
	for _, job := range status.Jobs {
		if job.Stale {
			h.Warn(fault.Env("heartbeat_stale", "the Job %s runs, but its heartbeat is stale", job.ID).
				WithHint("`hf-run retry %s` replaces it", h.run.RunID))
		}
	}
	return nil
}
