// Package launcher starts the Jobs of a run exactly once on a target, and looks after them.
//
// All that a run needs lies in the store before its first Job starts: the bundle, the input package, the toolkit
// and the record. So any later step works from the store alone, and a submit that died is finished by the next.
// Jobs are found by their labels, never remembered. Of several with the same labels the earliest,
// then the one with the lowest id, is the Job, and the others are cancelled.
// The value of a secret is read from the environment for each start, and is written nowhere.
package launcher

import (
	"context"
	"errors"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Launcher is the operator's side of a run.
type Launcher struct {
	Open launch.Opener
	launch.Reporter
	Getenv func(name string) string
	Retry  retry.Policy
	Index  runstore.Index
}

// Handle is a run with its target open. The caller closes it.
type Handle struct {
	*Launcher
	run    *launch.Run
	target launch.Target
}

// Close leaves the run's Jobs running.
func (h *Handle) Close() error { return h.target.Close() }

func (l *Launcher) open(ctx context.Context, store objects.Store, record runstore.Record) (*Handle, error) {
	run := &launch.Run{Record: record, Store: store, Reporter: l.Reporter}
	target, err := l.Open(ctx, run)
	if err != nil {
		return nil, err
	}
	return &Handle{l, run, target}, nil
}

// Find opens a recorded run.
func (l *Launcher) Find(ctx context.Context, runID, store string) (*Handle, error) {
	var record runstore.Record
	found, err := l.Index.Locate(ctx, runID, store, l.Getenv("HFPIPE_STORE"), func(s objects.Store) (err error) {
		record, err = runstore.Read(ctx, s, runID)
		return err
	})
	if err != nil {
		return nil, err
	}
	return l.open(ctx, found, record)
}

// List returns the runs that a store records, by id. It asks no target.
func (l *Launcher) List(ctx context.Context, store objects.Store) ([]runreport.Summary, error) {
	ids, err := runstore.IDs(ctx, store)
	if err != nil {
		return nil, err
	}
	var runs []runreport.Summary
	for _, runID := range ids {
		r, err := runstore.Read(ctx, store, runID)
		if f, ok := errors.AsType[*fault.Error](err); ok && f.Kind == fault.Rejected {
			l.Warn(f)
			continue
		}
		if err != nil {
			return nil, err
		}
		runs = append(runs, runreport.Summary{RunID: r.RunID, PlanDigest: r.PlanDigest, Target: r.Target, Output: r.Output, Jobs: len(r.Requests)})
	}
	return runs, nil
}
