package local

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/launch/supervise"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/proc"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// stopGrace lets hf-harbor stop Harbor and keep the trials that have finished.
const stopGrace = time.Minute

// Variables are all that a Job gets of its machine's environment.
var Variables = slices.Concat(layout.HostVariables, layout.JobVariables, catalog.MachineVariables)

// Machine is the absolute path of a directory store on the machine where Jobs run. They read their input and bundles
// from it, and its folder "local" holds their state and their output.
type Machine string

// State returns a path in the folder "local".
func (m Machine) State(names ...string) string {
	return filepath.Join(append([]string{string(m), "local"}, names...)...)
}

// Jobs returns the Jobs of a run.
func (m Machine) Jobs(runID string) supervise.Jobs { return supervise.Jobs(m.State("jobs", runID)) }

// Output returns the output volume.
func (m Machine) Output() string { return m.State("output") }

func (m Machine) path(volume plan.Volume) string {
	if volume.Prefix == "" {
		return m.Output()
	}
	return filepath.Join(string(m), volume.Prefix)
}

// Preview returns the directories that stand in for the requests' volumes, each as uri spells it.
func (m Machine) Preview(requests []plan.Job, uri func(path string) string) (preview launch.Preview) {
	for _, request := range requests {
		var job launch.JobPreview
		for _, volume := range request.Volumes {
			job.Mounts = append(job.Mounts, launch.Mount{Source: uri(m.path(volume)), MountPath: volume.MountPath, ReadOnly: volume.ReadOnly})
		}
		preview.Jobs = append(preview.Jobs, job)
	}
	return preview
}

// Process creates the output, and returns what to give to [supervise.Jobs.Start].
func (m Machine) Process(request plan.Job, secrets launch.Secrets) (supervise.Process, error) {
	environment, _, err := jobEnvironment(request.Environment)
	if err != nil {
		return supervise.Process{}, err
	}
	if environment[layout.SpoolVariable] == "" {
		environment[layout.SpoolVariable] = m.State("spool")
	}
	for _, volume := range request.Volumes {
		environment[volume.Variable] = m.path(volume)
	}
	process := supervise.Process{
		Labels: request.Labels, Command: request.Command, Environment: environment, Secrets: secrets,
		Timeout: time.Duration(request.TimeoutSeconds) * time.Second, Grace: stopGrace,
	}
	return process, os.MkdirAll(m.Output(), 0o700)
}

// jobEnvironment returns this process's [Variables] and the request's own, and the folder of hfpipe's programs,
// which is first on that PATH.
func jobEnvironment(requested map[string]string) (environment map[string]string, programs string, err error) {
	if programs, err = toolpack.ProgramDir(); err != nil {
		return nil, "", err
	}
	environment = map[string]string{}
	if home, err := os.UserHomeDir(); err == nil { // the Job's HOME is an empty folder
		environment[layout.HomeVariable] = home
	}
	for _, name := range Variables {
		if value, set := os.LookupEnv(name); set {
			environment[name] = value
		}
	}
	maps.Copy(environment, requested)
	environment["PATH"] = searchPath(programs, environment["PATH"])
	return environment, programs, nil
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

// Doctor is [launch.Examiner.Doctor] for the machine of this process.
func Doctor(ctx context.Context, exam launch.Exam) (launch.Diagnosis, error) {
	environment, programs, err := jobEnvironment(exam.Environment)
	if err != nil {
		return launch.Diagnosis{}, err
	}
	home, err := stagedir.NewScratch(os.TempDir(), "hfpipe-doctor.")
	if err != nil {
		return launch.Diagnosis{}, err
	}
	defer home.Close()
	environment["HOME"] = home.Path()
	cmd := proc.Command(ctx, 5*time.Second, filepath.Join(programs, "hf-harbor"), append([]string{"doctor"}, exam.Args...)...)
	for name, value := range environment {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = home.Path(), bytes.NewReader(exam.Stdin), &stdout, &stderr
	err = cmd.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		return launch.Diagnosis{}, fault.Env("doctor_failed", "cannot run hf-harbor doctor: %w", err).WithHint("install hfpipe whole, with `make install`")
	}
	return launch.Diagnosis{Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), ExitCode: cmd.ProcessState.ExitCode()}, ctx.Err()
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
