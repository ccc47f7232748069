// Command hf-gate decides whether a candidate may replace its baseline.
package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/gate"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/eval/render"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// exitRejected sets a decision against the candidate apart from input that could not be judged.
const exitRejected = 4

type command struct {
	Policy    string   `required:"" nonempty:"" placeholder:"FILE" help:"What the candidate must show."`
	Vary      string   `enum:"candidate,agent,model" default:"candidate" placeholder:"WHAT" help:"What differs between the runs: candidate (two versions of one agent id; the default), agent (two agents) or model."`
	Format    string   `enum:"auto,json,table,markdown" default:"auto" placeholder:"FORMAT" help:"json, table or markdown (default: table at a terminal, else json)."`
	Vouch     bool     `help:"Let plain Harbor job directories promote, although nothing pinned their source."`
	Cell      []string `sep:"none" placeholder:"NAME" help:"The matrix cell or agent to read from a folder that has several. Give it twice for one on each side."`
	Contract  string   `nonempty:"" placeholder:"FILE" help:"The metrics and the rules of validity, for the sides that are folders."`
	Baseline  string   `arg:"" help:"The baseline's summary, Harbor job directory or fetched run."`
	Candidate string   `arg:"" optional:"" help:"The same of the candidate (default: stdin)."`
}

// load does not refuse a summary that was edited: the gate rejects it, and says so in its report.
func load(ctx context.Context, env *cli.Env, operand, cell string, o collect.Options) (*evidence.Summary, error) {
	if folder := collect.FolderOf(operand); folder != "" && !cli.IsStdin(operand) {
		o.Cell = cell
		return collect.Summarize(ctx, folder, o)
	}
	return cli.Load(env, operand, "a summary", evidence.MaxSummaryBytes, evidence.Decode)
}

func (c *command) Run(ctx context.Context, env *cli.Env) error {
	if in := cli.IsStdin; in(c.Baseline) && in(c.Candidate) || in(c.Policy) && (in(c.Baseline) || in(c.Candidate)) {
		return fault.Usage("only one input can be stdin")
	}
	cells, err := collect.CellsOfTwo(c.Cell)
	if err != nil {
		return err
	}
	o := collect.Options{Vouch: c.Vouch, Redactor: redact.FromEnviron(os.Environ()), Warn: env.Warn}
	if c.Contract != "" {
		contract, err := cli.Load(env, c.Contract, "a contract", identity.MaxTypedBytes, identity.ParseContract)
		if err != nil {
			return err
		}
		o.Contract = &contract
	}
	policy, policyErr := cli.Load(env, c.Policy, "a policy", gate.MaxPolicyBytes, gate.ParsePolicy)
	baseline, baselineErr := load(ctx, env, c.Baseline, cells[0], o)
	candidate, candidateErr := load(ctx, env, c.Candidate, cells[1], o)
	if err := env.ReportAll(policyErr, baselineErr, candidateErr); err != nil {
		return err
	}
	report := gate.Decide(policy, baseline, candidate, identity.Vary(c.Vary))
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
	debug.SetGCPercent(50) // a ledger stays in memory, and by default the heap grows to twice what is live
	cli.Main(cli.Program{
		Name:    "hf-gate",
		Summary: "Decide from two runs and a policy whether a candidate may replace its baseline.",
		Details: `The report gives every reason at once. Exit 0 is PROMOTE, 4 is REJECT, and 1 means that an input could not be judged.
The same inputs always give the same bytes. hf-gate deploys nothing: it cannot open a connection or start a process.`,
		Examples: []string{
			"hf-gate --policy policy.json old/summary.json new/summary.json",
			"hf-evidence new | hf-gate --policy policy.json --format markdown old/summary.json > comment.md",
			"hf-gate --policy policy.json --vouch jobs/before jobs/after",
			"hf-gate --policy policy.json --vary model results/summaries/small.json results/summaries/large.json",
		},
		Command: new(command),
	})
}
