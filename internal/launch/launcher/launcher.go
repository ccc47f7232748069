// Package launcher starts the Jobs of a run exactly once on a target, and looks after them.
//
// All that a run needs is stored before its first Job starts: the bundles, the input package, the trials that it
// reuses, and last the record. So any later step works from the store alone, and a submit that died is finished by the next.
// Jobs are found by their labels, never remembered. Of several with the same labels the earliest,
// then the one with the lowest id, is the Job, and the others are cancelled.
// The value of a secret is read from the environment for each start, and is written nowhere.
// A store is not trusted with code: see [Handle.vouch].
package launcher

import (
	"context"
	"sync"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// readsInFlight bounds the concurrent reads of small records, from a store or an output.
const readsInFlight = 8

// environmentVariable holds, in a request, the type of Harbor's environment.
const environmentVariable = "HFPIPE_ENVIRONMENT"

// Launcher is the operator's side of a run.
type Launcher struct {
	Open launch.Opener
	// OpenStore opens a STORE string; "" is the default store.
	OpenStore func(ctx context.Context, location string) (objects.Store, error)
	launch.Reporter
	Getenv func(name string) string
	Retry  retry.Policy
	Index  runstore.Index
	// HasProgram is [IsInstalled].
	HasProgram func(name string) bool
	// Rejudge gives a verdict to each try of the first release, from its files in folder.
	Rejudge func(folder results.Folder, tries []layout.Try) error
	// OwnSecrets are the names that the user typed with --secret.
	OwnSecrets []string
	// Approved is the digest of a record that the user has approved with --approve.
	Approved string
}

// Handle is a run with its target open. The caller closes it.
type Handle struct {
	*Launcher
	// record is the run's as it is stored. That in run lacks the target's options unless it is trusted.
	record  runstore.Record
	trusted bool
	run     *launch.Run
	target  launch.Target
	planned *plan.Run // set by [Handle.plan]

	mu sync.Mutex // guards firstSeenEnded
	// firstSeenEnded, which only a command that waits has, stands in for the end of a Job whose target does not date it.
	firstSeenEnded map[string]time.Time
}

// RunID returns the whole id of the run.
func (h *Handle) RunID() string { return h.run.RunID }

// LoadOnly reports whether the run's Jobs stop before Harbor starts.
func (h *Handle) LoadOnly() bool { return h.run.Requests[0].LoadOnly }

// Close leaves the run's Jobs running.
func (h *Handle) Close() error { return h.target.Close() }

func (l *Launcher) open(ctx context.Context, store objects.Store, record runstore.Record, trusted bool) (*Handle, error) {
	run := &launch.Run{Record: record, Store: store, Reporter: l.Reporter}
	if !trusted {
		run.Options = nil // scripts, an ssh_config and a scheduler's flags can all run programs
	}
	target, err := l.Open(ctx, run)
	if err != nil {
		return nil, err
	}
	return &Handle{Launcher: l, record: record, trusted: trusted, run: run, target: target}, nil
}

// plan returns the run as its stored input package plans it.
func (h *Handle) plan(ctx context.Context) (*plan.Run, error) {
	if h.planned != nil {
		return h.planned, nil
	}
	first := h.run.Requests[0]
	input, err := runstore.ReadInput(ctx, h.run.Store, first)
	if err != nil {
		return nil, err
	}
	run, err := plan.Check(input, first.InputDigest)
	if err != nil {
		return nil, err
	}
	if run.Lock.PlanDigest != h.run.PlanDigest || run.Lock.RunID != h.run.RunID {
		return nil, fault.Reject("record_invalid", "the record and its input package name different runs").
			At(h.run.Store.URI(runstore.Key(h.run.RunID))).WithHint("`hf-run delete %s --force` removes the record", h.run.RunID)
	}
	h.planned = run
	return run, nil
}
