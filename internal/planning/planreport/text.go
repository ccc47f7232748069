package planreport

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/hfpipe/hfpipe/internal/text/table"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

func describe(s source.Source) string {
	switch s.Type {
	case source.Git:
		return fault.Quote(fmt.Sprintf("git %s@%s, folder %s", s.Repository, s.Revision, s.Path))
	case source.Bundle:
		return fault.Quote("bundle " + s.ContentDigest)
	}
	return fault.Quote("package " + s.Reference)
}

// rows gives a label to the first of several rows, and cuts them short.
func rows(t *table.Table, label string, values []string) {
	for i, value := range values {
		if i == maxWarnings {
			t.Row("", fmt.Sprintf("and %d more", len(values)-i))
			return
		}
		t.Row(label, value)
		label = ""
	}
}

// Report returns the plan in a few lines for a person. Its warnings are not among them.
func (p *Plan) Report() []byte {
	var t table.Table
	if p.LoadOnly {
		t.Row("run", p.RunID+" (load only: Harbor does not start)")
	} else {
		t.Row("run", p.RunID)
	}
	t.Row("plan", p.PlanDigest)
	rows(&t, "source", p.sourceLines())
	t.Row("tasks", fmt.Sprintf("%s: %s", humanize.Comma(int64(p.TaskCount)), some(p.taskNames())))
	if !p.TasksVerified {
		t.Row("", "their digests are the manifest's, and were not checked against the source")
	}
	t.Row("trials", fmt.Sprintf("%s = %s × %s × %s", humanize.Comma(int64(p.TrialCount)),
		count(p.ExecutionCount, "cell"), count(p.TaskCount, "task"), count(p.TrialCount/p.TaskCount/p.ExecutionCount, "attempt")))
	rows(&t, "reuse", p.ReuseLines())
	rows(&t, "cells", p.cellLines())
	jobs := fmt.Sprintf("%d for %s of %s", p.JobCount, count(p.WaveCount, "wave"), count(p.ShardCount, "shard"))
	if p.PlannedSeconds > 0 {
		jobs += fmt.Sprintf(", planned to take %s", time.Duration(p.PlannedSeconds)*time.Second)
	}
	t.Row("jobs", jobs)
	t.Row("environment", p.Environment)
	if p.HarborVersion != "" {
		t.Row("harbor", p.HarborVersion)
	}
	rows(&t, "secrets", p.secretLines())
	rows(&t, "budget", p.budgetLines())
	rows(&t, "not used", p.unusedLines())
	return []byte(t.String())
}

func (p *Plan) sourceLines() []string {
	lines := []string{describe(p.SourceLock.Source)}
	if p.RequestedType == source.Directory {
		lines[0] = "directory, as " + lines[0]
	}
	if p.EntryCount != nil {
		lines = append(lines, fmt.Sprintf("%s, %s, %s", count(*p.EntryCount, "entry"), count(*p.FileCount, "file"), humanize.IBytes(uint64(*p.TotalBytes))))
	}
	if p.StoredBundleInspected {
		return append(lines, "the stored bundle was inspected")
	} else if p.SourceType == source.Bundle {
		return append(lines, "no stored bundle was inspected")
	}
	return lines
}

func (p *Plan) cellLines() []string {
	lines := make([]string, len(p.Cells))
	for i, cell := range p.Cells {
		switch {
		case cell.HarborModel == "":
			lines[i] = cell.name() + " (no inference)"
		case cell.Secret == "" && !cell.Broker:
			lines[i] = cell.name() + " (no broker, and no key)"
		case cell.Broker:
			lines[i] = cell.name() + " (through the broker)"
		default:
			lines[i] = cell.name() + " (no broker: the agent holds the model key)"
		}
	}
	return lines
}

// ReuseLines says how many trials are reused, how many run, and why.
func (p *Plan) ReuseLines() []string {
	if p.Reuse == nil {
		return nil
	}
	lines := []string{fmt.Sprintf("%s reused, %s to run", humanize.Comma(int64(p.ReusedCount)), humanize.Comma(int64(p.TrialCount-p.ReusedCount)))}
	for _, run := range slices.Sorted(maps.Keys(p.Reuse.FromRuns)) {
		lines = append(lines, humanize.Comma(int64(p.Reuse.FromRuns[run]))+" from "+run)
	}
	for _, reason := range p.Reuse.Reasons {
		lines = append(lines, fmt.Sprintf("%s to run because %s: %s", humanize.Comma(int64(reason.TrialCount)), reasonTexts[reason.Reason], some(reason.Tasks)))
	}
	return lines
}

func (p *Plan) secretLines() []string {
	lines := make([]string, len(p.SecretUses))
	for i, use := range p.SecretUses {
		switch lines[i] = use.Name; {
		case use.Host == "":
			lines[i] += " is given to " + use.Holder
		case use.Holder == theBroker:
			lines[i] += " goes to " + use.Host + ", through the broker"
		default:
			lines[i] += " goes to " + use.Host + ", and " + use.Holder + " gets the real key"
		}
	}
	if len(lines) == 0 {
		return []string{some(p.SecretNames)}
	}
	return lines
}

func (p *Plan) budgetLines() []string {
	var bounds []string
	if p.Budget.MaxTokens != 0 {
		bounds = append(bounds, humanize.Comma(p.Budget.MaxTokens)+" tokens")
	}
	if p.Budget.MaxSpendUSD != "" {
		bounds = append(bounds, "$"+p.Budget.MaxSpendUSD.Value().String())
	}
	if bounds == nil {
		return nil
	}
	lines := []string{strings.Join(bounds, " and ")}
	if slices.ContainsFunc(p.Cells, func(c Cell) bool { return c.HarborModel != "" && !c.Broker }) {
		lines = append(lines, "without the broker it holds only between trials, by what Harbor reports")
	}
	return lines
}

// unusedLines joins neighbours that have the same reason and lie in the same block.
func (p *Plan) unusedLines() []string {
	var lines, keys []string
	split := func(i int) (block, key string) {
		field := p.UnusedFields[i].Field
		dot := strings.LastIndex(field, ".") + 1
		return field[:dot], field[dot:]
	}
	for i, unused := range p.UnusedFields {
		block, key := split(i)
		if keys = append(keys, key); i+1 < len(p.UnusedFields) && p.UnusedFields[i+1].Reason == unused.Reason {
			if next, _ := split(i + 1); next == block {
				continue
			}
		}
		if len(keys) > 1 {
			key = "{" + strings.Join(keys, ",") + "}"
		}
		lines, keys = append(lines, block+key+": "+unused.Reason), nil
	}
	return lines
}

// Report returns a line for each task, and for each thing that is wrong with one.
func (t *Tasks) Report() []byte {
	var out table.Table
	for _, task := range t.Tasks {
		out.Row(fault.Quote(task.Name), task.Digest)
		for _, variable := range task.Variables {
			out.Row("", fault.Quote("reads ${"+variable.Name+"} from Harbor's environment"))
		}
		for _, warning := range task.Warnings {
			out.Row("", fault.Quote(warning))
		}
	}
	for _, child := range t.Skipped {
		out.Row(fault.Quote(child.Name), "skipped: "+fault.Quote(child.Reason))
	}
	return []byte(out.String())
}
