package evidence

import (
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
)

// Totals is all that follows from a plan and a ledger. Every count is taken before any list is cut.
type Totals struct {
	Planned        int            `json:"n_trials"`
	Discovered     int            `json:"n_discovered_trials"`
	Valid          int            `json:"n_valid_scores"`
	Invalid        int            `json:"n_invalid_scores"`
	Infrastructure int            `json:"n_infrastructure_exceptions"`
	StatusCounts   map[Status]int `json:"status_counts"`

	// Coverage is valid trials over planned ones. No task counts for more than its attempts.
	Coverage float64 `json:"coverage" jsonschema:"minimum=0,maximum=1"`
	// Complete says that each task has exactly its attempts, all valid, and that there is no other trial.
	Complete    bool  `json:"coverage_complete"`
	Gaps        []Gap `json:"coverage_gaps"`
	OmittedGaps int   `json:"omitted_coverage_gaps"`

	// Metrics are means over the valid trials that have them, which MetricCounts counts.
	Metrics        Means          `json:"metrics"`
	MetricCounts   map[string]int `json:"metric_counts"`
	OmittedMetrics int            `json:"omitted_metrics"`
}

// Means are by metric. One without a valid score is null.
type Means map[string]*float64

// Gap is a task whose trials are not those that were planned.
type Gap struct {
	Task       string `json:"task"`
	Planned    int    `json:"planned"`
	Discovered int    `json:"discovered"`
	Valid      int    `json:"valid"`
}

// Recount computes the totals from the context, the contract and the ledger alone.
func (s *Summary) Recount() Totals {
	t := Totals{Planned: s.Context.Dataset.Planned(), Discovered: len(s.Ledger), StatusCounts: map[Status]int{}}
	scores := map[string][]float64{}
	for _, m := range s.Contract.Metrics {
		scores[m.ID] = nil
	}
	for _, e := range s.Ledger {
		t.StatusCounts[e.Status]++
		for metric, score := range e.validScores() {
			scores[metric] = append(scores[metric], score)
		}
	}
	t.Valid, t.Infrastructure = t.StatusCounts[Completed], t.StatusCounts[InfrastructureError]
	t.Invalid = t.Discovered - t.Valid
	t.cover(s.Context.Dataset, s.Ledger)

	var metrics []string
	metrics, t.OmittedMetrics = Bound(contractFirst(s.Contract, slices.Collect(maps.Keys(scores))))
	t.Metrics, t.MetricCounts = Means{}, map[string]int{}
	for _, metric := range metrics {
		t.Metrics[metric], t.MetricCounts[metric] = nil, len(scores[metric])
		if len(scores[metric]) > 0 {
			t.Metrics[metric] = new(Mean(scores[metric]))
		}
	}
	return t
}

func (t *Totals) cover(plan identity.Dataset, ledger []Entry) {
	tasks := make(map[string]Gap, len(plan.Tasks))
	for _, task := range plan.Tasks {
		tasks[task.Name] = Gap{Planned: plan.Attempts}
	}
	for _, e := range ledger {
		task := tasks[e.Task]
		if task.Discovered++; e.Status == Completed {
			task.Valid++
		}
		tasks[e.Task] = task
	}
	var gaps []Gap
	covered := 0
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		task := tasks[name]
		covered += min(task.Valid, task.Planned)
		if task.Valid != task.Planned || task.Discovered != task.Planned {
			task.Task = name
			gaps = append(gaps, task)
		}
	}
	t.Gaps, t.OmittedGaps = Bound(gaps)
	if t.Planned > 0 {
		t.Coverage, t.Complete = float64(covered)/float64(t.Planned), covered == t.Planned && len(gaps) == 0
	}
}

// validScores ignores what only an edit could have put in an entry.
func (e Entry) validScores() map[string]float64 {
	if e.Status != Completed || !e.scoresAreBounded() {
		return nil
	}
	return e.Scores
}

func (e Entry) scoresAreBounded() bool {
	for _, score := range e.Scores {
		if score < -MaxScore || score > MaxScore {
			return false
		}
	}
	return true
}

// Scores returns the valid scores of a metric.
func (s *Summary) Scores(metric string) TaskScores {
	scores := TaskScores{}
	for _, e := range s.Ledger {
		if score, has := e.validScores()[metric]; has {
			scores[e.Task] = append(scores[e.Task], score)
		}
	}
	return scores
}

// Tally counts the valid trials of a task, and those of them that have some metric.
type Tally struct{ Valid, Scored int }

// TaskTallies returns the tally of a metric for each task that has a valid trial.
func (s *Summary) TaskTallies(metric string) map[string]Tally {
	tallies := map[string]Tally{}
	for _, e := range s.Ledger {
		if e.Status != Completed {
			continue
		}
		tally := tallies[e.Task]
		tally.Valid++
		if _, has := e.validScores()[metric]; has {
			tally.Scored++
		}
		tallies[e.Task] = tally
	}
	return tallies
}
