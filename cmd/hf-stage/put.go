package main

import (
	"context"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/bundleio"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

type put struct {
	Bundle string `arg:"" optional:"" nonempty:"" help:"A bundle directory or stream file (default: stdin)."`
	storeFlag
	getFlag
	Lock     string `placeholder:"FILE" nonempty:"" help:"Write nothing unless the store ends up with the bundle of this source lock."`
	DryRun   bool   `help:"Run every check, say which action would follow, and write nothing."`
	ReadBack bool   `help:"Download and hash the stored bundle, after an upload or for a reuse, even if the store's checksum vouches for it."`
}

func (c *put) Run(ctx context.Context, env *cli.Env) error {
	if err := jsonfield.Check[store.Receipt](c.Get); err != nil {
		return err
	}
	if c.Lock == "-" && cli.IsStdin(c.Bundle) {
		return fault.Usage("the bundle and the lock cannot both come from stdin").WithHint("name a file for one of them")
	}
	lock, err := optionalLock(env, c.Lock)
	if err != nil {
		return err
	}
	s, err := openStore(ctx, env, c.Store)
	if err != nil {
		return err
	}
	r, err := bundleio.Open(env, c.Bundle)
	if err != nil {
		return err
	}
	defer r.Close()
	receipt, err := s.Put(ctx, r, store.PutOptions{Lock: lock, DryRun: c.DryRun, ReadBack: c.ReadBack, Progress: env.Progress})
	if receipt.Action != "" {
		if err := c.print(env, receipt); err != nil {
			return err
		}
	}
	return err
}

type resolve struct {
	Lock string `arg:"" optional:"" nonempty:"" help:"A source lock (default: stdin)."`
	storeFlag
	getFlag
	Emit string `enum:"lock,stored" default:"lock" placeholder:"lock|stored" help:"Print the lock, or whether the store has its content: true or false."`
}

func (c *resolve) Run(ctx context.Context, env *cli.Env) error {
	if c.Get != "" && c.Emit == "stored" {
		return fault.Usage("--get picks from the lock, so it excludes --emit stored")
	}
	if err := jsonfield.Check[source.Lock](c.Get); err != nil {
		return err
	}
	lock, err := env.ReadLock(c.Lock)
	if err != nil {
		return err
	}
	stored := false
	if lock.Source.Type == source.Bundle { // any other passes without a store, and so without its credentials
		s, err := openStore(ctx, env, c.Store)
		if err != nil {
			return err
		}
		if lock, stored, err = s.Resolve(ctx, lock); err != nil {
			return err
		}
	}
	if c.Emit == "stored" {
		return env.PrintJSON(stored)
	}
	return c.print(env, lock)
}
