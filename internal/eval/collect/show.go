package collect

import (
	"context"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/text/redact"
)

// outputWindow is how much of the end of a verifier's output is redacted for the far shorter end that is shown.
const outputWindow = 1 << 20

// Show resolves a ref in the results below dir. The ref is only ever compared with the names that are found there.
func Show(ctx context.Context, dir string, ref evidence.Ref, o Options) (*evidence.Record, error) {
	cells, err := findCells(dir, o)
	if err != nil {
		return nil, err
	}
	isJob := func(dir string) bool { return evidence.Label(o.Redactor, nameOf(dir)) == ref.Job }
	cells = slices.DeleteFunc(cells, func(c *cell) bool { return !slices.ContainsFunc(c.dirs, isJob) })
	if len(cells) == 0 {
		return nil, evidence.NotFound(evidence.KindJob)
	}
	c := cells[0] // the agents of one job share their tasks
	c.agent = ""
	if ref.Kind == evidence.KindJob {
		s, err := c.summarize(ctx, o)
		if err != nil {
			return nil, err
		}
		return s.Resolve(ref)
	}
	for _, dir := range c.dirs {
		names, err := subfolders(dir)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(names, func(name string) bool { return evidence.Label(o.Redactor, name) == ref.Trial }); i >= 0 {
			return c.show(dir, names[i], ref, o)
		}
	}
	return nil, evidence.NotFound(evidence.KindTrial)
}

func (c *cell) show(dir, trial string, ref evidence.Ref, o Options) (*evidence.Record, error) {
	terms, contract, err := c.terms(o)
	if err != nil {
		return nil, err
	}
	job, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	defer job.Close()
	seen, err := observe(job, nameOf(dir), trial)
	if err != nil {
		return nil, err
	} else if seen == nil {
		return nil, evidence.NotFound(evidence.KindTrial)
	}
	record, err := evidence.NewAssessor(terms.Dataset, contract, o.Redactor).Assess(&seen.Observation).Resolve(ref)
	if err == nil && record.Evidence != nil && *record.Evidence == evidence.VerifierOutput {
		record.Text, err = outputTail(job, trial+"/"+evidence.VerifierOutput.ArtifactRef, o.Redactor)
	}
	return record, err
}

func outputTail(job folder, name string, r *redact.Redactor) (string, error) {
	data, err := job.tail(name, outputWindow)
	const noteRoom = 40
	return redact.Last(evidence.Text(r, string(data)), 0, evidence.MaxText-noteRoom), err
}
