package main

import (
	"bytes"
	"context"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const maxBatchBytes = 256 << 20

type contextCommand struct {
	Results string `arg:"" optional:"" help:"A Harbor job directory, a fetched run, a summary, or a context to check and print."`
	reading
	Mode        *string `enum:"diagnostic,promotion-eligible" placeholder:"MODE" help:"diagnostic or promotion-eligible (default: eligible only if hfpipe pinned the source)."`
	CandidateID string  `nonempty:"" placeholder:"ID" help:"The product that the agent is a version of."`
	Stack       string  `nonempty:"" placeholder:"FILE" help:"Components and a judge of your own, laid over those that the files give."`

	Historical       string `nonempty:"" and:"historical" placeholder:"BATCH" help:"Make a Historical context for this frozen batch, one record on each line."`
	BatchID          string `nonempty:"" and:"historical" placeholder:"ID" help:"The batch's name."`
	GenerationSource string `nonempty:"" and:"historical" placeholder:"KIND" help:"Where its records came from."`
	RedactionPolicy  string `nonempty:"" and:"historical" placeholder:"NAME" help:"How they were redacted."`
}

// context returns the context of a folder or a summary, or reads one from a file.
func (r *reading) context(ctx context.Context, env *cli.Env, operand string) (*identity.Context, error) {
	if isFolder(operand) {
		s, err := r.summary(ctx, env, operand)
		if err != nil {
			return nil, err
		}
		return &s.Context, nil
	}
	if r.Cell != "" || r.Context != "" || r.Contract != "" {
		return nil, fault.Usage("--cell, --context and --contract need the folder of the trials")
	}
	return cli.Load(env, operand, "a summary or a context", evidence.MaxSummaryBytes, func(data []byte, name string) (*identity.Context, error) {
		if !evidence.Resembles(data) {
			return identity.ParseContext(data, name)
		}
		s, err := evidence.Parse(data, name)
		if err != nil {
			return nil, err
		}
		return &s.Context, nil
	})
}

func (c *contextCommand) Run(ctx context.Context, env *cli.Env) error {
	terms, err := c.context(ctx, env, c.Results)
	if err != nil {
		return err
	}
	if (terms.IsHistorical() || c.Historical != "") && (c.Mode != nil && *c.Mode == identity.PromotionEligible || c.CandidateID != "") {
		return fault.Usage("a Historical context has no candidate, and can never promote")
	}
	if c.Mode != nil {
		terms.Mode = *c.Mode
	}
	if c.CandidateID != "" {
		terms.Candidate.ID = evidence.Label(c.redactor(), c.CandidateID)
	}
	if c.Stack != "" {
		adopt := func(data []byte, name string) (*identity.Context, error) { return terms, terms.Adopt(data, name) }
		if _, err := loadClean(env, &c.reading, c.Stack, "a stack", maxTypedBytes, adopt); err != nil {
			return err
		}
	}
	if c.Historical != "" {
		if err := c.observe(env, terms); err != nil {
			return err
		}
	}
	terms.Seal()
	if err := terms.Validate().Err("context_invalid", ""); err != nil {
		return err
	}
	return env.PrintJSON(terms)
}

func (c *contextCommand) observe(env *cli.Env, terms *identity.Context) error {
	data, err := env.ReadFile(c.Historical, "a batch", maxBatchBytes)
	label := func(s string) string { return evidence.Label(c.redactor(), s) }
	batch := identity.Target{BatchID: label(c.BatchID), Digest: canonical.Digest(data)}
	for line := range bytes.Lines(data) {
		if len(bytes.TrimSpace(line)) > 0 {
			batch.RecordCount++
		}
	}
	terms.Observe(batch, identity.GenerationSource{Kind: label(c.GenerationSource), RedactionPolicy: label(c.RedactionPolicy)})
	return err
}

type baselinesCommand struct {
	Results string   `arg:"" help:"The run to find baselines for: a folder, a summary or a context."`
	Places  []string `arg:"" name:"place" optional:"" sep:"none" help:"Summaries, or folders to search for them (default: the working directory)."`
	Vary    string   `enum:"candidate,agent,model" default:"candidate" placeholder:"WHAT" help:"What is to differ, as for hf-gate: candidate (the default), agent or model."`
	reading
}

func (c *baselinesCommand) Run(ctx context.Context, env *cli.Env) error {
	terms, err := c.context(ctx, env, c.Results)
	if err != nil {
		return err
	}
	if len(c.Places) == 0 {
		c.Places = []string{"."}
	}
	found, err := collect.Baselines(ctx, terms, identity.Vary(c.Vary), c.Places, env.Warn)
	if err == nil && len(found) == 0 {
		env.Note("no_baseline", "no summary has the same context and mode, and another %s", c.Vary)
	}
	found, omitted := evidence.Bound(found)
	if omitted > 0 {
		env.Warn(fault.Reject("more_baselines", "%d more are not listed", omitted))
	}
	for i := 0; i < len(found) && err == nil; i++ {
		err = env.PrintJSON(found[i])
	}
	return err
}
