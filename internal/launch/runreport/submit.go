package runreport

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// Launch is what a submit or a retry reports.
type Launch struct {
	RunID            string         `json:"run_id"`
	PlanDigest       string         `json:"plan_digest"`
	SourceLockDigest string         `json:"source_lock_digest"`
	Target           string         `json:"target"`
	Store            string         `json:"store"`
	Output           string         `json:"output"`
	Receipt          *store.Receipt `json:"receipt,omitempty"`
	Jobs             []LaunchedJob  `json:"jobs"`
}

// LaunchedJob is the Job that does the work of one request.
type LaunchedJob struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	Attempt int    `json:"attempt" jsonschema:"minimum=1"`
	// Adopted says that this command did not create it.
	Adopted bool         `json:"adopted"`
	State   launch.State `json:"state" jsonschema:"enum=pending,enum=running,enum=succeeded,enum=failed,enum=cancelled"`
	URL     string       `json:"url,omitempty"`
	// Queued says that it waits for a place among the run's Jobs in flight, and so has no id yet.
	Queued bool `json:"queued,omitempty"`
}

// Text is the report for a person.
func (l Launch) Text() string {
	var p page
	p.line("run", "%s on %s", l.RunID, l.Target)
	p.line("lock", "%s", l.SourceLockDigest)
	p.receipt(l.Receipt)
	for _, job := range l.Jobs {
		how := "started"
		if job.Adopted {
			how = "adopted, " + string(job.State)
		} else if job.Queued {
			how = "queued"
		}
		p.line("job", "%s, attempt %d: %s %s", strings.TrimSpace(job.Name+" "+job.ID), job.Attempt, how, job.URL)
	}
	p.line("results", "%s", l.Output)
	p.line("next", "hf-run wait %s", l.RunID)
	return p.String()
}

// DryRun says what a submit would do.
type DryRun struct {
	DryRun           bool           `json:"dry_run"` // always true
	RunID            string         `json:"run_id"`
	PlanDigest       string         `json:"plan_digest"`
	SourceLock       source.Lock    `json:"source_lock"`
	SourceLockDigest string         `json:"source_lock_digest"`
	Target           string         `json:"target"`
	Store            string         `json:"store"`
	Output           string         `json:"output"`
	Receipt          *store.Receipt `json:"receipt,omitempty"`
	// Recorded says that the store has this run, whose Jobs a submit would adopt.
	Recorded bool        `json:"recorded"`
	Toolkit  string      `json:"toolkit_sha256,omitempty"`
	Secrets  []SecretUse `json:"secrets"`
	// GitCredentialCheck is always "passed": a submit that fails it is an error, dry or not.
	GitCredentialCheck string       `json:"git_credential_check" jsonschema:"enum=passed"`
	MaxCostUSD         string       `json:"max_cost_usd,omitempty"`
	Jobs               []PlannedJob `json:"jobs"`
	// TrialCount includes ReusedCount, the trials that other runs have paid for.
	TrialCount  int `json:"trial_count"`
	ReusedCount int `json:"reused_count,omitempty"`
}

// PlannedJob is one Job of a dry run.
type PlannedJob struct {
	Name           string         `json:"name"`
	Command        []string       `json:"command"`
	Mounts         []launch.Mount `json:"mounts"`
	SecretNames    []string       `json:"secret_names"`
	TimeoutSeconds int            `json:"timeout_seconds"`
	// Request is what the target would be sent, without the values of secrets.
	Request json.RawMessage `json:"request"`
}

// SecretUse says where a Job's secret comes from, and never what it is.
type SecretUse struct {
	Name     string `json:"name"`
	Variable string `json:"variable"`
	Set      bool   `json:"set"`
}

// Text is the report for a person.
func (d DryRun) Text() string {
	var p page
	p.line("dry run", "%s on %s; nothing was written", d.RunID, d.Target)
	if d.Recorded {
		p.line("", "the run exists, and its Jobs would be adopted")
	}
	p.line("lock", "%s", d.SourceLockDigest)
	p.line("", "%s", d.SourceLock.Bytes())
	p.receipt(d.Receipt)
	p.line("trials", "%d to run, %d reused", d.TrialCount-d.ReusedCount, d.ReusedCount)
	for _, job := range d.Jobs {
		p.line("job", "%s, for at most %v", job.Name, time.Duration(job.TimeoutSeconds)*time.Second)
		p.line("", "%s", strings.Join(job.Command, " "))
		for _, mount := range job.Mounts {
			access := "writable"
			if mount.ReadOnly {
				access = "read-only"
			}
			p.line("", "%s <- %s (%s)", mount.MountPath, mount.Source, access)
		}
	}
	p.secrets(d.Secrets)
	if len(d.Secrets) == 0 {
		p.line("secret", "none")
	}
	p.line("git", "no credential: check %s", d.GitCredentialCheck)
	if d.MaxCostUSD != "" {
		p.line("cost", "at most %s USD", d.MaxCostUSD)
	}
	p.line("results", "%s", d.Output)
	return p.String()
}
