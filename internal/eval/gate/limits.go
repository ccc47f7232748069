package gate

import (
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
)

// The hard requirements of a policy, beside those of a contract.
const (
	exceptionFree = "exception_free"
	// doctorErrorFree needs no check of its own: a job of harbor-dsh-evolution that fails its doctor is always rejected.
	doctorErrorFree = "doctor_error_free"
)

const (
	requirementFailed = "HARD_REQUIREMENT_FAILED"
	tooManyExceptions = "EXCEPTION_LIMIT_EXCEEDED"
	tooCostly         = "COST_LIMIT_EXCEEDED"
)

// checkLimits holds both runs to the bounds on exceptions: a baseline that crashed is as easy to beat as a candidate is useless.
func (j *judgement) checkLimits() {
	for _, s := range j.sides() {
		j.checkRequirements(s)
		j.checkExceptions(s)
	}
	p, cost := j.policy, j.candidate.activity.TotalCost()
	if p.MaxCostUSD != nil && j.knowsCost(j.candidate) {
		j.need(atLeast(*p.MaxCostUSD, cost), tooCostly, "the candidate cost $%.9g, and the policy allows $%.9g", cost, *p.MaxCostUSD)
	}
	if p.MaxCostRatio != nil && j.knowsCost(j.baseline) && j.knowsCost(j.candidate) {
		before := j.baseline.activity.TotalCost()
		j.need(atLeast(float64(*p.MaxCostRatio*before), cost), tooCostly,
			"the candidate cost $%.9g, and the policy allows %.9g times the baseline's $%.9g", cost, *p.MaxCostRatio, before)
	}
}

// knowsCost keeps a run from passing a bound by not reporting.
func (j *judgement) knowsCost(s side) bool {
	silent := s.totals.Discovered - s.activity.Usage[evidence.Cost].Trials
	j.need(silent == 0, tooCostly, "%d of the %s's trials report no cost", silent, s.name)
	return silent == 0
}

func (j *judgement) checkRequirements(s side) {
	for _, name := range j.policy.HardRequirements {
		failed := 0
		for _, e := range s.summary.Ledger {
			if slices.Contains(e.Failed, name) {
				failed++
			}
		}
		if name == exceptionFree && j.knowsExceptions(s, requirementFailed) {
			failed = s.activity.WithException
		}
		j.need(failed == 0, requirementFailed, "%d of the %s's trials fail %s", failed, s.name, name)
	}
}

func (j *judgement) checkExceptions(s side) {
	p := j.policy
	if p.MaxExceptionRate == nil && len(p.MaxExceptions) == 0 || !j.knowsExceptions(s, tooManyExceptions) {
		return
	}
	if p.MaxExceptionRate != nil {
		raised, trials := s.activity.WithException, s.totals.Discovered
		j.need(atLeast(float64(*p.MaxExceptionRate*float64(trials)), float64(raised)), tooManyExceptions,
			"%d of the %s's %d trials ended in an exception, and the policy allows a share of %.9g", raised, s.name, trials, *p.MaxExceptionRate)
	}
	counts := map[string]int{}
	entries, _ := s.summary.Entries()
	for _, e := range entries {
		if e.Exception != "" {
			counts[e.Exception]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.MaxExceptions)) {
		j.need(counts[name] <= p.MaxExceptions[name], tooManyExceptions,
			"%d of the %s's trials ended in %s, and the policy allows %d", counts[name], s.name, name, p.MaxExceptions[name])
	}
}

func (j *judgement) knowsExceptions(s side, code string) bool {
	_, whole := s.summary.Entries()
	j.need(whole, code, "the %s's summary is of a release that did not count exceptions: summarize its folder again", s.name)
	return whole
}
