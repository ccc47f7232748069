package main

import (
	"context"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/gate"
	"github.com/hfpipe/hfpipe/internal/eval/htmlpage"
	"github.com/hfpipe/hfpipe/internal/eval/render"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type compareCommand struct {
	Baseline  string   `arg:"" help:"A Harbor job directory, a fetched run, or a summary."`
	Candidate string   `arg:"" optional:"" help:"The same of the other run (default: stdin)."`
	Metric    string   `nonempty:"" placeholder:"NAME" help:"The metric to compare (default: the baseline's primary one)."`
	Cell      []string `sep:"none" placeholder:"NAME" help:"The matrix cell or agent to read, where there are several. Give it twice for one on each side."`
	Contract  string   `nonempty:"" placeholder:"FILE" help:"The metrics and the rules of validity, for the sides that are folders."`
	SecretEnv []string `sep:"none" placeholder:"NAME" help:"Also mask this variable's value. Those with secret-like names always are."`
	Format    string   `enum:"auto,json,table,markdown,html" default:"auto" placeholder:"FORMAT" help:"json, table, markdown or html (default: table at a terminal, else json)."`
}

func (c *compareCommand) Run(ctx context.Context, env *cli.Env) error {
	if cli.IsStdin(c.Baseline) && cli.IsStdin(c.Candidate) {
		return fault.Usage("only one input can be stdin")
	}
	cells, err := collect.CellsOfTwo(c.Cell)
	if err != nil {
		return err
	}
	var sides [2]*evidence.Summary
	var errs [2]error
	for i, operand := range []string{c.Baseline, c.Candidate} {
		r := reading{SecretEnv: c.SecretEnv}
		if isFolder(operand) {
			r.Cell, r.Contract = cells[i], c.Contract
		}
		sides[i], errs[i] = r.summary(ctx, env, operand)
	}
	if err := env.ReportAll(errs[:]...); err != nil {
		return err
	}
	if c.Metric != "" && sides[0].Metrics[c.Metric] == nil && sides[1].Metrics[c.Metric] == nil {
		return fault.Usage("neither run has a valid score for %s", fault.Quote(c.Metric)).WithHint("hf-evidence RESULTS lists the metrics")
	}
	comparison := gate.Compare(sides[0], sides[1], c.Metric)
	switch format := render.Choose(c.Format, cli.IsTerminal(env.Stdout)); format {
	case render.JSON:
		return env.PrintJSON(comparison)
	case render.HTML:
		return env.Print(htmlpage.Comparison(comparison, sides[0], sides[1]))
	default:
		return env.Print(render.Comparison(comparison, format))
	}
}
