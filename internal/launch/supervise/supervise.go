// Package supervise runs Jobs as detached processes of this machine, with status, logs, a timeout and cancel.
//
// Each Job has a supervisor, `hf-launch supervise`, in a session of its own, and a folder named after its labels.
// The supervisor creates that folder with one rename, so a Job exists wholly or not at all, and never twice.
// Whether a Job lives is told by file locks and it is cancelled through a file, so a reused pid misleads nobody.
// When a Job ends, so does every process that it started. Secrets reach the supervisor on its stdin,
// and are masked in the log.
package supervise

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Files in a Job's folder that a scheduler uses too.
const (
	LogName    = "log"    // the Job's stdout and stderr
	CancelName = "cancel" // the supervisor ends the Job when this appears
)

// The other files of a Job's folder.
const (
	startName      = "start.json"
	endName        = "end.json"
	reserveName    = "end.reserved"
	supervisorLock = "supervisor.lock"
	processLock    = "process.lock" // the Job's processes inherit it
)

const pollInterval = 25 * time.Millisecond

// Jobs is a directory of Jobs, usually those of one run. It need not exist.
type Jobs string

// Process says what a Job runs.
type Process struct {
	Labels  map[string]string
	Command []string // looked up on Environment's PATH
	// Environment is all that the Job gets, beside its secrets, JOB_ID, and a new TMPDIR that is removed at its end.
	// Without a HOME it gets an empty one.
	Environment map[string]string
	Secrets     launch.Secrets
	Dir         string        // the working directory; "" for its TMPDIR
	Timeout     time.Duration // 0 for none
	Grace       time.Duration // between TERM and KILL
}

// order is what a supervisor reads, and answer what it writes back.
type order struct {
	Jobs Jobs
	Process
	TempDir string
}

type answer struct {
	Adopted bool
	Error   string
}

// ID returns the id of the Job with these labels.
func ID(labels map[string]string) string {
	data, _ := canonical.Marshal(labels) // strings always encode
	return canonical.SHA256(data)[:24]
}

// Start starts p and returns once it runs. If a Job with its labels exists, that one is returned, adopted.
// The running program must be hf-launch, or answer to its subcommand "supervise".
func (j Jobs) Start(p Process) (launch.Job, error) {
	program, err := os.Executable()
	if err != nil {
		return launch.Job{}, err
	}
	dir, err := fsys.Abs(string(j))
	if err != nil {
		return launch.Job{}, err
	}
	temp, err := fsys.Abs(os.TempDir())
	if err != nil {
		return launch.Job{}, err
	}
	var request bytes.Buffer
	if err := encode(&request, order{Jobs(dir), p, temp}); err != nil {
		return launch.Job{}, err
	}
	cmd := exec.Command(program, "supervise")
	cmd.Dir, cmd.Env, cmd.Stdin = "/", []string{}, &request
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return launch.Job{}, err
	}
	if err := cmd.Start(); err != nil {
		return launch.Job{}, err
	}
	var reply answer
	err = decode(replies, &reply)
	go cmd.Wait() //nolint:errcheck // only so that no zombie stays; the Job's end is in its folder
	if err != nil {
		return launch.Job{}, fault.Env("job_not_started", "the supervisor ended without an answer: %w", err)
	}
	if reply.Error != "" {
		return launch.Job{}, fault.Env("job_not_started", "cannot start the Job: %s", reply.Error)
	}
	job, err := j.Inspect(ID(p.Labels))
	job.Adopted = reply.Adopted
	return job, err
}

// List returns every Job.
func (j Jobs) List() ([]launch.Job, error) {
	entries, err := os.ReadDir(string(j))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var jobs []launch.Job
	for _, entry := range entries {
		if !entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		job, err := j.Inspect(entry.Name())
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// Inspect returns one Job.
func (j Jobs) Inspect(id string) (launch.Job, error) {
	f := j.folder(id)
	var began start
	if err := f.read(startName, &began); err != nil {
		return launch.Job{}, err
	}
	job := launch.Job{ID: id, Labels: began.Labels, Created: began.Time, Started: began.Time, Observed: time.Now().UTC(), State: launch.Running}
	supervised := f.locked(supervisorLock) // asked first: a supervisor writes the end before it lets go
	var ended End
	switch err := f.read(endName, &ended); {
	case err == nil:
		ended.Apply(&job)
	case !errors.Is(err, fs.ErrNotExist):
		return launch.Job{}, err
	case supervised:
	case f.locked(processLock):
		job.Message = "its supervisor is gone, so it has no log and no timeout"
	default:
		job.State, job.Reason, job.Message = launch.Failed, launch.Lost, "its supervisor was killed, or the machine restarted"
	}
	return job, nil
}

// Logs copies a Job's stdout and stderr to w. With follow it goes on until the Job has ended.
func (j Jobs) Logs(ctx context.Context, id string, follow bool, w io.Writer) error {
	f := j.folder(id)
	return CopyLog(string(f), w, func() (bool, error) {
		if !follow || !f.locked(supervisorLock) {
			return false, nil
		}
		return true, retry.Sleep(ctx, pollInterval)
	})
}

// CopyLog copies the log in a Job's folder to w. It goes on for as long as more, which also paces it, reports true.
func CopyLog(dir string, w io.Writer, more func() (bool, error)) error {
	log, err := os.Open(folder(dir).path(LogName))
	if err != nil {
		return err
	}
	defer log.Close()
	for last := false; ; {
		if _, err := io.Copy(w, log); err != nil || last {
			return err
		}
		again, err := more()
		if err != nil {
			return err
		}
		last = !again
	}
}

// Cancel ends a Job, and returns when none of its processes is left. A Job that has ended stays as it is.
func (j Jobs) Cancel(ctx context.Context, id string) error {
	f := j.folder(id)
	var began start
	if err := f.read(startName, &began); err != nil {
		return err
	}
	if err := os.WriteFile(f.path(CancelName), nil, 0o600); err != nil {
		return err
	}
	for f.locked(supervisorLock) {
		if err := retry.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
	if _, err := os.Stat(f.path(endName)); err == nil {
		return nil
	}
	// The supervisor was killed. While a process of the Job holds its lock, the session's number is still the Job's.
	orphaned := f.locked(processLock)
	if orphaned { // it got SIGTERM when its supervisor died
		awaitExit(began.Grace, func(p process) bool { return p.session == began.Session && p.group == p.pid })
		killAll(began.Session)
	}
	_ = stagedir.RemoveTree(began.Scratch)
	if !orphaned {
		return nil
	}
	return f.write(endName, End{State: launch.Cancelled, Message: "cancelled after its supervisor was killed", Time: time.Now().UTC()})
}

// Discard cancels a Job and deletes it with its log, so that its labels are free again.
func (j Jobs) Discard(ctx context.Context, id string) error {
	if err := j.Cancel(ctx, id); err != nil {
		return err
	}
	// Hidden first, so that a removal that is cut short leaves no half of a Job.
	hidden := string(j.folder(".removed-" + id))
	return errors.Join(os.RemoveAll(hidden), os.Rename(string(j.folder(id)), hidden), os.RemoveAll(hidden))
}

// Remove discards every Job, and deletes the directory.
func (j Jobs) Remove(ctx context.Context) error {
	jobs, err := j.List()
	if err != nil {
		return err
	}
	for _, job := range jobs {
		if err := j.Discard(ctx, job.ID); err != nil {
			return err
		}
	}
	return os.RemoveAll(string(j))
}
