// Package local is the target that runs a Job as a detached process of this machine.
//
// Nothing is mounted: the variables that name a Job's volumes point into a directory store. That is the run's own
// store if it is a directory, and otherwise a copy of what the run needs, in the user's data directory.
// The Job runs the programs that lie beside hf-launch, so it needs no toolkit.
package local

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

type target struct {
	run     *launch.Run
	machine Machine
	copied  bool // the machine has the run's input and bundle
}

// Open is a [launch.Opener].
func Open(_ context.Context, run *launch.Run) (launch.Target, error) {
	if run.Target != "local" {
		return nil, fault.Usage("the local target takes no address").WithHint("a target is local, hf or ssh://HOST")
	}
	if _, isDir := run.Store.(*dirstore.Store); isDir {
		return &target{run, Machine(run.Store.URI("")), true}, nil
	}
	data, err := drivers.DataDir()
	if err != nil {
		return nil, err
	}
	t := &target{run: run, machine: Machine(filepath.Join(data, "copies", canonical.SHA256([]byte(run.Store.URI("")))[:16]))}
	if run.Output != "" && run.Output != t.Output() {
		return nil, fault.Reject("run_elsewhere", "run %s is local to another machine or user, with its results in %s", run.RunID, run.Output).
			WithHint("look after it from there, or make a new run with --rerun LABEL")
	}
	return t, nil
}

func (t *target) Check(context.Context) error          { return nil }
func (t *target) Arch(context.Context) (string, error) { return "", nil }
func (t *target) Output() string                       { return t.machine.Results(t.run.RunID) }
func (t *target) Close() error                         { return nil }

func (t *target) Preview(_ context.Context, requests []plan.Job) (preview launch.Preview, _ error) {
	for _, request := range requests {
		preview.Jobs = append(preview.Jobs, launch.JobPreview{Mounts: t.machine.Mounts(request)})
	}
	return preview, nil
}

func (t *target) Start(ctx context.Context, request plan.Job, secrets launch.Secrets) (launch.Job, error) {
	if !t.copied {
		if err := t.copy(ctx, request); err != nil {
			return launch.Job{}, err
		}
		t.copied = true
	}
	process, err := t.machine.Process(request, secrets)
	if err != nil {
		return launch.Job{}, err
	}
	return t.machine.Jobs(t.run.RunID).Start(process)
}

// copy brings the input package, and then the bundle, which the package keeps from being collected.
func (t *target) copy(ctx context.Context, request plan.Job) error {
	here, err := dirstore.New(string(t.machine))
	if err != nil {
		return err
	}
	if err := here.ProvePrivate(ctx, true); err != nil {
		return err
	}
	input, err := runstore.ReadInput(ctx, t.run.Store, request)
	if err != nil {
		return err
	}
	if err := runstore.WriteInput(ctx, here, request, input); err != nil || request.SourceLock.Source.Type != source.Bundle {
		return err
	}
	from, err := store.Open(ctx, t.run.Store.URI(""))
	if err != nil {
		return err
	}
	to, err := store.Open(ctx, string(t.machine))
	if err != nil || to.Check(ctx, request.SourceLock) == nil {
		return err
	}
	return copyBundle(ctx, from, to, request.SourceLock, t.run.Progress)
}

// copyBundle is `hf-stage get | hf-stage put`.
func copyBundle(ctx context.Context, from, to *store.Store, lock source.Lock, progress store.Progress) error {
	r, w := io.Pipe()
	var ends errgroup.Group
	ends.Go(func() error {
		err := from.Get(ctx, lock.Source.ContentDigest, w, store.GetOptions{Lock: &lock, Shallow: true, Progress: progress})
		w.CloseWithError(err)
		return err
	})
	ends.Go(func() error {
		stream, err := bundle.NewReader(r)
		if err == nil {
			_, err = to.Put(ctx, stream, store.PutOptions{Lock: &lock})
		}
		r.CloseWithError(err)
		return err
	})
	return ends.Wait()
}

func (t *target) List(context.Context) ([]launch.Job, error) {
	return t.machine.Jobs(t.run.RunID).List()
}

func (t *target) Logs(ctx context.Context, id string, follow bool, w io.Writer) error {
	return t.machine.Jobs(t.run.RunID).Logs(ctx, id, follow, w)
}

func (t *target) Cancel(ctx context.Context, id string) error {
	return t.machine.Jobs(t.run.RunID).Cancel(ctx, id)
}

func (t *target) ReadOutput(ctx context.Context, name string) ([]byte, error) {
	return t.machine.ReadOutput(ctx, name)
}

func (t *target) FetchOutput(ctx context.Context, dir string) error {
	return t.machine.WalkResults(ctx, t.run.RunID, func(name string, file *os.File) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return launch.SaveResult(filepath.Join(dir, name), file)
	})
}

func (t *target) Forget(ctx context.Context) error { return t.machine.Forget(ctx, t.run.RunID) }
