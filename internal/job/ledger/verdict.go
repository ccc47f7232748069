package ledger

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// scoredExceptions are the agent's own failures. With a reward beside it such a trial stands: to run it again
// would give a weak agent more chances than a strong one.
var scoredExceptions = []string{"AgentTimeoutError", "NonZeroAgentExitCodeError"}

const maxExceptionChars = 300

// judge returns nil if dir holds a result for t. A rejection says that Harbor ran something else than was planned;
// any other fault is worth another try.
func (l *Ledger) judge(t *trial, lock *harbor.TrialLock, dir string) *fault.Error {
	if lock.Task.Digest != t.TaskDigest {
		hint := "the task changed under Harbor, or this release of Harbor digests it in another way; see the warnings of hf-plan tasks"
		if l.source.Type == source.Package {
			hint = "correct benchmark.task_digests, and submit the run again"
		}
		return fault.Reject("task_digest_mismatch", "Harbor ran a task with the digest %s, and the run lock has %s", lock.Task.Digest, t.TaskDigest).WithHint("%s", hint)
	}
	if want := l.source.Revision; lock.Task.Commit != "" && lock.Task.Commit != want {
		return fault.Reject("commit_mismatch", "Harbor ran commit %s, and the source lock has %s", lock.Task.Commit, want)
	}
	result, err := output.ReadRecord(dir, harbor.ResultName, harbor.ParseTrialResult)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Env("result_missing", "Harbor began the trial and wrote no result")
	} else if err != nil {
		return fault.Env("result_unreadable", "its result.json cannot be read: %w", err)
	}
	rewarded := hasReward(result.Verifier)
	for _, e := range result.Exceptions() {
		if !rewarded || !slices.Contains(scoredExceptions, e.Type) {
			return fault.Env("trial_exception", "%s: %s", e.Type, redact.Head(redact.FirstLine(l.out.Redactor().Text(e.Message)), maxExceptionChars))
		}
	}
	// A trial that broke early may not know its agent, so this comes after the exceptions.
	if f := judgeIdentity(t, lock, result.Agent); f != nil {
		return f
	}
	if pinned := cmp.Or(t.cell.Agent.ReportedVersion, t.cell.Agent.Revision); inference.Asks(t.cell) && result.Agent.Version != pinned {
		// Agents spell their versions as they like, so a difference proves too little to void a trial.
		l.warnOnce(fault.Reject("agent_version", "agent %s reports the version %q, and the manifest has %q", t.cell.Agent.ID, result.Agent.Version, pinned))
	}
	if !rewarded {
		return fault.Env("no_reward", "the verifier gave no reward that is a finite number")
	}
	return nil
}

// hasReward wants the usual reward, if it is named, and otherwise any: a verifier may abstain on a further criterion.
func hasReward(verifier *harbor.VerifierResult) bool {
	if verifier == nil {
		return false
	}
	if reward, named := verifier.Rewards["reward"]; named {
		return reward.Valid
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(verifier.Rewards)), func(n harbor.Number) bool { return n.Valid })
}

func judgeIdentity(t *trial, lock *harbor.TrialLock, ran *harbor.AgentInfo) *fault.Error {
	got, want := ran.Name, t.cell.Agent.Name
	// An imported class may call itself anything, and its path is the better proof.
	if t.cell.Agent.ImportPath != "" && lock.Agent.ImportPath != "" {
		got, want = lock.Agent.ImportPath, t.cell.Agent.ImportPath
	}
	if got != want {
		return fault.Reject("agent_mismatch", "Harbor ran the agent %q, and the plan has %q", got, want).
			WithHint("an agent's name in the manifest must be the one that Harbor reports")
	}
	got = ""
	if ran.Model != nil {
		got = ran.Model.Provider + "/" + ran.Model.Name
	}
	if want = inference.HarborModel(t.cell); got != want {
		return fault.Reject("model_mismatch", "Harbor ran the model %q, and the plan has %q", got, want)
	}
	return nil
}

// warnOnce is for what would else be said of every trial.
func (l *Ledger) warnOnce(f *fault.Error) {
	if !l.warned[f.Error()] {
		l.warned[f.Error()] = true
		l.out.Warn(f)
	}
}
