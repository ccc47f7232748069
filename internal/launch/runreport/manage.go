package runreport

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/text/table"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Fetched is what a fetch reports.
type Fetched struct {
	RunID string `json:"run_id"`
	// State is the run's from before the copy.
	State     launch.State `json:"state" jsonschema:"enum=pending,enum=running,enum=succeeded,enum=failed,enum=cancelled,enum=missing"`
	Dir       string       `json:"dir"`
	Summaries []string     `json:"summaries"`
	// Trials counts those that were asked for and have a try in Dir, from this fetch or an earlier one.
	Trials int `json:"trials"`
	// DownloadedBytes leaves out what Dir had already.
	DownloadedBytes int64 `json:"downloaded_bytes"`
}

// Text is the report for a person.
func (f Fetched) Text() string {
	var p page
	p.line("run", "%s: %s", f.RunID, f.State)
	p.line("trials", "%d; %s downloaded", f.Trials, humanize.Bytes(uint64(f.DownloadedBytes)))
	p.line("results", "%s", f.Dir)
	for _, summary := range f.Summaries {
		p.line("summary", "%s", summary)
	}
	return p.String()
}

// Deleted is what a delete reports.
type Deleted struct {
	RunID string `json:"run_id"`
	// Output is where the results stay, if the record said so and they were not deleted too.
	Output string `json:"output,omitempty"`
}

// Text is the report for a person.
func (d Deleted) Text() string {
	var p page
	p.line("deleted", "%s", d.RunID)
	if d.Output != "" {
		p.line("results", "%s", d.Output)
	}
	return p.String()
}

// Summary is one line of a store's list of runs. State and what follows are left out if its target was not asked, or did not answer.
type Summary struct {
	RunID      string         `json:"run_id"`
	PlanDigest string         `json:"plan_digest"`
	Target     string         `json:"target"`
	Output     string         `json:"output"`
	Jobs       int            `json:"jobs"`
	Submitted  time.Time      `json:"submitted,omitzero"`
	State      launch.State   `json:"state,omitempty" jsonschema:"enum=pending,enum=running,enum=succeeded,enum=failed,enum=cancelled,enum=missing"`
	Trials     *layout.Counts `json:"trials,omitempty"`
	MeanReward *float64       `json:"mean_reward,omitempty"`
}

// NeedsStatus reports whether a field of a [Summary], or with "" the whole, takes a question to the run's target.
func NeedsStatus(field string) bool {
	field, _, _ = strings.Cut(field, ".")
	return slices.Contains([]string{"", "state", "trials", "mean_reward"}, field)
}

// Listing is the runs of a store, for a person.
func Listing(runs []Summary) string {
	var t table.Table
	t.Row("RUN", "STATE", "TRIALS", "FAILED", "MEAN", "SUBMITTED", "TARGET")
	for _, run := range runs {
		trials, failed, mean, date := "-", "-", "-", "-"
		if run.Trials != nil {
			trials, failed = fmt.Sprintf("%d/%d", run.Trials.Completed, run.Trials.Planned), fmt.Sprint(run.Trials.Failed)
		}
		if run.MeanReward != nil {
			mean = fmt.Sprintf("%.3f", *run.MeanReward)
		}
		if !run.Submitted.IsZero() {
			date = run.Submitted.Local().Format("2006-01-02 15:04")
		}
		t.Row(run.RunID, cmp.Or(string(run.State), "-"), trials, failed, mean, date, run.Target)
	}
	return t.String()
}

// Leftover is one line of a gc: something that no run needs.
type Leftover struct {
	Kind    string `json:"kind" jsonschema:"description=Such as bundle or toolkit or upload or results or workspace."`
	URI     string `json:"uri"`
	Bytes   int64  `json:"bytes"`
	Deleted bool   `json:"deleted"`
}

// IsUsersWork reports whether it is deleted only with --results.
func (l Leftover) IsUsersWork() bool { return l.Kind == "results" || l.Kind == "workspace" }

// Text is the line for a person.
func (l Leftover) Text() string {
	action := "unused"
	if l.Deleted {
		action = "deleted"
	}
	return fmt.Sprintf("%-7s  %-9s  %8s  %s\n", action, fault.Quote(l.Kind), humanize.Bytes(uint64(l.Bytes)), fault.Quote(l.URI))
}
