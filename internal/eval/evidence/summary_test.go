package evidence_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func summarize(attempts int, tasks []string, trials ...*observation) *evidence.Summary {
	spec := evidencetest.Spec("1", tasks...)
	spec.Attempts = attempts
	return evidencetest.Summarize(spec.Context(), identity.DefaultContract(), trials...)
}

func failed(task string) *observation {
	o := scored(task, 1)
	evidencetest.Raise(o, "HealthcheckError")
	o.Exceptions[0].Message = "it broke"
	return o
}

func sample() *evidence.Summary {
	return summarize(2, []string{"a", "b", "c"}, scored("a", 1, "cost", 3.0), scored("a", 0.5), scored("a", 0), scored("b", 0), failed("b"))
}

func line(v any) []byte {
	data, _ := canonical.MarshalLine(v)
	return data
}

func TestTotals(t *testing.T) {
	want := `{"coverage":0.5,"coverage_complete":false,"coverage_gaps":[{"discovered":3,"planned":2,"task":"a","valid":3},` +
		`{"discovered":2,"planned":2,"task":"b","valid":1},{"discovered":0,"planned":2,"task":"c","valid":0}],` +
		`"metric_counts":{"cost":1,"reward":4},"metrics":{"cost":3,"reward":0.375},"n_discovered_trials":5,"n_infrastructure_exceptions":1,` +
		`"n_invalid_scores":1,"n_trials":6,"n_valid_scores":4,"omitted_coverage_gaps":0,"omitted_metrics":0,` +
		`"status_counts":{"completed":4,"infrastructure-error":1}}` + "\n"
	if got := line(sample().Totals); string(got) != want {
		t.Errorf("got %swant %s", got, want)
	}
	if got := line(summarize(1, []string{"a"}, failed("a")).Metrics); string(got) != `{"reward":null}`+"\n" {
		t.Errorf("without a valid trial the metrics are %s", got)
	}
}

func TestListsAreCountedAndThenCut(t *testing.T) {
	for _, n := range []int{200, 201, 900} {
		var tasks []string
		var trials []*observation
		for i := range n {
			tasks = append(tasks, fmt.Sprint(i))
			trials = append(trials, scored(tasks[i], 1, fmt.Sprint("m", i), 1.0))
		}
		trials[n-1] = failed(tasks[n-1])
		s := summarize(2, tasks, trials...)
		if len(s.Trials) != 200 || s.OmittedTrials != n-200 || len(s.Gaps) != 200 || s.OmittedGaps != n-200 ||
			len(s.Metrics) != 200 || s.OmittedMetrics != n-200 || s.Metrics["reward"] == nil || s.Valid != n-1 || s.Trials[0].Score.Valid {
			t.Errorf("%d trials: %+v", n, s.Totals)
		}
		if brief := s.Brief(); len(brief.InvalidTrials) != 1 || brief.InvalidTrials[0].Score.Valid || len(s.Verify()) > 0 {
			t.Errorf("%d trials: %v, %v", n, brief.InvalidTrials, s.Verify())
		}
	}
}

func TestTheLimitOnTrials(t *testing.T) {
	s := sample()
	s.Ledger = make([]evidence.Entry, identity.MaxTrials-1)
	if atLimit, past := s.Add(s.Trials[0], time.Time{}), s.Add(s.Trials[0], time.Time{}); atLimit != nil || fault.CodeOf(past) != "too_many_trials" {
		t.Errorf("at the limit: %v; past it: %v", atLimit, past)
	}
	// The entries are all alike, which Merge finds out only within the limit.
	one := summarize(2, []string{"a", "b", "c"}, scored("a", 1))
	_, atLimit := evidence.Merge(s)
	if _, past := evidence.Merge(s, one); fault.CodeOf(atLimit) != "duplicate_trial" || fault.CodeOf(past) != "too_many_trials" {
		t.Errorf("a merge at the limit: %v; past it: %v", atLimit, past)
	}
}

func TestMergingAnyPartsGivesTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tasks := []string{"a", "b", "c"}
		var all []*observation
		parts := make([][]*observation, 3)
		for i := range rapid.SampledFrom([]int{0, 1, 2, 5, 9, 9, 9, 9, 9, 9, 9, 9, 230}).Draw(t, "trials") {
			o := scored(rapid.SampledFrom(tasks).Draw(t, "task"), rapid.Float64Range(-1e9, 1e9).Draw(t, "reward"))
			o.Trial, o.Verified = fmt.Sprint(i), rapid.Bool().Draw(t, "verified")
			part := rapid.IntRange(0, 2).Draw(t, "part")
			all, parts[part] = append(all, o), append(parts[part], o)
		}
		merged, err := evidence.Merge(summarize(2, tasks, parts[0]...), summarize(2, tasks, parts[1]...), summarize(2, tasks, parts[2]...))
		if want := line(summarize(2, tasks, all...)); err != nil || !bytes.Equal(line(merged), want) {
			t.Fatalf("%v: got %swant %s", err, line(merged), want)
		}
	})
}

func TestMergeRefuses(t *testing.T) {
	for code, other := range map[string]*evidence.Summary{"duplicate_trial": sample(), "context_mismatch": summarize(1, []string{"a"})} {
		if _, err := evidence.Merge(sample(), other); fault.CodeOf(err) != code {
			t.Errorf("got %v, want %s", err, code)
		}
	}
}

func TestAnEditOfAnyValueIsCaught(t *testing.T) {
	data := line(sample())
	if _, err := evidence.Parse(data, "s"); err != nil {
		t.Fatal(err)
	}
	other := map[string]string{"true": "false", "false": "true", "null": "0"}
	for _, at := range regexp.MustCompile(`"[^"]*"|true|false|null|[0-9.]+`).FindAllIndex(data, -1) {
		value := string(data[at[0]:at[1]])
		changed := other[value]
		if value[0] == '"' {
			changed = `"x` + value[1:]
		} else if changed == "" {
			changed = "7"
		}
		if _, err := evidence.Parse(slices.Concat(data[:at[0]], []byte(changed), data[at[1]:]), "s"); fault.KindOf(err) != fault.Rejected {
			t.Errorf("%s at %d became %s: %v", value, at[0], changed, err)
		}
	}
}

func TestAnEditIsCaughtUnderANewDigestToo(t *testing.T) {
	for name, edit := range map[string]func(*evidence.Summary){
		"a score in the ledger":    func(s *evidence.Summary) { s.Ledger[1].Scores["reward"] = 0.9 },
		"a score of a trial":       func(s *evidence.Summary) { s.Trials[1].Score.Value = new(0.9) },
		"a dropped failure":        func(s *evidence.Summary) { s.Ledger = s.Ledger[1:] },
		"a failure called valid":   func(s *evidence.Summary) { s.Trials, s.Ledger[0].Status = nil, evidence.Completed },
		"a score for a failure":    func(s *evidence.Summary) { s.Trials, s.Ledger[0].Scores = nil, s.Ledger[1].Scores },
		"a broken requirement":     func(s *evidence.Summary) { s.Trials, s.Ledger[1].Failed = nil, []string{identity.InputIntegrity} },
		"a score beyond the bound": func(s *evidence.Summary) { s.Trials, s.Ledger[1].Scores["reward"] = nil, 1.7e308 },
		"a trial twice":            func(s *evidence.Summary) { s.Ledger = append(s.Ledger, s.Ledger[1]) },
		"another contract":         func(s *evidence.Summary) { s.Contract.Version = "2" },
	} {
		s := sample()
		edit(s)
		if s.Seal(); len(s.Verify()) == 0 {
			t.Errorf("%s went unnoticed", name)
		}
	}
}

// What is accepted is the same summary when it is written again, sealed again or merged alone.
func FuzzSummary(f *testing.F) {
	pretty, _ := json.MarshalIndent(sample(), "", " ")
	f.Add(pretty)
	f.Add(line(summarize(1, []string{"a"})))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := evidence.Parse(data, "s")
		if err != nil {
			if fault.KindOf(err) != fault.Rejected {
				t.Fatal(err)
			}
			return
		}
		again, err := evidence.Parse(line(s), "s")
		if err == nil {
			again, err = evidence.Merge(again)
		}
		if err != nil || s.Figures != nil && again.Digest != s.Digest {
			t.Fatalf("it reads back otherwise: %v", err)
		}
	})
}

func TestALineIsCanonicalJSON(t *testing.T) {
	spec := evidencetest.Spec("1", "a")
	spec.Judge.Parameters = map[string]any{"ledger": []any{}}
	for _, trials := range []int{0, 1, 1000, 2001} {
		s := evidencetest.Summarize(spec.Context(), identity.DefaultContract(), slices.Repeat([]*evidence.Observation{evidencetest.Scored("a", 1, "ledger", 2.0)}, trials)...)
		if want, _ := canonical.MarshalLine(s); !bytes.Equal(s.Line(), want) {
			t.Errorf("%d trials are spelt in another way", trials)
		}
	}
}
