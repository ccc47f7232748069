package launcher

import (
	"context"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// starts are the attempts to start, by the name of the Job.
type starts = map[string]runstore.Start

func queuedStarts(histories []history) starts {
	queued := starts{}
	for _, history := range histories {
		if history.queued() {
			queued[history.request.Name] = history.next
		}
	}
	return queued
}

// fitting returns those of wanted for which the run has a place, in the order of its requests.
func (h *Handle) fitting(histories []history, wanted starts) starts {
	if h.run.MaxInFlight == 0 {
		return wanted
	}
	room, fit := h.run.MaxInFlight, starts{}
	for _, history := range histories {
		if history.live() {
			room--
		}
	}
	for _, history := range histories {
		if start, ok := wanted[history.request.Name]; ok && len(fit) < room {
			fit[history.request.Name] = start
		}
	}
	return fit
}

// enqueue returns the starts that fit now, and leaves the others in the run's queue.
func (h *Handle) enqueue(ctx context.Context, histories []history, wanted starts) (starts, error) {
	queued := queuedStarts(histories)
	all := maps.Clone(wanted)
	maps.Copy(all, queued)
	fit := h.fitting(histories, all)
	if len(fit) == len(all) {
		return fit, nil
	}
	h.Note("jobs_queued", "%d Jobs wait for a place among the %d in flight; `hf-run wait %s` starts them", len(all)-len(fit), h.run.MaxInFlight, h.run.RunID)
	if maps.Equal(all, queued) {
		return fit, nil
	}
	for i := range histories {
		histories[i].next = all[histories[i].request.Name]
	}
	return fit, runstore.WriteQueue(ctx, h.run.Store, h.run.RunID, all)
}

// queueRunner starts the queued Jobs of a run during a wait.
type queueRunner struct {
	secrets launch.Secrets // not nil once the run has passed its checks
	refusal error          // why this command cannot start Jobs
	// started stands in for Jobs that the listing does not have yet, so that none is started twice.
	started []launch.Job
	// failures counts the starts in a row that failed although the target had just answered. That is no outage.
	failures int
}

// advance fills the free places, and returns the histories as they then are.
func (q *queueRunner) advance(ctx context.Context, h *Handle, histories []history) ([]history, error) {
	queued := queuedStarts(histories)
	if len(queued) == 0 {
		return histories, nil
	}
	if q.secrets == nil && q.refusal == nil {
		secrets, err := h.readyToStart(ctx, histories, queued)
		if err != nil && fault.KindOf(err) == fault.Environment {
			return nil, err
		}
		if q.secrets, q.refusal = secrets, err; err != nil { // another wait may be able to
			h.Warn(fault.Reject("queue_stalled", "this command cannot start the run's %d queued Jobs: %w", len(queued), err))
		}
	}
	if q.refusal != nil {
		if slices.ContainsFunc(histories, history.live) {
			return histories, nil
		}
		return nil, q.refusal
	}
	started, err := h.startAll(ctx, histories, h.fitting(histories, queued), q.secrets)
	if q.started = append(q.started, started...); err != nil {
		q.failures++
		return nil, err
	}
	if q.failures = 0; len(started) == 0 {
		return histories, nil
	}
	if histories, err = h.histories(ctx, q.started...); err != nil {
		return nil, err
	}
	// A cancel removes the queue and then lists the Jobs. So either it has seen these, or the queue is gone by now.
	if !slices.ContainsFunc(histories, func(h history) bool { return h.next.Attempt > 0 }) {
		return h.end(ctx, histories, func(h history) bool {
			return slices.ContainsFunc(started, func(job launch.Job) bool { return job.ID == h.job().ID })
		})
	}
	return histories, h.cancelLosers(ctx, histories)
}
