package main

import (
	"context"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/planning/inputdir"
)

type doctor struct {
	Input string `nonempty:"" placeholder:"DIR" help:"An input package, from hf-plan pack: also check this run's environment, tasks and secrets."`
	placeFlags
	envFlag
	secretFlag
	output
}

func (c *doctor) Run(ctx context.Context, env *cli.Env) error {
	if err := jsonfield.Check[runreport.Doctor](c.Get); err != nil {
		return err
	}
	ctx, l, err := newLauncher(ctx, env)
	if err != nil {
		return err
	}
	store, draft, err := c.open(ctx, env)
	if err == nil && c.Input != "" {
		draft.Input, err = inputdir.Read(c.Input)
	}
	if err != nil {
		return err
	}
	l.OwnSecrets, draft.Env = c.Secret, c.Env
	report, err := l.Doctor(ctx, store, draft)
	if err != nil {
		return err
	}
	return showResult(env, c.output, report, report.Err())
}
