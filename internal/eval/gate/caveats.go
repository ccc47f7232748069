package gate

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
)

// Caveats is what a reader should know, and what decides nothing.
type Caveats struct {
	// SharedTrials counts the trials that are in both runs, because one reused them.
	SharedTrials int      `json:"n_shared_trials,omitempty"`
	Notes        []string `json:"notes,omitempty"`
}

func (j *judgement) caveats() (c Caveats) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
		}
	}
	c.SharedTrials = sharedTrials(j.baseline.summary.Ledger, j.candidate.summary.Ledger)
	note(c.SharedTrials > 0, "%d trials are in both runs, and are no evidence of a difference", c.SharedTrials)
	for _, s := range j.sides() {
		a := s.activity
		note(a.WithException > 0, "%d of the %s's %d trials ended in an exception", a.WithException, s.name, s.totals.Discovered)
		note(a.EarlierTries > 0, "%d of the %s's tries did not count", a.EarlierTries, s.name)
		note(a.RetriedOnRequest > 0, "retry --failed gave the %s %d more chances at trials that had no score", s.name, a.RetriedOnRequest)
		note(len(s.summary.Parts) > 0, "the %s ran on machines that differ, so neither run is held to what they differ in", s.name)
		note(s.context.Runtime.HarborVersion == identity.Unknown, "the %s does not say which release of Harbor ran it", s.name)
	}
	// A misspelt name would bound nothing. It is no error, since an agent may raise classes of its own.
	for _, name := range slices.Sorted(maps.Keys(j.policy.MaxExceptions)) {
		note(harbor.FaultOf(name) == harbor.UnknownFault, "max_exceptions names %q, which is not one of Harbor's exceptions", name)
	}
	for _, metric := range slices.Sorted(maps.Keys(j.policy.MetricDirections)) {
		_, reported := j.baseline.totals.Metrics[metric]
		note(!reported, "metric_directions names %q, which the baseline does not report", metric)
	}
	return c
}

// sharedTrials knows a trial by the run that produced it and its name there. A summary of the first release names no run,
// and then the name decides, which ends in random letters.
func sharedTrials(a, b []evidence.Entry) (shared int) {
	runs := make(map[string]string, len(a))
	for _, e := range a {
		runs[e.Trial] = e.Run
	}
	for _, e := range b {
		if run, found := runs[e.Trial]; found && run+e.Run != "" && (run == e.Run || run == "" || e.Run == "") {
			shared++
		}
	}
	return shared
}
