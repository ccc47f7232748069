// Package slurm is the target that runs Jobs as a Slurm job array, on a cluster that shares this machine's file system.
//
// It is only a scheduler: the volumes are those of package local. Each start is one array, with a folder of its own:
//
//	STORE/local/slurm/RUN_ID/NAME/slurm-id          written once Slurm is known to have the array, whose job name is NAME
//	STORE/local/slurm/RUN_ID/NAME/INDEX/job.json    what the Job runs
//	                                  secrets.json  owner-only, and removed when the Job has ended
//	                                  log, end.json
//
// So Slurm is given only paths, and how a Job ended is still known once Slurm has forgotten it.
package slurm

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/local"
	"github.com/hfpipe/hfpipe/internal/launch/supervise"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// pollInterval spares the controller, which a whole cluster shares.
const pollInterval = 2 * time.Second

type target struct {
	*local.Volumes
	run     *launch.Run
	options Options
	dir     string
}

// Open is a [launch.Opener].
func Open(_ context.Context, run *launch.Run) (launch.Target, error) {
	options, err := parseOptions(run.Options)
	if err != nil {
		return nil, err
	}
	volumes, err := local.OpenVolumes(run)
	if err != nil {
		return nil, err
	}
	return &target{volumes, run, options, volumes.Machine.State("slurm", run.RunID)}, nil
}

// Timing allows for NFS, which caches a folder's listing for up to a minute.
func (t *target) Timing() launch.Timing {
	return launch.Timing{OutputLag: time.Minute, MaxPoll: pollInterval}
}

// Check has Slurm judge the partition, the account and the resources.
func (t *target) Check(ctx context.Context) error {
	_, err := command(ctx, "#!/bin/sh\n", "sbatch", append(t.options.arguments(t.run.Requests[:1]), "--test-only")...)
	return err
}

func (t *target) Start(ctx context.Context, request plan.Job, secrets launch.Secrets) (launch.Job, error) {
	jobs, err := t.StartAll(ctx, []plan.Job{request}, secrets)
	if err != nil {
		return launch.Job{}, err
	}
	return jobs[0], nil
}

// StartAll submits the requests that have no Job yet. A lock keeps two submits from both finding none.
func (t *target) StartAll(ctx context.Context, requests []plan.Job, secrets launch.Secrets) ([]launch.Job, error) {
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(t.dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := fsys.Lock(lock); err != nil {
		return nil, fault.Env("io", "cannot lock: %w", err).At(lock.Name()).WithHint("put the store on a file system that has flock")
	}
	existing, unsubmitted, err := t.survey(ctx)
	if err != nil {
		return nil, err
	}
	for _, dir := range unsubmitted { // should Slurm still accept such an array, its tasks find nothing to run
		if err := os.RemoveAll(dir); err != nil {
			return nil, err
		}
	}
	jobs := make([]launch.Job, len(requests))
	var fresh []plan.Job
	var places []int
	for i, request := range requests {
		if found := slices.IndexFunc(existing, func(e entry) bool { return maps.Equal(e.Labels, request.Labels) }); found >= 0 {
			jobs[i] = existing[found].Job
			jobs[i].Adopted = true
		} else {
			fresh, places = append(fresh, request), append(places, i)
		}
	}
	if len(fresh) == 0 {
		return jobs, nil
	}
	id, err := t.submit(ctx, fresh, secrets)
	if err != nil {
		return nil, err
	}
	for index, i := range places {
		jobs[i] = launch.Job{ID: jobID(id, index), Labels: requests[i].Labels, Created: time.Now().UTC(), State: launch.Pending}
	}
	return jobs, nil
}

func jobID(arrayID string, index int) string { return fmt.Sprintf("%s_%d", arrayID, index) }

// submit writes the folder of a new array, and returns the id that Slurm gave it.
func (t *target) submit(ctx context.Context, requests []plan.Job, secrets launch.Secrets) (string, error) {
	dir := filepath.Join(t.dir, namePrefix+strings.ToLower(rand.Text()[:12]))
	for index, request := range requests {
		process, err := t.Machine.Process(request, secrets.Of(request))
		if err == nil {
			err = taskAt(dir, index).create(process)
		}
		if err != nil {
			os.RemoveAll(dir)
			return "", err
		}
	}
	script, err := batchScript(dir)
	if err != nil {
		return "", err
	}
	out, err := command(ctx, script, "sbatch", append(t.options.arguments(requests), "--job-name="+filepath.Base(dir))...)
	if err != nil {
		// Only Slurm can tell whether the request got through. If it says no, the secrets need not wait for the next start.
		if _, unsubmitted, _ := t.survey(ctx); slices.Contains(unsubmitted, dir) {
			os.RemoveAll(dir)
		}
		return "", err
	}
	id, _, _ := strings.Cut(strings.TrimSpace(out), ";") // a cluster's name may follow
	return id, writeFile(dir, idName, id)
}

func (t *target) List(ctx context.Context) (jobs []launch.Job, _ error) {
	entries, _, err := t.survey(ctx)
	for _, e := range entries {
		jobs = append(jobs, e.Job)
	}
	return jobs, err
}

func (t *target) find(ctx context.Context, id string) (entry, error) {
	entries, _, err := t.survey(ctx)
	if err != nil {
		return entry{}, err
	}
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.ID == id }); i >= 0 {
		return entries[i], nil
	}
	return entry{}, t.unknown(id)
}

func (t *target) unknown(id string) error {
	return fault.Reject("job_unknown", "run %s has no Job %s", t.RunID, id)
}

// Logs reads only files, so it works while the controller is away.
func (t *target) Logs(ctx context.Context, id string, follow bool, w io.Writer) error {
	arrays, err := t.arrays()
	if err != nil {
		return err
	}
	for _, a := range arrays {
		for index := range a.jobs {
			if jobID(a.id, index) == id {
				return supervise.CopyLog(string(taskAt(a.dir, index)), w, func() (bool, error) { return t.awaitMore(ctx, id, follow) })
			}
		}
	}
	return t.unknown(id)
}

func (t *target) awaitMore(ctx context.Context, id string, follow bool) (bool, error) {
	if !follow {
		return false, nil
	}
	job, err := t.find(ctx, id)
	if err == nil && job.State.Ended() || err != nil && fault.KindOf(err) != fault.Environment {
		return false, err
	}
	return true, retry.Sleep(ctx, pollInterval)
}

func (t *target) Cancel(ctx context.Context, id string) error {
	job, err := t.find(ctx, id)
	if err != nil || job.State.Ended() {
		return err
	}
	// The supervisor watches for this file, and it is what remains of a cancel once Slurm has forgotten the job.
	if err := writeFile(string(job.task), supervise.CancelName, ""); err != nil {
		return err
	}
	_, err = command(ctx, "", "scancel", "--quiet", id)
	return err
}

func (t *target) Forget(ctx context.Context) error {
	if err := os.RemoveAll(t.dir); err != nil {
		return err
	}
	return t.Machine.Forget(ctx, t.RunID)
}
