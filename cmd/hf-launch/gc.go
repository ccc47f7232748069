package main

import (
	"cmp"
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/cli/keeplocks"
	"github.com/hfpipe/hfpipe/internal/launch/launcher"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type gc struct {
	Store   string        `nonempty:"" placeholder:"STORE" help:"The store (default: $HFPIPE_STORE, or hfpipe/store in your data directory)."`
	Target  string        `nonempty:"" placeholder:"ssh://HOST" help:"Also look on this machine. Those of runs that were deleted from here are looked on anyway."`
	Keep    []string      `sep:"none" placeholder:"LOCK" help:"Also keep the store's bundle of this source lock, or of every one below this folder. Repeatable."`
	Grace   time.Duration `default:"24h" placeholder:"24h" help:"Keep what is younger than this: its run may still be being submitted."`
	Delete  bool          `help:"Delete what would otherwise only be listed, except results."`
	Results bool          `help:"With --delete, delete the results and workspaces of deleted runs too."`
	output
}

func (c *gc) Run(ctx context.Context, env *cli.Env) error {
	if c.Grace < 0 {
		return fault.Usage("--grace cannot be negative").WithHint("0 switches the grace period off")
	}
	ctx, l, err := newLauncher(ctx, env)
	if err := cmp.Or(err, jsonfield.Check[runreport.Leftover](c.Get)); err != nil {
		return err
	}
	store, err := drivers.Open(ctx, c.Store)
	if err != nil {
		return err
	}
	opts := launcher.CollectOptions{Target: c.Target, Keep: keeplocks.Locks(c.Keep, env.ReadLock)}
	opts.Grace, opts.Delete, opts.Results = c.Grace, c.Delete, c.Results
	var freeable, results uint64
	found := false
	err = l.Collect(ctx, store, opts, func(leftover runreport.Leftover) error {
		found = true
		switch {
		case leftover.Deleted:
		case leftover.IsUsersWork():
			results += uint64(leftover.Bytes)
		default:
			freeable += uint64(leftover.Bytes)
		}
		return c.show(env, leftover)
	})
	if !found && err == nil && c.Grace > 0 {
		env.Note("not_deleted", "nothing older than %v is unused; --grace 0 also takes what is younger", c.Grace)
	}
	if freeable > 0 {
		env.Note("not_deleted", "--delete would free %s", humanize.Bytes(freeable))
	}
	if results > 0 {
		env.Note("not_deleted", "--delete --results would free %s of deleted runs' results", humanize.Bytes(results))
	}
	return err
}
