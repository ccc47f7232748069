package render

import (
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/gate"
)

const maxReason = 600

// Report tells the decision, its reasons, and then the figures.
func Report(r *gate.Report, format string) []byte {
	p := NewPage(format)
	side := func(run gate.Run) string { return p.Name(run.ID + " " + run.Version + ", model " + run.Model) }
	p.Heading("%s under policy %s", r.Decision, p.Name(r.PolicyID+" "+r.PolicyVersion))
	p.Line("Baseline: %s.\nCandidate: %s.\nWhat varied: the %s.", side(r.Baseline), side(r.Candidate), r.Varied)
	if !r.Comparable {
		p.Line("The runs are not comparable, so the figures below show nothing.")
	}
	var reasons, metrics, tasks [][]string
	for _, reason := range r.Reasons {
		reasons = append(reasons, []string{reason.Code, p.Text(reason.Message, maxReason)})
	}
	p.Table([]string{"Reason", "Why"}, reasons, len(reasons))

	all := maps.Clone(r.BaselineMetrics)
	maps.Copy(all, r.CandidateMetrics)
	for _, metric := range slices.Sorted(maps.Keys(all)) {
		change := "none"
		if delta, has := r.Deltas[metric]; has {
			change = Signed(delta)
		}
		metrics = append(metrics, []string{p.Name(metric), Number(r.BaselineMetrics[metric]), Number(r.CandidateMetrics[metric]), change})
	}
	p.Table([]string{"Metric", "Baseline", "Candidate", "Change"}, metrics, len(metrics))
	if d := r.Paired; d.Lower != nil {
		p.Line("Paired difference in %s over %d tasks: %s, 95%% interval %s to %s. Tasks better: %d, worse: %d.",
			p.Name(r.PrimaryMetric), d.Tasks, Signed(*d.Mean), Signed(*d.Lower), Signed(*d.Upper), r.ImprovedTasks, r.RegressedTasks)
	}
	for _, c := range slices.Concat(r.Regressed, r.Improved) {
		tasks = append(tasks, []string{p.Name(c.Task), Number(&c.Baseline), Number(&c.Candidate), Signed(c.Delta)})
	}
	p.Table([]string{"Task", "Baseline", "Candidate", "Change"}, tasks, r.RegressedTasks+r.ImprovedTasks)
	return p.Bytes()
}
