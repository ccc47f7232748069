package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/planning/inputdir"
	"github.com/hfpipe/hfpipe/internal/planning/planreport"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// inputs are what a run is planned from.
type inputs struct {
	SourceLock    string   `nonempty:"" placeholder:"FILE" help:"The source lock. Only a directory source cannot do without it."`
	Tasks         string   `nonempty:"" placeholder:"FILE" help:"The output of hf-plan tasks. Without it the manifest's task_digests are trusted."`
	From          string   `nonempty:"" placeholder:"DIR|BUNDLE" help:"Read the tasks from the locked bundle or the Git checkout, in place of --tasks."`
	AgentLock     []string `sep:"none" placeholder:"ID=FILE" help:"The source lock of an agent's folder."`
	Reuse         string   `nonempty:"" placeholder:"FILE" help:"The output of hf-launch reusable. Each trial with an equal key is carried over, and does not run."`
	Jobs          int      `default:"1" placeholder:"N" help:"Spread the trials over N Jobs."`
	BundleSummary string   `nonempty:"" placeholder:"FILE" help:"The summary of the locked bundle, for its sizes. Tasks that were read from a bundle carry it."`
	Stored        bool     `help:"Record that the stored bundle was inspected."`
	Approved      string   `nonempty:"" placeholder:"FILE" help:"Fail unless the source lock and the plan are those of this plan.json, and name what changed."`
	Rerun         string   `nonempty:"" placeholder:"LABEL" help:"Give the same plan a new run id."`
	RunID         string   `nonempty:"" placeholder:"ID" help:"Use this run id, not the one that follows from the plan."`
	LoadOnly      bool     `help:"Plan a run whose Jobs stop before Harbor starts."`
}

type target struct {
	Target string `nonempty:"" default:"local" placeholder:"TARGET" help:"local (the default), hf, slurm or ssh://HOST. It decides the default environment, the secrets and the mounts."`
}

// checkStdin refuses a second use of stdin.
func (in *inputs) checkStdin(operand string) error {
	readers := 0
	for _, name := range []string{cmp.Or(operand, "-"), in.SourceLock, in.Tasks, in.From, in.Reuse, in.BundleSummary, in.Approved} {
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
	data, err := readJSONText(env, flag, what)
	if err != nil {
		return nil, err
	}
	return parse(cli.InputName(flag), data)
}

// readJSONText reads JSON objects, which may be many. Of input that starts with anything else, and may have no end, it returns only the start.
func readJSONText(env *cli.Env, operand, what string) ([]byte, error) {
	const mark, headBytes = "\uFEFF", 64
	var input io.Reader
	var err error
	if cli.IsStdin(operand) {
		input, err = env.Stdin(what)
	} else if file, openErr := os.Open(operand); openErr == nil {
		defer file.Close()
		input = file
	} else {
		return env.ReadFile(operand, what, 0) // for its message
	}
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(input)
	head, _ := buffered.Peek(headBytes) // the full read reports any error
	if head = bytes.TrimLeft(head, mark+" \t\r\n"); len(head) > 0 && head[0] != '{' {
		return head, nil
	}
	data, err := io.ReadAll(io.LimitReader(buffered, inputdir.MaxLockBytes)) // what is cut off there does not parse
	if err != nil {
		return nil, fault.Reject("not_found", "cannot read %s: %w", what, err).At(cli.InputName(operand))
	}
	return bytes.TrimPrefix(data, []byte(mark)), nil
}

func parseSummary(name string, data []byte) (*bundle.Summary, error) {
	var summary bundle.Summary
	if err := json.Unmarshal(data, &summary); err != nil || !canonical.IsDigest(summary.ContentDigest) {
		return nil, fault.Reject("summary_invalid", "not a bundle summary").At(name).WithHint("hf-bundle --emit summary writes one")
	}
	return &summary, nil
}

func (in *inputs) read(ctx context.Context, env *cli.Env, operand string) (r planreport.Request, err error) {
	r.Stored, r.Options = in.Stored, plan.Options{Rerun: in.Rerun, RunID: in.RunID, LoadOnly: in.LoadOnly, Jobs: in.Jobs}
	switch {
	case in.Jobs < 1:
		return r, fault.Usage("--jobs takes a number from 1 to %d", plan.MaxJobs)
	case in.From != "" && in.Tasks != "":
		return r, fault.Usage("--from and --tasks both give the tasks, so only one can be used")
	}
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
	if r.Options.AgentLocks, err = in.agentLocks(env); err != nil {
		return r, err
	}
	if in.From != "" {
		r.Tasks, r.Entries, err = scan(ctx, env, in.From, newScanner(r.Manifest.Execution.HarborVersion))
	} else {
		r.Tasks, err = readJSON(env, in.Tasks, "a list of tasks", planreport.ParseTasks)
	}
	if err != nil {
		return r, err
	}
	if offered, err := readJSON(env, in.Reuse, "a list of reusable trials", planreport.ParseReusable); err != nil {
		return r, err
	} else if offered != nil {
		r.Options.Reuse = *offered
	}
	r.Summary, err = readJSON(env, in.BundleSummary, "a bundle summary", parseSummary)
	return r, err
}

func (in *inputs) agentLocks(env *cli.Env) (map[string]source.Lock, error) {
	locks := map[string]source.Lock{}
	for _, pair := range in.AgentLock {
		id, file, _ := strings.Cut(pair, "=")
		if cli.IsStdin(file) {
			return nil, fault.Usage("--agent-lock takes ID=FILE")
		}
		lock, err := env.ReadLock(file)
		if err != nil {
			return nil, err
		}
		locks[id] = lock
	}
	return locks, nil
}

// plan plans the run, holds it against the approved plan, and reports its warnings, unless they refuse what it is planned for.
func (in *inputs) plan(ctx context.Context, env *cli.Env, operand, target string, purpose planreport.Purpose) (*planreport.Plan, *plan.Run, error) {
	if err := in.checkStdin(operand); err != nil {
		return nil, nil, err
	}
	request, err := in.read(ctx, env, operand)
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
	if err == nil {
		err = p.Refusal(purpose)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, warning := range planreport.Condense(p.Warnings) {
		env.Warn(warning.Fault())
	}
	return p, run, nil
}
