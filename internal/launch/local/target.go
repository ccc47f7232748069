// Package local is the target that runs a Job as a detached process of this machine.
//
// Nothing is mounted: the variables that name a Job's volumes point into a directory store. That is the run's own
// store if it is a directory, and otherwise a copy of what the run needs, in the user's data directory.
// The Job runs the programs that lie beside hf-launch, so it needs no toolkit.
// Slurm schedules Jobs over the same [Volumes], and an SSH host's agent works on a [Machine] too.
package local

import (
	"context"
	"io"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/supervise"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

type target struct {
	*Volumes
	jobs supervise.Jobs
}

// Open is a [launch.Opener].
func Open(_ context.Context, run *launch.Run) (launch.Target, error) {
	volumes, err := OpenVolumes(run)
	if err != nil {
		return nil, err
	}
	return &target{volumes, volumes.Machine.Jobs(run.RunID)}, nil
}

func (t *target) Check(context.Context) error { return nil }
func (t *target) Timing() launch.Timing       { return launch.Timing{MaxPoll: 50 * time.Millisecond} }
func (t *target) PreparesMachine() bool       { return false }

func (t *target) Doctor(ctx context.Context, exam launch.Exam) (launch.Diagnosis, error) {
	return Doctor(ctx, exam)
}

func (t *target) Start(_ context.Context, request plan.Job, secrets launch.Secrets) (launch.Job, error) {
	process, err := t.Machine.Process(request, secrets)
	if err != nil {
		return launch.Job{}, err
	}
	return t.jobs.Start(process)
}

func (t *target) List(context.Context) ([]launch.Job, error) { return t.jobs.List() }

func (t *target) Logs(ctx context.Context, id string, follow bool, w io.Writer) error {
	return t.jobs.Logs(ctx, id, follow, w)
}

func (t *target) Cancel(ctx context.Context, id string) error { return t.jobs.Cancel(ctx, id) }

func (t *target) Forget(ctx context.Context) error { return t.Machine.Forget(ctx, t.RunID) }
