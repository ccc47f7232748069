package main

import (
	"context"
	"errors"
	"os"
	"os/exec"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/launch/slurm"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshhost"
	"github.com/hfpipe/hfpipe/internal/launch/supervise"
	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/internal/remote/delta"
	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
)

// supervisor is the detached process behind a Job on this machine.
type supervisor struct{}

func (supervisor) Run(ctx context.Context, env *cli.Env) error {
	return supervise.Serve(ctx, os.Stdin, env.Stdout)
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

// hostCommands are what the toolkit's hf-launch does on an SSH host.
type hostCommands struct {
	Hash     hostHash     `cmd:""`
	Serve    hostServe    `cmd:""`
	Script   hostScript   `cmd:""`
	Checkout hostCheckout `cmd:""`
}

// hostHash spares the host a sha256sum, and notices a program that was changed after it was unpacked.
type hostHash struct{}

func (hostHash) Run(env *cli.Env) error {
	dir, err := toolpack.ProgramDir()
	if err != nil {
		return err
	}
	hash, err := toolpack.ID(dir)
	if err != nil {
		return err
	}
	return env.Print([]byte(hash + "\n"))
}

type hostServe struct {
	Root string `arg:""`
}

func (c hostServe) Run(ctx context.Context, env *cli.Env) error {
	encoders := func() []delta.Encoder { return []delta.Encoder{frames.Recompressor(false), frames.Recompressor(true)} }
	return sshhost.Serve(ctx, sshhost.Root(c.Root), encoders, os.Stdin, env.Stdout)
}

type hostScript struct {
	Dir string `arg:""`
}

func (c hostScript) Run(ctx context.Context, env *cli.Env) error {
	tail, err := sshhost.RunScript(ctx, c.Dir)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = cli.ExitCode(max(exit.ExitCode(), 1))
	}
	if err := env.Print([]byte(tail)); err != nil {
		return err
	}
	return err
}

type hostCheckout struct {
	Dir string `arg:""`
}

func (c hostCheckout) Run(ctx context.Context) error { return sshhost.Checkout(ctx, c.Dir) }
