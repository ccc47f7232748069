package job

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/harbor/machine"
	"github.com/hfpipe/hfpipe/internal/job/budget"
	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/job/process"
	"github.com/hfpipe/hfpipe/internal/job/spool"
	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// Options say which part of a run to do, and where.
type Options struct {
	Run      *plan.Run
	Wave     string // a wave or a part; empty for all
	LoadOnly bool

	Source  string // the extracted bundle or the Git checkout; empty for a package
	Agents  string // holds the extracted code of each agent that has some, under its id
	Output  string
	Scratch string // where a private directory is made; empty is the system's temporary one
	Mirror  string
	Harbor  string // the program; empty is the one on PATH, or the pinned release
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

// job is one attempt of a controller, a wave or a part.
type job struct {
	Options
	place      layout.Job
	attempt    layout.Attempt
	out        *output.Dir
	spool      *spool.Spool
	ledger     *ledger.Ledger
	setup      process.Setup
	upstreams  inference.Upstreams
	budget     *budget.Budget
	retryDelay time.Duration

	// What this Job's Harbor makes of its tasks, by name. digests holds only those that differ from the plan's,
	// and images is nil unless the Job has all tasks of the run.
	tasks                    map[string]harbor.Task
	skipped, digests, images map[string]string

	reusables map[string]map[string]plan.Reusable // by Harbor's version, then by trial
	callCount int
	warned    map[string]bool
	// reasons say why trials may have stayed pending.
	reasons   []*fault.Error
	summaries []string
}

// Run does the work and returns the completion marker that it wrote, if it wrote one, beside any reason for a failure.
// When ctx ends it stops Harbor, keeps the trials that have finished, and writes no marker.
func Run(ctx context.Context, options Options) (*layout.Completion, error) {
	j, err := newJob(options)
	if err != nil {
		return nil, err
	}
	return j.run(ctx)
}

func newJob(o Options) (j *job, err error) {
	lock := o.Run.Lock
	o.LoadOnly = o.LoadOnly || lock.LoadOnly
	onHub := o.Getenv("HFPIPE_TARGET") == string(targetkind.Hub) || o.Getenv("HFPIPE_ENVIRONMENT") == manifest.Sandbox
	j = &job{
		Options: o,
		place:   layout.Job{RunID: lock.RunID, Wave: o.Wave, LoadOnly: o.LoadOnly},
		attempt: layout.Attempt{RunID: lock.RunID, Wave: o.Wave, Attempt: 1, JobID: o.Getenv("JOB_ID")},
		setup: process.Setup{
			Run: o.Run, Wave: o.Wave, Environment: o.Run.Manifest.Environment(onHub), Mirror: o.Mirror, Getenv: o.Getenv,
			Source: absolute(o.Source), Agents: absolute(o.Agents), Release: catalog.Release(o.Run.HarborVersion()),
		},
		tasks: map[string]harbor.Task{}, skipped: map[string]string{}, digests: map[string]string{},
		reusables: map[string]map[string]plan.Reusable{}, warned: map[string]bool{},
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
	if err := cmp.Or(anongit.CheckMirror(o.Mirror), j.checkSourceOptions()); err != nil {
		return nil, err
	}
	assignments, err := o.Run.Work(o.Wave)
	if err != nil {
		return nil, err
	}
	j.ledger, j.budget = ledger.New(assignments, lock.Tasks, j.place, j.attempt.Attempt), newBudget(o.Run.Budget(o.Wave))
	j.out = output.New(o.Output, j.secretValues(), o.Messages.Warn)
	j.out.Delay, j.retryDelay = policy.Delay, policy.Delay
	j.spool = &spool.Spool{
		Out: j.out, Place: j.place, Attempt: j.attempt.Attempt, PlanDigest: lock.PlanDigest,
		Parents: []string{absolute(cmp.Or(o.Getenv(layout.SpoolVariable), os.TempDir()))},
	}
	if cache := (machine.Machine{Getenv: o.Getenv}).CacheDir(); filepath.IsAbs(cache) {
		j.spool.Parents = append(j.spool.Parents, filepath.Join(cache, "hfpipe-spool"))
	}
	j.upstreams = inference.Upstreams{Getenv: o.Getenv, Retry: policy, Warn: j.out.Warn, Budget: j.budget}
	return j, nil
}

// absolute leaves "" as it is, and so too a path that cannot be resolved: its first use then says why.
func absolute(path string) string {
	if resolved, err := fsys.Abs(path); path != "" && err == nil {
		return resolved
	}
	return path
}

func (j *job) run(ctx context.Context) (*layout.Completion, error) {
	past, err := j.readHistory(ctx)
	if err != nil {
		return nil, err
	}
	j.budget.Spend(past.spentTokens, past.spentUSD)
	// An attempt can start twice: after a requeue, or when its run was deleted and submitted again.
	if err := j.out.Remove(j.place.Completion(j.attempt.Attempt)); err != nil {
		return nil, err
	}
	stopHeartbeat, err := j.startHeartbeat(ctx, past.sequence)
	if err != nil {
		return nil, err
	}
	errs := []error{j.Run.Manifest.Launchable(false)}
	if errs[0] == nil && j.LoadOnly {
		errs[0] = j.load(ctx)
	} else if errs[0] == nil {
		errs = j.work(ctx, past)
	}
	stopHeartbeat()
	if ctx.Err() != nil {
		counts := j.ledger.Counts()
		j.Messages.Note("interrupted", "stopped with %d of %d trials kept", counts.Completed, counts.Planned)
		return nil, ctx.Err()
	}
	return j.complete(ctx, j.gather(errs...))
}

// work runs the pending trials and sums up all of them. An attempt that fails before it could start a trial leaves the
// summaries of the one before.
func (j *job) work(ctx context.Context, past history) []error {
	if err := j.recall(ctx, past); err != nil {
		return []error{err}
	}
	closeScratch, err := j.openScratch()
	if err != nil {
		return []error{err}
	}
	defer closeScratch()
	var errs []error
	if len(j.pendingGroups()) == 0 {
		err = j.checkTasks(ctx)
	} else if err = j.prepare(ctx); err == nil {
		errs = j.runPending(ctx)
	}
	if err == nil {
		j.summaries, err = j.summarize(ctx)
	}
	return append(errs, err)
}

func (j *job) pendingGroups() []*ledger.Group {
	return slices.DeleteFunc(slices.Clone(j.ledger.Groups), func(g *ledger.Group) bool { return g.Waiting() == 0 })
}

func (j *job) runPending(ctx context.Context) []error {
	j.spool.Saved = func(tries []layout.Try) { j.ledger.Saved(tries, j.Messages.Note) }
	if err := j.spool.Start(ctx); err != nil {
		return []error{err}
	}
	err := j.excludeUnstartable()
	if err == nil {
		err = j.runTrials(ctx)
	}
	return []error{err, j.spool.Close()}
}

// load is all of a load-only run. It has no token with which to ask for an endpoint's address.
func (j *job) load(ctx context.Context) error {
	if err := j.checkTasks(ctx); err != nil {
		return err
	}
	for _, g := range j.ledger.Groups {
		var baseURL string
		var err error
		if b := j.setup.Bind(g.Cell); b.Endpoint == nil {
			baseURL, err = j.upstreams.Address(ctx, b)
		}
		if err == nil {
			_, err = j.writeConfig(ctx, j.newCall(g), baseURL)
		}
		if err != nil {
			return err
		}
	}
	j.Messages.Note("loaded", "wrote Harbor's config for %d trials; Harbor was not started", j.ledger.Counts().Planned)
	return nil
}
