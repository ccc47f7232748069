// Command hf-evidence turns Harbor's output into typed, bounded, redacted evidence.
package main

import (
	"runtime/debug"

	"github.com/hfpipe/hfpipe/internal/cli"
)

type command struct {
	Summary   summaryCommand   `cmd:"" default:"withargs" help:"Assess the trials of a job or a run, or list a folder of jobs (the default)."`
	Compare   compareCommand   `cmd:"" help:"Give the difference between two runs, and the tasks that flipped."`
	Merge     mergeCommand     `cmd:"" help:"Join the summaries of the parts of one run."`
	Context   contextCommand   `cmd:"" help:"Print what was evaluated and how, or check such a context."`
	Baselines baselinesCommand `cmd:"" help:"Find the runs that a run can be compared with."`
	Show      showCommand      `cmd:"" help:"Follow a ref to a job, trial, criterion or piece of evidence."`
}

func main() {
	debug.SetGCPercent(50) // a ledger stays in memory, and by default the heap grows to twice what is live
	cli.Main(cli.Program{
		Name:    "hf-evidence",
		Summary: "Turn Harbor's output into evidence that can be compared and gated.",
		Details: `RESULTS is a Harbor job directory, the folder that hf-run fetch wrote, or a summary (default: stdin).
Only valid trials enter a mean, and an invalid score is null, never 0. Invalid trials do not change the exit code: hf-gate judges them.`,
		Examples: []string{
			"hf-evidence results > summary.json",
			"hf-evidence jobs/2026-08-01__10-00-00 --format markdown",
			"hf-evidence jobs",
			"hf-evidence compare jobs/before jobs/after --format html > comparison.html",
			"hf-evidence baselines summary.json archive",
			`hf-evidence show "$(jq -c '.trials[0].criteria[0].ref' summary.json)" results`,
			"hf-evidence context jobs/nightly --mode promotion-eligible > context.json",
		},
		Command: new(command),
	})
}
