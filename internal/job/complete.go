package job

import (
	"context"
	"errors"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// maxReasons is how many reasons for pending trials are named, from the last one back.
const maxReasons = 3

// explain warns of a reason for which trials may stay pending, and keeps it for the marker.
func (j *job) explain(f *fault.Error) {
	j.out.Warn(f)
	j.reasons = append(j.reasons, f)
}

// warnOnce is for what would else be said of every trial.
func (j *job) warnOnce(f *fault.Error) {
	if !j.warned[f.Error()] {
		j.warned[f.Error()] = true
		j.out.Warn(f)
	}
}

// gather returns every reason for which the attempt failed, redacted. The first gives the exit code.
func (j *job) gather(errs ...error) *fault.List {
	faults := &fault.List{}
	// These have no path, so the list keeps their order.
	add := func(f *fault.Error) {
		faults.Add(j.out.Clean(&fault.Error{Kind: f.Kind, Code: f.Code, Hint: f.Hint, Err: f}))
	}
	for _, err := range errs {
		if list, ok := errors.AsType[*fault.List](err); ok {
			all, _ := list.All() // it drops only what is beyond any message
			for _, f := range all {
				add(f)
			}
		} else if f, ok := errors.AsType[*fault.Error](err); ok {
			add(&fault.Error{Kind: f.Kind, Code: f.Code, Hint: f.Hint, Err: err})
		} else if err != nil {
			add(fault.Env("io", "%w", err))
		}
	}
	if counts := j.ledger.Counts(); faults.Err() == nil && !j.LoadOnly && counts.Pending() > 0 {
		pending := fault.Env("trials_pending", "%d of %d trials are still pending", counts.Pending(), counts.Planned)
		if j.budget.Exhausted() {
			add(j.overBudget())
		} else {
			pending.Hint = "hf-run retry " + j.attempt.RunID + " runs them, and keeps those that have completed"
		}
		for _, f := range j.reasons[max(0, len(j.reasons)-maxReasons):] {
			add(f)
		}
		add(pending)
	}
	for f := range j.ledger.Failures {
		add(f)
	}
	return faults
}

// complete writes the marker, which is the attempt's last write.
func (j *job) complete(ctx context.Context, faults *fault.List) (*layout.Completion, error) {
	marker := &layout.Completion{
		SchemaVersion: layout.CompletionSchema, Attempt: j.attempt, Status: layout.Succeeded,
		PlanDigest: j.Run.Lock.PlanDigest, SourceLockDigest: j.Run.Lock.SourceLockDigest,
		Time: now(), Summaries: j.summaries, MaskedFiles: j.out.MaskedFiles(),
	}
	marker.Trials, marker.Progress, _ = j.ledger.Progress()
	if faults.Err() != nil {
		marker.Status = layout.Failed
	} else if j.LoadOnly {
		marker.Status = layout.Loaded
	}
	for _, f := range faults.Faults {
		marker.Problems = append(marker.Problems, *j.out.Problem(f))
	}
	if err := j.out.WriteJSON(ctx, j.place.Completion(j.attempt.Attempt), marker); err != nil {
		faults.Add(j.out.Clean(fault.Env("output_failed", "cannot write the completion marker: %w", err)))
		return nil, faults
	}
	return marker, faults.Err()
}
