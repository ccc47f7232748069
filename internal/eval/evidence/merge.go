package evidence

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Part says where some of a run's trials ran.
type Part struct {
	Name        string               `json:"name,omitempty"` // of its Job's folder
	Trials      int                  `json:"n_trials"`
	Environment identity.Environment `json:"execution_environment"`
}

// AsParts returns the parts of s, or s as the one part of the given name.
func (s *Summary) AsParts(name string) []Part {
	if len(s.Parts) > 0 {
		return s.Parts
	}
	return []Part{{name, len(s.Ledger), s.Context.Environment}}
}

// Merge returns the one summary of all the trials in parts, which must be sound.
// They must share their context, but for the machine that each ran on.
func Merge(parts ...*Summary) (*Summary, error) {
	whole := New(&parts[0].Context, parts[0].Contract)
	whole.Cell = parts[0].Cell
	for _, part := range parts {
		joined, ok := whole.Context.Environment.Join(part.Context.Environment)
		theirs := part.Context
		whole.Context.Environment, theirs.Environment = joined, joined
		whole.Context.Seal()
		if theirs.Seal(); !ok || theirs.FullDigest != whole.Context.FullDigest {
			return nil, fault.Reject("context_mismatch", "the parts ran in different contexts, so their trials make no one result").
				WithHint("compare evaluation_context in the summaries")
		}
		entries, _ := part.Entries()
		whole.Ledger = append(whole.Ledger, entries...)
		whole.Trials = append(whole.Trials, part.Trials...)
		whole.EarlierTries = append(whole.EarlierTries, part.EarlierTries...)
		whole.Flaws = append(whole.Flaws, part.Flaws...)
		whole.Parts = append(whole.Parts, part.AsParts("")...)
		whole.FinishedAt = max(whole.FinishedAt, part.FinishedAt)
	}
	if len(whole.Ledger) > identity.MaxTrials {
		return nil, errTooManyTrials()
	}
	if len(whole.index()) != len(whole.Ledger) {
		return nil, fault.Reject("duplicate_trial", "a trial is in more than one part").WithHint("name each summary once")
	}
	slices.SortFunc(whole.Parts, func(a, b Part) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Environment.Fingerprint, b.Environment.Fingerprint), cmp.Compare(a.Trials, b.Trials))
	})
	if !slices.ContainsFunc(whole.Parts, func(p Part) bool { return p.Environment.Fingerprint != whole.Context.Environment.Fingerprint }) {
		whole.Parts = nil
	}
	whole.Seal()
	// The exceptions of a part that does not list them all must stay unknown, and not read as none.
	if slices.ContainsFunc(parts, func(part *Summary) bool { return part.Figures == nil && part.OmittedTrials > 0 }) {
		whole.Figures = nil
		whole.Digest = whole.digest()
	}
	return whole, nil
}
