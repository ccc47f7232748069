package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/bundleio"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/text/table"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// shownDigits of a digest are unique in any store of a size that people read.
const shownDigits = 12

type ls struct {
	Digest string `arg:"" optional:"" nonempty:"" help:"List this bundle's files, each as its size, a tab and its path. No payload is read."`
	storeFlag
	getFlag
	Lock string   `placeholder:"FILE" nonempty:"" help:"List the files of this source lock's bundle."`
	Only []string `sep:"none" placeholder:"PATTERN" nonempty:"" help:"List only the files that match, from the root: a task, a path or a glob. Repeatable."`
}

func (c *ls) Run(ctx context.Context, env *cli.Env) error {
	if c.Digest != "" || c.Lock != "" || len(c.Only) > 0 {
		return c.listFiles(ctx, env)
	}
	if err := jsonfield.Check[store.Listing](c.Get); err != nil {
		return err
	}
	s, err := openStore(ctx, env, c.Store)
	if err != nil {
		return err
	}
	listings, err := s.List(ctx)
	if err != nil {
		return err
	}
	if c.forPerson(env) {
		return showBundles(env, listings)
	}
	for _, listing := range listings {
		if err := c.printEach(env, listing); err != nil {
			return err
		}
	}
	return nil
}

func showBundles(env *cli.Env, listings []store.Listing) error {
	if len(listings) == 0 {
		env.Note("store_empty", "the store has no bundle; hf-bundle DIR | hf-stage put adds one")
		return nil
	}
	slices.SortStableFunc(listings, func(a, b store.Listing) int { return b.StoredAt.Compare(a.StoredAt) })
	var t table.Table
	t.Row("DIGEST", "STORED", "SIZE", "FILES", "UNPACKED", "STATE")
	for _, l := range listings {
		when, files, unpacked, state := "-", "-", "-", string(l.State)+": "+l.Problem
		if !l.StoredAt.IsZero() {
			when = l.StoredAt.Local().Format(time.DateOnly + " 15:04")
		}
		if l.State == store.Complete {
			files, unpacked, state = humanize.Comma(int64(l.FileCount)), humanize.Bytes(uint64(l.TotalBytes)), string(l.State)
		}
		t.Row(strings.TrimPrefix(l.ContentDigest, canonical.DigestPrefix)[:shownDigits], when, humanize.Bytes(uint64(l.StoredBytes)), files, unpacked, state)
	}
	return env.Print([]byte(t.String()))
}

func (c *ls) listFiles(ctx context.Context, env *cli.Env) error {
	if c.Get != "" {
		return fault.Usage("a bundle's files are not listed as JSON, so --get has nothing to pick").WithHint("cut -f2 gives the paths")
	}
	b, err := openStored(ctx, env, c.Store, c.Digest, c.Lock)
	if err != nil {
		return err
	}
	entries, err := b.Entries(ctx, b.digest, b.lock)
	if err == nil {
		entries, err = (&bundle.Manifest{Entries: entries}).Select(bundle.Selection{Patterns: c.Only})
	}
	if err != nil {
		return err
	}
	return bundleio.WriteSizes(env, entries)
}
