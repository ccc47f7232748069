package main

import (
	"bufio"
	"context"
	"strings"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/launch/launcher"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

type ls struct {
	output
	Store    string `placeholder:"STORE" help:"The store (default: $HFPIPE_STORE, or hfpipe/store in your data directory)."`
	NoStatus bool   `help:"Ask no target, and so leave out each run's state and progress."`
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
	runs, err := l.List(ctx, store, !c.NoStatus && runreport.NeedsStatus(c.Get))
	if err != nil || len(runs) == 0 {
		return err
	}
	if c.forPerson(env) {
		return env.Print([]byte(runreport.Listing(runs)))
	}
	for _, run := range runs {
		if err := c.showJSON(env, run); err != nil {
			return err
		}
	}
	return nil
}

// ids serves shell completion.
type ids struct {
	Store string `placeholder:"STORE" help:"List this store's runs. Without it, those submitted from this machine, with no request to any store."`
}

func (c *ids) Run(ctx context.Context, env *cli.Env) error {
	ctx, l, err := newLauncher(ctx, env)
	if err != nil {
		return err
	}
	var names []string
	if c.Store != "" {
		names, err = l.IDs(ctx, c.Store)
	} else {
		for _, note := range l.Index.Notes() {
			names = append(names, note.RunID)
		}
	}
	if err != nil || len(names) == 0 {
		return err
	}
	return env.Print([]byte(strings.Join(names, "\n") + "\n"))
}

type reusable struct {
	RunIDs []string `arg:"" name:"run-id" sep:"none" complete:"run-id" help:"A run's id, a unique prefix of it, or latest."`
	Store  string   `nonempty:"" placeholder:"STORE" help:"Where to look first. A run that this machine submitted to another store is found too."`
	approveFlag
}

func (c *reusable) Run(ctx context.Context, env *cli.Env) error {
	ctx, l, err := newLauncher(ctx, env)
	if err != nil {
		return err
	}
	l.Approved = c.Approve
	var trials []plan.Reusable
	for _, name := range c.RunIDs {
		found, err := reusableOf(ctx, l, name, c.Store)
		if err != nil {
			return err
		}
		trials = append(trials, found...)
	}
	// Nothing is printed before all runs are read, or a failure would pass for a short list.
	out := bufio.NewWriter(env.Stdout)
	for _, trial := range trials {
		line, err := canonical.MarshalLine(trial)
		if err != nil {
			return err
		}
		_, _ = out.Write(line) // Flush returns the error
	}
	return out.Flush()
}

func reusableOf(ctx context.Context, l *launcher.Launcher, name, store string) ([]plan.Reusable, error) {
	run, err := l.Find(ctx, name, store)
	if fault.CodeOf(err) == "run_unknown" && store != "" {
		if elsewhere, findErr := l.Find(ctx, name, ""); findErr == nil {
			run, err = elsewhere, nil
		}
	}
	if err != nil {
		return nil, err
	}
	defer run.Close()
	return run.Reusable(ctx)
}
