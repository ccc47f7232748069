package launcher

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// searches is how often a Job is looked for after a start whose outcome is unknown. A listing may lag.
const searches = 3

// launch starts or queues the wanted attempts, settles any race, and reports the Job of every request.
func (h *Handle) launch(ctx context.Context, histories []history, wanted starts, secrets launch.Secrets) (_ *runreport.Launch, err error) {
	var started []launch.Job
	if len(wanted) > 0 {
		if wanted, err = h.enqueue(ctx, histories, wanted); err != nil {
			return nil, err
		}
		if started, err = h.startAll(ctx, histories, wanted, secrets); err != nil {
			return nil, err
		}
		known := slices.Clone(started)
		for _, history := range histories {
			known = append(known, history.all()...)
		}
		if histories, err = h.histories(ctx, known...); err != nil {
			return nil, err
		}
	}
	if err := h.cancelLosers(ctx, histories); err != nil {
		return nil, err
	}
	created := map[string]bool{}
	for _, job := range started {
		created[job.ID] = !job.Adopted
	}
	report := &runreport.Launch{
		RunID: h.run.RunID, PlanDigest: h.run.PlanDigest, SourceLockDigest: h.run.Requests[0].SourceLock.Digest(),
		Target: h.run.Target, Store: h.run.Store.URI(""), Output: h.run.Output,
	}
	for _, history := range histories {
		job := history.job()
		line := runreport.LaunchedJob{Name: history.request.Name, ID: job.ID, Attempt: history.attempt(), Adopted: !created[job.ID], State: job.State, URL: job.URL}
		if history.queued() || job.State == launch.Missing { // the latter after a cancel has removed the queue
			line = runreport.LaunchedJob{Name: line.Name, Attempt: line.Attempt + 1, State: launch.Pending, Queued: true}
		}
		if line.Adopted && (line.State == launch.Failed || line.State == launch.Cancelled) {
			h.Note("adopted_ended", "the Job %s has ended as %s; `hf-run status %s` says how to go on", job.ID, job.State, h.run.RunID)
		}
		report.Jobs = append(report.Jobs, line)
	}
	return report, nil
}

// startAll returns the Jobs that it started or found, also with an error.
func (h *Handle) startAll(ctx context.Context, histories []history, wanted starts, secrets launch.Secrets) (started []launch.Job, _ error) {
	var attempts []plan.Job
	for _, history := range histories {
		if start, ok := wanted[history.request.Name]; ok {
			attempt := history.request.Attempt(start.Attempt)
			if start.RetryFailed {
				attempt.Environment[layout.RetryFailedVariable] = "1"
			}
			attempts = append(attempts, attempt)
		}
	}
	if batch, ok := h.target.(launch.BatchStarter); ok && len(attempts) > 1 {
		return batch.StartAll(ctx, attempts, secrets)
	}
	for _, request := range attempts {
		job, err := h.start(ctx, request, wanted[request.Name].Attempt, secrets.Of(request))
		if err != nil {
			return started, err
		}
		started = append(started, job)
	}
	return started, nil
}

// cancelLosers also cancels the loser of a submitter that died before it could.
func (h *Handle) cancelLosers(ctx context.Context, histories []history) error {
	for _, history := range histories {
		for _, rivals := range history.attempts {
			for i, job := range rivals {
				if i == 0 || job.State.Ended() {
					continue
				}
				h.Note("race_lost", "the Job %s does the same work as the earlier %s, and is cancelled", job.ID, rivals[0].ID)
				if err := h.target.Cancel(ctx, job.ID); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// start sends a request again only if the target has said that it created nothing.
func (h *Handle) start(ctx context.Context, request plan.Job, attempt int, secrets launch.Secrets) (launch.Job, error) {
	pace := h.Retry.Pace()
	for {
		job, failure := h.target.Start(ctx, request, secrets)
		if failure == nil || ctx.Err() != nil {
			return job, failure
		}
		refused := errors.Is(failure, launch.ErrNotStarted)
		if refused {
			if !retry.Transient(failure) {
				failure = retry.Again(failure)
			}
			if err := pace.Pause(ctx, failure); err != nil {
				return launch.Job{}, err
			}
		}
		unclear := !refused && fault.KindOf(failure) == fault.Environment
		job, found, err := h.search(ctx, request, attempt, unclear)
		if found {
			h.Note("start_recovered", "the start failed (%v), but the Job %s exists", failure, job.ID)
			return job, nil
		}
		if !refused || err != nil {
			return launch.Job{}, failure
		}
	}
}

func (h *Handle) search(ctx context.Context, request plan.Job, attempt int, patient bool) (job launch.Job, found bool, err error) {
	for try := 1; ; try++ {
		jobs, err := h.target.List(ctx)
		if err != nil {
			return launch.Job{}, false, err
		}
		if s := assign([]plan.Job{request}, jobs)[0]; s.attempt() >= attempt {
			job = s.job()
			job.Adopted = true
			return job, true, nil
		}
		if !patient || try == searches {
			return launch.Job{}, false, nil
		}
		if err := retry.Sleep(ctx, time.Duration(try)*h.Retry.Delay); err != nil {
			return launch.Job{}, false, err
		}
	}
}
