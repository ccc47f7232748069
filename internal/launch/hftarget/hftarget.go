// Package hftarget runs a run's Jobs on Hugging Face Jobs.
//
// The store must be a private Bucket, whose folders the Job mounts read-only, and the output another private Bucket.
// The request that creates a Job is sent once. The values of secrets are in its secrets field and nowhere else.
package hftarget

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/objects/bucketstore"
	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// runLabel is on every Job of a run.
const runLabel = "harbor-hf-run"

// Target implements [launch.Target].
type Target struct {
	launch.StoredOutput
	run      *launch.Run
	client   *hub.Client
	jobs     *hub.Jobs
	storeID  string
	outputID string
	private  bool // both buckets exist, and were proved private by this process
}

// Open is a [launch.Opener], for the Hub and the token that the environment names.
func Open(_ context.Context, run *launch.Run) (_ launch.Target, err error) {
	t, first := &Target{run: run}, run.Requests[0]
	if t.storeID, err = bucketstore.ParseLocation(run.Store.URI("")); err != nil {
		return nil, fault.Usage("a Hugging Face Job can mount only a Bucket, and this store is none").At(run.Store.URI("")).
			WithHint("give --store %s%s/jobs-artifacts", hub.BucketScheme, first.Namespace)
	}
	config, err := hub.FromEnv(os.Getenv)
	if err != nil {
		return nil, err
	}
	config.Retry.Notify = retry.Notice(run.Note)
	t.client = hub.New(config)
	if i := slices.IndexFunc(first.Volumes, func(v plan.Volume) bool { return !v.ReadOnly }); i >= 0 {
		t.outputID = strings.TrimPrefix(first.Volumes[i].Bucket, hub.BucketScheme)
	}
	t.RunID = run.RunID
	if t.Volume, err = bucketstore.New(t.client, t.outputID); err != nil {
		return nil, fault.Reject("output_invalid", "%q is no bucket for the results", t.outputID).WithHint("set artifacts.bucket to NAMESPACE/NAME")
	}
	t.jobs, err = t.client.Jobs(first.Namespace)
	return t, err
}

// Check implements [launch.Target]. A bucket that is missing is created later, private.
func (t *Target) Check(ctx context.Context) error {
	if strings.EqualFold(t.storeID, t.outputID) {
		return fault.Reject("output_invalid", "the results would go to the store's own bucket, where a Job could then alter bundles and toolkits").
			At(t.Volume.URI("")).WithHint("set artifacts.bucket to another bucket")
	}
	for _, request := range t.run.Requests {
		if err := checkRequest(request); err != nil {
			return err
		}
	}
	if _, err := t.client.Flavor(ctx, t.run.Requests[0].Flavor); err != nil {
		return err
	}
	return t.Volume.ProvePrivate(ctx, false)
}

// Arch implements [launch.Target]. The request names no architecture, and the Hub's default is amd64.
func (t *Target) Arch(context.Context) (string, error) { return "amd64", nil }

// Stage implements [launch.Target]. A Job mounts the store itself.
func (t *Target) Stage(context.Context, []plan.Job) error { return nil }

// Timing implements [launch.Target]. A mount goes on uploading after its Job has ended.
func (t *Target) Timing() launch.Timing {
	return launch.Timing{OutputLag: 90 * time.Second, MaxPoll: 10 * time.Second}
}

// Start implements [launch.Target].
func (t *Target) Start(ctx context.Context, request plan.Job, secrets launch.Secrets) (launch.Job, error) {
	if err := checkRequest(request); err != nil {
		return launch.Job{}, err
	}
	if !t.private { // Check may not create the output bucket
		if err := t.run.Store.ProvePrivate(ctx, false); err != nil {
			return launch.Job{}, err
		}
		if err := t.Volume.ProvePrivate(ctx, true); err != nil {
			return launch.Job{}, err
		}
		t.private = true
	}
	job, err := t.jobs.Create(ctx, t.spec(request, secrets))
	switch {
	case retry.Status(err) == http.StatusTooManyRequests:
		return launch.Job{}, fmt.Errorf("%w: %w", launch.ErrNotStarted, err)
	case retry.Transient(err):
		return launch.Job{}, fault.Env("launch_unclear", "the Job may or may not have been created: %s", err.Error()).
			WithHint("run the same command again: it adopts the Job if there is one")
	case err != nil:
		return launch.Job{}, err
	}
	job.Labels = request.Labels
	return t.describe(job), nil
}

// List implements [launch.Target].
func (t *Target) List(ctx context.Context) ([]launch.Job, error) {
	found, err := t.jobs.List(ctx, runLabel, t.run.Requests[0].Labels[runLabel])
	if errors.Is(err, hub.ErrNotFound) {
		return nil, fault.Reject("namespace_invalid", "%s", err.Error()).WithHint("check remote.job.namespace, and that the token may run Jobs there")
	}
	var jobs []launch.Job
	for _, job := range found {
		jobs = append(jobs, t.describe(job))
	}
	return jobs, err
}

var states = map[string]launch.State{
	hub.StageRunning: launch.Running, hub.StageCompleted: launch.Succeeded, hub.StageError: launch.Failed,
}

func (t *Target) describe(job hub.Job) launch.Job {
	state, known := states[job.Status.Stage]
	switch {
	case known:
	case job.Ended(): // the Hub has several names for it
		state = launch.Cancelled
	default:
		state = launch.Pending
	}
	return launch.Job{
		ID: job.ID, Labels: job.Labels, Created: job.CreatedAt, Started: job.StartedAt, Ended: job.FinishedAt, Observed: job.Observed,
		State: state, Message: job.Status.Message, URL: t.jobs.Page(job.ID),
	}
}

// Logs implements [launch.Target].
func (t *Target) Logs(ctx context.Context, id string, follow bool, w io.Writer) error {
	return t.jobs.Logs(ctx, id, follow, w)
}

// Cancel implements [launch.Target].
func (t *Target) Cancel(ctx context.Context, id string) error { return t.jobs.Cancel(ctx, id) }

// Close implements [launch.Target].
func (t *Target) Close() error { return nil }
