package collect

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/dsh"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/harbor/trialconfig"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// trialFiles is what the folder of one trial holds. lock and result are nil if they cannot be read.
type trialFiles struct {
	evidence.Observation
	parent   folder // open while the trial is being passed on
	name     string // below parent
	lock     *harbor.TrialLock
	lockData []byte
	hasLock  bool // even one that cannot be read
	result   *harbor.TrialResult
	bytes    int64 // of the result

	// Only for a job that hfpipe did not run.
	record *trialconfig.Record
	flaw   *evidence.Flaw
}

// observe reads the trial in the folder name, below parent. It returns nil for a folder that is none, or that has no result yet.
func observe(parent folder, jobName, name string) (*trialFiles, error) {
	t := &trialFiles{Observation: evidence.Observation{Job: jobName, Trial: path.Base(name)}, parent: parent, name: name}
	dir, err := parent.sub(name)
	switch {
	case harbor.IsMachineFault(err):
		return nil, fault.Env("io", "cannot read a trial: %w", err).At(name)
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		t.Unreadable = "the trial's folder: " + err.Error()
		return t, nil
	}
	defer dir.Close()
	var resultErr, lockErr error
	t.result, resultErr = parse(dir, harbor.ResultName, func(data []byte) (*harbor.TrialResult, error) {
		t.bytes = int64(len(data))
		return harbor.ParseTrialResult(data)
	})
	t.lock, lockErr = parse(dir, harbor.LockName, func(data []byte) (*harbor.TrialLock, error) {
		t.lockData = harbor.StrictJSON(data)
		return harbor.ParseTrialLock(data)
	})
	t.hasLock = !errors.Is(lockErr, fs.ErrNotExist)
	if err := errors.Join(resultErr, lockErr); harbor.IsMachineFault(err) {
		return nil, fault.Env("io", "cannot read a trial: %w", err).At(name)
	}
	if errors.Is(resultErr, fs.ErrNotExist) || errors.Is(resultErr, harbor.ErrNotATrial) && t.lock == nil {
		return nil, nil
	}
	if t.lock != nil {
		t.Task, t.TaskDigest = t.lock.Task.Name, t.lock.Task.Digest
		t.Files = append(t.Files, evidence.TaskLock)
	}
	if resultErr != nil {
		t.Unreadable = harbor.ResultName + ": " + resultErr.Error()
		return t, nil
	}
	t.readResult()
	return t, t.readEvidence(dir)
}

func (t *trialFiles) readEvidence(dir folder) error {
	if dsh.StandsIn(t.result.Verifier) {
		evaluation, err := parse(dir, evidence.Evaluation.ArtifactRef, dsh.ParseEvaluation)
		switch {
		case harbor.IsMachineFault(err):
			return fault.Env("io", "cannot read a trial: %w", err).At(t.Trial)
		case err != nil:
			t.Rewards, t.Unreadable = nil, evidence.Evaluation.ArtifactRef+": "+err.Error()
		default:
			evaluation.Score(&t.Observation)
		}
	}
	for _, item := range []evidence.Item{evidence.VerifierOutput, evidence.Trajectory} {
		if dir.has(item.ArtifactRef) {
			t.Files = append(t.Files, item)
		}
	}
	if dir.has(evidence.Artifacts.ArtifactRef) {
		t.Files = append(t.Files, evidence.Artifacts)
		t.Rendered = isRendered(dir, "")
	} else if len(t.result.Steps) > 0 {
		t.Rendered = !slices.ContainsFunc(t.result.Steps, func(step harbor.StepResult) bool {
			return !filepath.IsLocal(step.Name) || !isRendered(dir, "steps/"+filepath.Clean(step.Name)+"/")
		})
	}
	return nil
}

func isRendered(trial folder, prefix string) bool {
	copies, err := parse(trial, prefix+evidence.Artifacts.ArtifactRef, harbor.ParseArtifactManifest)
	return err == nil && !slices.Contains(*copies, harbor.ArtifactCopy{Status: "failed"})
}

func (t *trialFiles) readResult() {
	r := t.result
	t.ID, t.Finished, t.WellFormed = r.ID, r.FinishedAt.Time, t.lock != nil
	if t.lock == nil {
		t.Task = r.TaskName // only a label: without a digest it cannot pass for a planned task
	} else {
		t.Integrated = t.ranAsLocked(t.lock)
	}
	t.Conclude(r)
	everyStep := func(holds func(harbor.StepResult) bool) bool {
		return len(r.Steps) > 0 && !slices.ContainsFunc(r.Steps, func(step harbor.StepResult) bool { return !holds(step) })
	}
	// Harbor's own two agents have nothing to report.
	t.AgentRan = r.AgentResult != nil || r.Agent.Name == "oracle" || r.Agent.Name == "nop" ||
		everyStep(func(step harbor.StepResult) bool { return step.AgentResult != nil })
	t.Rewards = map[string]evidence.Reward{}
	if r.Verifier != nil {
		t.Verified, t.Primary = true, r.Verifier.PrimaryReward()
		for name, reward := range r.Verifier.Rewards {
			t.Rewards[name] = evidence.Reward{Value: reward.Value, Valid: reward.Valid, Other: reward.Other}
		}
	} else if everyStep(func(step harbor.StepResult) bool { return step.Verifier != nil }) {
		t.Verified = true
		t.averageSteps()
	}
}

// ranAsLocked does not hold an imported class to a name: it may call itself anything.
func (t *trialFiles) ranAsLocked(lock *harbor.TrialLock) bool {
	agent := lock.Agent
	imported := agent.ImportPath != "" || strings.Contains(agent.Name, ":")
	return !t.Finished.IsZero() && (imported || agent.Name == "" || agent.Name == t.result.Agent.Name)
}

// impliedLock returns what a lock would say of a trial that has none, from its result. The digest is Harbor's older checksum.
func impliedLock(r *harbor.TrialResult) *harbor.TrialLock {
	var lock harbor.TrialLock
	var config struct{ Task struct{ Path, Name string } }
	_ = json.Unmarshal(r.Config, &lock) // a config has the same shape, and what it lacks stays empty
	_ = json.Unmarshal(r.Config, &config)
	lock.Task.Name, lock.Task.Source, lock.Task.Digest = cmp.Or(config.Task.Name, r.TaskName), r.Source, ""
	if config.Task.Name == "" && config.Task.Path != "" {
		lock.Task.Name = path.Base(config.Task.Path)
	}
	if r.Checksum != "" {
		lock.Task.Digest = "checksum:" + r.Checksum
	}
	return &lock
}

// averageSteps scores a trial that only its steps have rewards for. A reward must be a number in every step.
func (t *trialFiles) averageSteps() {
	steps := t.result.Steps
	values := map[string][]float64{}
	for _, step := range steps {
		for name, reward := range step.Verifier.Rewards {
			if reward.Valid {
				values[name] = append(values[name], reward.Value)
			}
			t.Rewards[name] = evidence.Reward{Other: max(reward.Other, t.Rewards[name].Other)}
		}
	}
	for name, scores := range values {
		if len(scores) == len(steps) {
			t.Rewards[name] = evidence.Reward{Value: evidence.Mean(scores), Valid: true}
		}
	}
}
