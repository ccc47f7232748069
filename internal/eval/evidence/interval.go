package evidence

import (
	"maps"
	"math"
	"slices"
)

// In this package a product is converted before it is added to. That forbids a fused multiply-add,
// which would give a summary other bytes on another processor.

// Estimate is a mean with its 95% interval, which treats the tasks as a sample. The mean needs one task, and the interval two.
type Estimate struct {
	Tasks int      `json:"n_tasks"`
	Mean  *float64 `json:"mean" jsonschema:"nullable"`
	Lower *float64 `json:"lower_95" jsonschema:"nullable"`
	Upper *float64 `json:"upper_95" jsonschema:"nullable"`
}

// EstimateOf returns the mean of all values, with Student's interval. The values of one task are not independent,
// so the error is clustered by task. When every task has as many values, that is the interval of the tasks' means.
func EstimateOf(tasks [][]float64) Estimate {
	all, n := slices.Concat(tasks...), float64(len(tasks))
	e := Estimate{Tasks: len(tasks)}
	if len(tasks) == 0 {
		return e
	}
	mean := Mean(all)
	if e.Mean = &mean; len(tasks) == 1 {
		return e
	}
	squares := make([]float64, len(tasks))
	for i, values := range tasks {
		residual := (Mean(values) - mean) * float64(len(values))
		squares[i] = residual * residual
	}
	margin := float64(student(len(tasks)-1) * math.Sqrt(sum(squares)/(n-1)*n) / float64(len(all)))
	e.Lower, e.Upper = new(mean-margin), new(mean+margin)
	return e
}

// TaskScores holds the valid scores of one metric by task.
type TaskScores map[string][]float64

// Estimate is [EstimateOf] for scores. If they all lie between 0 and 1, so does the interval; and if all are 0 or all are 1,
// which would give it no width, it is Wilson's.
func (scores TaskScores) Estimate() Estimate {
	tasks := slices.Collect(maps.Values(scores))
	e := EstimateOf(tasks)
	if e.Lower == nil || slices.ContainsFunc(slices.Concat(tasks...), func(v float64) bool { return v < 0 || v > 1 }) {
		return e
	}
	const zSquared = 3.841459
	wilson := zSquared / (float64(e.Tasks) + zSquared)
	switch *e.Mean {
	case 0:
		*e.Upper = wilson
	case 1:
		*e.Lower = 1 - wilson
	}
	*e.Lower, *e.Upper = max(*e.Lower, 0), min(*e.Upper, 1)
	return e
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

// PassAt is the chance that at least one of K attempts at a task passes, averaged over the tasks.
type PassAt struct {
	K     int     `json:"k"`
	Value float64 `json:"value"`
}

const maxK = 100

// passAtK needs every score to be 0 or 1. K is 1, Harbor's choices (powers of 2 and multiples of 5), and the most that every task allows.
func (scores TaskScores) passAtK() (all []PassAt) {
	most := min(len(scores), 1) * maxK
	for _, values := range scores {
		if slices.ContainsFunc(values, func(v float64) bool { return v != 0 && v != 1 }) {
			return nil
		}
		most = min(most, len(values))
	}
	for k := 1; k <= most; k++ {
		if k&(k-1) != 0 && k%5 != 0 && k != most {
			continue
		}
		var chances []float64
		for _, values := range scores {
			n, allFail := float64(len(values)), 1.0
			failures := n - sum(values)
			for i := range k {
				allFail = float64(allFail * (max(failures-float64(i), 0) / (n - float64(i))))
			}
			chances = append(chances, 1-allFail)
		}
		all = append(all, PassAt{k, Mean(chances)})
	}
	return all
}

// sum sorts values and adds them in that order, so that no order of trials can change the last digit.
func sum(values []float64) (total float64) {
	slices.Sort(values)
	for _, v := range values {
		total += v
	}
	return total
}

// Mean sorts values, of which there must be one, and returns their mean.
func Mean(values []float64) float64 {
	total := sum(values)
	if values[0] == values[len(values)-1] {
		return values[0] // three times 0.1, divided by three, is not 0.1
	}
	return total / float64(len(values))
}
