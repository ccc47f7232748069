package launcher

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// LogOptions choose among a run's logs. The zero value is the latest attempt of every Job, as far as it has got.
type LogOptions struct {
	Job     string // a name or an id
	Attempt int
	Follow  bool
	// MaxOutage is how long Follow waits for a target that is out of reach.
	MaxOutage time.Duration
}

// Logs copies logs to w, one Job after the other.
func (h *Handle) Logs(ctx context.Context, w io.Writer, opts LogOptions) error {
	away := &outage{Handle: h}
	if opts.Follow {
		away.limit = opts.MaxOutage
	}
	histories, err := away.histories(ctx)
	if err != nil {
		return err
	}
	shown := false
	for i := range histories {
		awaited := opts.Follow && opts.Attempt == 0 && (opts.Job == "" || opts.Job == histories[i].request.Name)
		if awaited && histories[i].queued() {
			if histories, err = away.untilStarted(ctx, i); err != nil {
				return err
			}
		}
		history := histories[i]
		job, found := history.choose(opts)
		if !found {
			continue
		}
		if shown = true; len(histories) > 1 {
			h.Note("log_of", "the log of %s (Job %s):", history.request.Name, job.ID)
		}
		if err := h.target.Logs(ctx, job.ID, opts.Follow, w); err != nil {
			return err
		}
	}
	if !shown {
		return fault.Reject("job_unknown", "run %s has no such Job", h.run.RunID).WithHint("`hf-run status %s` shows its Jobs", h.run.RunID)
	}
	return nil
}

func (h history) choose(opts LogOptions) (launch.Job, bool) {
	if i := slices.IndexFunc(h.all(), func(j launch.Job) bool { return j.ID == opts.Job }); i >= 0 {
		return h.all()[i], true
	}
	if opts.Attempt == 0 {
		opts.Attempt = h.attempt()
	}
	if opts.Job != "" && opts.Job != h.request.Name || opts.Attempt < 1 || opts.Attempt > h.attempt() || len(h.attempts[opts.Attempt-1]) == 0 {
		return launch.Job{}, false
	}
	return h.attempts[opts.Attempt-1][0], true
}

// untilStarted returns the histories once the ith request is no longer queued.
func (o *outage) untilStarted(ctx context.Context, i int) ([]history, error) {
	for began, told := time.Now(), false; ; told = true {
		histories, err := o.histories(ctx)
		if err != nil || !histories[i].queued() {
			return histories, err
		}
		if !told {
			o.Note("jobs_queued", "%s is queued; `hf-run wait %s` starts it", histories[i].request.Name, o.run.RunID)
		}
		if err := o.pause(ctx, began); err != nil {
			return nil, err
		}
	}
}
