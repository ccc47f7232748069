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
	p, figures := NewPage(format), s.Refigure()
	p.Heading("%s", Title(s, p.Name))
	p.Line("%s", strings.Join(Standing(s, figures.Activity, p.Name), "\n"))
	p.Add(Exceptions(figures.Activity, p.Name))
	p.Add(Metrics(s, p.Name))
	if lines := Remarks(s, figures, p.Name); len(lines) > 0 {
		p.Line("%s", strings.Join(lines, "\n"))
	}
	datasets := Rows{Header: []string{"Dataset", "Mean", "95% interval", "Tasks"}}
	for _, d := range figures.Datasets {
		datasets.Add(p.Name(d.Dataset), Number(d.Mean), Interval(d.Estimate), strconv.Itoa(d.Tasks))
	}
	p.Add(datasets)
	p.Add(Usage(figures.Activity))
	tasks := Rows{Header: []string{"Task", "Mean score"}, Omitted: figures.Primary.Tasks - len(figures.WorstTasks)}
	for _, task := range figures.WorstTasks {
		tasks.Add(p.Name(task.Task), Number(&task.Mean))
	}
	p.Add(tasks)
	gaps := Rows{Header: []string{"Task with a gap", "Planned", "Found", "Valid"}, Omitted: s.OmittedGaps}
	for _, g := range s.Gaps {
		gaps.Add(p.Name(g.Task), strconv.Itoa(g.Planned), strconv.Itoa(g.Discovered), strconv.Itoa(g.Valid))
	}
	p.Add(gaps)
	invalidTrials(p, s)
	return p.Bytes()
}

// Quote makes a name or a message from outside safe for one format.
type Quote func(string) string

// Title names what ran on what.
func Title(s *evidence.Summary, name Quote) string {
	c := &s.Context
	if c.Target != nil {
		return "Batch " + name(c.Target.BatchID) + " on " + name(c.Dataset.ID)
	}
	return name(c.Subject().ID) + " " + name(c.Subject().Version) + " on " + name(c.Dataset.ID)
}

// Percent rounds down, so that only the whole reads 100%.
func Percent(share float64) string { return fmt.Sprintf("%g%%", math.Floor(share*1000+1e-9)/10) }

// Standing returns the sentences that say how far a summary can be trusted.
func Standing(s *evidence.Summary, a evidence.Activity, name Quote) (lines []string) {
	c, verdict := &s.Context, "complete"
	if !s.Complete {
		verdict = "INCOMPLETE"
	}
	say := func(applies bool, format string, args ...any) {
		if applies {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	say(true, "Coverage %s, %s: %d valid and %d invalid trials, of %d planned.", Percent(s.Coverage), verdict, s.Valid, s.Invalid, s.Planned)
	_, whole := s.Entries()
	say(a.WithException > 0, "%d of %d trials ended in an exception.", a.WithException, s.Discovered)
	say(!whole, "This summary is of an earlier release, and names the exceptions of its first %d trials only.", len(s.Trials))
	say(a.EarlierTries > 0, "Tries that did not count: %d.", a.EarlierTries)
	say(a.RetriedOnRequest > 0, "Tries that retry --failed replaced: %d.", a.RetriedOnRequest)
	for _, flaw := range s.Flaws {
		say(true, "NOT TO BE TRUSTED: %s.", name(flaw.Message))
	}
	environment, isolation, model := c.Environment.Kind, c.Environment.Isolation, ""
	if environment == identity.Other {
		environment, isolation = name(c.Environment.HarborType), "not known"
	}
	if c.Model != nil {
		model = ", model " + name(identity.DescribeModel(c.Model.Model, c.Model.Provider))
	}
	say(true, "Environment %s (isolation: %s), mode %s%s.", environment, isolation, c.Mode, model)
	say(len(s.Parts) > 0, "It ran in %d parts, on machines that differ.", len(s.Parts))
	var settings, runs []string
	for _, setting := range slices.Sorted(maps.Keys(c.Settings)) {
		settings = append(settings, name(setting))
	}
	say(len(settings) > 0, "Settings: %s.", strings.Join(settings[:min(len(settings), maxRows)], ", "))
	for _, run := range slices.Sorted(maps.Keys(a.Runs)) {
		runs = append(runs, fmt.Sprintf("%d from %s", a.Runs[run], name(run)))
	}
	say(len(runs) > 1, "Trials: %s.", strings.Join(runs[:min(len(runs), maxRows)], ", "))
	return lines
}

// Remarks returns pass@k, and Harbor's means beside ours.
func Remarks(s *evidence.Summary, figures evidence.Figures, name Quote) (lines []string) {
	if len(figures.PassAtK) > 1 {
		var chances []string
		for _, pass := range figures.PassAtK {
			chances = append(chances, fmt.Sprintf("pass@%d %s", pass.K, Number(&pass.Value)))
		}
		lines = append(lines, strings.Join(chances, ", ")+".")
	}
	for _, mean := range s.HarborMeans[:min(len(s.HarborMeans), maxRows)] {
		line := "Harbor's mean for " + name(mean.Eval) + " is " + Number(&mean.Harbor)
		if mean.Difference == "" {
			lines = append(lines, line+", as is ours.")
		} else {
			lines = append(lines, line+", and ours "+Number(mean.Ours)+": "+name(mean.Difference)+".")
		}
	}
	return lines
}

// Exceptions returns the table of exceptions by type.
func Exceptions(a evidence.Activity, name Quote) Rows {
	rows := Rows{Header: []string{"Exception", "Fault", "Valid", "Invalid", "Earlier tries"}}
	for _, e := range a.Exceptions {
		rows.Add(name(e.Type), string(e.Fault), strconv.Itoa(e.Valid), strconv.Itoa(e.Invalid), strconv.Itoa(e.EarlierTries))
	}
	return rows
}

// Metrics returns the table of means.
func Metrics(s *evidence.Summary, name Quote) Rows {
	rows := Rows{Header: []string{"Metric", "Mean", "95% interval", "Valid trials"}, Omitted: s.OmittedMetrics}
	metrics := slices.Sorted(maps.Keys(s.Metrics))
	rows.Omitted += max(0, len(metrics)-maxRows)
	for _, metric := range metrics[:min(len(metrics), maxRows)] {
		rows.Add(name(metric), Number(s.Metrics[metric]), Interval(s.Scores(metric).Estimate()), strconv.Itoa(s.MetricCounts[metric]))
	}
	return rows
}

// Usage returns the table of tokens, cost and time.
func Usage(a evidence.Activity) Rows {
	rows := Rows{Header: []string{"Usage", "Total", "Mean", "Trials"}}
	if a.EarlierUsage != nil {
		rows.Header = append(rows.Header, "Earlier tries")
	}
	for _, figure := range evidence.UsageNames {
		amount, earlier := a.Usage[figure], a.EarlierUsage[figure]
		if amount.Trials+earlier.Trials > 0 {
			cells := []string{figure, reported(amount, amount.Total), reported(amount, amount.Mean), strconv.Itoa(amount.Trials), reported(earlier, earlier.Total)}
			rows.Add(cells[:len(rows.Header)]...)
		}
	}
	return rows
}

// Why says in one line what went wrong in a trial.
func Why(t *evidence.Trial) string {
	if t.Exception != nil && (t.Status == evidence.InfrastructureError || t.Score.Valid) {
		return t.Exception.Type + ": " + t.Exception.Message
	}
	return cmp.Or(t.Problem, strings.Join(t.Score.InvalidReasons, ", "))
}

func invalidTrials(p *Page, s *evidence.Summary) {
	rows := Rows{Header: []string{"Invalid trial", "Status", "Why"}}
	for _, t := range s.Trials {
		if !t.Score.Valid {
			rows.Add(p.Name(t.Ref.Trial), string(t.Status), p.Name(Why(t)))
		}
	}
	rows.Omitted = s.Invalid - len(rows.Cells)
	if p.Add(rows); len(rows.Cells) > 0 && !p.markdown {
		ref, _ := canonical.Marshal(s.Trials[0].Ref) // strings always encode
		p.Line("For one in full: hf-evidence show '%s' RESULTS", p.Text(strings.ReplaceAll(string(ref), "'", `\u0027`), evidence.MaxText))
	}
}
