package evidence

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/pkg/canonical"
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
	// Figures is absent from a summary of the first release.
	Figures *Figures `json:"figures,omitempty"`
	// HarborMeans is there for a job that Harbor itself has averaged.
	HarborMeans []HarborMean `json:"harbor_means,omitempty"`
	// Flaws are what the job's own records say against it. The gate rejects it for each.
	Flaws []Flaw `json:"flaws,omitempty"`
	// Parts is there if the run was spread over machines that differ.
	Parts      []Part `json:"parts,omitempty"`
	FinishedAt string `json:"finished_at,omitempty" jsonschema:"format=date-time"`
	// Trials tells of the first trials in full, the invalid ones first.
	Trials        []*Trial `json:"trials"`
	OmittedTrials int      `json:"omitted_trials"`
	// Ledger has a line for every trial.
	Ledger []Entry `json:"ledger"`
	// EarlierTries has a line for every try that did not count.
	EarlierTries []Try  `json:"earlier_tries,omitempty"`
	Digest       string `json:"summary_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
}

// HarborMean is Harbor's own mean for one agent and dataset, beside ours.
type HarborMean struct {
	Eval   string   `json:"eval"`
	Harbor float64  `json:"harbor"`
	Ours   *float64 `json:"ours" jsonschema:"nullable"`
	// Difference says why the two differ, if they do.
	Difference string `json:"difference,omitempty"`
}

// Flaw is a reason to distrust a job as a whole, under one of the gate's codes.
type Flaw struct {
	Code    string `json:"code" jsonschema:"enum=JOB_BUNDLE_INTEGRITY_FAILED,enum=ARTIFACT_SCHEMA_INVALID,enum=ARCHITECTURE_DOCTOR_FAILED,enum=DATASET_NOT_PROMOTION_ELIGIBLE"`
	Message string `json:"message"`
}

// The codes of a flaw.
const (
	Changed           = "JOB_BUNDLE_INTEGRITY_FAILED"
	Malformed         = "ARTIFACT_SCHEMA_INVALID"
	DoctorFailed      = "ARCHITECTURE_DOCTOR_FAILED"
	IneligibleDataset = "DATASET_NOT_PROMOTION_ELIGIBLE"
)

// FlawCodes lists them.
var FlawCodes = []string{Changed, Malformed, DoctorFailed, IneligibleDataset}

// Brief is the part of a summary whose size does not grow with the run. It can be read, but not checked or gated.
type Brief struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/evidence-brief/v1"`
	Cell          string `json:"cell,omitempty"`
	Mode          string `json:"mode"`
	ContextDigest string `json:"context_digest"`
	Totals
	Figures       Figures      `json:"figures"`
	HarborMeans   []HarborMean `json:"harbor_means,omitempty"`
	Flaws         []Flaw       `json:"flaws,omitempty"`
	InvalidTrials []*Trial     `json:"invalid_trials"` // the first few
}

// Brief returns the brief of a sealed summary.
func (s *Summary) Brief() Brief {
	const few = 10
	first := slices.SortedFunc(slices.Values(s.Trials), compareTrials)[:min(few, s.Invalid, len(s.Trials))]
	return Brief{"hfpipe/evidence-brief/v1", s.Cell, s.Context.Mode, s.Context.Digest, s.Totals, s.Refigure(), s.HarborMeans, s.Flaws, append([]*Trial{}, first...)}
}

// New begins a summary. Add its trials in any order, then call [Summary.Seal].
func New(context *identity.Context, contract identity.Contract) *Summary {
	return &Summary{SchemaVersion: schemaVersion, Context: *context, Contract: contract, Figures: new(Figures), Ledger: []Entry{}}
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

// Line returns the summary as its file holds it.
func (s *Summary) Line() []byte {
	return bytes.Join(append(slices.Collect(s.pieces()), []byte("\n")), nil)
}

// Seal computes the totals and the digest.
func (s *Summary) Seal() {
	slices.SortFunc(s.Ledger, compareEntries)
	s.keepFirstTrials()
	s.OmittedTrials = len(s.Ledger) - len(s.Trials)
	slices.SortFunc(s.EarlierTries, compareTries)
	slices.SortFunc(s.Flaws, func(a, b Flaw) int { return strings.Compare(a.Code+a.Message, b.Code+b.Message) })
	s.Flaws = slices.Compact(s.Flaws)
	s.Flaws = s.Flaws[:min(len(s.Flaws), identity.MaxListed)]
	s.Totals, s.Figures = s.Recount(), new(s.Refigure())
	s.Digest = s.digest()
}

// digest does not depend on the order of the trials.
func (s *Summary) digest() string {
	sorted := *s
	if len(s.Ledger) == 0 || !slices.IsSortedFunc(s.Ledger, compareEntries) { // an empty one is hashed as null
		sorted.Ledger = slices.SortedFunc(slices.Values(s.Ledger), compareEntries)
	}
	sorted.Trials = slices.SortedFunc(slices.Values(s.Trials), compareTrials)
	sorted.Digest = ""
	return identity.HashPieces("summary/v1", sorted.pieces())
}

// pieces yields the canonical JSON of s. To encode a large ledger at once would take several times its size in memory.
func (s *Summary) pieces() iter.Seq[[]byte] {
	const opening, entriesPerPiece = `"ledger":[`, 1000
	hollow := *s
	hollow.Ledger = s.Ledger[:0]
	return func(yield func([]byte) bool) {
		text, _ := canonical.Marshal(hollow) // its numbers are finite
		if len(s.Ledger) == 0 {
			yield(text)
			return
		}
		// The last match is the field, since only the fields before it can hold a list under a user's key.
		end := bytes.LastIndex(text, []byte(opening)) + len(opening)
		more, skip := yield(text[:end]), 1
		for entries := range slices.Chunk(s.Ledger, entriesPerPiece) {
			list, _ := canonical.Marshal(entries)
			list[0] = ','
			more, skip = more && yield(list[skip:len(list)-1]), 0
		}
		if more {
			yield(text[end:])
		}
	}
}

func compareEntries(a, b Entry) int {
	return cmp.Or(cmp.Compare(slices.Index(Statuses, a.Status), slices.Index(Statuses, b.Status)),
		strings.Compare(a.Task, b.Task), strings.Compare(a.Job, b.Job), strings.Compare(a.Trial, b.Trial))
}

func compareTries(a, b Try) int {
	return cmp.Or(strings.Compare(a.Task, b.Task), cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.Try, b.Try), strings.Compare(a.Trial, b.Trial))
}

func compareTrials(a, b *Trial) int {
	key := func(t *Trial) Entry { return Entry{Job: t.Ref.Job, Trial: t.Ref.Trial, Task: t.Task, Status: t.Status} }
	return compareEntries(key(a), key(b))
}

// OutcomeDigest covers the context and how each task went, and not what the trials were called, or where and when they ran.
func (s *Summary) OutcomeDigest() string {
	outcomes := make([]string, len(s.Ledger))
	for i, e := range s.Ledger {
		outcomes[i] = identity.Hash("outcome/v1", Entry{Task: e.Task, Status: e.Status, Scores: e.Scores, Failed: e.Failed})
	}
	slices.Sort(outcomes)
	return identity.Hash("outcomes/v1", []any{s.Context, s.Contract, outcomes})
}

// Index returns the ledger by the ref of each trial.
func (s *Summary) Index() map[Ref]*Entry {
	index := make(map[Ref]*Entry, len(s.Ledger))
	for i := range s.Ledger {
		index[s.Ledger[i].Ref()] = &s.Ledger[i]
	}
	return index
}

// Ref returns the ref of the entry's trial.
func (e Entry) Ref() Ref { return Ref{Kind: KindTrial, Job: e.Job, Trial: e.Trial} }
