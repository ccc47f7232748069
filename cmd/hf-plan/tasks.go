package main

import (
	"cmp"
	"context"
	"os"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/bundleio"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/planning/planreport"
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/sys/usercache"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type tasksCommand struct {
	Source        string       `arg:"" optional:"" name:"dir|bundle" help:"The parent of the task directories, a bundle directory, or a bundle stream."`
	AllowEmpty    bool         `help:"Do not warn of a source without tasks. Planning refuses it, and says why."`
	HarborVersion string       `nonempty:"" placeholder:"RELEASE" help:"Read the tasks as that release of Harbor does (default: 0.26.0)."`
	NoCache       bool         `help:"Read every task of a bundle, also those that were seen before."`
	Report        reportOutput `embed:""`
}

func (c *tasksCommand) Run(ctx context.Context, env *cli.Env) error {
	release, err := catalog.ParseRelease(cmp.Or(c.HarborVersion, string(catalog.Default)))
	if err != nil {
		return fault.Usage("--harbor-version: %w", err)
	}
	scanner := newScanner(string(release))
	if c.NoCache {
		scanner.CacheDir = ""
	}
	tasks, _, err := scan(ctx, env, c.Source, scanner)
	if err != nil {
		return err
	}
	if empty := tasks.Empty(); empty != nil && !c.AllowEmpty {
		empty.Message = "the source " + empty.Message
		env.Warn(empty.Fault())
	}
	if c.Report.wantsReport(env) {
		return env.Print(tasks.Report())
	}
	return c.Report.Output.print(env, tasks)
}

// newScanner reads tasks as a release of Harbor does, and remembers those of a bundle.
func newScanner(release string) harbor.Scanner {
	return harbor.Scanner{Release: catalog.Release(release), CacheDir: usercache.Dir()}
}

// scan reads the tasks of a directory or a bundle, and returns a bundle's entries too.
func scan(ctx context.Context, env *cli.Env, operand string, scanner harbor.Scanner) (*planreport.Tasks, []bundle.Entry, error) {
	exists := func(name string) bool {
		_, err := os.Lstat(operand + "/" + name)
		return err == nil
	}
	if !cli.IsStdin(operand) && exists(".") && (!exists(bundle.ManifestName) || !exists(bundle.PayloadName)) {
		dataset, err := scanner.Dir(ctx, operand)
		if err != nil {
			return nil, nil, err
		}
		return planreport.NewTasks(dataset, nil), nil, nil
	}
	r, err := bundleio.Open(env, operand)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	dataset, err := scanner.Bundle(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	return planreport.NewTasks(dataset, &r.Manifest.Summary), r.Manifest.Entries, nil
}
