// Command hf-stage puts bundles into a store, gets them back, and collects the unreachable ones.
package main

import (
	"context"
	"time"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/bundleio"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

func main() {
	cli.Main(cli.Program{
		Name:    "hf-stage",
		Grace:   time.Minute, // for gc, to put back the manifests of a batch
		Summary: "Put bundles into a private store, get them back verified, and collect the unreachable ones.",
		Details: "STORE is a directory, hf://buckets/NAMESPACE/NAME or s3://BUCKET/PREFIX. " +
			"The default is $HFPIPE_STORE, or else hfpipe/store in your data directory.",
		Examples: []string{
			"hf-bundle ./tasks | hf-stage put",
			"hf-bundle ./tasks | hf-stage put --store hf://buckets/acme/jobs-artifacts --dry-run",
			"hf-stage get --lock source.lock.json | hf-extract ./tasks-copy",
			"# Copy a bundle between stores.",
			"hf-stage get sha256:HEX | hf-stage put --store s3://acme/benchmarks",
			"# See what no run and no lock of yours needs, then delete it.",
			"hf-stage gc --keep ./locks",
			"hf-stage gc --keep ./locks --delete",
		},
		Command: &struct {
			Put     put     `cmd:"" default:"withargs" help:"Verify a bundle, publish it and print a receipt. This is the default."`
			Get     get     `cmd:"" help:"Write a stored bundle to stdout, verifying it on the way."`
			Resolve resolve `cmd:"" help:"Print the lock of the stored bundle with a lock's content, or else the same lock."`
			Ls      ls      `cmd:"" help:"Print one JSON line for each stored bundle."`
			Gc      gc      `cmd:"" help:"List the bundles that no retained lock reaches, and with --delete remove them."`
		}{},
	})
}

type storeFlag struct {
	Store string `placeholder:"STORE" help:"The store (default: $HFPIPE_STORE, or hfpipe/store in your data directory)."`
}

func openStore(ctx context.Context, env *cli.Env, location string) (*store.Store, error) {
	return store.Open(drivers.WithRetryNotice(ctx, retry.Notice(env.Note)), location)
}

func optionalLock(env *cli.Env, file string) (*source.Lock, error) {
	if file == "" {
		return nil, nil
	}
	lock, err := env.ReadLock(file)
	return &lock, err
}

type put struct {
	Bundle string `arg:"" optional:"" nonempty:"" help:"A bundle directory or stream file (default: stdin)."`
	storeFlag
	Lock     string `placeholder:"FILE" nonempty:"" help:"Write nothing unless the store ends up with the bundle of this source lock."`
	DryRun   bool   `help:"Run every check, say which action would follow, and write nothing."`
	ReadBack bool   `help:"Download and hash the payload after its upload, even if the store's checksum vouches for it."`
}

func (c *put) Run(ctx context.Context, env *cli.Env) error {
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
		if err := env.PrintJSON(receipt); err != nil {
			return err
		}
	}
	return err
}

type get struct {
	Digest string `arg:"" optional:"" nonempty:"" help:"The content digest, sha256:HEX."`
	storeFlag
	Lock    string `placeholder:"FILE" nonempty:"" help:"Get the bundle of this source lock, and no other encoding of it."`
	Shallow bool   `help:"Check the payload's size and hash, and leave its entries to hf-extract, hf-verify or hf-stage put."`
}

func (c *get) Run(ctx context.Context, env *cli.Env) error {
	if c.Digest == "" && c.Lock == "" {
		return fault.Usage("get needs a DIGEST or --lock FILE").WithHint("hf-stage ls shows the digests")
	}
	out, err := env.BinaryStdout()
	if err != nil {
		return err
	}
	lock, err := optionalLock(env, c.Lock)
	if err != nil {
		return err
	}
	if c.Digest == "" {
		c.Digest = lock.Source.ContentDigest
	}
	s, err := openStore(ctx, env, c.Store)
	if err != nil {
		return err
	}
	return s.Get(ctx, c.Digest, out, store.GetOptions{Lock: lock, Shallow: c.Shallow, Progress: env.Progress})
}

type resolve struct {
	Lock string `arg:"" optional:"" nonempty:"" help:"A source lock (default: stdin)."`
	storeFlag
	Emit string `enum:"lock,stored" default:"lock" placeholder:"lock|stored" help:"Print the lock, or whether the store has its content: true or false."`
}

func (c *resolve) Run(ctx context.Context, env *cli.Env) error {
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
	return env.Print(lock.Bytes())
}

type ls struct{ storeFlag }

func (c *ls) Run(ctx context.Context, env *cli.Env) error {
	s, err := openStore(ctx, env, c.Store)
	if err != nil {
		return err
	}
	listings, err := s.List(ctx)
	for _, listing := range listings {
		if err := env.PrintJSON(listing); err != nil {
			return err
		}
	}
	return err
}
