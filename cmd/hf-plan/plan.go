package main

import (
	"context"
	"os"
	"reflect"

	"github.com/google/renameio/v2"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/planning/inputdir"
	"github.com/hfpipe/hfpipe/internal/planning/planreport"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

type planCommand struct {
	Manifest string       `arg:"" optional:"" help:"The run manifest."`
	Inputs   inputs       `embed:""`
	Where    target       `embed:""`
	Report   reportOutput `embed:""`
}

func (c *planCommand) Run(ctx context.Context, env *cli.Env) error {
	p, _, err := c.Inputs.plan(ctx, env, c.Manifest, c.Where.Target, planreport.Planning)
	if err != nil {
		return err
	}
	return c.Report.printPlan(env, p)
}

// packed is what pack and check print.
type packed struct {
	planreport.Identity
	InputDigest string `json:"input_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	// AgentBundles has a line for each agent with a folder: its id, the variable of its volume, and its content digest.
	AgentBundles []string `json:"agent_bundles"`
	// OnlyTasks are the children of the source that the Job of --wave must load. It is empty if that is all of them.
	OnlyTasks []string `json:"only_tasks"`
}

func newPacked(run *plan.Run, inputDigest string) packed {
	p := packed{planreport.Identify(run.Lock), inputDigest, []string{}, []string{}}
	for _, code := range run.Lock.Agents {
		p.AgentBundles = append(p.AgentBundles, code.Agent+" "+code.Variable+" "+code.Source.ContentDigest)
	}
	return p
}

type packCommand struct {
	Manifest string `arg:"" optional:"" help:"The run manifest."`
	Dir      string `name:"output" short:"o" required:"" nonempty:"" placeholder:"DIR" help:"Where to write it: absent, empty, or holding this very package."`
	Requests string `nonempty:"" placeholder:"FILE" help:"Also write the Job requests there, and refuse a run whose trials are known to fail."`
	DryRun   bool   `help:"Only warn of trials that are known to fail."`
	Inputs   inputs `embed:""`
	Where    target `embed:""`
	Output   output `embed:""`
}

func (c *packCommand) Run(ctx context.Context, env *cli.Env) error {
	if err := jsonfield.Check[packed](c.Output.Get); err != nil {
		return err
	}
	purpose := planreport.Planning
	if c.DryRun {
		purpose = planreport.Trying
	} else if c.Requests != "" {
		purpose = planreport.Launching
	}
	p, run, err := c.Inputs.plan(ctx, env, c.Manifest, c.Where.Target, purpose)
	if err != nil {
		return err
	}
	files := run.Pack()
	requests, err := c.requests(run)
	if err == nil {
		err = inputdir.Write(c.Dir, files)
	}
	if err == nil && c.Requests != "" {
		err = renameio.WriteFile(c.Requests, requests, 0o644)
	}
	if err != nil {
		return err
	}
	for _, line := range p.ReuseLines() {
		env.Note("reuse", "%s", line)
	}
	return c.Output.print(env, newPacked(run, files.Digest()))
}

func (c *packCommand) requests(run *plan.Run) (lines []byte, err error) {
	if c.Requests == "" {
		return nil, nil
	}
	jobs, err := run.Jobs(c.Where.Target)
	for _, job := range jobs {
		line, _ := canonical.MarshalLine(job) // strings and integers always encode
		lines = append(lines, line...)
	}
	return lines, err
}

type checkCommand struct {
	Dir         string `arg:"" help:"The input package."`
	InputDigest string `nonempty:"" placeholder:"DIGEST" help:"The digest that pack printed. Without it, a package that was rewritten as a whole passes."`
	Wave        string `placeholder:"ID" help:"The wave or part whose tasks only_tasks lists."`
	Bundle      string `placeholder:"BUNDLE" help:"The locked bundle. only_tasks then also serves a run of a small share of it, and keeps what is no task."`
	Output      output `embed:""`
}

func (c *checkCommand) Run(_ context.Context, env *cli.Env) error {
	if c.InputDigest == "" {
		env.Warn(fault.Reject("no_input_digest", "without --input-digest this shows only that the package agrees with itself"))
	} else if !canonical.IsDigest(c.InputDigest) {
		return fault.Usage("--input-digest takes sha256: and 64 lower-case hex digits")
	}
	run, err := inputdir.Check(c.Dir, c.InputDigest)
	if err == nil && c.Wave != "" {
		_, err = run.Work(c.Wave)
	}
	if err != nil {
		return err
	}
	checked := newPacked(run, run.InputDigest())
	checked.OnlyTasks = pathsToLoad(run, c.Wave, c.Bundle)
	return c.Output.print(env, checked)
}

type jobCommand struct {
	Operand string `arg:"" optional:"" name:"dir|manifest" help:"An input package, or a manifest with the flags of plan."`
	Inputs  inputs `embed:""`
	Where   target `embed:""`
	Output  output `embed:""`
}

func (c *jobCommand) Run(ctx context.Context, env *cli.Env) error {
	run, err := c.load(ctx, env)
	if err != nil {
		return err
	}
	jobs, err := run.Jobs(c.Where.Target)
	if err != nil {
		return err
	}
	lines := make([]any, len(jobs))
	for i, job := range jobs {
		lines[i] = job
	}
	return c.Output.print(env, lines...)
}

func (c *jobCommand) load(ctx context.Context, env *cli.Env) (*plan.Run, error) {
	if info, err := os.Stat(c.Operand); err != nil || !info.IsDir() || cli.IsStdin(c.Operand) {
		_, run, err := c.Inputs.plan(ctx, env, c.Operand, c.Where.Target, planreport.Planning)
		return run, err
	}
	run, err := inputdir.Check(c.Operand, "")
	if err == nil && !reflect.DeepEqual(c.Inputs, inputs{Jobs: 1, LoadOnly: c.Inputs.LoadOnly && run.Lock.LoadOnly}) {
		return nil, fault.Usage("an input package is already planned, so only --target and --get apply to it").WithHint("give the other flags to hf-plan pack")
	}
	return run, err
}
