package main

import (
	"cmp"
	"context"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/htmlpage"
	"github.com/hfpipe/hfpipe/internal/eval/render"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type printing struct {
	Format string `enum:"auto,json,brief,table,markdown,html" default:"auto" placeholder:"FORMAT" help:"json, brief (JSON of a fixed bound, without the ledger), table, markdown or html (default: table at a terminal, else json)."`
}

func (p printing) print(env *cli.Env, s *evidence.Summary) error {
	switch format := render.Choose(p.Format, cli.IsTerminal(env.Stdout)); format {
	case render.JSON:
		return env.Print(s.Line())
	case "brief":
		return env.PrintJSON(s.Brief())
	case render.HTML:
		return env.Print(htmlpage.Summary(s))
	default:
		return env.Print(render.Summary(s, format))
	}
}

func (p printing) printJobs(env *cli.Env, dir string, jobs []collect.Listing) error {
	switch format := render.Choose(p.Format, cli.IsTerminal(env.Stdout)); format {
	case render.JSON, "brief":
		return printLines(env, jobs)
	case render.HTML:
		return env.Print(htmlpage.Jobs(dir, jobs))
	default:
		return env.Print(render.Jobs(jobs, format))
	}
}

func printLines(env *cli.Env, lines []collect.Listing) (err error) {
	for i := 0; i < len(lines) && err == nil; i++ {
		err = env.PrintJSON(lines[i])
	}
	return err
}

type summaryCommand struct {
	Results string `arg:"" optional:"" help:"A Harbor job directory, a folder of those, a fetched run, or a summary to check and print."`
	reading
	printing
}

func (c *summaryCommand) Run(ctx context.Context, env *cli.Env) error {
	s, err := c.summary(ctx, env, c.Results)
	if err == nil {
		return c.print(env, s)
	} else if code := fault.CodeOf(err); code != collect.NoResults && code != collect.SeveralRuns {
		return err
	}
	o, listErr := c.options(ctx, env)
	if listErr != nil {
		return listErr
	}
	jobs, listErr := collect.ListJobs(ctx, c.Results, o)
	if len(jobs) == 0 {
		return cmp.Or(listErr, err)
	}
	return c.printJobs(env, c.Results, jobs)
}

type mergeCommand struct {
	Summaries []string `arg:"" name:"summary" sep:"none" help:"Summaries that share one context."`
	printing
}

func (c *mergeCommand) Run(_ context.Context, env *cli.Env) error {
	parts, errs := make([]*evidence.Summary, len(c.Summaries)), make([]error, len(c.Summaries))
	for i, operand := range c.Summaries {
		parts[i], errs[i] = loadSummary(env, operand)
	}
	if err := env.ReportAll(errs...); err != nil {
		return err
	}
	whole, err := evidence.Merge(parts...)
	if err != nil {
		return err
	}
	return c.print(env, whole)
}

type showCommand struct {
	Ref     string `arg:"" help:"A ref from a summary: {\"kind\":\"trial\",\"job\":…,\"trial\":…}."`
	Results string `arg:"" optional:"" help:"A Harbor job directory, a fetched run, or a summary."`
	reading
}

func (c *showCommand) Run(ctx context.Context, env *cli.Env) error {
	ref, err := evidence.ParseRef([]byte(c.Ref))
	if err != nil {
		return err
	}
	record, err := c.resolve(ctx, env, ref)
	if err != nil {
		return err
	}
	return env.PrintJSON(record)
}

func (c *showCommand) resolve(ctx context.Context, env *cli.Env, ref evidence.Ref) (*evidence.Record, error) {
	if !isFolder(c.Results) {
		s, err := c.summary(ctx, env, c.Results)
		if err != nil {
			return nil, err
		}
		return s.Resolve(ref)
	}
	o, err := c.options(ctx, env)
	if err != nil {
		return nil, err
	}
	return collect.Show(ctx, collect.FolderOf(c.Results), ref, o)
}
