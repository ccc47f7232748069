package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshhost"
	"github.com/hfpipe/hfpipe/internal/launch/ssh/sshtarget"
	"github.com/hfpipe/hfpipe/internal/payload/frames"
	"github.com/hfpipe/hfpipe/internal/remote/delta"
	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
)

func init() {
	flags := new(sshtarget.Flags)
	targets["ssh"] = targetKind{
		open:    sshtarget.Open,
		flags:   flags,
		options: func(env *cli.Env) (json.RawMessage, error) { return flags.Options(env.ReadText) },
		commands: &struct {
			Host hostCommands `cmd:"" hidden:"" name:"ssh-host"`
		}{},
	}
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
