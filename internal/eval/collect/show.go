package collect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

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
	if job, isHarbors := c.trials.(*harborJob); isHarbors {
		job.key = ""
	}
	if ref.Kind != evidence.KindJob {
		return c.show(ctx, ref, o)
	}
	s, err := c.summarize(ctx, o)
	if err != nil {
		return nil, err
	}
	return s.Resolve(ref)
}

func (c *cell) show(ctx context.Context, ref evidence.Ref, o Options) (*evidence.Record, error) {
	terms, contract, err := c.terms(o)
	if err != nil {
		return nil, err
	}
	assessor := evidence.NewAssessor(terms.Dataset, contract, o.Redactor)
	var found atomic.Pointer[evidence.Record]
	err = c.trials.each(ctx, func(t *trialFiles) error {
		if evidence.Label(o.Redactor, t.Trial) != ref.Trial {
			return nil
		}
		record, err := assessor.Assess(&t.Observation).Resolve(ref)
		if err == nil && ref.Evidence == evidence.VerifierOutput.ID {
			record.Text, err = outputTail(t.parent, t.name+"/"+evidence.VerifierOutput.ArtifactRef, o.Redactor)
		}
		found.Store(record)
		return cmp.Or(err, errFound)
	})
	switch {
	case errors.Is(err, errFound):
		return found.Load(), nil
	case err == nil:
		return nil, evidence.NotFound(evidence.KindTrial)
	}
	return nil, err
}

// errFound ends the reading early.
var errFound = errors.New("found")

func outputTail(job folder, name string, r *redact.Redactor) (string, error) {
	data, err := job.tail(name, outputWindow)
	const noteRoom = 40
	return redact.Last(evidence.Text(r, string(data)), 0, evidence.MaxText-noteRoom), err
}
