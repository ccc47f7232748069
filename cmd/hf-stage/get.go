package main

import (
	"context"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/bundleio"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// stored is a bundle in an open store, as the command line names it.
type stored struct {
	*store.Store
	digest string
	lock   *source.Lock
}

// openStored takes a digest or its prefix, a lock, or both.
func openStored(ctx context.Context, env *cli.Env, location, digest, lockFile string) (b stored, err error) {
	if digest == "" && lockFile == "" {
		return b, fault.Usage("name a DIGEST or --lock FILE").WithHint("hf-stage ls shows the digests")
	}
	if b.lock, err = optionalLock(env, lockFile); err != nil {
		return b, err
	}
	if b.Store, err = openStore(ctx, env, location); err != nil {
		return b, err
	}
	if digest == "" {
		b.digest = b.lock.Source.ContentDigest
		return b, nil
	}
	b.digest, err = b.Expand(ctx, digest)
	return b, err
}

type get struct {
	Digest string `arg:"" optional:"" nonempty:"" help:"The content digest, sha256:HEX, or a unique prefix of it."`
	storeFlag
	Lock    string `placeholder:"FILE" nonempty:"" help:"Get the bundle of this source lock, and no other encoding of it."`
	Shallow bool   `help:"Check the payload's size and hash, and leave its entries to hf-extract, hf-verify or hf-stage put."`
	bundleio.Part
}

func (c *get) Run(ctx context.Context, env *cli.Env) error {
	if c.Lock == "-" && c.OnlyFrom == "-" {
		return fault.Usage("the lock and the paths cannot both come from stdin").WithHint("name a file for one of them")
	}
	out, err := env.BinaryStdout()
	if err != nil {
		return err
	}
	part, err := c.Select(env)
	if err != nil {
		return err
	}
	b, err := openStored(ctx, env, c.Store, c.Digest, c.Lock)
	if err != nil {
		return err
	}
	opts := store.GetOptions{Lock: b.lock, Shallow: c.Shallow, Progress: env.Progress}
	if c.Given() {
		return b.GetPart(ctx, b.digest, part, out, opts)
	}
	return b.Get(ctx, b.digest, out, opts)
}

type cat struct {
	Digest string `arg:"" nonempty:"" help:"The content digest, or a unique prefix of it. Leave it out with --lock."`
	Path   string `arg:"" optional:"" nonempty:"" help:"The file, from the bundle's root."`
	storeFlag
	Lock string `placeholder:"FILE" nonempty:"" help:"Read from the bundle of this source lock."`
}

func (c *cat) Run(ctx context.Context, env *cli.Env) error {
	if c.Path == "" && c.Lock == "" {
		return fault.Usage("cat needs a DIGEST and a PATH, or --lock FILE and a PATH").WithHint("hf-stage ls DIGEST shows the paths")
	}
	if c.Path == "" {
		c.Digest, c.Path = "", c.Digest
	}
	b, err := openStored(ctx, env, c.Store, c.Digest, c.Lock)
	if err != nil {
		return err
	}
	return b.GetFile(ctx, b.digest, c.Path, env, store.GetOptions{Lock: b.lock, Progress: env.Progress})
}
