// Package job runs the trials of one Job through Harbor.
//
// Nothing that costs money starts until the loaded tasks have the run lock's digests, every secret is there and the
// output has taken a heartbeat. Harbor works in a scratch directory, and its files reach the output only as copies in
// which the secrets are masked. See package layout for what is written.
//
// This package sets the order of things. Below it, ledger judges and records the trials, output masks and writes,
// process starts and stops Harbor, and inference leads an agent to its model.
package job

import (
	"cmp"
	"context"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/job/process"
	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// Options say which part of a run to do, and where.
type Options struct {
	Run      *plan.Run
	Wave     string // empty for all
	LoadOnly bool

	Source  string // the extracted bundle or the Git checkout; empty for a package
	Output  string
	Scratch string // where a private directory is made; empty is the system's temporary one
	Mirror  string
	Harbor  string // the program
	// Grace is how long Harbor has, after SIGTERM, to take its sandboxes down.
	Grace time.Duration

	// Getenv gives the Job's variables, its secrets among them.
	Getenv   func(string) string
	Messages Messages
}

// Messages takes what a person would want to see, from several goroutines. The text is redacted.
type Messages interface {
	Note(code, format string, args ...any)
	Warn(*fault.Error)
}

// job is one attempt of a controller or a wave.
type job struct {
	Options
	place      layout.Job
	attempt    layout.Attempt
	waves      []*ledger.Wave
	out        *output.Dir
	ledger     *ledger.Ledger
	harbor     process.Setup
	upstreams  inference.Upstreams
	retryDelay time.Duration
	images     map[string]string // docker_image, by task
	// recalled says that the tries of earlier attempts are in the ledger.
	recalled bool

	mu sync.Mutex // for the fields below, while calls run side by side
	// stranded says that results lie in the scratch directory which could not be copied to the output.
	stranded bool
	// troubles are the reasons for which trials may have stayed pending.
	troubles []*fault.Error
}

// Run does the work and returns the completion marker that it wrote, if it wrote one, beside any reason for a failure.
// When ctx ends it stops Harbor, keeps the trials that have finished, and writes no marker.
func Run(ctx context.Context, options Options) (*layout.Completion, error) {
	j, err := newJob(options)
	if err != nil {
		return nil, err
	}
	// A run that was deleted and submitted again counts its attempts from 1 again.
	if err := j.out.Remove(j.place.Completion(j.attempt.Attempt)); err != nil {
		return nil, err
	}
	stopHeartbeat, err := j.startHeartbeat()
	if err != nil {
		return nil, err
	}
	err = j.work(ctx)
	summaries, summaryErr := j.summarize(context.WithoutCancel(ctx))
	stopHeartbeat()
	if ctx.Err() != nil {
		counts := j.ledger.Counts()
		j.Messages.Note("interrupted", "stopped with %d of %d trials kept", counts.Completed, counts.Planned)
		return nil, ctx.Err()
	}
	return j.complete(summaries, j.gather(err, summaryErr))
}

func newJob(o Options) (j *job, err error) {
	lock := o.Run.Lock
	o.LoadOnly = o.LoadOnly || lock.LoadOnly
	onHub := o.Getenv("HFPIPE_TARGET") == "hf" || o.Getenv("HFPIPE_ENVIRONMENT") == manifest.Sandbox
	j = &job{
		Options: o,
		place:   layout.Job{RunID: lock.RunID, Wave: o.Wave, LoadOnly: o.LoadOnly},
		attempt: layout.Attempt{RunID: lock.RunID, Wave: o.Wave, Attempt: 1, JobID: o.Getenv("JOB_ID")},
		harbor:  process.Setup{Run: o.Run, Environment: o.Run.Manifest.Environment(onHub), Mirror: o.Mirror, Getenv: o.Getenv},
		images:  map[string]string{},
	}
	if text := o.Getenv("HFPIPE_ATTEMPT"); text != "" {
		if j.attempt.Attempt, err = strconv.Atoi(text); err != nil || j.attempt.Attempt < 1 {
			return nil, fault.Usage("HFPIPE_ATTEMPT is %q, not a number from 1", text)
		}
	}
	policy, err := retry.FromEnv(o.Getenv)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(anongit.CheckMirror(o.Mirror), j.checkSourceOption()); err != nil {
		return nil, err
	}
	assignments, err := o.Run.Work(o.Wave)
	if err != nil {
		return nil, err
	}
	j.waves = ledger.Arrange(assignments, lock.Tasks)
	j.out = output.New(o.Output, j.secretValues(), o.Messages.Warn)
	j.ledger = ledger.New(j.waves, lock.SourceLock.Source, j.place, j.attempt.Attempt, j.out, o.Messages.Note)
	j.upstreams = inference.Upstreams{Getenv: o.Getenv, Retry: policy, Warn: j.out.Warn}
	j.retryDelay = policy.Delay
	return j, nil
}

func (j *job) work(ctx context.Context) (err error) {
	if j.Source != "" {
		if j.harbor.Source, err = fsys.Abs(j.Source); err != nil {
			return err
		}
	}
	if err := j.Run.Manifest.Launchable(false); err != nil {
		return err
	}
	if err := j.checkTasks(ctx); err != nil {
		return err
	}
	if j.LoadOnly {
		return j.writeConfigs(ctx)
	}
	if err := j.ledger.Recall(); err != nil {
		return err
	}
	j.recalled = true
	if j.ledger.Counts().Pending() == 0 {
		j.clearLeftovers()
		return nil
	}
	if err := j.prepare(ctx); err != nil {
		return err
	}
	scratch, err := j.openScratch()
	if err != nil {
		return err
	}
	defer j.closeScratch(scratch)
	for _, w := range j.waves {
		if err := j.runWave(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

// prepare finds all that any call will need, so that the last wave cannot fail for what was missing at the first.
func (j *job) prepare(ctx context.Context) error {
	if err := j.checkSecrets(); err != nil {
		return err
	}
	program, err := exec.LookPath(j.Harbor)
	if err != nil {
		return fault.Env("harbor_missing", "cannot run Harbor: %w", err).
			WithHint("install Harbor 0.22 (uv tool install harbor==0.22.0), or submit with --load-only")
	}
	if j.harbor.Program, err = fsys.Abs(program); err != nil {
		return err
	}
	for _, c := range ledger.Calls(j.waves) {
		if _, err := j.upstreams.Find(ctx, c.Cell); err != nil {
			return err
		}
	}
	return nil
}

// writeConfigs is the end of a load-only run. It has no token with which to ask for an endpoint's address.
func (j *job) writeConfigs(ctx context.Context) (err error) {
	for _, c := range ledger.Calls(j.waves) {
		baseURL := ""
		if c.Cell.Provider() != nil {
			if baseURL, err = j.upstreams.Find(ctx, c.Cell); err != nil {
				return err
			}
		}
		if _, err := j.writeConfig(c, baseURL); err != nil {
			return err
		}
	}
	j.Messages.Note("loaded", "wrote Harbor's config for %d trials; Harbor was not started", j.ledger.Counts().Planned)
	return nil
}
