package gate

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// runTask plans a task with the given content, and runs it once for each reward.
func (r *run) runTask(name, content string, rewards ...float64) {
	r.spec.Tasks = append(r.spec.Tasks, identity.Task{Name: name, Digest: content})
	for _, reward := range rewards {
		trial := scored(name, reward)
		trial.TaskDigest = content
		r.trials = append(r.trials, trial)
	}
}

func (s *setup) compare(metric string) *Comparison {
	return Compare(s.baseline.summary(), s.candidate.summary(), metric)
}

func TestCompareJoinsTasksByDigest(t *testing.T) {
	s := promotable()
	s.both(func(r *run) { r.spec.Tasks, r.trials = nil, nil })
	b, c := s.baseline, s.candidate
	b.runTask("same", "1", 0)
	c.runTask("same", "1", 1, 1, 1)
	b.runTask("a-copy", "1", 1) // must not take the place of its twin, which has its name on both sides
	b.runTask("old-name", "2", 1)
	c.runTask("new-name", "2", 0.5)
	b.runTask("new-name", "3", 1) // its name now stands for a task that is paired
	b.runTask("twin", "2", 1)
	b.runTask("edited", "4", 0)
	c.runTask("edited", "5", 1)
	b.runTask("lost", "6", 1)
	c.runTask("lost", "6")
	b.runTask("found", "7")
	c.runTask("found", "7", 1)
	c.runTask("added", "8", 1)

	got := s.compare("")
	if want := map[string]string{"same": "same", "old-name": "new-name", "lost": "lost", "found": "found"}; !maps.Equal(got.Pairs, want) {
		t.Errorf("pairs: %v", got.Pairs)
	}
	counts := []int{got.SharedTasks, got.ChangedTasks, got.Baseline.OwnTasks, got.Candidate.OwnTasks, got.Paired.Tasks}
	if !slices.Equal(counts, []int{4, 1, 3, 1, 2}) || !got.Comparable {
		t.Errorf("shared, changed, own and paired: %v; %v", counts, got.Mismatches)
	}
	figures := fmt.Sprint(*got.Baseline.Score.Mean, *got.Candidate.Score.Mean, *got.Paired.Mean, got.Improved, got.Regressed)
	if figures != "0.5 0.75 0.25 [{same 0 1 1}] [{old-name 1 0.5 -0.5}]" {
		t.Errorf("got %s", figures)
	}
	data, _ := json.Marshal(got)
	clitest.Must(t, clitest.Conforms("evidence-comparison", data))
}

func TestCompareFollowsTheContractsDirection(t *testing.T) {
	s := promotable()
	s.minimizeCostByContract()
	s.costs(1)
	if c := s.compare("cost"); c.Direction != identity.Minimize || c.ImprovedTasks != 2 || *c.Paired.Mean != -1 {
		t.Errorf("%+v", c)
	}
}

func TestCompareNamesUnequalTerms(t *testing.T) {
	for want, change := range map[string]func(*run){
		"":                               func(r *run) { r.spec.Agent.ID, r.spec.Model.Model, r.spec.DatasetID = "other", "other", "other" },
		"EXECUTION_ENVIRONMENT_MISMATCH": func(r *run) { r.spec.Environment.Type = identity.Host },
		"EVALUATION_SETTINGS_MISMATCH":   func(r *run) { r.spec.Settings = identity.Settings{"x": "1"} },
		"EVALUATION_CONTRACT_MISMATCH":   func(r *run) { r.contract.Version = "2" },
		"DATASET_SOURCE_MISMATCH":        func(r *run) { r.spec.Tasks = nil; r.runTask("a", "other") },
	} {
		s, got := promotable(), ""
		change(s.candidate)
		c := s.compare("")
		for _, reason := range c.Mismatches {
			got += reason.Code
		}
		if got != want || c.Comparable != (want == "") {
			t.Errorf("got %q and comparable %t, want %q", got, c.Comparable, want)
		}
	}
}

func TestNotes(t *testing.T) {
	for _, c := range []struct {
		change func(*setup)
		notes  []string
	}{
		{func(*setup) {}, nil},
		{func(s *setup) { s.crash(s.baseline) }, []string{"1 of the baseline's 2 trials ended in an exception"}},
		{func(s *setup) { s.candidate.edit = tried(evidence.Try{Cause: "RateLimitError"}) }, []string{"1 of the candidate's tries did not count"}},
		{func(s *setup) { s.candidate.edit = tried(evidence.Try{Cause: "VerifierTimeoutError", OnRequest: true}) },
			[]string{"1 of the candidate's tries did not count", "retry --failed gave the candidate 1 more chances at trials that had no score"}},
		{func(s *setup) { s.baseline.spec.Runtime.HarborVersion = "" }, []string{"the baseline does not say which release of Harbor ran it"}},
		{func(s *setup) { s.baseline.edit = func(s *evidence.Summary) { s.Parts = s.AsParts("part-1") } },
			[]string{"the baseline ran on machines that differ, so neither run is held to what they differ in"}},
		{func(s *setup) {
			s.both(func(r *run) { r.trials[0].Run, r.trials[1].Run = "first", "run-"+r.spec.Agent.Version })
		}, []string{"1 trials are in both runs, and are no evidence of a difference"}},
		{func(s *setup) { s.candidate.trials[0].Run = "one-of-the-first-release" }, []string{"1 trials are in both runs, and are no evidence of a difference"}},
	} {
		s := promotable()
		c.change(s)
		if gated, compared := s.decide().Notes, s.compare("").Notes; !slices.Equal(gated, c.notes) || !slices.Equal(compared, c.notes) {
			t.Errorf("got %q and %q, want %q", gated, compared, c.notes)
		}
	}
	s := promotable()
	flawed(evidence.Changed)(s.candidate)
	if notes := s.compare("").Notes; !slices.Equal(notes, []string{"in the candidate, it is flawed"}) {
		t.Errorf("a flaw: %q", notes)
	}
}

func TestAMisspeltNameInAPolicyIsNoted(t *testing.T) {
	s := promotable()
	s.policy.MaxExceptions = map[string]int{"AgentTimeoutError": 0, "AgentTimeoutErorr": 0}
	s.policy.MetricDirections = map[string]string{"reward": "maximize", "rewrd": "minimize"}
	want := []string{
		`max_exceptions names "AgentTimeoutErorr", which is not one of Harbor's exceptions`,
		`metric_directions names "rewrd", which the baseline does not report`,
	}
	if got := s.decide().Notes; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
