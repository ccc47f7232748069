package local

import (
	"context"
	"os"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// copiesFolder, in the user's data directory, has a [Machine] for each store that is not a directory.
const copiesFolder = "copies"

// Volumes are a run's folders on a file system of this machine. With a scheduler and a [launch.Timing] they make a target.
type Volumes struct {
	launch.StoredOutput
	Machine Machine

	run    *launch.Run
	isCopy bool // the run's store is elsewhere
}

// OpenVolumes writes nothing. A run without a store has no volumes, and can only be examined and collected.
func OpenVolumes(run *launch.Run) (*Volumes, error) {
	v := &Volumes{run: run}
	if run.Store == nil {
		return v, nil
	}
	v.Machine = Machine(run.Store.URI(""))
	if _, isDir := run.Store.(*dirstore.Store); !isDir {
		data, err := drivers.DataDir()
		if err != nil {
			return nil, err
		}
		v.Machine, v.isCopy = Machine(filepath.Join(data, copiesFolder, canonical.SHA256([]byte(run.Store.URI("")))[:16])), true
	}
	output, err := dirstore.New(v.Machine.Output())
	if err != nil {
		return nil, err
	}
	v.StoredOutput = launch.StoredOutput{Volume: output, RunID: run.RunID}
	if v.isCopy && run.Output != "" && run.Output != v.Output() {
		return nil, fault.Reject("run_elsewhere", "run %s is local to another machine or user, with its results in %s", run.RunID, run.Output).
			WithHint("look after it from there, or make a new run with --rerun LABEL")
	}
	return v, nil
}

// Arch implements [launch.Volumes]. The Jobs run the programs of this install.
func (v *Volumes) Arch(context.Context) (string, error) { return "", nil }

// Stage implements [launch.Volumes].
func (v *Volumes) Stage(ctx context.Context, requests []plan.Job) error {
	if !v.isCopy {
		return nil
	}
	here, err := dirstore.New(string(v.Machine))
	if err != nil {
		return err
	}
	return CopyVolumes(ctx, v.run, here, requests)
}

// Preview implements [launch.Target].
func (v *Volumes) Preview(_ context.Context, requests []plan.Job) (launch.Preview, error) {
	return v.Machine.Preview(requests, filepath.Clean), nil
}

// Close implements [launch.Target].
func (v *Volumes) Close() error { return nil }

// Collect implements [launch.Collector], for the copies of every store. The bundles of a directory store are no copies,
// and are left to its own collector.
func (v *Volumes) Collect(ctx context.Context, opts launch.CollectOptions) ([]launch.Leftover, error) {
	c := Collection{CollectOptions: opts}
	if v.Machine != "" && !v.isCopy {
		if err := c.Outputs(v.Machine); err != nil {
			return c.Found, err
		}
	}
	for _, machine := range copies() {
		if err := c.Bundles(ctx, machine); err != nil {
			return c.Found, err
		}
		if err := c.Outputs(machine); err != nil {
			return c.Found, err
		}
	}
	return c.Found, nil
}

func copies() (machines []Machine) {
	if data, err := drivers.DataDir(); err == nil {
		entries, _ := os.ReadDir(filepath.Join(data, copiesFolder))
		for _, entry := range entries {
			if entry.IsDir() {
				machines = append(machines, Machine(filepath.Join(data, copiesFolder, entry.Name())))
			}
		}
	}
	return machines
}
