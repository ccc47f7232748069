package slurm

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/supervise"
)

// array is what the folder of one sbatch call says.
type array struct {
	dir, id string
	jobs    []launch.Job // by index; without a state unless the Job has ended
}

// entry is a Job with its folder.
type entry struct {
	launch.Job
	task task
}

// row is what Slurm says of one task of an array.
type row struct{ state, reason string }

func (t *target) arrays() (arrays []array, _ error) {
	folders, err := os.ReadDir(t.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, folder := range folders {
		if !strings.HasPrefix(folder.Name(), namePrefix) {
			continue
		}
		a := array{dir: filepath.Join(t.dir, folder.Name())}
		id, _ := os.ReadFile(filepath.Join(a.dir, idName)) // without it, Slurm is asked by name
		for a.id = string(id); ; {
			var o order
			task := taskAt(a.dir, len(a.jobs))
			if err := task.read(jobName, &o); errors.Is(err, fs.ErrNotExist) {
				break
			} else if err != nil {
				return nil, err
			}
			job := launch.Job{Labels: o.Process.Labels, Created: o.Created, Observed: time.Now().UTC()}
			_ = task.read(startedName, &job.Started) // a pending Job has none
			if end, ended := task.end(); ended {
				end.Apply(&job)
			}
			a.jobs = append(a.jobs, job)
		}
		arrays = append(arrays, a)
	}
	return arrays, nil
}

// survey returns the run's Jobs, and the folders of arrays that never reached Slurm. It records each end that it learns of.
func (t *target) survey(ctx context.Context) (entries []entry, unsubmitted []string, _ error) {
	arrays, err := t.arrays()
	if err != nil {
		return nil, nil, err
	}
	rows, err := queue(ctx, arrays)
	if err != nil {
		return nil, nil, err
	}
	for _, a := range arrays {
		if a.id == "" {
			unsubmitted = append(unsubmitted, a.dir)
			continue
		}
		for index, job := range a.jobs {
			e := entry{job, taskAt(a.dir, index)}
			if e.ID = jobID(a.id, index); e.State == "" {
				if err := e.update(ctx, rows[e.ID]); err != nil {
					return nil, nil, err
				}
			}
			entries = append(entries, e)
		}
	}
	return entries, unsubmitted, nil
}

// queue asks about the arrays that have a Job without an end, and gives them their ids. It returns the rows by Job id.
// Asking by name finds an array whose submitter died, and no stranger's job that was given an old id.
func queue(ctx context.Context, arrays []array) (map[string]row, error) {
	open := map[string]*array{}
	var names []string
	for i, a := range arrays {
		if slices.ContainsFunc(a.jobs, func(job launch.Job) bool { return job.State == "" }) {
			open[filepath.Base(a.dir)], names = &arrays[i], append(names, filepath.Base(a.dir))
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	out, err := command(ctx, "", "squeue", "--noheader", "--all", "--array", "--states=all", "--name="+strings.Join(names, ","), "--format=%j|%F|%K|%T|%r")
	if err != nil {
		return nil, err
	}
	rows := map[string]row{}
	for line := range strings.Lines(out) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 5)
		a := open[fields[0]]
		if a == nil || len(fields) < 5 {
			continue
		}
		if a.id == "" {
			a.id = fields[1]
			_ = writeFile(a.dir, idName, a.id) // the node writes it too
		}
		if index, err := strconv.Atoi(fields[2]); err == nil {
			rows[jobID(a.id, index)] = row{fields[3], fields[4]}
		}
	}
	return rows, nil
}

// failures are Slurm's final states other than COMPLETED and CANCELLED.
var failures = map[string]launch.Reason{
	"FAILED": launch.Exited, "TIMEOUT": launch.TimedOut, "DEADLINE": launch.TimedOut, "NODE_FAIL": launch.Lost, "BOOT_FAIL": launch.Lost,
	"OUT_OF_MEMORY": launch.OutOfMemory, "PREEMPTED": launch.Preempted,
}

// update gives a Job that has recorded no end the state that follows from Slurm's row, which is empty for a forgotten job.
func (e *entry) update(ctx context.Context, r row) error {
	if r.state == "" { // a cluster need not keep accounts
		out, _ := command(ctx, "", "sacct", "--noheader", "--allocations", "--parsable2", "--format=State",
			"--jobs="+e.ID, "--name="+filepath.Base(filepath.Dir(string(e.task))))
		if state, _, _ := strings.Cut(strings.TrimSpace(out), " "); state == "COMPLETED" || state == "CANCELLED" || failures[state] != "" {
			r.state = state
		}
	}
	end, ended := e.task.end() // the Job may have ended since its folder was read
	if !ended {
		if end, ended = r.end(e.task); !ended {
			e.State, e.Message = r.liveState()
			return nil
		}
		if ctx.Err() != nil { // sacct may have been interrupted
			return ctx.Err()
		}
		if err := e.task.finish(verdictName, end); err != nil {
			return err
		}
	}
	end.Apply(&e.Job)
	return nil
}

func (r row) end(t task) (_ supervise.End, ended bool) {
	reason, failed := failures[r.state]
	switch {
	case r.state == "COMPLETED":
		return supervise.End{State: launch.Succeeded, Time: time.Now().UTC()}, true
	case r.state == "CANCELLED", (failed || r.state == "") && t.has(supervise.CancelName):
		return supervise.End{State: launch.Cancelled, Time: time.Now().UTC()}, true
	case r.state == "":
		return supervise.Failure(launch.Lost, "Slurm no longer knows it, and it recorded no end"), true
	case r.state == "FAILED" && !t.has(startedName):
		return supervise.Failure(launch.NotStarted, "it could not start: the nodes must see the store and hfpipe's programs under the same paths"), true
	}
	return supervise.Failure(reason, "Slurm ended it as %s", r.state), failed
}

func (r row) liveState() (_ launch.State, message string) {
	if slices.Contains([]string{"RUNNING", "COMPLETING", "SIGNALING", "STAGE_OUT", "RESIZING"}, r.state) {
		return launch.Running, ""
	}
	return launch.Pending, "Slurm: " + r.state + " (" + r.reason + ")"
}
