package slurm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/google/renameio/v2"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/supervise"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	namePrefix  = "hfpipe-"
	idName      = "slurm-id"
	jobName     = "job.json"
	secretsName = "secrets.json"
	startedName = "started.json"
	endName     = "end.json"
	// verdictName has the end of a Job that could not write its own. Should that show up after all, it counts.
	verdictName = "verdict.json"
)

// nodeVariables say what Slurm has allotted, and so come from the node.
var nodeVariables = []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}

// task is the folder of one Job.
type task string

// order is a task's job.json.
type order struct {
	Created time.Time
	Process supervise.Process // without its secrets
}

func taskAt(arrayDir string, index int) task {
	return task(filepath.Join(arrayDir, strconv.Itoa(index)))
}

func (t task) path(name string) string { return filepath.Join(string(t), name) }

func writeFile(dir, name, text string) error {
	return renameio.WriteFile(filepath.Join(dir, name), []byte(text), 0o600, renameio.WithTempDir(dir))
}

func (t task) write(name string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return writeFile(string(t), name, string(data))
}

func (t task) read(name string, v any) error {
	data, err := os.ReadFile(t.path(name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fault.Reject("job_damaged", "not the state of a Job: %w", err).At(t.path(name)).WithHint("remove its folder")
	}
	return nil
}

func (t task) has(name string) bool {
	_, err := os.Stat(t.path(name))
	return err == nil
}

func (t task) create(process supervise.Process) error {
	secrets := process.Secrets
	process.Secrets = nil
	if err := os.MkdirAll(string(t), 0o700); err != nil {
		return err
	}
	return cmp.Or(writeFile(string(t), supervise.LogName, ""), t.write(secretsName, secrets), t.write(jobName, order{time.Now().UTC(), process}))
}

// end returns how the Job ended, if that is recorded.
func (t task) end() (end supervise.End, ended bool) {
	ended = t.read(endName, &end) == nil || t.read(verdictName, &end) == nil
	return end, ended
}

// finish records the end, after which the Job never runs again.
func (t task) finish(name string, end supervise.End) error {
	if err := os.Remove(t.path(secretsName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return t.write(name, end)
}

// batchScript opens the log itself, since sbatch would expand any % in the path.
func batchScript(arrayDir string) (string, error) {
	program, err := os.Executable()
	return fmt.Sprintf(`#!/bin/sh
dir=%s/$SLURM_ARRAY_TASK_ID
exec %s slurm-task "$dir" >>"$dir/%s" 2>&1
`, shell.Quote(arrayDir), shell.Quote(program), supervise.LogName), err
}

// RunTask runs the Job in dir on a node, and reports whether it succeeded. After a requeue it runs the same attempt again,
// which keeps its finished trials.
func RunTask(ctx context.Context, dir string) (succeeded bool, _ error) {
	t := task(dir)
	if end, ended := t.end(); ended {
		return end.State == launch.Succeeded, nil
	}
	var o order
	if err := t.read(jobName, &o); err != nil {
		return false, err
	}
	if err := cmp.Or(
		t.read(secretsName, &o.Process.Secrets),
		writeFile(filepath.Dir(dir), idName, os.Getenv("SLURM_ARRAY_JOB_ID")), // the submitter may have died first
		t.write(startedName, time.Now().UTC()),
	); err != nil {
		return false, err
	}
	for _, name := range nodeVariables {
		if value, set := os.LookupEnv(name); set {
			o.Process.Environment[name] = value
		}
	}
	end := supervise.Foreground(ctx, dir, o.Process)
	if end.State != launch.Succeeded {
		_ = retry.Sleep(ctx, time.Second) // Slurm signals every process, and the Job may die of that before this one is told
	}
	if t.has(supervise.CancelName) && end.State != launch.Succeeded {
		end = supervise.End{State: launch.Cancelled, Time: end.Time}
	} else if ctx.Err() != nil {
		return false, nil // only Slurm knows whether this is a time limit, a cancel or a requeue
	}
	return end.State == launch.Succeeded, t.finish(endName, end)
}
