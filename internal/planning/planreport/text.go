package planreport

import (
	"bytes"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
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

// table lines up rows of two or more cells.
type table struct{ rows strings.Builder }

func (t *table) row(cells ...string) { t.rows.WriteString(strings.Join(cells, "\t") + "\n") }

// rowOfMany gives a label to the first of several rows, and cuts them short.
func (t *table) rowOfMany(label string, values []string) {
	for i, value := range values {
		if i == maxWarnings {
			t.row("", fmt.Sprintf("and %d more", len(values)-i))
			return
		}
		t.row(label, value)
		label = ""
	}
}

func (t *table) bytes() []byte {
	var text bytes.Buffer
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, t.rows.String())
	w.Flush()
	return text.Bytes()
}

// Report returns the plan in a few lines for a person. Its warnings are not among them.
func (p *Plan) Report() []byte {
	var t table
	if p.LoadOnly {
		t.row("run", p.RunID+" (load only: Harbor does not start)")
	} else {
		t.row("run", p.RunID)
	}
	t.row("plan", p.PlanDigest)
	t.rowOfMany("source", p.sourceLines())
	names := make([]string, len(p.RunLock.Tasks))
	for i, task := range p.RunLock.Tasks {
		names[i] = task.Name
	}
	t.row("tasks", fmt.Sprintf("%s: %s", humanize.Comma(int64(p.TaskCount)), some(names)))
	if !p.TasksVerified {
		t.row("", "their digests are the manifest's, and were not checked against the source")
	}
	t.row("trials", fmt.Sprintf("%s = %s × %s × %s", humanize.Comma(int64(p.TrialCount)),
		count(p.ExecutionCount, "cell"), count(p.TaskCount, "task"), count(p.TrialCount/p.TaskCount/p.ExecutionCount, "attempt")))
	t.rowOfMany("cells", p.cellLines())
	jobs := fmt.Sprintf("%d for %s of %s", p.JobCount, count(p.WaveCount, "wave"), count(p.ShardCount, "shard"))
	if p.PlannedSeconds > 0 {
		jobs += fmt.Sprintf(", planned to take %s", time.Duration(p.PlannedSeconds)*time.Second)
	}
	t.row("jobs", jobs)
	t.row("environment", p.Environment)
	t.row("secrets", some(p.SecretNames))
	t.rowOfMany("not used", p.unusedLines())
	return t.bytes()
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
		case p.Mode == plan.NoInference:
			lines[i] = cell.name() + " (no inference)"
		case cell.Broker:
			lines[i] = cell.name() + " (through the broker)"
		default:
			lines[i] = cell.name() + " (no broker: the agent holds the model key)"
		}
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
	var out table
	for _, task := range t.Tasks {
		out.row(fault.Quote(task.Name), task.Digest)
		for _, variable := range task.Variables {
			out.row("", fault.Quote("reads ${"+variable.Name+"} from Harbor's environment"))
		}
		for _, warning := range task.Warnings {
			out.row("", fault.Quote(warning))
		}
	}
	for _, child := range t.Skipped {
		out.row(fault.Quote(child.Name), "skipped: "+fault.Quote(child.Reason))
	}
	return out.bytes()
}
