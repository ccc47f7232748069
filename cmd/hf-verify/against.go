package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/bundleio"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// compare prints a line for each difference, and fails if there is one.
func (c *command) compare(ctx context.Context, env *cli.Env, m *bundle.Manifest) error {
	changes, err := c.changes(ctx, env, m)
	if err != nil || len(changes) == 0 {
		return err
	}
	out := bufio.NewWriter(env)
	for _, change := range changes {
		fmt.Fprintf(out, "%s\t%s\n", change.Change, fault.Quote(change.Path))
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return fault.Reject("tree_differs", "differs from the bundle; paths affected: %d", len(changes)).At(cli.InputName(c.Against))
}

func (c *command) changes(ctx context.Context, env *cli.Env, m *bundle.Manifest) ([]bundle.Change, error) {
	if !holdsBundle(c.Against) {
		options, err := c.Options(env)
		if err != nil {
			return nil, err
		}
		options.Progress = env.Progress("compared")
		return bundle.FromDir(c.Against, options).Diff(ctx, m)
	}
	other, err := bundleio.Open(env, c.Against)
	if err == nil {
		defer other.Close()
		err = other.Verify(ctx, bundle.ReadOptions{Shallow: c.Shallow, Progress: env.Progress("compared")})
	}
	if err != nil {
		env.Report(err)
		return nil, &fault.Error{Kind: fault.KindOf(err), Code: "against_invalid", Path: cli.InputName(c.Against), Err: errSecondBundle}
	}
	return m.Diff(other.Manifest.Entries), nil
}

var errSecondBundle = errors.New("that is about this second bundle; the first one holds")

// holdsBundle takes a directory for a bundle if it has a bundle's two files and nothing else.
func holdsBundle(operand string) bool {
	if cli.IsStdin(operand) {
		return true
	}
	if info, err := os.Stat(operand); err != nil || !info.IsDir() {
		return err == nil
	}
	if _, err := os.Stat(filepath.Join(operand, bundle.PayloadName)); err != nil {
		return false
	}
	entries, _ := os.ReadDir(operand)
	return len(entries) == 2 && entries[0].Name() == bundle.ManifestName
}
