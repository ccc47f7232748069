package local

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/launch/supervise"
	"github.com/hfpipe/hfpipe/internal/launch/toolkit"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// stopGrace lets hf-harbor stop Harbor and keep the trials that have finished.
const stopGrace = time.Minute

// Machine is the absolute path of a directory store on the machine where Jobs run. They read their input and bundle
// from it, and its folder "local" holds their state and their output.
type Machine string

// Jobs returns the Jobs of a run.
func (m Machine) Jobs(runID string) supervise.Jobs {
	return supervise.Jobs(filepath.Join(string(m), "local", "jobs", runID))
}

func (m Machine) output() string { return filepath.Join(string(m), "local", "output") }

// Results returns the folder that the Jobs of a run write to.
func (m Machine) Results(runID string) string { return filepath.Join(m.output(), layout.RunDir(runID)) }

func (m Machine) path(volume plan.Volume) string {
	if volume.Prefix == "" {
		return m.output()
	}
	return filepath.Join(string(m), volume.Prefix)
}

// Mounts returns the directories that stand in for a request's volumes.
func (m Machine) Mounts(request plan.Job) (mounts []launch.Mount) {
	for _, volume := range request.Volumes {
		mounts = append(mounts, launch.Mount{Source: m.path(volume), MountPath: volume.MountPath, ReadOnly: volume.ReadOnly})
	}
	return mounts
}

// Process creates the output, and returns what to give to [supervise.Jobs.Start].
// Of this process's environment the Job gets only [harbor.HostVariables], with this program's folder first on PATH.
func (m Machine) Process(request plan.Job, secrets launch.Secrets) (supervise.Process, error) {
	programs, err := toolkit.ProgramDir()
	if err != nil {
		return supervise.Process{}, err
	}
	environment := map[string]string{}
	// The Job has an empty home, and Docker finds its contexts and its compose plugin in the real one.
	if home, err := os.UserHomeDir(); err == nil {
		if _, err := os.Stat(filepath.Join(home, ".docker")); err == nil {
			environment["DOCKER_CONFIG"] = filepath.Join(home, ".docker")
		}
	}
	for _, name := range harbor.HostVariables {
		if value, set := os.LookupEnv(name); set {
			environment[name] = value
		}
	}
	maps.Copy(environment, request.Environment)
	environment["PATH"] = searchPath(programs, environment["PATH"])
	for _, volume := range request.Volumes {
		environment[volume.Variable] = m.path(volume)
	}
	process := supervise.Process{
		Labels: request.Labels, Command: request.Command, Environment: environment, Secrets: secrets,
		Timeout: time.Duration(request.TimeoutSeconds) * time.Second, Grace: stopGrace,
	}
	return process, os.MkdirAll(m.output(), 0o700)
}

// searchPath makes relative entries absolute, since the Job has another working directory.
func searchPath(first, path string) string {
	for _, dir := range filepath.SplitList(path) {
		if dir, err := fsys.Abs(dir); err == nil {
			first += string(filepath.ListSeparator) + dir
		}
	}
	return first
}

// ReadOutput is [launch.Target.ReadOutput].
func (m Machine) ReadOutput(ctx context.Context, name string) ([]byte, error) {
	output, err := dirstore.New(m.output())
	if err != nil {
		return nil, err
	}
	return objects.ReadAll(ctx, output, name, layout.MaxRecordBytes)
}

// WalkResults calls visit with each regular file of a run's results. Links are left out, so nothing outside is read.
// name is relative to [Machine.Results].
func (m Machine) WalkResults(ctx context.Context, runID string, visit func(name string, file *os.File) error) error {
	root := m.Results(runID)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		var file *os.File
		if err == nil && entry.Type().IsRegular() {
			file, err = os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
		}
		if errors.Is(err, fs.ErrNotExist) { // nothing is written yet, or a running Job has moved it
			return nil
		}
		if file == nil {
			return errors.Join(err, ctx.Err())
		}
		defer file.Close()
		return visit(path[len(root)+1:], file)
	})
}

// Forget removes the Jobs of a run, their logs and their input package. Results stay.
func (m Machine) Forget(ctx context.Context, runID string) error {
	if err := m.Jobs(runID).Remove(ctx); err != nil {
		return err
	}
	store, err := dirstore.New(string(m))
	if err != nil {
		return err
	}
	return runstore.DeleteInputs(ctx, store, runID)
}
