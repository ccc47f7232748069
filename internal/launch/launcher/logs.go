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
	histories, err := h.histories(ctx)
	for away := (outage{Handle: h, limit: opts.MaxOutage}); err != nil && opts.Follow; histories, err = h.histories(ctx) {
		if err := away.waitOut(ctx, err); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	shown := false
	for _, history := range histories {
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
