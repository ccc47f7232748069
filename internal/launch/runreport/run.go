package runreport

import (
	"fmt"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Status is how a run stands.
type Status struct {
	RunID            string        `json:"run_id"`
	PlanDigest       string        `json:"plan_digest"`
	SourceLockDigest string        `json:"source_lock_digest"`
	Target           string        `json:"target"`
	Store            string        `json:"store"`
	Output           string        `json:"output"`
	LoadOnly         bool          `json:"load_only"`
	State            launch.State  `json:"state" jsonschema:"enum=pending,enum=running,enum=succeeded,enum=failed,enum=cancelled,enum=missing"`
	Trials           layout.Counts `json:"trials"`
	Jobs             []JobStatus   `json:"jobs"`
}

// JobStatus is the latest attempt at one request.
type JobStatus struct {
	Name      string       `json:"name"`
	ID        string       `json:"id,omitempty"`
	Attempt   int          `json:"attempt"` // 0 if it is missing
	State     launch.State `json:"state" jsonschema:"enum=pending,enum=running,enum=succeeded,enum=failed,enum=cancelled,enum=missing"`
	Message   string       `json:"message,omitempty"`
	URL       string       `json:"url,omitempty"`
	Heartbeat time.Time    `json:"heartbeat,omitzero"`
	// Stale says that the Job runs, and has given no sign of life for longer than its policy allows.
	Stale    bool             `json:"stale"`
	Trials   layout.Counts    `json:"trials"`
	Problems []layout.Problem `json:"problems,omitempty"`
}

// Err says why the run has not succeeded, if it has not.
func (s Status) Err() error {
	var faults fault.List
	for _, job := range s.Jobs {
		if job.State == launch.Succeeded {
			continue
		}
		why := job.Message
		if len(job.Problems) > 0 {
			why = job.Problems[0].Message
		}
		if why != "" {
			why = ": " + fault.Quote(why)
		}
		faults.Add(fault.Reject("run_"+string(job.State), "the state of %s is %s%s", job.Name, job.State, why).
			WithHint("see `hf-run logs %[1]s`; `hf-run retry %[1]s` runs what is left", s.RunID))
	}
	return faults.Err()
}

// Text is the report for a person.
func (s Status) Text() string {
	var p page
	p.line("run", "%s on %s: %s", s.RunID, s.Target, s.State)
	if s.LoadOnly {
		p.line("trials", "%d planned; with --load-only none is run", s.Trials.Planned)
	} else {
		p.line("trials", "%d of %d completed, %d failed", s.Trials.Completed, s.Trials.Planned, s.Trials.Failed)
	}
	for _, job := range s.Jobs {
		p.line("job", "%s %s, attempt %d: %s %s", job.Name, job.ID, job.Attempt, job.State, job.URL)
		if job.Message != "" {
			p.line("", "%s", job.Message)
		}
		if job.Stale {
			p.line("", "its heartbeat is stale; `hf-run retry %s` replaces it", s.RunID)
		}
		for _, problem := range job.Problems {
			p.line("", "%s", problem.Message)
		}
	}
	p.line("results", "%s", s.Output)
	return p.String()
}

// Fetched is what a fetch reports.
type Fetched struct {
	RunID string `json:"run_id"`
	// State is the run's from before the copy.
	State     launch.State `json:"state" jsonschema:"enum=pending,enum=running,enum=succeeded,enum=failed,enum=cancelled,enum=missing"`
	Dir       string       `json:"dir"`
	Summaries []string     `json:"summaries"`
}

// Text is the report for a person.
func (f Fetched) Text() string {
	var p page
	p.line("run", "%s: %s", f.RunID, f.State)
	p.line("results", "%s", f.Dir)
	for _, summary := range f.Summaries {
		p.line("summary", "%s", summary)
	}
	return p.String()
}

// Deleted is what a delete reports.
type Deleted struct {
	RunID string `json:"run_id"`
	// Output is where the results stay, if the record said so.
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

// Summary is one line of a store's list of runs.
type Summary struct {
	RunID      string `json:"run_id"`
	PlanDigest string `json:"plan_digest"`
	Target     string `json:"target"`
	Output     string `json:"output"`
	Jobs       int    `json:"jobs"`
}

// Text is the line for a person.
func (s Summary) Text() string {
	return fmt.Sprintf("%s  %s  %s\n", s.RunID, fault.Quote(s.Target), fault.Quote(s.Output))
}
