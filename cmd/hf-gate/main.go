// Command hf-gate decides whether a candidate may replace its baseline.
package main

import (
	"context"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/gate"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/eval/render"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// exitRejected sets a decision against the candidate apart from input that could not be judged.
const exitRejected = 4

type command struct {
	Policy    string `required:"" nonempty:"" placeholder:"FILE" help:"What the candidate must show."`
	Vary      string `enum:"candidate,agent,model" default:"candidate" placeholder:"WHAT" help:"What differs between the runs: candidate (two versions of one agent id; the default), agent (two agents) or model."`
	Format    string `enum:"auto,json,table,markdown" default:"auto" placeholder:"FORMAT" help:"json, table or markdown (default: table at a terminal, else json)."`
	Baseline  string `arg:"" help:"The baseline's summary."`
	Candidate string `arg:"" optional:"" help:"The candidate's summary (default: stdin)."`
}

func (c *command) Run(_ context.Context, env *cli.Env) error {
	if in := cli.IsStdin; in(c.Baseline) && in(c.Candidate) || in(c.Policy) && (in(c.Baseline) || in(c.Candidate)) {
		return fault.Usage("only one input can be stdin")
	}
	policy, policyErr := cli.Load(env, c.Policy, "a policy", gate.MaxPolicyBytes, gate.ParsePolicy)
	baseline, baselineErr := cli.Load(env, c.Baseline, "a summary", evidence.MaxSummaryBytes, evidence.Decode)
	candidate, candidateErr := cli.Load(env, c.Candidate, "a summary", evidence.MaxSummaryBytes, evidence.Decode)
	if err := env.ReportAll(policyErr, baselineErr, candidateErr); err != nil {
		return err
	}
	report := gate.Decide(policy, baseline, candidate, identity.Vary(c.Vary))
	var err error
	if format := render.Choose(c.Format, cli.IsTerminal(env.Stdout)); format == render.JSON {
		err = env.PrintJSON(report)
	} else {
		err = env.Print(render.Report(report, format))
	}
	if err == nil && report.Decision != gate.Promote {
		return cli.ExitCode(exitRejected)
	}
	return err
}

func main() {
	cli.Main(cli.Program{
		Name:    "hf-gate",
		Summary: "Decide from two summaries and a policy whether a candidate may replace its baseline.",
		Details: `The report gives every reason at once. Exit 0 is PROMOTE, 4 is REJECT, and 1 means that an input could not be judged.
The same inputs always give the same bytes. hf-gate deploys nothing: it cannot open a connection or start a process.`,
		Examples: []string{
			"hf-gate --policy policy.json old/summary.json new/summary.json",
			"hf-evidence new | hf-gate --policy policy.json --format markdown old/summary.json > comment.md",
			"hf-gate --policy policy.json --vary model results/summaries/small.json results/summaries/large.json",
		},
		Command: new(command),
	})
}
