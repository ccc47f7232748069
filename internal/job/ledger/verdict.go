package ledger

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/hfpipe/hfpipe/internal/eval/tries"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const maxExceptionChars = 300

// Terms are what the tries of a call are held to.
type Terms struct {
	Source source.Source
	// Digests holds the tasks that the installed Harbor digests in another way than the plan.
	Digests map[string]string
	// Model is the agent's model_name, or "".
	Model string
	Mask  *redact.Redactor
	// Warn is told of the same difference for every trial.
	Warn func(*fault.Error)
}

// Window is a stretch of time.
type Window struct{ From, To time.Time }

func (terms *Terms) digest(t *trial) string { return cmp.Or(terms.Digests[t.TaskName], t.TaskDigest) }

// checkLock returns a rejection if Harbor has begun something else than t. The lock has the agent and the model as
// they were asked for, where the result has what the agent calls them.
func (terms *Terms) checkLock(t *trial, lock *harbor.TrialLock) *fault.Error {
	if want := terms.digest(t); lock.Task.Digest != want {
		hint := "the task changed under Harbor, or this release of Harbor digests it in another way; see the warnings of hf-plan tasks"
		if terms.Source.Type == source.Package {
			hint = "correct benchmark.task_digests, and submit the run again"
		}
		return fault.Reject("task_digest_mismatch", "Harbor ran a task with the digest %s, and the run lock has %s", lock.Task.Digest, want).WithHint("%s", hint)
	}
	if want := terms.Source.Revision; lock.Task.Commit != "" && lock.Task.Commit != want {
		return fault.Reject("commit_mismatch", "Harbor ran commit %s, and the source lock has %s", lock.Task.Commit, want)
	}
	agent := t.group.Cell.Agent
	if got, want := cmp.Or(lock.Agent.ImportPath, lock.Agent.Name), cmp.Or(agent.ImportPath, agent.Name); got != want {
		return fault.Reject("agent_mismatch", "Harbor ran the agent %q, and the plan has %q", got, want)
	}
	if lock.Agent.ModelName != terms.Model {
		return fault.Reject("model_mismatch", "Harbor ran the model %q, and the plan has %q", lock.Agent.ModelName, terms.Model)
	}
	return nil
}

// judge fills in what a try is worth. result is nil if readErr says why.
func (terms *Terms) judge(f *Finding, lock *harbor.TrialLock, result *harbor.TrialResult, readErr error) {
	switch {
	case errors.Is(readErr, fs.ErrNotExist):
		f.Overrule(layout.Retryable, fault.Env("result_missing", "Harbor began the trial and wrote no result"))
	case readErr != nil:
		f.Overrule(layout.Retryable, fault.Env("result_unreadable", "its result.json cannot be read: %w", readErr))
	default:
		terms.judgeResult(f, result)
	}
	if mismatch := terms.checkLock(f.trial, lock); mismatch != nil {
		f.Overrule(layout.Void, mismatch.At(filepath.Base(f.Dir))).Mismatch = true
	}
}

func (terms *Terms) judgeResult(f *Finding, result *harbor.TrialResult) {
	f.Try.Outcome = tries.Outcome(result)
	f.Try.Exception = terms.Mask.String(f.Try.Exception)
	f.Agent = []Window{{result.AgentTime.StartedAt.Time, result.AgentTime.FinishedAt.Time}}
	for _, step := range result.Steps {
		f.Agent = append(f.Agent, Window{step.AgentTime.StartedAt.Time, step.AgentTime.FinishedAt.Time})
	}
	switch exception := result.Outcome().Exception; {
	case f.Try.Verdict == layout.Scored:
		terms.checkVersion(f.trial.group.Cell.Agent, result.Agent.Version)
	case exception != nil:
		f.Problem = fault.Env("trial_exception", "%s", terms.describe(exception))
	default:
		f.Problem = fault.Env("no_reward", "the verifier gave no reward that is a finite number")
	}
}

func (terms *Terms) describe(e *harbor.Exception) string {
	return redact.Head(e.Type+": "+redact.FirstLine(terms.Mask.Text(e.Message)), maxExceptionChars)
}

// checkVersion only warns: agents spell their versions as they like, so a difference proves too little to void a trial.
func (terms *Terms) checkVersion(agent *manifest.Agent, reported string) {
	if pinned := cmp.Or(agent.ReportedVersion, agent.Version()); terms.Model != "" && pinned != "" && reported != pinned {
		terms.Warn(fault.Reject("agent_version", "agent %s reports the version %q, and the manifest has %q", agent.ID, reported, pinned))
	}
}
