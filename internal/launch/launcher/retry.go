package launcher

import (
	"context"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/fetch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// RetryJobs starts the next attempt of each Job that is missing, failed, cancelled or stale, from what the store holds.
// With failed, the trials that have no score get fresh tries. If there is no such Job, it looks for damaged archives.
// If some Jobs cannot be retried, it starts the others and returns both their launch and the error.
func (h *Handle) RetryJobs(ctx context.Context, failed bool) (*runreport.Launch, error) {
	histories, status, err := h.statusOnceFlushed(ctx)
	if err != nil {
		return nil, err
	}
	wanted, refused := nextAttempts(histories, status, failed, nil)
	if len(wanted) == 0 && status.State.Ended() { // only now, since it reads every archive
		damaged, err := h.damagedJobs(ctx)
		if err != nil {
			return nil, err
		}
		wanted, refused = nextAttempts(histories, status, failed, damaged)
	}
	if len(wanted) == 0 {
		if refused != nil {
			return nil, refused
		}
		h.Note("nothing_to_retry", "run %s is %s, and no Job needs another attempt", h.run.RunID, status.State)
		return h.launch(ctx, histories, nil, nil)
	}
	secrets, err := h.readyToStart(ctx, histories, wanted)
	if err != nil {
		return nil, err
	}
	if err := h.replaceStale(ctx, histories, wanted); err != nil {
		return nil, err
	}
	launched, err := h.launch(ctx, histories, wanted, secrets)
	if err != nil {
		return nil, err
	}
	return launched, refused
}

// nextAttempts returns the starts that a retry wants, and why it leaves out other Jobs that have not succeeded.
func nextAttempts(histories []history, status *runreport.Status, failed bool, damaged map[layout.Job]bool) (starts, error) {
	wanted := queuedStarts(histories)
	var refused fault.List
	for i, job := range status.Jobs {
		redo := failed && job.Trials.Failed > 0 || damaged[placeOf(histories[i].request)]
		switch {
		case job.State == launch.Succeeded && !redo || !job.State.Ended() && !job.Stale:
		case job.AttemptsLeft == 0:
			refused.Add(fault.Reject("attempts_exhausted", "%s has had all of its %d attempts", job.Name, job.Attempt).WithHint("%s", job.WayOn(status.RunID)))
		case job.OnlyFailedTrialsLeft() && !redo:
			refused.Add(fault.Reject("tries_exhausted", "each trial of %s has a score or has had all of its tries", job.Name).WithHint("%s", job.WayOn(status.RunID)))
		default:
			wanted[job.Name] = runstore.Start{Attempt: job.Attempt + 1, RetryFailed: failed}
		}
	}
	return wanted, refused.Err()
}

// damagedJobs returns the Jobs whose archives have lost the files of a try. Their next attempt runs those trials again.
func (h *Handle) damagedJobs(ctx context.Context) (map[layout.Job]bool, error) {
	trials, _, err := h.trials(ctx)
	if err != nil {
		return nil, err
	}
	var packed []*layout.Try
	for _, trial := range trials {
		for i, try := range trial.Tries {
			if spanOf(try).Archive != "" {
				packed = append(packed, &trial.Tries[i])
			}
		}
	}
	lost, err := results.Check(ctx, fetch.Opener(h.target), packed)
	damaged := map[layout.Job]bool{}
	for _, try := range lost {
		damaged[try.Job] = true
	}
	if len(lost) > 0 {
		h.Note("result_lost", "the files of %d tries are damaged or gone", len(lost))
	}
	return damaged, err
}

// statusOnceFlushed waits for the markers of Jobs that have just ended, so that no Job that has succeeded is paid for again.
func (h *Handle) statusOnceFlushed(ctx context.Context) ([]history, *runreport.Status, error) {
	for began := time.Now(); ; {
		histories, err := h.histories(ctx)
		if err != nil {
			return nil, nil, err
		}
		histories, status, err := h.settledStatus(ctx, histories)
		if err != nil || !slices.ContainsFunc(status.Jobs, func(j runreport.JobStatus) bool { return j.Reason == runreport.Flushing }) {
			return histories, status, err
		}
		if err := h.pause(ctx, began); err != nil {
			return nil, nil, err
		}
	}
}

// readyToStart makes every check that precedes the start of a recorded run's Jobs, and returns their secrets.
func (h *Handle) readyToStart(ctx context.Context, histories []history, wanted starts) (launch.Secrets, error) {
	if err := h.vouch(ctx); err != nil {
		return nil, err
	}
	var requests []plan.Job
	for _, history := range histories {
		if _, ok := wanted[history.request.Name]; ok {
			requests = append(requests, history.request)
		}
	}
	if err := h.secretSource().CheckOwn(h.run.Requests); err != nil {
		return nil, err
	}
	secrets, err := h.secretSource().Read(requests, false)
	if err != nil {
		return nil, err
	}
	if err := h.run.Store.ProvePrivate(ctx, false); err != nil {
		return nil, err
	}
	if err := h.target.Check(ctx); err != nil {
		return nil, err
	}
	if err := h.restage(ctx, nil); err != nil {
		return nil, err
	}
	return secrets, h.target.Stage(ctx, h.run.Requests)
}

// replaceStale ends the live Jobs that are to be replaced. One that succeeds before its cancel arrives is taken out of wanted.
func (h *Handle) replaceStale(ctx context.Context, histories []history, wanted starts) error {
	ended, err := h.end(ctx, histories, func(s history) bool { return wanted[s.request.Name].Attempt > 0 })
	if err != nil {
		return err
	}
	for i, after := range ended {
		if !histories[i].live() || after.live() {
			continue
		}
		if histories[i] = after; after.job().State != launch.Succeeded {
			continue
		}
		status, err := h.jobStatus(ctx, after)
		if err != nil {
			return err
		}
		if status.State != launch.Failed {
			delete(wanted, after.request.Name)
		}
	}
	return nil
}
