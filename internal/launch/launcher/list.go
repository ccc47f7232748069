package launcher

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// List returns the runs that a store records, the newest first. With ask, it asks each run's target how the run stands.
func (l *Launcher) List(ctx context.Context, store objects.Store, ask bool) ([]runreport.Summary, error) {
	entries, err := runstore.List(ctx, store)
	if err != nil {
		return nil, err
	}
	runs := make([]runreport.Summary, len(entries))
	var unreachable sync.Map // by target, so that a host that is gone is waited for only once
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readsInFlight)
	for i, entry := range entries {
		group.Go(func() error {
			r, err := runstore.Read(ctx, store, entry.RunID)
			if f, ok := errors.AsType[*fault.Error](err); ok && f.Kind == fault.Rejected {
				l.Warn(f)
				return nil
			} else if err != nil {
				return err
			}
			runs[i] = runreport.Summary{
				RunID: r.RunID, PlanDigest: r.PlanDigest, Target: r.Target, Output: r.Output, Jobs: len(r.Requests), Submitted: entry.Recorded.UTC(),
			}
			if _, down := unreachable.Load(r.Target); down || !ask {
				return nil
			}
			if err := l.addStatus(ctx, &runs[i], store, r); err != nil {
				l.Warn(fault.Env("state_unknown", "cannot tell how run %s stands: %w", r.RunID, err).WithHint("ls --no-status asks no target"))
				if fault.KindOf(err) == fault.Environment {
					unreachable.Store(r.Target, true)
				}
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(runs, func(s runreport.Summary) bool { return s.RunID == "" }), nil
}

func (l *Launcher) addStatus(ctx context.Context, line *runreport.Summary, store objects.Store, record runstore.Record) error {
	h, err := l.openStored(ctx, store, record)
	if err != nil {
		return err
	}
	defer h.Close()
	status, err := h.Status(ctx)
	if err == nil {
		line.State, line.Trials, line.MeanReward = status.State, &status.Trials, status.Progress.MeanReward
	}
	return err
}
