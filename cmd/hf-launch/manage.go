package main

import (
	"cmp"
	"context"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/launch/launcher"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// reportFlags are those of a command that reports on a recorded run.
type reportFlags struct {
	runFlags
	output
}

// runFlags name a recorded run.
type runFlags struct {
	RunID string `arg:"" name:"run-id" complete:"run-id" help:"The run's id, a unique prefix of it, or latest."`
	Store string `nonempty:"" placeholder:"STORE" help:"The run's store. Needed only on another machine than the one that submitted it."`
	approveFlag
}

type approveFlag struct {
	Approve string `nonempty:"" placeholder:"DIGEST" help:"Trust the run's record, which this machine did not write, if it has this digest."`
}

// with opens the run for use.
func (f runFlags) with(ctx context.Context, env *cli.Env, use func(context.Context, *launcher.Handle) error) error {
	ctx, l, err := newLauncher(ctx, env)
	if err != nil {
		return err
	}
	l.Approved = f.Approve
	run, err := l.Find(ctx, f.RunID, f.Store)
	if err != nil {
		return err
	}
	defer run.Close()
	return use(ctx, run)
}

// showRun opens the run, and prints the report that act returns, also if it comes with an error.
func showRun[R report](ctx context.Context, env *cli.Env, f reportFlags, act func(*launcher.Handle, context.Context) (*R, error)) error {
	if err := jsonfield.Check[R](f.Get); err != nil {
		return err
	}
	return f.with(ctx, env, func(ctx context.Context, run *launcher.Handle) error {
		result, err := act(run, ctx)
		return showResult(env, f.output, result, err)
	})
}

type (
	status  struct{ reportFlags }
	cancel  struct{ reportFlags }
	archive struct{ reportFlags }
)

func (c *status) Run(ctx context.Context, env *cli.Env) error {
	return showRun(ctx, env, c.reportFlags, (*launcher.Handle).Status)
}

func (c *cancel) Run(ctx context.Context, env *cli.Env) error {
	return showRun(ctx, env, c.reportFlags, (*launcher.Handle).Cancel)
}

func (c *archive) Run(ctx context.Context, env *cli.Env) error {
	return showRun(ctx, env, c.reportFlags, (*launcher.Handle).Archive)
}

type logs struct {
	runFlags
	Follow  bool   `short:"f" xor:"follow" help:"Go on until the Jobs end."`
	Task    string `nonempty:"" xor:"follow,job" placeholder:"NAME" help:"Print the logs of one finished trial of this task: the worst, unless --attempt says which."`
	Job     string `xor:"job" placeholder:"NAME|ID" help:"Only this Job."`
	Attempt int    `placeholder:"N" help:"This attempt of the Job (default: the latest), or with --task, of the task."`
	Tail    int    `default:"1000" placeholder:"N" help:"Only the last N lines, each cut at 2,000 characters; 0 is the whole log (default: 1000). --follow prints all."`
	outageFlag
}

func (c *logs) Run(ctx context.Context, env *cli.Env) error {
	if c.Tail < 0 {
		return fault.Usage("--tail is negative")
	}
	if c.Follow {
		c.Tail = 0
	}
	return c.with(ctx, env, func(ctx context.Context, run *launcher.Handle) error {
		out := redact.NewLog(env.Stdout, c.Tail)
		var err error
		if c.Task != "" {
			err = run.TaskLogs(ctx, out, c.Task, c.Attempt)
		} else {
			err = run.Logs(ctx, out, launcher.LogOptions{Job: c.Job, Attempt: c.Attempt, Follow: c.Follow, MaxOutage: c.MaxOutage})
		}
		return cmp.Or(err, out.Close())
	})
}

type retryJobs struct {
	reportFlags
	Failed bool `help:"Also give fresh tries to the trials that ended without a score. Their earlier tries stay in the evidence."`
	secretFlag
}

func (c *retryJobs) Run(ctx context.Context, env *cli.Env) error {
	return showRun(ctx, env, c.reportFlags, func(run *launcher.Handle, ctx context.Context) (*runreport.Launch, error) {
		run.OwnSecrets = c.Secret
		return run.RetryJobs(ctx, c.Failed)
	})
}

type fetch struct {
	reportFlags
	Dest   string   `arg:"" optional:"" help:"A directory that is absent, empty, or an earlier fetch of this run (default: ./RUN_ID)."`
	Task   []string `sep:"none" placeholder:"NAME" help:"Only the trials of this task, or of those that match this glob. Repeatable."`
	Failed bool     `help:"Only the trials that ended without a score."`
}

func (c *fetch) Run(ctx context.Context, env *cli.Env) error {
	return showRun(ctx, env, c.reportFlags, func(run *launcher.Handle, ctx context.Context) (*runreport.Fetched, error) {
		return run.Fetch(ctx, launcher.FetchOptions{Dest: cmp.Or(c.Dest, run.RunID()), Tasks: c.Task, Failed: c.Failed, Merge: collect.MergeRun})
	})
}

type deleteRun struct {
	reportFlags
	Results bool `xor:"force" help:"Delete the run's results too."`
	Force   bool `xor:"force" help:"Do not ask the target, as when its host is gone. A Job that still runs is left running. It takes only a whole id."`
}

func (c *deleteRun) Run(ctx context.Context, env *cli.Env) error {
	if !c.Force {
		return showRun(ctx, env, c.reportFlags, func(run *launcher.Handle, ctx context.Context) (*runreport.Deleted, error) {
			return run.Delete(ctx, c.Results)
		})
	}
	if err := jsonfield.Check[runreport.Deleted](c.Get); err != nil {
		return err
	}
	ctx, l, err := newLauncher(ctx, env)
	if err != nil {
		return err
	}
	deleted, err := l.ForceDelete(ctx, c.RunID, c.Store)
	if err != nil {
		return err
	}
	return c.show(env, deleted)
}
