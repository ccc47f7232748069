package job

import (
	"errors"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// maxTroubles is how many failed calls are named, from the last one back.
const maxTroubles = 3

// gather returns every reason for which the attempt failed, redacted. The first gives the exit code.
func (j *job) gather(errs ...error) *fault.List {
	faults := &fault.List{}
	// These have no path, so the list keeps their order.
	add := func(f *fault.Error) {
		faults.Add(j.out.Clean(&fault.Error{Kind: f.Kind, Code: f.Code, Hint: f.Hint, Err: f}))
	}
	for _, err := range errs {
		if list, ok := errors.AsType[*fault.List](err); ok {
			for _, f := range list.Faults {
				add(f)
			}
			faults.Omitted += list.Omitted
		} else if f, ok := errors.AsType[*fault.Error](err); ok {
			add(&fault.Error{Kind: f.Kind, Code: f.Code, Hint: f.Hint, Err: err})
		} else if err != nil {
			add(fault.Env("io", "%w", err))
		}
	}
	if counts := j.ledger.Counts(); faults.Err() == nil && !j.LoadOnly && counts.Pending() > 0 {
		for _, f := range j.troubles[max(0, len(j.troubles)-maxTroubles):] {
			add(f)
		}
		add(fault.Env("trials_pending", "%d of %d trials are still pending", counts.Pending(), counts.Planned).
			WithHint("hf-run retry %s runs them, and keeps those that have completed", j.attempt.RunID))
	}
	for f := range j.ledger.Failures {
		add(f)
	}
	return faults
}

// complete writes the marker, which is the attempt's last write.
func (j *job) complete(summaries []string, faults *fault.List) (*layout.Completion, error) {
	marker := &layout.Completion{
		SchemaVersion: layout.CompletionSchema, Attempt: j.attempt, Status: layout.Succeeded,
		PlanDigest: j.Run.Lock.PlanDigest, SourceLockDigest: j.Run.Lock.SourceLockDigest,
		Time: now(), Trials: j.ledger.Counts(), Summaries: summaries, MaskedFiles: j.out.MaskedFiles(),
	}
	if faults.Err() != nil {
		marker.Status = layout.Failed
	} else if j.LoadOnly {
		marker.Status = layout.Loaded
	}
	for _, f := range faults.Faults {
		marker.Problems = append(marker.Problems, *j.out.Problem(f))
	}
	if err := j.out.WriteJSON(j.place.Completion(j.attempt.Attempt), marker); err != nil {
		faults.Add(j.out.Clean(fault.Env("output_failed", "cannot write the completion marker: %w", err)))
		return nil, faults
	}
	return marker, faults.Err()
}
