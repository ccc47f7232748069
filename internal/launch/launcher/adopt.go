package launcher

import (
	"context"
	"errors"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// searches is how often a Job is looked for after a start whose outcome is unknown. A listing may lag.
const searches = 3

// launch starts the attempts that starts names by Job, settles any race, and reports the Job of every request.
func (h *Handle) launch(ctx context.Context, slots []slot, starts map[string]int, secrets launch.Secrets) (*runreport.Launch, error) {
	var known []launch.Job
	created := map[string]bool{}
	for _, slot := range slots {
		known = append(known, slot.all()...)
		if attempt, wanted := starts[slot.request.Name]; wanted {
			job, err := h.start(ctx, slot.request, attempt, secrets.Of(slot.request))
			if err != nil {
				return nil, err
			}
			known, created[job.ID] = append(known, job), !job.Adopted
		}
	}
	if len(starts) > 0 {
		var err error
		if slots, err = h.slots(ctx, known...); err != nil {
			return nil, err
		}
	}
	if err := h.cancelLosers(ctx, slots); err != nil {
		return nil, err
	}
	report := &runreport.Launch{
		RunID: h.run.RunID, PlanDigest: h.run.PlanDigest, SourceLockDigest: h.run.Requests[0].SourceLock.Digest(),
		Target: h.run.Target, Store: h.run.Store.URI(""), Output: h.run.Output,
	}
	for _, slot := range slots {
		job := slot.job()
		report.Jobs = append(report.Jobs, runreport.LaunchedJob{
			Name: slot.request.Name, ID: job.ID, Attempt: slot.attempt(), Adopted: !created[job.ID], State: job.State, URL: job.URL,
		})
		if !created[job.ID] && (job.State == launch.Failed || job.State == launch.Cancelled) {
			h.Note("adopted_ended", "the Job %s has ended as %s; `hf-run retry %s` starts another attempt", job.ID, job.State, h.run.RunID)
		}
	}
	return report, nil
}

// cancelLosers also cancels the loser of a submitter that died before it could.
func (h *Handle) cancelLosers(ctx context.Context, slots []slot) error {
	for _, slot := range slots {
		for _, rivals := range slot.attempts {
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
		job, failure := h.target.Start(ctx, request.Attempt(attempt), secrets)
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
