package sshhost

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/workspace"
	"github.com/hfpipe/hfpipe/internal/launch/supervise"
	"github.com/hfpipe/hfpipe/internal/remote/sshlink"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	scriptGrace = 5 * time.Second
	// secretPrefix marks the variables in which secrets pass from the supervisor to [RunScript], and no further.
	secretPrefix = "HFPIPE_SECRET_"

	scriptName    = "script"
	workspaceName = "workspace"
)

// cleanup goes on if the caller leaves.
func (h *host) cleanup(ctx context.Context, order ScriptOrder, _ sshlink.Stream) (Done, error) {
	if _, err := os.Stat(h.root.Workspace(order.RunID, order.Repository).Path); errors.Is(err, fs.ErrNotExist) {
		return true, nil // nothing was prepared, or an earlier cleanup removed it
	}
	ctx = context.WithoutCancel(ctx)
	lock, err := h.lock(ctx, order.RunID, "cleanup", func() {})
	if err != nil {
		return false, err
	}
	defer lock.Close()
	return true, h.runScript(ctx, "cleanup", order)
}

func (r Root) scriptJobs(runID, step string) supervise.Jobs {
	return supervise.Jobs(filepath.Join(r.state(runID), step, "job"))
}

// runScript returns when none of the script's processes is left. The caller holds the step's lock.
func (h *host) runScript(ctx context.Context, step string, order ScriptOrder) error {
	dir := filepath.Join(h.root.state(order.RunID), step)
	jobs := h.root.scriptJobs(order.RunID, step)
	if err := jobs.Remove(ctx); err != nil { // the script of an agent that was killed
		return err
	}
	defer os.RemoveAll(dir)
	process, err := h.scriptProcess(dir, step, order)
	if err != nil {
		return err
	}
	job, err := jobs.Start(process)
	if err != nil {
		return err
	}
	id := job.ID
	err = await(ctx, func() (_ bool, err error) {
		job, err = jobs.Inspect(id)
		return job.State.Ended(), err
	})
	var failure *fault.Error
	switch {
	case err != nil || job.State == launch.Cancelled:
		failure = fault.Env(step+"_cancelled", "the %s script was cancelled", step)
	case job.State == launch.Succeeded:
		return nil
	case job.Reason == launch.TimedOut:
		failure = fault.Env(step+"_timeout", "the %s script did not finish in %s", step, order.Timeout)
	default:
		failure = fault.Reject(step+"_failed", "the %s script failed%s", step, because(job))
	}
	return discard(ctx, jobs, id, nil, failure) // RunScript has redacted the log
}

func (h *host) scriptProcess(dir, step string, order ScriptOrder) (supervise.Process, error) {
	program, err := os.Executable()
	if err != nil {
		return supervise.Process{}, err
	}
	space := h.root.Workspace(order.RunID, order.Repository)
	text, err := space.Expand(step, order.Text)
	if err != nil {
		return supervise.Process{}, err
	}
	process := supervise.Process{
		Labels: map[string]string{"step": step}, Command: []string{program, "ssh-host", "script", dir}, Dir: space.Path,
		Environment: map[string]string{}, Secrets: launch.Secrets{}, Timeout: order.Timeout, Grace: scriptGrace,
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		process.Environment[name] = value
	}
	for name, value := range order.Secrets {
		process.Secrets[secretPrefix+name] = value
	}
	var encoded bytes.Buffer
	return process, errors.Join(
		gob.NewEncoder(&encoded).Encode(space),
		os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, workspaceName), encoded.Bytes(), 0o600),
		os.WriteFile(filepath.Join(dir, scriptName), []byte(text), 0o600))
}

func withTail(failure *fault.Error, tail string) error {
	if tail = strings.TrimRight(tail, "\n"); tail != "" {
		failure.Err = fmt.Errorf("%w; its last lines:\n%s", failure.Err, tail)
	}
	return failure
}

func readWorkspace(dir string) (space workspace.Workspace, err error) {
	data, err := os.ReadFile(filepath.Join(dir, workspaceName))
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&space)
	}
	return space, err
}

// RunScript is the process that a supervisor runs for the script in dir. Since only the redacted tail that it returns
// reaches the log, no secret and no flood of output ever lies on the disk.
func RunScript(ctx context.Context, dir string) (tail string, err error) {
	space, err := readWorkspace(dir)
	if err != nil {
		return "", err
	}
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	script := workspace.Script{
		Workspace: space, File: filepath.Join(dir, scriptName), Checkout: []string{program, "ssh-host", "checkout", dir}, Secrets: launch.Secrets{},
	}
	for _, variable := range os.Environ() {
		marked, value, _ := strings.Cut(variable, "=")
		if name, ok := strings.CutPrefix(marked, secretPrefix); ok {
			script.Secrets[name] = value
			if err := os.Unsetenv(marked); err != nil {
				return "", err
			}
		}
	}
	return script.Run(ctx)
}

// Checkout is {{workspace.checkout}} for the script in dir.
func Checkout(ctx context.Context, dir string) error {
	space, err := readWorkspace(dir)
	if err != nil {
		return err
	}
	return space.Checkout(ctx)
}
