package gate

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
)

// Paired is the mean over tasks of the candidate's primary metric less the baseline's, with Student's 95% interval.
// The mean needs one task that both runs scored, and the interval two.
type Paired struct {
	Tasks int      `json:"n_tasks"`
	Mean  *float64 `json:"mean" jsonschema:"nullable"`
	Lower *float64 `json:"lower_95" jsonschema:"nullable"`
	Upper *float64 `json:"upper_95" jsonschema:"nullable"`
}

// Change is how the mean of one task moved.
type Change struct {
	Task      string  `json:"task"`
	Baseline  float64 `json:"baseline"`
	Candidate float64 `json:"candidate"`
	Delta     float64 `json:"delta"`
}

func (j *judgement) compareTasks(r *Report) {
	metric := j.policy.PrimaryMetric
	before, after := j.baseline.summary.TaskMeans(metric), j.candidate.summary.TaskMeans(metric)
	var differences []float64
	var improved, regressed []Change
	for _, task := range slices.Sorted(maps.Keys(before)) {
		if _, paired := after[task]; !paired {
			continue
		}
		change := Change{task, before[task], after[task], after[task] - before[task]}
		differences = append(differences, change.Delta)
		if gain := j.gain(metric, change.Delta); !atLeast(0, gain) {
			improved = append(improved, change)
		} else if !atLeast(gain, 0) {
			regressed = append(regressed, change)
		}
	}
	r.Paired = pair(differences)
	r.Improved, r.ImprovedTasks = largest(improved), len(improved)
	r.Regressed, r.RegressedTasks = largest(regressed), len(regressed)
}

func largest(changes []Change) []Change {
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(math.Abs(b.Delta), math.Abs(a.Delta)) })
	kept, _ := evidence.Bound(changes)
	return kept
}

// In this file a product is converted before it is added to. That forbids a fused multiply-add,
// which would give a report other bytes on another processor.
func pair(differences []float64) Paired {
	n := len(differences)
	p := Paired{Tasks: n}
	if n == 0 {
		return p
	}
	mean := evidence.Mean(differences)
	if p.Mean = &mean; n == 1 {
		return p
	}
	squares := 0.0
	for _, d := range differences {
		squares += float64((d - mean) * (d - mean))
	}
	margin := float64(student(n-1) * math.Sqrt(squares/float64(n-1)/float64(n)))
	p.Lower, p.Upper = new(mean-margin), new(mean+margin)
	return p
}

// student returns the 97.5th percentile of Student's t, to five decimals or better.
func student(degrees int) float64 {
	few := []float64{12.706205, 4.302653, 3.182446, 2.776445, 2.570582, 2.446912, 2.364624, 2.306004, 2.262157, 2.228139}
	if degrees <= len(few) {
		return few[degrees-1]
	}
	// Fisher's expansion in powers of 1/degrees, from the highest.
	t := 0.0
	for _, term := range []float64{1.589534, 2.555850, 2.822499, 2.372271, 1.959964} {
		t = t/float64(degrees) + term
	}
	return t
}
