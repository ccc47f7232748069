package launcher

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// minPoll is the shortest pause between two looks at a target.
const minPoll = 10 * time.Millisecond

// pause sleeps for a tenth of the time since began, up to the target's limit. So a short Job is noticed at once,
// and a long one on the Hub costs about a hundred requests in its first five minutes and thirty in any later five.
func (h *Handle) pause(ctx context.Context, began time.Time) error {
	return retry.Sleep(ctx, min(max(time.Since(began)/10, minPoll), h.target.Timing().MaxPoll))
}

// maxOutagePause is the longest pause between two calls to a target that is away.
const maxOutagePause = 30 * time.Second

// outage lets a command that only watches a run outlast a target or a store that cannot be reached.
type outage struct {
	*Handle
	limit time.Duration
	began time.Time // zero while the target answers
}

// waitOut pauses and returns nil if err may pass by itself. Otherwise it returns the error to give up with.
func (o *outage) waitOut(ctx context.Context, err error) error {
	if ctx.Err() != nil || fault.KindOf(err) != fault.Environment || errors.Is(err, fs.ErrPermission) {
		return err
	}
	if o.began.IsZero() {
		if o.began = time.Now(); o.limit > 0 {
			o.Warn(fault.Env("outage", "%w", err).WithHint("the run goes on, and this command keeps trying for %v", o.limit))
		}
	}
	lasted := time.Since(o.began)
	if lasted >= o.limit {
		return err
	}
	return retry.Sleep(ctx, min(max(lasted/4, o.Retry.Delay, minPoll), maxOutagePause, o.limit-lasted))
}

// histories is [Handle.histories] through an outage.
func (o *outage) histories(ctx context.Context) ([]history, error) {
	for {
		histories, err := o.Handle.histories(ctx)
		if err == nil {
			o.over()
			return histories, nil
		}
		if err := o.waitOut(ctx, err); err != nil {
			return nil, err
		}
	}
}

// over notes that the target has answered.
func (o *outage) over() {
	if !o.began.IsZero() {
		o.Note("outage_over", "the target answers again after %v", time.Since(o.began).Round(time.Second))
		o.began = time.Time{}
	}
}
