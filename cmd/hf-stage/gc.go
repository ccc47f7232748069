package main

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/cli/keeplocks"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/store"
)

type gc struct {
	// Here alone an empty value is refused: an unset variable must not turn a deletion on the default store.
	Store string `placeholder:"STORE" nonempty:"" help:"The store (default: $HFPIPE_STORE, or hfpipe/store in your data directory)."`
	getFlag
	Keep    []string      `sep:"none" placeholder:"LOCK" help:"Also retain this source lock, or every one below this folder. Repeatable."`
	Grace   time.Duration `default:"24h" placeholder:"24h" help:"Keep a bundle that is younger than this: its run may still be being submitted."`
	Discard []string      `sep:"none" placeholder:"DIGEST" help:"Collect this incomplete, conflicting or damaged bundle, and no other. Repeatable."`
	All     bool          `help:"Also take the toolkits that no run names, and unfinished S3 uploads. Their lines have a kind."`
	Delete  bool          `help:"Delete what would otherwise only be listed."`
}

func (c *gc) Run(ctx context.Context, env *cli.Env) error {
	if c.Grace < 0 {
		return fault.Usage("--grace cannot be negative").WithHint("0 switches the grace period off")
	}
	if c.All && len(c.Discard) > 0 {
		return fault.Usage("--discard touches nothing else, so it excludes --all")
	}
	if err := jsonfield.Check[store.Finding](c.Get); err != nil && (!c.All || jsonfield.Check[store.Leftover](c.Get) != nil) {
		return err
	}
	s, err := openStore(ctx, env, c.Store)
	if err != nil {
		return err
	}
	for i, prefix := range c.Discard {
		if c.Discard[i], err = s.Expand(ctx, prefix); err != nil {
			return err
		}
	}
	var freeable uint64
	report := func(line any, action store.Outcome, size int64) error {
		if action == store.WouldDelete {
			freeable += uint64(size)
		}
		return c.printEach(env, line)
	}
	opts := store.CollectOptions{Keep: keeplocks.Locks(c.Keep, env.ReadLock), Grace: c.Grace, Discard: c.Discard, Delete: c.Delete}
	err = s.Collect(ctx, opts, func(f store.Finding) error { return report(f, f.Action, f.StoredBytes) })
	if err == nil && c.All {
		err = s.Sweep(ctx, store.SweepOptions{Grace: c.Grace, Delete: c.Delete}, func(l store.Leftover) error { return report(l, l.Action, l.StoredBytes) })
	}
	if err == nil && freeable > 0 {
		env.Note("not_deleted", "nothing was deleted; --delete would free %s", humanize.Bytes(freeable))
	}
	return err
}
