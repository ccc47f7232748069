package render

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// Summary tells first how far a result can be trusted, and only then what it scored.
func Summary(s *evidence.Summary, format string) []byte {
	p, c := NewPage(format), &s.Context
	if c.Target != nil {
		p.Heading("Batch %s on %s", p.Name(c.Target.BatchID), p.Name(c.Dataset.ID))
	} else {
		p.Heading("%s %s on %s", p.Name(c.Subject().ID), p.Name(c.Subject().Version), p.Name(c.Dataset.ID))
	}
	verdict := "complete"
	if !s.Complete {
		verdict = "INCOMPLETE"
	}
	setting := fmt.Sprintf("Environment %s (isolation: %s), mode %s", c.Environment.Kind, c.Environment.Isolation, c.Mode)
	if c.Model != nil {
		setting += ", model " + p.Name(c.Model.Model)
	}
	p.Line("Coverage %g%%, %s: %d valid and %d invalid trials, of %d planned.\n%s.",
		math.Floor(s.Coverage*1000+1e-9)/10, verdict, s.Valid, s.Invalid, s.Planned, setting)

	var metrics, gaps, tasks [][]string
	for _, metric := range slices.Sorted(maps.Keys(s.Metrics)) {
		metrics = append(metrics, []string{p.Name(metric), Number(s.Metrics[metric]), strconv.Itoa(s.MetricCounts[metric])})
	}
	p.Table([]string{"Metric", "Mean", "Valid trials"}, metrics, len(metrics)+s.OmittedMetrics)
	means := s.TaskMeans(s.Contract.PrimaryMetric)
	for _, task := range slices.SortedFunc(maps.Keys(means), func(a, b string) int { return worstFirst(s, means, a, b) }) {
		tasks = append(tasks, []string{p.Name(task), Number(new(means[task]))})
	}
	p.Table([]string{"Task", "Mean score"}, tasks, len(tasks))
	for _, g := range s.Gaps {
		gaps = append(gaps, []string{p.Name(g.Task), strconv.Itoa(g.Planned), strconv.Itoa(g.Discovered), strconv.Itoa(g.Valid)})
	}
	p.Table([]string{"Task with a gap", "Planned", "Found", "Valid"}, gaps, len(gaps)+s.OmittedGaps)
	invalidTrials(p, s)
	return p.Bytes()
}

func worstFirst(s *evidence.Summary, means map[string]float64, a, b string) int {
	order := cmp.Compare(means[a], means[b])
	if slices.ContainsFunc(s.Contract.Metrics, func(m identity.Metric) bool {
		return m.ID == s.Contract.PrimaryMetric && m.Direction == identity.Minimize
	}) {
		order = -order
	}
	return cmp.Or(order, strings.Compare(a, b))
}

func invalidTrials(p *Page, s *evidence.Summary) {
	var rows [][]string
	for _, t := range s.Trials {
		why := cmp.Or(t.Problem, strings.Join(t.Score.InvalidReasons, ", "))
		if t.Status == evidence.InfrastructureError && t.Exception != nil {
			why = t.Exception.Type + ": " + t.Exception.Message
		}
		if !t.Score.Valid {
			rows = append(rows, []string{p.Name(t.Ref.Trial), string(t.Status), p.Name(why)})
		}
	}
	p.Table([]string{"Invalid trial", "Status", "Why"}, rows, s.Invalid)
	if len(rows) > 0 && !p.markdown {
		ref, _ := canonical.Marshal(s.Trials[0].Ref) // strings always encode
		p.Line("For one in full: hf-evidence show '%s' RESULTS", p.Text(strings.ReplaceAll(string(ref), "'", `\u0027`), evidence.MaxText))
	}
}
