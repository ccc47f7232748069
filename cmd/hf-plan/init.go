package main

import (
	"context"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/planning/harborflags"
)

type initCommand struct {
	Manifest string            `arg:"" optional:"" help:"A manifest for -i, -x and -l to narrow."`
	Flags    harborflags.Flags `embed:""`
}

func (c *initCommand) Run(ctx context.Context, env *cli.Env) error {
	text, warnings, err := c.Flags.YAML(ctx, c.Manifest, env.ReadFile)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		env.Warn(warning)
	}
	return env.Print(text)
}
