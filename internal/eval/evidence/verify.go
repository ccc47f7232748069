package evidence

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/text/strictjson"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Resembles reports whether data is meant to be a summary.
func Resembles(data []byte) bool { return bytes.Contains(data, []byte(`"`+schemaVersion+`"`)) }

// Decode reads what has the shape of a summary, sound or not. path names it in faults.
func Decode(data []byte, path string) (*Summary, error) {
	s := new(Summary)
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	err := strictjson.Decode(data, s, "summary_invalid", path)
	if s.SchemaVersion != schemaVersion && (err == nil || json.Valid(bytes.TrimSpace(data))) {
		return nil, fault.Reject("summary_invalid", "not a summary: schema_version is not %q", schemaVersion).At(path).
			WithHint("hf-evidence RESULTS > summary.json writes one")
	}
	if err != nil {
		return nil, err
	}
	if slices.Contains(s.Trials, nil) {
		return nil, fault.Reject("summary_invalid", "trials has a null").At(path)
	}
	return s, nil
}

// Parse reads a summary that has a valid context and passes [Summary.Verify].
func Parse(data []byte, path string) (*Summary, error) {
	s, err := Decode(data, path)
	if err != nil {
		return nil, err
	}
	return s, append(s.Context.Validate(), s.Verify()...).Err("summary_edited", path)
}

// Verify finds what does not recompute. It catches edits and damage, but it is no signature:
// whoever can write the file can write a sound summary of other trials.
func (s *Summary) Verify() (p identity.Problems) {
	p.Need(len(s.Contract.Validate()) == 0 && s.Contract.Component() == s.Context.Stack.Components[identity.RoleContract],
		"evaluation_contract is not the contract of the context")
	index := s.Index()
	p.Need(len(index) == len(s.Ledger), "the ledger has a trial twice")
	p.Need(!slices.ContainsFunc(s.Ledger, func(e Entry) bool { return !s.isPossible(e) }), "the ledger has an entry that no trial could give")
	p.Need(reflect.DeepEqual(s.Totals, s.Recount()), "the counts, coverage or metrics do not follow from the ledger")
	p.Need(s.Figures == nil || reflect.DeepEqual(*s.Figures, s.Refigure()), "the figures do not follow from the ledger")
	p.Need(!slices.ContainsFunc(s.Flaws, func(f Flaw) bool { return !slices.Contains(FlawCodes, f.Code) }), "a flaw has an unknown code")
	agree := s.OmittedTrials == len(s.Ledger)-len(s.Trials)
	for _, t := range s.Trials {
		agree = agree && index[t.Ref] != nil && s.agrees(t, *index[t.Ref])
	}
	p.Need(agree, "trials and the ledger disagree")
	p.Need(s.Digest == s.digest(), "summary_digest is not that of the summary")
	return p
}

func (s *Summary) isPossible(e Entry) bool {
	if e.Status != Completed {
		return slices.Contains(Statuses, e.Status) && len(e.Scores) == 0
	}
	_, hasPrimary := e.Scores[s.Contract.PrimaryMetric]
	return hasPrimary && e.scoresAreBounded() && !slices.ContainsFunc(e.Failed, s.Contract.Binds)
}

func (s *Summary) agrees(t *Trial, e Entry) bool {
	own := t.entry()
	score, valid := e.Scores[s.Contract.PrimaryMetric]
	return own.Task == e.Task && own.Status == e.Status && maps.Equal(own.Scores, e.Scores) && slices.Equal(own.Failed, e.Failed) &&
		(s.Figures == nil || own.Exception == e.Exception) && reflect.DeepEqual(own.Facts, e.Facts) &&
		t.Score.Valid == valid && (t.Score.Value != nil) == valid && (!valid || *t.Score.Value == score)
}
