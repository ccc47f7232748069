package sshhost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/local"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/workspace"
	"github.com/hfpipe/hfpipe/internal/launch/supervise"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/remote/sshlink"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	pollInterval  = 20 * time.Millisecond
	verifyTimeout = time.Minute
	// teardownTimeout outlasts the minute that a Job has between TERM and KILL.
	teardownTimeout = 75 * time.Second
)

func (h *host) start(ctx context.Context, order StartOrder, steps sshlink.Stream) (job launch.Job, err error) {
	err = h.exclusively(ctx, order.Request.RunID, steps, func(existing []launch.Job) (err error) {
		if i := slices.IndexFunc(existing, func(j launch.Job) bool { return j.ID == supervise.ID(order.Request.Labels) }); i >= 0 {
			job = existing[i]
			job.Adopted = true
			return nil
		}
		if err := h.prepare(ctx, order.Prepare, steps); err != nil {
			return err
		}
		job, err = h.startController(ctx, order, h.root.Workspace(order.Request.RunID, order.Prepare.Repository).Path)
		return err
	})
	return job, err
}

func (h *host) doctor(ctx context.Context, order DoctorOrder, steps sshlink.Stream) (_ launch.Diagnosis, err error) {
	if order.Exam.AfterPrepare {
		err = h.exclusively(ctx, order.Prepare.RunID, steps, func([]launch.Job) error { return h.prepare(ctx, order.Prepare, steps) })
	} else {
		err = adoptLoginEnvironment(ctx)
	}
	if err != nil {
		return launch.Diagnosis{}, err
	}
	return local.Doctor(ctx, order.Exam)
}

// exclusively calls work with the run's Jobs, while no other connection prepares or starts the run.
func (h *host) exclusively(ctx context.Context, runID string, steps io.Writer, work func(existing []launch.Job) error) (err error) {
	h.starting.Lock()
	defer h.starting.Unlock()
	h.created = ""
	defer func() { h.failure = err }()
	lock, err := h.lock(ctx, runID, "prepare", sync.OnceFunc(func() { fmt.Fprintln(steps, "waiting for another submit of this run") }))
	if err != nil {
		return err
	}
	defer lock.Close()
	existing, err := h.root.Machine().Jobs(runID).List()
	if err != nil {
		return err
	}
	// The script never runs under a live Job.
	h.prepared = h.prepared || slices.ContainsFunc(existing, func(job launch.Job) bool { return !job.State.Ended() })
	return work(existing)
}

// prepare runs the script unless that is done, and verifies the workspace.
func (h *host) prepare(ctx context.Context, order ScriptOrder, steps io.Writer) error {
	space := h.root.Workspace(order.RunID, order.Repository)
	if !h.prepared {
		fmt.Fprintln(steps, "preparing the workspace", fault.Quote(space.Path))
		if err := os.MkdirAll(space.Path, 0o700); err != nil {
			return fault.Env("workspace_unwritable", "cannot create the workspace: %w", err)
		}
		if err := h.runScript(ctx, "prepare", order); err != nil {
			return err
		}
	}
	if err := adoptLoginEnvironment(ctx); err != nil {
		return err
	}
	err := verify(ctx, space, order.Secrets)
	h.prepared = h.prepared || err == nil
	return err
}

// lock keeps two connections from running one step of a run at once. It dies with this process, so it is never stale.
// waiting is called at each try that finds it taken.
func (h *host) lock(ctx context.Context, runID, step string, waiting func()) (*os.File, error) {
	if err := os.MkdirAll(h.root.state(runID), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(h.root.state(runID), step+".lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = await(ctx, func() (bool, error) {
		taken, err := fsys.TryLock(file)
		if !taken && err == nil {
			waiting()
		}
		return taken, err
	})
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func await(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := retry.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

func verify(ctx context.Context, space workspace.Workspace, secrets launch.Secrets) error {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	err := space.Verify(ctx)
	if f, ok := errors.AsType[*fault.Error](err); ok {
		f.Err = errors.New(redactorOf(secrets).String(f.Err.Error()))
	} else if err != nil {
		return fault.Env("workspace_unverified", "cannot verify the workspace: %w", err)
	}
	return err
}

func redactorOf(secrets launch.Secrets) *redact.Redactor {
	return redact.Every(slices.Collect(maps.Values(secrets))...)
}

// startController leaves the controller running if ctx ends: that may be a lost connection, and else Abandon follows.
func (h *host) startController(ctx context.Context, order StartOrder, dir string) (launch.Job, error) {
	request, machine := order.Request, h.root.Machine()
	process, err := machine.Process(request, order.Secrets)
	if err != nil {
		return launch.Job{}, err
	}
	process.Dir = dir
	attempt, _ := strconv.Atoi(request.Environment["HFPIPE_ATTEMPT"])
	place := layout.Job{RunID: request.RunID, Wave: request.Wave, LoadOnly: request.LoadOnly}
	heartbeat := filepath.Join(process.Environment["HFPIPE_OUTPUT"], place.Heartbeat(attempt))
	if err := os.Remove(heartbeat); err != nil && !errors.Is(err, fs.ErrNotExist) { // that of a start that failed
		return launch.Job{}, err
	}
	if err := ctx.Err(); err != nil {
		return launch.Job{}, err
	}
	jobs := machine.Jobs(request.RunID)
	job, err := jobs.Start(process)
	if err != nil || job.Adopted {
		return job, err
	}
	if h.created = job.ID; request.Command[0] != "hf-job" { // another command promises no heartbeat
		return job, nil
	}
	job, failure := awaitReady(ctx, jobs, job.ID, heartbeat, order.ReadyTimeout)
	if failure == nil || ctx.Err() != nil {
		return job, ctx.Err()
	}
	h.created = ""
	return launch.Job{}, discard(ctx, jobs, job.ID, order.Secrets, failure)
}

// awaitReady waits for a heartbeat that parses, or for the Job's success.
func awaitReady(ctx context.Context, jobs supervise.Jobs, id, heartbeat string, limit time.Duration) (launch.Job, *fault.Error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	job, ready := launch.Job{ID: id}, false
	err := await(ctx, func() (bool, error) {
		now, err := jobs.Inspect(id) // first, so that a Job that beats and then fails has started
		if err != nil {
			return false, err
		}
		data, _ := os.ReadFile(heartbeat)
		_, unparsed := layout.ParseHeartbeat(data)
		job, ready = now, unparsed == nil || now.State == launch.Succeeded
		return ready || job.State.Ended(), nil
	})
	switch {
	case ready:
		return job, nil
	case err == nil:
		return job, fault.Reject("controller_exited", "the controller ended before it was ready%s", because(job))
	case errors.Is(err, context.DeadlineExceeded):
		return job, fault.Env("controller_not_ready", "the controller was not ready in %s", limit).
			WithHint("it is ready once it has loaded the source; for a large one raise --ready-timeout")
	}
	return job, fault.Env("controller_not_ready", "cannot watch the controller: %w", err)
}

func because(job launch.Job) string {
	if job.Message == "" {
		return ""
	}
	return " (" + job.Message + ")"
}

// discard ends a Job and removes it, so that no later submit adopts it. It returns failure with the end of the Job's log.
// It has its own deadline, since that of ctx may be what went wrong.
func discard(ctx context.Context, jobs supervise.Jobs, id string, secrets launch.Secrets, failure *fault.Error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), teardownTimeout)
	defer cancel()
	err := jobs.Cancel(ctx, id)
	tail := &redact.Tail{Lines: workspace.TailLines, Bytes: workspace.TailBytes}
	masked := redactorOf(secrets).LineWriter(tail)
	_ = jobs.Logs(ctx, id, false, masked) // without a log there is no tail
	masked.Close()
	if err == nil {
		err = jobs.Discard(ctx, id)
	}
	if err != nil {
		failure.Err = fmt.Errorf("%w, and it could not be ended: %w", failure.Err, err)
	}
	return withTail(failure, tail.String())
}

func (h *host) abandon(ctx context.Context, runID string, _ sshlink.Stream) (Done, error) {
	h.starting.Lock()
	defer h.starting.Unlock()
	id := h.created
	if h.created = ""; id == "" {
		return true, h.failure
	}
	return true, discard(ctx, h.root.Machine().Jobs(runID), id, nil, fault.Env("start_cancelled", "the start was cancelled"))
}

// stopStart cancels whatever a start is waiting for, its script or its controller, until that start has given up its lock.
func (h *host) stopStart(ctx context.Context, runID string, _ sshlink.Stream) (Done, error) {
	script := h.root.scriptJobs(runID, "prepare")
	lock, err := h.lock(ctx, runID, "prepare", func() {
		for _, jobs := range []supervise.Jobs{script, h.root.Machine().Jobs(runID)} {
			found, _ := jobs.List() // the start removes them meanwhile, and the next try sees what is left
			for _, job := range found {
				if !job.State.Ended() {
					_ = jobs.Cancel(ctx, job.ID)
				}
			}
		}
	})
	if err != nil {
		return false, err
	}
	defer lock.Close()
	return true, script.Remove(ctx) // that of an agent that was killed
}
