package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/launch/launcher"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type outageFlag struct {
	MaxOutage time.Duration `default:"1h" placeholder:"DURATION" help:"While following a run, keep trying for this long when its target cannot be reached (default: 1h)."`
}

// waitFlags are what wait and start --wait share.
type waitFlags struct {
	Timeout   time.Duration `placeholder:"DURATION" help:"Give up waiting after this long, such as 90m, with exit code 3. The run goes on."`
	MinReward *float64      `placeholder:"X" help:"Once the run has ended, exit 1 and name each task whose mean reward is below X."`
	outageFlag
}

func (f waitFlags) check() error {
	switch {
	case f.Timeout < 0 || f.MaxOutage < 0:
		return fault.Usage("--timeout or --max-outage is negative")
	case f.MinReward != nil && (math.IsNaN(*f.MinReward) || math.IsInf(*f.MinReward, 0)):
		return fault.Usage("--min-reward takes a number")
	}
	return nil
}

func (f waitFlags) checkRun(loadOnly bool) error {
	if loadOnly && f.MinReward != nil {
		return fault.Usage("a run that only loads has no rewards for --min-reward")
	}
	return nil
}

// follow returns the status of the run once it has ended, with an error unless it has succeeded.
func (f waitFlags) follow(ctx context.Context, env *cli.Env, run *launcher.Handle) (*runreport.Status, error) {
	if err := f.checkRun(run.LoadOnly()); err != nil {
		return nil, err
	}
	limited := ctx
	if f.Timeout > 0 {
		var stop context.CancelFunc
		limited, stop = context.WithTimeout(ctx, f.Timeout)
		defer stop()
	}
	opts := launcher.WaitOptions{MaxOutage: f.MaxOutage}
	if set := env.LiveLine(); set != nil {
		opts.Watch = func(status *runreport.Status) { set(string(status.State) + ": " + status.Line()) }
	}
	status, err := run.Wait(limited, opts)
	if err != nil && errors.Is(limited.Err(), context.DeadlineExceeded) {
		return nil, fault.Env("wait_timeout", "run %s has not ended after %v, and goes on", run.RunID(), f.Timeout)
	}
	if err != nil {
		return nil, err
	}
	if f.MinReward == nil || status.Trials.Pending() > 0 { // every task that has not run would be named
		return status, status.Err()
	}
	return status, run.CheckRewards(ctx, status, *f.MinReward)
}

type wait struct {
	reportFlags
	waitFlags
	secretFlag
}

func (c *wait) Run(ctx context.Context, env *cli.Env) error {
	if err := c.check(); err != nil {
		return err
	}
	return showRun(ctx, env, c.reportFlags, func(run *launcher.Handle, ctx context.Context) (*runreport.Status, error) {
		run.OwnSecrets = c.Secret
		return c.follow(ctx, env, run)
	})
}
