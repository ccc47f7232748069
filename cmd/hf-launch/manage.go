package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/launch/launcher"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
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
	RunID string `arg:"" name:"run-id" help:"What submit printed as run_id."`
	Store string `nonempty:"" placeholder:"STORE" help:"The run's store. Needed only on another machine than the one that submitted it."`
}

// with opens the run for use.
func (f runFlags) with(ctx context.Context, env *cli.Env, use func(context.Context, *launcher.Handle) error) error {
	ctx, l, err := newLauncher(ctx, env)
	if err != nil {
		return err
	}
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
		if result == nil {
			return err
		}
		return cmp.Or(f.show(env, *result), err)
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
	Follow  bool   `short:"f" help:"Go on until the Jobs end."`
	Job     string `placeholder:"NAME|ID" help:"Only this Job."`
	Attempt int    `placeholder:"N" help:"This attempt (default: the latest)."`
	Tail    int    `default:"1000" placeholder:"N" help:"Only the last N lines, each cut at 2,000 characters; 0 is the whole log (default: 1000). --follow prints all."`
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
		err := run.Logs(ctx, out, launcher.LogOptions{Job: c.Job, Attempt: c.Attempt, Follow: c.Follow})
		return cmp.Or(err, out.Close())
	})
}

type wait struct {
	reportFlags
	Timeout time.Duration `placeholder:"DURATION" help:"Give up after this long, such as 90m, with exit code 3. The run goes on."`
}

func (c *wait) Run(ctx context.Context, env *cli.Env) error {
	if c.Timeout < 0 {
		return fault.Usage("--timeout is negative")
	}
	return showRun(ctx, env, c.reportFlags, func(run *launcher.Handle, ctx context.Context) (*runreport.Status, error) {
		if c.Timeout > 0 {
			var stop context.CancelFunc
			ctx, stop = context.WithTimeout(ctx, c.Timeout)
			defer stop()
		}
		status, err := run.Wait(ctx)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, fault.Env("wait_timeout", "run %s has not ended after %v, and goes on", c.RunID, c.Timeout)
		}
		if err != nil {
			return nil, err
		}
		return status, status.Err()
	})
}

type retryJobs struct{ reportFlags }

func (c *retryJobs) Run(ctx context.Context, env *cli.Env) error {
	return showRun(ctx, env, c.reportFlags, (*launcher.Handle).RetryJobs)
}

type fetch struct {
	reportFlags
	Dest string `arg:"" optional:"" help:"A directory that is absent or empty (default: ./RUN_ID)."`
}

func (c *fetch) Run(ctx context.Context, env *cli.Env) error {
	return showRun(ctx, env, c.reportFlags, func(run *launcher.Handle, ctx context.Context) (*runreport.Fetched, error) {
		return run.Fetch(ctx, cmp.Or(c.Dest, c.RunID), collect.MergeRun)
	})
}

type deleteRun struct {
	reportFlags
	Force bool `help:"Do not ask the target, as when its host is gone. A Job that still runs is left running."`
}

func (c *deleteRun) Run(ctx context.Context, env *cli.Env) error {
	if !c.Force {
		return showRun(ctx, env, c.reportFlags, (*launcher.Handle).Delete)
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

type ls struct {
	output
	Store string `placeholder:"STORE" help:"The store (default: $HFPIPE_STORE, or hfpipe/store in your data directory)."`
}

func (c *ls) Run(ctx context.Context, env *cli.Env) error {
	if err := jsonfield.Check[runreport.Summary](c.Get); err != nil {
		return err
	}
	ctx, l, err := newLauncher(ctx, env)
	if err != nil {
		return err
	}
	store, err := drivers.Open(ctx, c.Store)
	if err != nil {
		return err
	}
	runs, err := l.List(ctx, store)
	for _, run := range runs {
		if err := c.show(env, run); err != nil {
			return err
		}
	}
	return err
}
