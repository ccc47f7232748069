package evidence

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/text/strictjson"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// The kinds of ref.
const (
	KindJob       = "job"
	KindTrial     = "trial"
	KindCriterion = "criterion"
	KindEvidence  = "evidence"
)

const maxRefPart = 320

// Ref names a job, a trial, a criterion or a piece of evidence. It is looked up among records, and never used as a path.
type Ref struct {
	Kind      string `json:"kind" jsonschema:"enum=job,enum=trial,enum=criterion,enum=evidence"`
	Job       string `json:"job" jsonschema:"maxLength=320"`
	Trial     string `json:"trial,omitempty" jsonschema:"maxLength=320"`
	Criterion string `json:"criterion,omitempty" jsonschema:"maxLength=320"`
	Evidence  string `json:"evidenceRef,omitempty" jsonschema:"maxLength=320"`
}

// ParseRef reads a ref that has exactly the parts of its kind. An evidence ref may also name the criterion that cites it.
func ParseRef(data []byte) (Ref, error) {
	var r Ref
	if !strings.HasPrefix(strings.TrimSpace(string(data)), "{") {
		return r, fault.Reject("ref_invalid", "a ref is a JSON object, not a path or a URL").
			WithHint(`copy one from a summary: {"kind":"trial","job":"JOB","trial":"TRIAL"}`)
	}
	if err := strictjson.Decode(data, &r, "ref_invalid", ""); err != nil {
		return r, err
	}
	var p identity.Problems
	p.Need(slices.Contains([]string{KindJob, KindTrial, KindCriterion, KindEvidence}, r.Kind), "kind must be job, trial, criterion or evidence")
	p.Need(r.Job != "", "every ref needs job")
	p.Need((r.Trial == "") == (r.Kind == KindJob), "every ref but that of a job needs trial")
	p.Need((r.Criterion != "") == (r.Kind == KindCriterion) || r.Kind == KindEvidence, "criterion belongs to the kind criterion")
	p.Need((r.Evidence != "") == (r.Kind == KindEvidence), "evidenceRef belongs to the kind evidence")
	parts := []string{r.Job, r.Trial, r.Criterion, r.Evidence}
	p.Need(!slices.ContainsFunc(parts, func(s string) bool { return utf8.RuneCountInString(s) > maxRefPart }),
		"a part of a ref has at most %d characters", maxRefPart)
	p.Need(!slices.ContainsFunc(parts, looksLikePath), `a part of a ref is a name: no URL, absolute path, "..", backslash or control character`)
	return r, p.Err("ref_invalid", "")
}

var urlOrDrive = regexp.MustCompile(`:/|^(?i:file|data):`)

func looksLikePath(s string) bool {
	return strings.HasPrefix(s, "/") || strings.HasPrefix(s, "~/") || strings.Contains("/"+s+"/", "/../") || strings.Contains(s, `\`) ||
		strings.ContainsFunc(s, unicode.IsControl) || strings.Contains(s, ":") && urlOrDrive.MatchString(s)
}

// Record is what a ref leads to: one of its fields, by the ref's kind.
type Record struct {
	Ref       Ref        `json:"ref"`
	Job       *Job       `json:"job,omitempty"`
	Trial     *Trial     `json:"trial,omitempty"`
	Criterion *Criterion `json:"criterion,omitempty"`
	Evidence  *Item      `json:"evidence,omitempty"`
	// Text is the end of the verifier's output, or an exception's message, when that is the evidence.
	Text string `json:"text,omitempty"`
}

// Job is the trials of one Harbor job, the invalid ones first.
type Job struct {
	StatusCounts  map[Status]int `json:"status_counts"`
	Trials        []Entry        `json:"trials"`
	OmittedTrials int            `json:"omitted_trials"`
}

// TrialRef returns the ref of the trial that r lies in.
func (r Ref) TrialRef() Ref { return Ref{Kind: KindTrial, Job: r.Job, Trial: r.Trial} }

// NotFound returns the fault of a ref that leads nowhere.
func NotFound(what string) *fault.Error {
	return fault.Reject("ref_not_found", "there is no such %s", what).WithHint("copy the ref from the summary of these results")
}

// Resolve looks r up in s.
func (s *Summary) Resolve(r Ref) (*Record, error) {
	if r.Kind == KindJob {
		job := &Job{StatusCounts: map[Status]int{}}
		for _, e := range s.Ledger {
			if e.Job == r.Job {
				job.StatusCounts[e.Status]++
				job.Trials = append(job.Trials, e)
			}
		}
		if job.Trials, job.OmittedTrials = Bound(job.Trials); len(job.Trials) == 0 {
			return nil, NotFound(KindJob)
		}
		return &Record{Ref: r, Job: job}, nil
	}
	if i := slices.IndexFunc(s.Trials, func(t *Trial) bool { return t.Ref == r.TrialRef() }); i >= 0 {
		return s.Trials[i].Resolve(r)
	}
	if s.Index()[r.TrialRef()] != nil {
		return nil, fault.Reject("ref_omitted", "the summary tells of %d trials in full, and this is not one", len(s.Trials)).
			WithHint("give the results folder in place of the summary")
	}
	return nil, NotFound(KindTrial)
}

// Resolve looks r up in the trial that it names.
func (t *Trial) Resolve(r Ref) (*Record, error) {
	criterion := t.criterion(r.Criterion)
	switch {
	case r.Kind == KindTrial:
		return &Record{Ref: r, Trial: t}, nil
	case criterion.ID != r.Criterion:
		return nil, NotFound(KindCriterion)
	case r.Kind == KindCriterion:
		return &Record{Ref: r, Criterion: &criterion}, nil
	}
	i := slices.IndexFunc(t.Evidence, func(item Item) bool { return item.ID == r.Evidence })
	if i < 0 || r.Criterion != "" && !slices.Contains(criterion.EvidenceRefs, r.Evidence) {
		return nil, NotFound(KindEvidence)
	}
	record := &Record{Ref: r, Evidence: &t.Evidence[i]}
	if r.Evidence == exceptionInfo.ID && t.Exception != nil {
		record.Text = t.Exception.Message
	}
	return record, nil
}
