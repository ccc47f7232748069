package htmlpage

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/gate"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/eval/render"
)

// Summary returns the page of one run.
func Summary(s *evidence.Summary) []byte {
	p, figures, metric := newPage(render.Title(s, plain)), s.Refigure(), s.Contract.PrimaryMetric
	p.lines(render.Standing(s, figures.Activity, plain)...)

	p.heading("Mean " + plain(metric))
	means := []labelledMean{{"All tasks", figures.Primary}}
	for _, d := range figures.Datasets {
		means = append(means, labelledMean{plain(d.Dataset), d.Estimate})
	}
	p.means(means...)
	p.lines(render.Remarks(s, figures, plain)...)
	if len(s.Metrics) > 1 {
		p.table("", render.Metrics(s, plain))
	}
	p.table("Exceptions", render.Exceptions(figures.Activity, plain))
	p.table("Usage", render.Usage(figures.Activity))
	p.scatter(plain(metric), "Each ring is a task.", taskPoints(s, metric, func(string) bool { return true }))
	p.folded("Trials that went wrong", troubledTrials(s))

	m := newMarker(metric, s)
	marks := m.byTask(s)
	var scored, unscored []gridRow
	for _, task := range s.RankedTasks() {
		scored = append(scored, gridRow{marks[task.Task], task.Task})
		delete(marks, task.Task)
	}
	for _, task := range slices.Sorted(maps.Keys(marks)) {
		unscored = append(unscored, gridRow{marks[task], task})
	}
	p.grid(m, "Tasks without a score come first, and then the worst.", append(unscored, scored...))
	return p.out.Bytes()
}

// troubledTrials has the messages of the trials that the summary tells in full. The grid has every trial's type of exception.
func troubledTrials(s *evidence.Summary) render.Rows {
	rows := render.Rows{Header: []string{"Trial", "Score", "What happened"}}
	for _, t := range s.Trials {
		if t.Exception != nil || !t.Score.Valid {
			rows.Add(plain(t.Ref.Trial), render.Number(t.Score.Value), plain(render.Why(t)))
		}
	}
	for _, e := range s.Ledger {
		if e.Exception != "" || e.Status != evidence.Completed {
			rows.Omitted++
		}
	}
	rows.Omitted -= len(rows.Cells)
	return rows
}

// Comparison returns the page of two runs.
func Comparison(c *gate.Comparison, baseline, candidate *evidence.Summary) []byte {
	p, metric := newPage("Comparison on "+plain(candidate.Context.Dataset.ID)), plain(c.Metric)
	p.lines("Baseline: "+plain(render.Side(c.Baseline.Run))+".", "Candidate: "+plain(render.Side(c.Candidate.Run))+".", render.SharedTasks(c))
	if !c.Comparable {
		p.printf(`<p class="alarm">%s</p>`, render.NotComparable)
	}
	mismatches := render.Rows{Header: []string{"Mismatch", "Why"}}
	for _, reason := range c.Mismatches {
		mismatches.Add(reason.Code, plain(reason.Message))
	}
	p.table("", mismatches)
	for _, note := range c.Notes[:min(len(c.Notes), 30)] {
		p.lines("Note: " + plain(note) + ".")
	}
	p.heading("Mean " + metric)
	p.means(labelledMean{"Baseline", c.Baseline.Score}, labelledMean{"Candidate", c.Candidate.Score})
	p.heading("Difference")
	p.lines(render.PairedDifference(metric, c.Difference))
	p.means(labelledMean{"Candidate less baseline", c.Paired})
	p.folded("Tasks that flipped", render.Changes(c.Difference, plain))
	p.table("Exceptions", render.BothExceptions(c.Baseline.Activity, c.Candidate.Activity, plain))
	p.table("Usage", render.BothUsage(c.Baseline.Activity, c.Candidate.Activity))
	paired := map[string]bool{}
	for _, name := range c.Pairs {
		paired[name] = true
	}
	p.scatter(metric, "Each mark is a task: a ring for the baseline, a cross for the candidate.",
		taskPoints(baseline, c.Metric, func(task string) bool { return c.Pairs[task] != "" }),
		taskPoints(candidate, c.Metric, func(task string) bool { return paired[task] }))
	p.folded("The baseline's trials that went wrong", troubledTrials(baseline))
	p.folded("The candidate's trials that went wrong", troubledTrials(candidate))

	m := newMarker(c.Metric, baseline, candidate)
	before, after := m.byTask(baseline), m.byTask(candidate)
	var rows []gridRow
	for _, task := range byChange(c, baseline.Scores(c.Metric), candidate.Scores(c.Metric)) {
		rows = append(rows, gridRow{before[task] + " → " + after[c.Pairs[task]], task})
	}
	p.grid(m, "Baseline → candidate. Tasks that got worse come first, then those that got better, then the rest.", rows)
	return p.out.Bytes()
}

// byChange orders the shared tasks: those that got worse, those that got better, those without both scores, and the unchanged.
func byChange(c *gate.Comparison, before, after evidence.TaskScores) []string {
	type place struct{ group, size float64 }
	places := make(map[string]place, len(c.Pairs))
	for task, theirs := range c.Pairs {
		if before[task] == nil || after[theirs] == nil {
			places[task] = place{group: 2}
			continue
		}
		gain := evidence.Mean(after[theirs]) - evidence.Mean(before[task])
		if c.Direction == identity.Minimize {
			gain = -gain
		}
		switch {
		case gain < 0:
			places[task] = place{0, gain}
		case gain > 0:
			places[task] = place{1, -gain}
		default:
			places[task] = place{group: 3}
		}
	}
	return slices.SortedFunc(maps.Keys(places), func(a, b string) int {
		return cmp.Or(cmp.Compare(places[a].group, places[b].group), cmp.Compare(places[a].size, places[b].size), strings.Compare(a, b))
	})
}

// Jobs returns the page of a folder of jobs.
func Jobs(dir string, jobs []collect.Listing) []byte {
	p := newPage("Jobs in " + plain(dir))
	p.aside("Jobs may have run other tasks, or on other terms. hf-evidence compare says whether two can be compared.")
	var means []labelledMean
	var points []point
	for _, job := range jobs {
		means = append(means, labelledMean{plain(job.Path + ", " + job.Cell), job.Primary})
		if cost := job.Usage[evidence.Cost]; cost.Trials > 0 && job.Primary.Mean != nil {
			points = append(points, point{cost.Mean, *job.Primary.Mean})
		}
	}
	p.heading("Mean score")
	p.means(means...)
	p.scatter("score", "Each ring is a job.", points)
	p.table("All jobs", render.JobRows(jobs, plain))
	return p.out.Bytes()
}
