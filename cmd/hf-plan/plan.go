package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/planning/inputdir"
	"github.com/hfpipe/hfpipe/internal/planning/planreport"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// inputs are what a run is planned from.
type inputs struct {
	SourceLock    string `nonempty:"" placeholder:"FILE" help:"The source lock. Only a directory source cannot do without it."`
	Tasks         string `nonempty:"" placeholder:"FILE" help:"The output of hf-plan tasks. Without it the manifest's task_digests are trusted."`
	BundleSummary string `nonempty:"" placeholder:"FILE" help:"The summary of the locked bundle, for its sizes. Tasks that were read from a bundle carry it."`
	Stored        bool   `help:"Record that the stored bundle was inspected."`
	Approved      string `nonempty:"" placeholder:"FILE" help:"Fail unless the source lock and the plan are those of this plan.json, and name what changed."`
	Rerun         string `nonempty:"" placeholder:"LABEL" help:"Give the same plan a new run id."`
	RunID         string `nonempty:"" placeholder:"ID" help:"Use this run id, not the one that follows from the plan."`
	LoadOnly      bool   `help:"Plan a run whose Jobs stop before Harbor starts."`
}

type target struct {
	Target string `nonempty:"" default:"local" placeholder:"TARGET" help:"local (the default), hf or ssh://HOST. It decides the default environment, the secrets and the mounts."`
}

// checkStdin refuses a second use of stdin.
func (in *inputs) checkStdin(operand string) error {
	readers := 0
	for _, name := range []string{cmp.Or(operand, "-"), in.SourceLock, in.Tasks, in.BundleSummary, in.Approved} {
		if name == "-" {
			readers++
		}
	}
	if readers > 1 {
		return fault.Usage("only one input can come from stdin")
	}
	return nil
}

// readJSON parses the file that a flag names, if it was given.
func readJSON[T any](env *cli.Env, flag string, what string, parse func(name string, data []byte) (*T, error)) (*T, error) {
	if flag == "" {
		return nil, nil
	}
	data, err := env.ReadFile(flag, what, inputdir.MaxLockBytes)
	if err != nil {
		return nil, err
	}
	return parse(cli.InputName(flag), bytes.TrimPrefix(data, []byte("\uFEFF")))
}

func parseSummary(name string, data []byte) (*bundle.Summary, error) {
	var summary bundle.Summary
	if err := json.Unmarshal(data, &summary); err != nil || !canonical.IsDigest(summary.ContentDigest) {
		return nil, fault.Reject("summary_invalid", "not a bundle summary").At(name).WithHint("hf-bundle --emit summary writes one")
	}
	return &summary, nil
}

func (in *inputs) read(env *cli.Env, operand string) (r planreport.Request, err error) {
	r.Stored, r.Options = in.Stored, plan.Options{Rerun: in.Rerun, RunID: in.RunID, LoadOnly: in.LoadOnly}
	if r.Manifest, err = readManifest(env, operand); err != nil {
		return r, err
	}
	if in.SourceLock != "" {
		r.Lock, err = env.ReadLock(in.SourceLock)
	} else {
		r.Lock, err = ownLock(r.Manifest)
	}
	if err != nil {
		return r, err
	}
	if r.Tasks, err = readJSON(env, in.Tasks, "a list of tasks", planreport.ParseTasks); err != nil {
		return r, err
	}
	r.Summary, err = readJSON(env, in.BundleSummary, "a bundle summary", parseSummary)
	return r, err
}

// plan plans the run, holds it against the approved plan, and reports its warnings.
func (in *inputs) plan(env *cli.Env, operand, target string) (*planreport.Plan, *plan.Run, error) {
	if err := in.checkStdin(operand); err != nil {
		return nil, nil, err
	}
	request, err := in.read(env, operand)
	if err != nil {
		return nil, nil, err
	}
	request.Target = target
	approved, err := readJSON(env, in.Approved, "a plan", planreport.ParseApproved)
	if err != nil {
		return nil, nil, err
	}
	if approved != nil {
		approved.Name(&request.Options)
	}
	p, run, err := planreport.New(request)
	if err == nil && approved != nil {
		err = approved.Compare(p)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, warning := range p.Warnings {
		env.Warn(warning.Fault())
	}
	return p, run, nil
}

type planCommand struct {
	Manifest string       `arg:"" optional:"" help:"The run manifest."`
	Inputs   inputs       `embed:""`
	Where    target       `embed:""`
	Report   reportOutput `embed:""`
}

func (c *planCommand) Run(_ context.Context, env *cli.Env) error {
	p, _, err := c.Inputs.plan(env, c.Manifest, c.Where.Target)
	if err != nil {
		return err
	}
	return c.Report.printPlan(env, p)
}

// packed is what pack and check print.
type packed struct {
	planreport.Identity
	InputDigest string `json:"input_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
}

type packCommand struct {
	Manifest string `arg:"" optional:"" help:"The run manifest."`
	Dir      string `name:"output" short:"o" required:"" nonempty:"" placeholder:"DIR" help:"Where to write it: absent, empty, or holding this very package."`
	Inputs   inputs `embed:""`
	Where    target `embed:""`
	Output   output `embed:""`
}

func (c *packCommand) Run(_ context.Context, env *cli.Env) error {
	if err := jsonfield.Check[packed](c.Output.Get); err != nil {
		return err
	}
	p, run, err := c.Inputs.plan(env, c.Manifest, c.Where.Target)
	if err != nil {
		return err
	}
	files := run.Pack()
	if err := inputdir.Write(c.Dir, files); err != nil {
		return err
	}
	return c.Output.print(env, packed{p.Identity, files.Digest()})
}

type checkCommand struct {
	Dir         string `arg:"" help:"The input package."`
	InputDigest string `nonempty:"" placeholder:"DIGEST" help:"The digest that pack printed. Without it, a package that was rewritten as a whole passes."`
	Output      output `embed:""`
}

func (c *checkCommand) Run(_ context.Context, env *cli.Env) error {
	if c.InputDigest == "" {
		env.Warn(fault.Reject("no_input_digest", "without --input-digest this shows only that the package agrees with itself"))
	} else if !canonical.IsDigest(c.InputDigest) {
		return fault.Usage("--input-digest takes sha256: and 64 lower-case hex digits")
	}
	run, err := inputdir.Check(c.Dir, c.InputDigest)
	if err != nil {
		return err
	}
	return c.Output.print(env, packed{planreport.Identify(run.Lock), run.InputDigest()})
}

type jobCommand struct {
	Operand string `arg:"" optional:"" name:"dir|manifest" help:"An input package, or a manifest with the flags of plan."`
	Inputs  inputs `embed:""`
	Where   target `embed:""`
	Output  output `embed:""`
}

func (c *jobCommand) Run(_ context.Context, env *cli.Env) error {
	run, err := c.load(env)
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

func (c *jobCommand) load(env *cli.Env) (*plan.Run, error) {
	if info, err := os.Stat(c.Operand); err != nil || !info.IsDir() || cli.IsStdin(c.Operand) {
		_, run, err := c.Inputs.plan(env, c.Operand, c.Where.Target)
		return run, err
	}
	run, err := inputdir.Check(c.Operand, "")
	if err == nil && c.Inputs != (inputs{}) && c.Inputs != (inputs{LoadOnly: run.Lock.LoadOnly}) {
		return nil, fault.Usage("an input package is already planned, so only --target and --get apply to it").WithHint("give the other flags to hf-plan pack")
	}
	return run, err
}
