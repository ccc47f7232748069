// Command hf-stage puts bundles into a store, gets them back, and collects the unreachable ones.
package main

import (
	"context"
	"time"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/sys/heap"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

func main() {
	heap.DelayFirstCollection()
	cli.Main(cli.Program{
		Name:    "hf-stage",
		Grace:   time.Minute, // for gc, to put back the manifests of a batch
		Summary: "Put bundles into a private store, get them back verified, and collect the unreachable ones.",
		Details: "STORE is a directory, hf://buckets/NAMESPACE/NAME, s3://BUCKET/PREFIX or ssh://HOST/PATH. " +
			"The default is $HFPIPE_STORE, or else hfpipe/store in your data directory.\n\n" +
			"A DIGEST may be shortened to its first four or more hex digits, if no other bundle starts with them. " +
			"get --only and cat check the files that they read, and prove nothing of the rest of the payload.",
		Examples: []string{
			"hf-bundle ./tasks | hf-stage put",
			"hf-bundle ./tasks | hf-stage put --store hf://buckets/acme/jobs-artifacts --dry-run",
			"hf-stage get --lock source.lock.json | hf-extract ./tasks-copy",
			"# Take one task, read one file, and see what an edit changed.",
			"hf-stage get 3fa9 --only hello | hf-extract ./one-task",
			"hf-stage cat 3fa9 hello/instruction.md",
			"hf-stage diff 3fa9 c07e",
			"# Copy a bundle between stores.",
			"hf-stage get sha256:HEX | hf-stage put --store s3://acme/benchmarks",
			"# See what no run and no lock of yours needs, then delete it.",
			"hf-stage gc --keep ./locks",
			"hf-stage gc --keep ./locks --delete",
		},
		Command: &struct {
			Put     put     `cmd:"" default:"withargs" help:"Verify a bundle, publish it and print a receipt. This is the default."`
			Get     get     `cmd:"" help:"Write a stored bundle, or a part of one, to stdout, verifying it on the way."`
			Cat     cat     `cmd:"" help:"Write one file of a stored bundle to stdout."`
			Resolve resolve `cmd:"" help:"Print the lock of the stored bundle with a lock's content, or else the same lock."`
			Ls      ls      `cmd:"" help:"List the stored bundles, as a table at a terminal and else as JSON lines; or the files of one."`
			Diff    diff    `cmd:"" help:"Name the tasks that differ between two stored bundles."`
			Gc      gc      `cmd:"" help:"List the bundles that no retained lock reaches, and with --delete remove them."`
		}{},
	})
}

type storeFlag struct {
	Store string `placeholder:"STORE" help:"The store (default: $HFPIPE_STORE, or hfpipe/store in your data directory)."`
}

type getFlag struct {
	Get string `nonempty:"" placeholder:"FIELD" help:"Print one value of each JSON line, raw. Dots go deeper."`
}

// print writes v as a line of JSON, or the field of it that --get names.
func (f getFlag) print(env *cli.Env, v any) error {
	line, err := canonical.MarshalLine(v)
	if err == nil && f.Get != "" {
		line, err = jsonfield.Pick(line, f.Get)
	}
	if err != nil {
		return err
	}
	return env.Print(line)
}

// printEach is print for the lines of a list, in which one that leaves the field out gives an empty line.
func (f getFlag) printEach(env *cli.Env, v any) error {
	err := f.print(env, v)
	if fault.CodeOf(err) == "no_such_field" {
		return env.Print([]byte("\n"))
	}
	return err
}

// forPerson reports whether a table is wanted in place of JSON.
func (f getFlag) forPerson(env *cli.Env) bool { return f.Get == "" && cli.IsTerminal(env.Stdout) }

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
