package main

import (
	"github.com/alecthomas/kong"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/planning/harborflags"
)

// runGrammar is the command line of scripts/hf-run. Its help, man page and completions all come from here.
type runGrammar struct {
	Init     runInit     `cmd:"" help:"Print the manifest that Harbor's flags or a Harbor job config make."`
	Validate runValidate `cmd:"" help:"Check a run manifest, and print its source type."`
	Plan     runPlan     `cmd:"" help:"Resolve the source and print the plan. It creates nothing."`
	Doctor   runDoctor   `cmd:"" help:"Say whether a local or SSH machine can run a manifest, and how to mend what it lacks."`
	Submit   runSubmit   `cmd:"" help:"Stage the source and start the run's Jobs, or adopt those that exist."`
	runCommands
}

type runInit struct {
	Manifest string            `arg:"" optional:"" help:"A manifest for -i, -x and -l to narrow."`
	Harbor   harborflags.Flags `embed:"" group:"Harbor's flags, in place of a manifest"`
}

type runPlace struct {
	Target string `nonempty:"" placeholder:"TARGET" help:"local, hf, slurm or ssh://HOST (default: hf for a Bucket, else local)."`
	Store  string `nonempty:"" placeholder:"STORE" help:"A directory, hf://buckets/NAMESPACE/NAME, s3://BUCKET/PREFIX or ssh://HOST/PATH (default: $HFPIPE_STORE)."`
	Mirror string `nonempty:"" placeholder:"URL" help:"Stand-in for https://github.com."`
	Get    string `nonempty:"" placeholder:"FIELD" help:"Print one raw value of the report, such as run_id."`
}

type runValidate struct {
	Manifest string `arg:"" help:"The run manifest."`
	runPlace
}

// runSource is what the commands that resolve a source share.
type runSource struct {
	Manifest string `arg:"" optional:"" help:"The run manifest. Without one, Harbor's flags make it."`
	runPlace
	NoCache bool              `help:"Read every file, and neither use nor update the cache."`
	Harbor  harborflags.Flags `embed:"" group:"Harbor's flags, in place of a manifest"`
}

// planFlags go to hf-plan under the same names.
type planFlags struct {
	LoadOnly bool   `help:"Stop each Job once its source is loaded and checked. Needs no secret and no Harbor."`
	Rerun    string `nonempty:"" placeholder:"LABEL" help:"Make a new run of the same plan, where a plain submit would adopt the old one."`
	RunID    string `nonempty:"" placeholder:"ID" help:"Choose the run's id, which otherwise follows from the plan."`
	Jobs     *int   `placeholder:"N" help:"Spread the trials over N Jobs, each of which loads only its tasks."`
}

type runPlan struct {
	runSource
	Plan     string    `nonempty:"" placeholder:"FILE" help:"Fail unless the source and the plan are those of this output of hf-run plan."`
	Reuse    []string  `sep:"none" placeholder:"RUN_ID" help:"Carry over each finished trial of that run whose key is equal. Repeatable."`
	Planning planFlags `embed:""`
}

type runDoctor struct {
	runSource
	kong.Plugins
}

type runSubmit struct {
	runPlan
	Start startOptions `embed:""`
	kong.Plugins
}

// hfRun is the hidden command to which the script hands its arguments.
type hfRun struct {
	Bash   string   `arg:""`
	Script string   `arg:""`
	Args   []string `arg:"" optional:"" sep:"none"`
}

func (c *hfRun) Run() error {
	var grammar runGrammar
	grammar.Submit.Plugins, grammar.Doctor.Plugins = targetFlags(), targetFlags()
	cli.MainWith(cli.Program{
		Name:    "hf-run",
		Summary: "Take a run manifest, or the flags of harbor run, to a running Job, and look after the run.",
		Details: "A Job's secret NAME comes from $HARBOR_HF_JOB_NAME, and HF_TOKEN from $HARBOR_HF_JOB_TOKEN. " +
			"With --secret NAME it comes from $NAME. No other variable and no login is forwarded. Output is JSON, or a short report at a terminal.",
		Examples: []string{
			"hf-run submit -p ./tasks -a claude-code -m anthropic/claude-sonnet-4-6 --secret ANTHROPIC_API_KEY --wait",
			"hf-run submit -p ./tasks -a terminus-2 -m openai/qwen3 --base-url http://localhost:8000/v1 --target ssh://gpu-box",
			"hf-run submit run.yaml -i hello --wait --min-reward 1",
			"hf-run fetch latest results",
			"# After an edit, pay only for the trials that it changed.",
			"hf-run submit run.yaml --reuse latest",
			"# Launch only what was approved.",
			"hf-run plan run.yaml --target hf > plan.json",
			"hf-run submit run.yaml --target hf --plan plan.json",
		},
		Command: &grammar,
	}, c.Args, script{c.Bash, c.Script})
	return nil
}
