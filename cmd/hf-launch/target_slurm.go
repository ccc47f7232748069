package main

import (
	"context"
	"encoding/json"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/launch/slurm"
)

func init() {
	flags := new(slurm.Flags)
	targets["slurm"] = targetKind{
		open:    slurm.Open,
		flags:   flags,
		options: func(*cli.Env) (json.RawMessage, error) { return flags.Options() },
		commands: &struct {
			Task slurmTask `cmd:"" hidden:"" name:"slurm-task"`
		}{},
	}
}

// slurmTask is what the batch script runs on a node.
type slurmTask struct {
	Dir string `arg:""`
}

func (c slurmTask) Run(ctx context.Context) error {
	succeeded, err := slurm.RunTask(ctx, c.Dir)
	if err == nil && !succeeded {
		return cli.ExitCode(1)
	}
	return err
}
