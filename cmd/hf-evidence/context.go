package main

import (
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
	Stack       string  `nonempty:"" placeholder:"FILE" help:"Components and a judge of your own, added to what the files record."`

	Historical       string `nonempty:"" and:"historical" placeholder:"BATCH" help:"Make a Historical context for this frozen batch, one JSON object on each line."`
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
		terms.Candidate.ID = evidence.Label(nil, c.CandidateID)
	}
	if c.Stack != "" {
		if err := c.adopt(env, terms); err != nil {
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

func (c *contextCommand) adopt(env *cli.Env, terms *identity.Context) error {
	own, err := loadClean(env, c.redactor(), c.Stack, "a stack", identity.MaxTypedBytes, identity.ParseStack)
	if err != nil {
		return err
	}
	collect.DigestEntries(own, c.Stack, env.Warn)
	return terms.Adopt(own).Err("stack_invalid", cli.InputName(c.Stack))
}

func (c *contextCommand) observe(env *cli.Env, terms *identity.Context) error {
	data, err := env.ReadFile(c.Historical, "a batch", maxBatchBytes)
	if err != nil {
		return err
	}
	name := cli.InputName(c.Historical)
	records, err := collect.CountRecords(data, name, c.redactor())
	if err != nil {
		return err
	}
	if tasks := terms.Dataset.TaskCount; records != tasks {
		return fault.Reject("batch_invalid", "it has %d records, and the job has %d tasks", records, tasks).At(name).
			WithHint("a Historical job grades each record of its batch as one task")
	}
	batch := identity.Target{BatchID: evidence.Label(nil, c.BatchID), Digest: canonical.Digest(data), RecordCount: records}
	terms.Observe(batch, identity.GenerationSource{Kind: evidence.Label(nil, c.GenerationSource), RedactionPolicy: evidence.Label(nil, c.RedactionPolicy)})
	return nil
}

type baselinesCommand struct {
	Results string   `arg:"" help:"The run to find baselines for: a folder, a summary or a context."`
	Places  []string `arg:"" name:"place" optional:"" sep:"none" help:"Summaries and Harbor jobs, or folders to search for them (default: the working directory)."`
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
	o, err := c.options(ctx, env)
	if err != nil {
		return err
	}
	o.Cell, o.Context = "", nil // they describe the run, and not its baselines
	found, err := collect.Baselines(ctx, terms, identity.Vary(c.Vary), c.Places, o)
	if err != nil {
		return err
	} else if len(found) == 0 {
		env.Note("no_baseline", "no summary has the same context and mode, and another %s", c.Vary)
	}
	found, omitted := evidence.Bound(found)
	if omitted > 0 {
		env.Warn(fault.Reject("more_baselines", "%d more are not listed", omitted))
	}
	return printLines(env, found)
}
