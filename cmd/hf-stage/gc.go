package main

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/keeplocks"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/store"
)

type gc struct {
	// Here alone an empty value is refused: an unset variable must not turn a deletion on the default store.
	Store   string        `placeholder:"STORE" nonempty:"" help:"The store (default: $HFPIPE_STORE, or hfpipe/store in your data directory)."`
	Keep    []string      `sep:"none" placeholder:"LOCK" help:"Also retain this source lock, or every one below this folder. Repeatable."`
	Grace   time.Duration `default:"24h" placeholder:"24h" help:"Keep a bundle that is younger than this: its run may still be being submitted."`
	Discard []string      `sep:"none" placeholder:"DIGEST" help:"Collect this incomplete, conflicting or damaged bundle, and no other. Repeatable."`
	Delete  bool          `help:"Delete what would otherwise only be listed."`
}

func (c *gc) Run(ctx context.Context, env *cli.Env) error {
	if c.Grace < 0 {
		return fault.Usage("--grace cannot be negative").WithHint("0 switches the grace period off")
	}
	s, err := openStore(ctx, env, c.Store)
	if err != nil {
		return err
	}
	var freeable uint64
	opts := store.CollectOptions{Keep: keeplocks.Locks(c.Keep, env.ReadLock), Grace: c.Grace, Discard: c.Discard, Delete: c.Delete}
	err = s.Collect(ctx, opts, func(f store.Finding) error {
		if f.Action == store.WouldDelete {
			freeable += uint64(f.StoredBytes)
		}
		return env.PrintJSON(f)
	})
	if err == nil && freeable > 0 {
		env.Note("not_deleted", "nothing was deleted; --delete would free %s", humanize.Bytes(freeable))
	}
	return err
}
