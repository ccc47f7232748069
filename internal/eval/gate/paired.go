package gate

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
)

// Difference sets two runs side by side, task by task, in one metric.
type Difference struct {
	// Paired is the mean over tasks of the candidate's score less the baseline's.
	Paired         evidence.Estimate `json:"paired_difference"`
	Improved       []Change          `json:"improved_trials"` // the largest changes first
	Regressed      []Change          `json:"regressed_trials"`
	ImprovedTasks  int               `json:"n_improved"`
	RegressedTasks int               `json:"n_regressed"`
}

// Change is how the mean of one task moved.
type Change struct {
	Task      string  `json:"task"`
	Baseline  float64 `json:"baseline"`
	Candidate float64 `json:"candidate"`
	Delta     float64 `json:"delta"`
}

// difference takes the tasks that have scores on both sides.
func (j *judgement) difference(metric string, before, after evidence.TaskScores) Difference {
	var deltas [][]float64
	var improved, regressed []Change
	for _, task := range slices.Sorted(maps.Keys(before)) {
		if after[task] == nil {
			continue
		}
		change := Change{Task: task, Baseline: evidence.Mean(before[task]), Candidate: evidence.Mean(after[task])}
		change.Delta = change.Candidate - change.Baseline
		deltas = append(deltas, []float64{change.Delta})
		if gain := j.gain(metric, change.Delta); !atLeast(0, gain) {
			improved = append(improved, change)
		} else if !atLeast(gain, 0) {
			regressed = append(regressed, change)
		}
	}
	return Difference{evidence.EstimateOf(deltas), largest(improved), largest(regressed), len(improved), len(regressed)}
}

func largest(changes []Change) []Change {
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(math.Abs(b.Delta), math.Abs(a.Delta)) })
	kept, _ := evidence.Bound(changes)
	return kept
}
