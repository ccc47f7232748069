package evidence

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	schemaVersion = "hfpipe/evidence-summary/v1"
	// MaxSummaryBytes bounds a summary file.
	MaxSummaryBytes = 256 << 20
)

// Summary is the evidence of one candidate on one dataset.
type Summary struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/evidence-summary/v1"`
	// Cell names the matrix cell, or the agent of a job that has several.
	Cell     string            `json:"cell,omitempty"`
	Context  identity.Context  `json:"evaluation_context"`
	Contract identity.Contract `json:"evaluation_contract"`
	Totals
	FinishedAt string `json:"finished_at,omitempty" jsonschema:"format=date-time"`
	// Trials tells of the first trials in full, the invalid ones first.
	Trials        []*Trial `json:"trials"`
	OmittedTrials int      `json:"omitted_trials"`
	// Ledger has a line for every trial.
	Ledger []Entry `json:"ledger"`
	Digest string  `json:"summary_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
}

// Brief is the part of a summary whose size does not grow with the run. It can be read, but not checked or gated.
type Brief struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/evidence-brief/v1"`
	Cell          string `json:"cell,omitempty"`
	Mode          string `json:"mode"`
	ContextDigest string `json:"context_digest"`
	Totals
	InvalidTrials []*Trial `json:"invalid_trials"` // the first few
}

// Brief returns the brief of a sealed summary.
func (s *Summary) Brief() Brief {
	const few = 10
	first := slices.SortedFunc(slices.Values(s.Trials), compareTrials)[:min(few, s.Invalid, len(s.Trials))]
	return Brief{"hfpipe/evidence-brief/v1", s.Cell, s.Context.Mode, s.Context.Digest, s.Totals, append([]*Trial{}, first...)}
}

// New begins a summary. Add its trials in any order, then call [Summary.Seal].
func New(context *identity.Context, contract identity.Contract) *Summary {
	return &Summary{SchemaVersion: schemaVersion, Context: *context, Contract: contract, Ledger: []Entry{}}
}

// Add records a trial. finished is zero if its end is not known.
func (s *Summary) Add(t *Trial, finished time.Time) error {
	if len(s.Ledger) >= identity.MaxTrials {
		return errTooManyTrials()
	}
	s.Ledger = append(s.Ledger, t.entry())
	if s.Trials = append(s.Trials, t); len(s.Trials) > 2*identity.MaxListed {
		s.keepFirstTrials()
	}
	if !finished.IsZero() {
		s.FinishedAt = max(s.FinishedAt, finished.UTC().Format(time.RFC3339))
	}
	return nil
}

func errTooManyTrials() error {
	return fault.Reject("too_many_trials", "a summary holds at most %d trials", identity.MaxTrials).WithHint("split the run")
}

func (s *Summary) keepFirstTrials() {
	slices.SortFunc(s.Trials, compareTrials)
	s.Trials, _ = Bound(s.Trials)
}

// Seal computes the totals and the digest.
func (s *Summary) Seal() {
	slices.SortFunc(s.Ledger, compareEntries)
	s.keepFirstTrials()
	s.OmittedTrials = len(s.Ledger) - len(s.Trials)
	s.Totals = s.Recount()
	s.Digest = s.digest()
}

// digest does not depend on the order of the trials.
func (s *Summary) digest() string {
	sorted := *s
	sorted.Ledger = slices.SortedFunc(slices.Values(s.Ledger), compareEntries)
	sorted.Trials = slices.SortedFunc(slices.Values(s.Trials), compareTrials)
	sorted.Digest = ""
	return identity.Hash("summary/v1", sorted)
}

func compareEntries(a, b Entry) int {
	return cmp.Or(cmp.Compare(slices.Index(Statuses, a.Status), slices.Index(Statuses, b.Status)),
		strings.Compare(a.Task, b.Task), strings.Compare(a.Job, b.Job), strings.Compare(a.Trial, b.Trial))
}

func compareTrials(a, b *Trial) int {
	key := func(t *Trial) Entry { return Entry{Job: t.Ref.Job, Trial: t.Ref.Trial, Task: t.Task, Status: t.Status} }
	return compareEntries(key(a), key(b))
}

// OutcomeDigest covers the context and how each task went, and not what the trials were called or when they ran.
func (s *Summary) OutcomeDigest() string {
	outcomes := make([]string, len(s.Ledger))
	for i, e := range s.Ledger {
		e.Job, e.Trial = "", ""
		outcomes[i] = identity.Hash("outcome/v1", e)
	}
	slices.Sort(outcomes)
	return identity.Hash("outcomes/v1", []any{s.Context, s.Contract, outcomes})
}

// Merge returns the one summary of all the trials in parts, which must be sound and share their context.
func Merge(parts ...*Summary) (*Summary, error) {
	whole := New(&parts[0].Context, parts[0].Contract)
	whole.Cell = parts[0].Cell
	for _, part := range parts {
		if part.Context.FullDigest != whole.Context.FullDigest {
			return nil, fault.Reject("context_mismatch", "the parts ran in different contexts, so their trials make no one result").
				WithHint("compare evaluation_context in the summaries")
		}
		whole.Ledger = append(whole.Ledger, part.Ledger...)
		whole.Trials = append(whole.Trials, part.Trials...)
		whole.FinishedAt = max(whole.FinishedAt, part.FinishedAt)
	}
	if len(whole.Ledger) > identity.MaxTrials {
		return nil, errTooManyTrials()
	}
	if len(whole.index()) != len(whole.Ledger) {
		return nil, fault.Reject("duplicate_trial", "a trial is in more than one part").WithHint("name each summary once")
	}
	whole.Seal()
	return whole, nil
}

// index returns the ledger by the ref of each trial.
func (s *Summary) index() map[Ref]*Entry {
	index := make(map[Ref]*Entry, len(s.Ledger))
	for i := range s.Ledger {
		index[s.Ledger[i].Ref()] = &s.Ledger[i]
	}
	return index
}

// Ref returns the ref of the entry's trial.
func (e Entry) Ref() Ref { return Ref{Kind: KindTrial, Job: e.Job, Trial: e.Trial} }
