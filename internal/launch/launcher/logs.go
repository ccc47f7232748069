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
		if err := away.copyLog(ctx, job.ID, opts.Follow, w); err != nil {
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

// copyLog is [launch.Scheduler.Logs] through an outage, after which it goes on where it was.
func (o *outage) copyLog(ctx context.Context, id string, follow bool, w io.Writer) error {
	log := &resumedLog{out: w}
	for {
		before := log.shown
		log.position = 0
		err := o.target.Logs(ctx, id, follow, log)
		if err == nil || log.shown > before {
			o.over()
		}
		if err == nil || log.failed {
			return err
		}
		if err := o.waitOut(ctx, err); err != nil {
			return err
		}
	}
}

// resumedLog drops what it has shown already of a log that is read again from its start.
type resumedLog struct {
	out             io.Writer
	position, shown int64
	failed          bool // out has, which is no outage
}

func (l *resumedLog) Write(p []byte) (int, error) {
	known := min(max(l.shown-l.position, 0), int64(len(p)))
	n, err := l.out.Write(p[known:])
	l.position, l.shown, l.failed = l.position+int64(len(p)), l.shown+int64(n), err != nil
	return int(known) + n, err
}
