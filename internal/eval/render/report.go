package render

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/gate"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
)

const maxReason = 600

// Side names one run of two.
func Side(run gate.Run) string {
	return run.ID + " " + run.Version + ", model " + identity.DescribeModel(run.Model, run.Provider)
}

// Report tells the decision, its reasons, and then the figures.
func Report(r *gate.Report, format string) []byte {
	p := NewPage(format)
	p.Heading("%s under policy %s", r.Decision, p.Name(r.PolicyID+" "+r.PolicyVersion))
	p.Line("Baseline: %s.\nCandidate: %s.\nWhat varied: the %s.", p.Name(Side(r.Baseline)), p.Name(Side(r.Candidate)), r.Varied)
	if !r.Comparable {
		p.Line("The runs are not comparable, so the figures below show nothing.")
	}
	p.reasons(r.Reasons, r.Notes)
	metrics := Rows{Header: []string{"Metric", "Baseline", "Candidate", "Change"}}
	all := maps.Clone(r.BaselineMetrics)
	maps.Copy(all, r.CandidateMetrics)
	for _, metric := range slices.Sorted(maps.Keys(all)) {
		change := "none"
		if delta, has := r.Deltas[metric]; has {
			change = Signed(delta)
		}
		metrics.Add(p.Name(metric), Number(r.BaselineMetrics[metric]), Number(r.CandidateMetrics[metric]), change)
	}
	p.Add(metrics)
	p.difference(r.PrimaryMetric, r.Difference, r.Baseline, r.Candidate)
	return p.Bytes()
}

// Comparison tells which tasks two runs share and how their terms differ, and then the figures.
func Comparison(c *gate.Comparison, format string) []byte {
	p := NewPage(format)
	p.Heading("Comparison of %s", p.Name(c.Metric))
	p.Line("Baseline: %s.\nCandidate: %s.\n%s", p.Name(Side(c.Baseline.Run)), p.Name(Side(c.Candidate.Run)), SharedTasks(c))
	if !c.Comparable {
		p.Line(NotComparable)
	}
	p.reasons(c.Mismatches, c.Notes)
	means := Rows{Header: []string{"Run", "Mean", "95% interval"}}
	means.Add("baseline", Number(c.Baseline.Score.Mean), Interval(c.Baseline.Score))
	means.Add("candidate", Number(c.Candidate.Score.Mean), Interval(c.Candidate.Score))
	p.Add(means)
	p.difference(c.Metric, c.Difference, c.Baseline.Run, c.Candidate.Run)
	return p.Bytes()
}

// NotComparable warns of a comparison on unequal terms.
const NotComparable = "The runs are NOT COMPARABLE: a difference below may come from their terms."

// SharedTasks says which tasks a comparison covers.
func SharedTasks(c *gate.Comparison) string {
	return fmt.Sprintf("Tasks in both runs: %d, of which %d have a score in both. Left out: %d that changed, %d only in the baseline, %d only in the candidate.",
		c.SharedTasks, c.Paired.Tasks, c.ChangedTasks, c.Baseline.OwnTasks, c.Candidate.OwnTasks)
}

// PairedDifference states the difference in one sentence, or returns "" if no task has a score on both sides.
func PairedDifference(metric string, d gate.Difference) string {
	if d.Paired.Mean == nil {
		return ""
	}
	interval := ""
	if d.Paired.Lower != nil {
		interval = fmt.Sprintf(", 95%% interval %s to %s", Signed(*d.Paired.Lower), Signed(*d.Paired.Upper))
	}
	return fmt.Sprintf("Paired difference in %s over %d tasks: %s%s. Tasks better: %d, worse: %d.",
		metric, d.Paired.Tasks, Signed(*d.Paired.Mean), interval, d.ImprovedTasks, d.RegressedTasks)
}

func (p *Page) reasons(reasons []gate.Reason, notes []string) {
	rows := Rows{Header: []string{"Reason", "Why"}}
	for _, reason := range reasons {
		rows.Add(reason.Code, p.Text(reason.Message, maxReason))
	}
	p.Add(rows)
	rows = Rows{Header: []string{"Note"}}
	for _, note := range notes {
		rows.Add(p.Text(note, maxReason))
	}
	p.Add(rows)
}

func (p *Page) difference(metric string, d gate.Difference, baseline, candidate gate.Run) {
	if sentence := PairedDifference(p.Name(metric), d); sentence != "" {
		p.Line("%s", sentence)
	}
	p.Add(Changes(d, p.Name))
	p.Add(BothExceptions(baseline.Activity, candidate.Activity, p.Name))
	p.Add(BothUsage(baseline.Activity, candidate.Activity))
}

// Changes returns the table of the tasks that moved, those that got worse first.
func Changes(d gate.Difference, name Quote) Rows {
	rows := Rows{Header: []string{"Task", "Baseline", "Candidate", "Change"}}
	for _, c := range slices.Concat(d.Regressed, d.Improved) {
		rows.Add(name(c.Task), Number(&c.Baseline), Number(&c.Candidate), Signed(c.Delta))
	}
	rows.Omitted = d.RegressedTasks + d.ImprovedTasks - len(rows.Cells)
	return rows
}

// BothExceptions returns the table of two runs' exceptions by type.
func BothExceptions(baseline, candidate evidence.Activity, name Quote) Rows {
	counts := map[string][2]evidence.ExceptionCount{}
	for side, a := range []evidence.Activity{baseline, candidate} {
		for _, e := range a.Exceptions {
			both := counts[e.Type]
			both[side] = e
			counts[e.Type] = both
		}
	}
	spell := func(e evidence.ExceptionCount) string {
		if e.EarlierTries > 0 {
			return fmt.Sprintf("%d, and %d earlier tries", e.Valid+e.Invalid, e.EarlierTries)
		}
		return strconv.Itoa(e.Valid + e.Invalid)
	}
	rows := Rows{Header: []string{"Exception", "Baseline", "Candidate"}}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		rows.Add(name(kind), spell(counts[kind][0]), spell(counts[kind][1]))
	}
	return rows
}

// BothUsage returns the table of what two runs consumed for each trial.
func BothUsage(baseline, candidate evidence.Activity) Rows {
	rows := Rows{Header: []string{"Mean usage", "Baseline", "Candidate"}}
	for _, figure := range evidence.UsageNames {
		if before, after := baseline.Usage[figure], candidate.Usage[figure]; before.Trials+after.Trials > 0 {
			rows.Add(figure, reported(before, before.Mean), reported(after, after.Mean))
		}
	}
	return rows
}

// reported spells a figure of an amount. From a thousand on, its digits are grouped and its fraction is dropped.
func reported(amount evidence.Amount, value float64) string {
	if amount.Trials == 0 {
		return Number(nil)
	} else if value >= 1000 && value < 1e15 {
		return humanize.Comma(int64(math.Round(value)))
	}
	return Number(&value)
}

// Jobs has one row for each job.
func Jobs(jobs []collect.Listing, format string) []byte {
	p := NewPage(format)
	p.rowLimit = len(jobs)
	p.Add(JobRows(jobs, p.Name))
	return p.Bytes()
}

// JobRows returns the table of [Jobs].
func JobRows(jobs []collect.Listing, name Quote) Rows {
	rows := Rows{Header: []string{"Job", "Agent", "Model", "Dataset", "Valid", "Mean", "95% interval", "Exceptions", "Cost"}}
	for _, j := range jobs {
		rows.Add(name(j.Path), name(j.ID+" "+j.Version), name(j.Model), name(j.Dataset), fmt.Sprintf("%d of %d", j.Valid, j.Planned),
			Number(j.Primary.Mean), Interval(j.Primary), strconv.Itoa(j.WithException), reported(j.Usage[evidence.Cost], j.TotalCost()))
	}
	return rows
}
