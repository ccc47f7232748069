package runreport

import (
	"cmp"
	"fmt"
	"strings"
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
	Progress         Progress      `json:"progress"`
	Jobs             []JobStatus   `json:"jobs"`
}

// Progress is what the trials have given so far, over all cells. A figure that no Job has reported is left out.
type Progress struct {
	MeanReward *float64 `json:"mean_reward,omitempty"`
	// CostUSD is what the agents report to Harbor.
	CostUSD *float64 `json:"cost_usd,omitempty"`
	// TrialsPerMinute and SecondsLeft go by the Jobs that are running.
	TrialsPerMinute float64 `json:"trials_per_minute,omitempty"`
	SecondsLeft     int     `json:"seconds_left,omitempty"`
	// Reused counts the finished trials that another run paid for.
	Reused int `json:"reused,omitempty"`
	// FailedTasks names the first tasks with a trial that has no score.
	FailedTasks []string `json:"failed_tasks"`
}

// The reasons that the launcher adds to a target's.
const (
	Queued   launch.Reason = "queued"    // pending: it waits for a place among the run's Jobs in flight
	Flushing launch.Reason = "flushing"  // running: it has exited, and its last writes may still be on their way
	NoMarker launch.Reason = "no_marker" // failed: it exited with 0, and left no completion marker
)

// JobStatus is the latest attempt at one request.
type JobStatus struct {
	Name         string        `json:"name"`
	ID           string        `json:"id,omitempty"`
	Attempt      int           `json:"attempt"` // 0 if none was started
	AttemptsLeft int           `json:"attempts_left"`
	State        launch.State  `json:"state" jsonschema:"enum=pending,enum=running,enum=succeeded,enum=failed,enum=cancelled,enum=missing"`
	Reason       launch.Reason `json:"reason,omitempty"`
	Message      string        `json:"message,omitempty"`
	URL          string        `json:"url,omitempty"`
	Heartbeat    time.Time     `json:"heartbeat,omitzero"`
	// Stale says that the Job runs, and has given no sign of life for longer than its policy allows.
	Stale    bool             `json:"stale"`
	Trials   layout.Counts    `json:"trials"`
	Problems []layout.Problem `json:"problems,omitempty"`
}

// OnlyFailedTrialsLeft reports whether a plain retry would run nothing.
func (j JobStatus) OnlyFailedTrialsLeft() bool {
	return j.State == launch.Failed && j.Trials.Failed > 0 && j.Trials.Pending() == 0
}

// WayOn names the command that continues a Job which has not succeeded.
func (j JobStatus) WayOn(runID string) string {
	switch {
	case j.AttemptsLeft == 0:
		return fmt.Sprintf("`hf-run submit MANIFEST --rerun LABEL --reuse %s` keeps the finished trials and runs the rest", runID)
	case j.Stale:
		return fmt.Sprintf("`hf-run retry %s` replaces it", runID)
	case j.OnlyFailedTrialsLeft():
		return fmt.Sprintf("`hf-run retry %s --failed` gives fresh tries to the trials without a score", runID)
	}
	return fmt.Sprintf("`hf-run retry %s` runs what is left", runID)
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
		hint := job.WayOn(s.RunID)
		if job.State != launch.Missing {
			hint = fmt.Sprintf("see `hf-run logs %s`; %s", s.RunID, hint)
		}
		faults.Add(fault.Reject("run_"+string(job.State), "the state of %s is %s%s", job.Name, job.State, why).WithHint("%s", hint))
	}
	return faults.Err()
}

// Line is the run's progress in a few words.
func (s Status) Line() string {
	if s.LoadOnly {
		return fmt.Sprintf("%d planned; with --load-only none is run", s.Trials.Planned)
	}
	p := s.Progress
	parts := []string{fmt.Sprintf("%d of %d completed", s.Trials.Completed, s.Trials.Planned), fmt.Sprintf("%d failed", s.Trials.Failed)}
	if p.Reused > 0 {
		parts = append(parts, fmt.Sprintf("%d reused", p.Reused))
	}
	if p.MeanReward != nil {
		parts = append(parts, fmt.Sprintf("mean %.3f", *p.MeanReward))
	}
	if p.CostUSD != nil {
		parts = append(parts, fmt.Sprintf("$%.2f", *p.CostUSD))
	}
	if p.TrialsPerMinute > 0 {
		parts = append(parts, fmt.Sprintf("%.1f/min", p.TrialsPerMinute))
	}
	if p.SecondsLeft > 0 {
		parts = append(parts, roughly(time.Duration(p.SecondsLeft)*time.Second)+" left")
	}
	return strings.Join(parts, ", ")
}

func roughly(d time.Duration) string {
	if d < 10*time.Minute {
		return d.String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}

// Text is the report for a person.
func (s Status) Text() string {
	var p page
	p.line("run", "%s on %s: %s", s.RunID, s.Target, s.State)
	p.line("trials", "%s", s.Line())
	if tasks := s.Progress.FailedTasks; len(tasks) > 0 {
		p.line("failed", "%s", strings.Join(tasks, " "))
		p.line("", "`hf-run logs %s --task NAME` shows why", s.RunID)
	}
	next := ""
	for _, job := range s.Jobs {
		p.line("job", "%s, attempt %d: %s %s", strings.TrimSpace(job.Name+" "+job.ID), job.Attempt, job.State, job.URL)
		if job.Message != "" && (job.Reason != launch.Exited || len(job.Problems) == 0) { // the problems say more than an exit code
			p.line("", "%s", job.Message)
		}
		if job.Stale {
			p.line("", "its heartbeat is stale")
		}
		for _, problem := range job.Problems {
			p.line("", "%s", problem.Message)
		}
		if job.Stale || job.State.Ended() && job.State != launch.Succeeded {
			next = cmp.Or(next, job.WayOn(s.RunID))
		}
	}
	p.line("results", "%s", s.Output)
	if next != "" {
		p.line("next", "%s", next)
	}
	return p.String()
}
