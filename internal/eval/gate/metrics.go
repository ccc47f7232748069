package gate

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
)

// epsilon lets equality pass in binary arithmetic, where 0.3 less 0.2 is just under 0.1.
const epsilon = 1e-9

func atLeast(value, bound float64) bool { return bound-value <= epsilon }

func (j *judgement) deltas() map[string]float64 {
	deltas := map[string]float64{}
	for metric, after := range j.candidate.totals.Metrics {
		if before := j.baseline.totals.Metrics[metric]; before != nil && after != nil {
			deltas[metric] = *after - *before
		}
	}
	return deltas
}

// lacks returns why a side's mean of a metric does not count, or "". A run cannot lift a mean
// by leaving the metric, or one that it averages, out of valid trials of a task for which the other run has it.
func lacks(s, other side, metric string) string {
	if s.totals.Metrics[metric] == nil {
		return "the " + s.name + " has no " + metric
	}
	for _, part := range append([]string{metric}, s.summary.Contract.Metric(metric).MeanOf...) {
		mine, theirs := s.summary.TaskTallies(part), other.summary.TaskTallies(part)
		for _, task := range slices.Sorted(maps.Keys(mine)) {
			if mine[task].Scored < min(theirs[task].Scored, mine[task].Valid) {
				return "the " + s.name + " has " + part + " for fewer trials of " + task + " than the " + other.name
			}
		}
	}
	return ""
}

// gain turns a difference in a metric into one that is positive when the candidate is better.
// The direction is the policy's, or else the contract's.
func (j *judgement) gain(metric string, difference float64) float64 {
	direction := cmp.Or(j.policy.MetricDirections[metric], j.baseline.summary.Contract.Metric(metric).Direction)
	if metric == j.policy.PrimaryMetric {
		direction = j.policy.PrimaryDirection
	}
	if direction == identity.Minimize {
		return 0 - difference // not -difference, which would turn 0 into -0
	}
	return difference
}

// has records under code why s lacks a metric, if it does.
func (j *judgement) has(s, other side, metric, code string) bool {
	why := lacks(s, other, metric)
	j.need(why == "", code, "%s", why)
	return why == ""
}

func (j *judgement) bothHave(metric, code string) bool {
	before, after := j.has(j.baseline, j.candidate, metric, code), j.has(j.candidate, j.baseline, metric, code)
	return before && after
}

func (j *judgement) checkMetrics(r *Report) {
	p, means := j.policy, j.candidate.totals.Metrics
	if j.bothHave(p.PrimaryMetric, "PRIMARY_METRIC_MISSING") {
		gain := j.gain(p.PrimaryMetric, r.Deltas[p.PrimaryMetric])
		j.need(atLeast(gain, p.MinImprovement), "PRIMARY_METRIC_BELOW_DELTA", "%s improved by %.9g, and the policy wants %.9g", p.PrimaryMetric, gain, p.MinImprovement)
		j.checkLowerBound(r.Paired)
	}
	for _, metric := range slices.Sorted(maps.Keys(p.Minimums)) {
		if code := "METRIC_MINIMUM_FAILED"; j.has(j.candidate, j.baseline, metric, code) {
			j.need(atLeast(*means[metric], p.Minimums[metric]), code, "%s is %.9g, below %.9g", metric, *means[metric], p.Minimums[metric])
		}
	}
	for _, metric := range slices.Sorted(maps.Keys(p.Maximums)) {
		if code := "METRIC_MAXIMUM_FAILED"; j.has(j.candidate, j.baseline, metric, code) {
			j.need(atLeast(p.Maximums[metric], *means[metric]), code, "%s is %.9g, above %.9g", metric, *means[metric], p.Maximums[metric])
		}
	}
	for _, metric := range p.NonRegression {
		if j.bothHave(metric, "NON_REGRESSION_METRIC_MISSING") {
			loss := -j.gain(metric, r.Deltas[metric])
			j.need(atLeast(p.Tolerance, loss), "NON_REGRESSION_FAILED", "%s got worse by %.9g, and the policy allows %.9g", metric, loss, p.Tolerance)
		}
	}
}

func (j *judgement) checkLowerBound(paired evidence.Estimate) {
	const code = "PRIMARY_METRIC_LOWER_BOUND_FAILED"
	p := j.policy
	if p.MinLowerBound == nil {
		return
	}
	if paired.Lower == nil {
		j.need(false, code, "an interval needs two tasks that both runs scored")
		return
	}
	least := min(j.gain(p.PrimaryMetric, *paired.Lower), j.gain(p.PrimaryMetric, *paired.Upper))
	j.need(atLeast(least, *p.MinLowerBound), code, "the 95%% interval reaches down to an improvement of %.9g, and the policy wants %.9g", least, *p.MinLowerBound)
}
