package collect

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// sighting is what the folder of one trial holds. lock and result are nil if they cannot be read.
type sighting struct {
	evidence.Observation
	lock   *harbor.TrialLock
	result *harbor.TrialResult
	bytes  int64 // of the result
}

// observe reads a trial. It returns nil for a folder that is none, or that has no result yet.
func observe(job folder, jobName, name string) (*sighting, error) {
	s := &sighting{Observation: evidence.Observation{Job: jobName, Trial: name}}
	dir, err := job.sub(name)
	if harbor.IsMachineFault(err) {
		return nil, fault.Env("io", "cannot read a trial: %w", err).At(name)
	} else if err != nil {
		s.Unreadable = "the trial's folder: " + err.Error()
		return s, nil
	}
	defer dir.Close()
	var resultErr, lockErr error
	s.result, resultErr = parse(dir, harbor.ResultName, func(data []byte) (*harbor.TrialResult, error) {
		s.bytes = int64(len(data))
		return harbor.ParseTrialResult(data)
	})
	s.lock, lockErr = parse(dir, harbor.LockName, harbor.ParseTrialLock)
	if err := errors.Join(resultErr, lockErr); harbor.IsMachineFault(err) {
		return nil, fault.Env("io", "cannot read a trial: %w", err).At(name)
	}
	if errors.Is(resultErr, fs.ErrNotExist) || errors.Is(resultErr, harbor.ErrNotATrial) && s.lock == nil {
		return nil, nil
	}
	if s.lock != nil {
		s.Task, s.TaskDigest = s.lock.Task.Name, s.lock.Task.Digest
		s.Files = append(s.Files, evidence.TaskLock)
	}
	if resultErr != nil {
		s.Unreadable = harbor.ResultName + ": " + resultErr.Error()
	} else {
		s.readResult()
	}
	for _, item := range []evidence.Item{evidence.VerifierOutput, evidence.Trajectory} {
		if dir.has(item.ArtifactRef) {
			s.Files = append(s.Files, item)
		}
	}
	if dir.has(evidence.Artifacts.ArtifactRef) {
		s.Files = append(s.Files, evidence.Artifacts)
		s.Rendered = isRendered(dir, "")
	} else if s.result != nil && len(s.result.Steps) > 0 {
		s.Rendered = !slices.ContainsFunc(s.result.Steps, func(step harbor.StepResult) bool {
			return !filepath.IsLocal(step.Name) || !isRendered(dir, "steps/"+filepath.Clean(step.Name)+"/")
		})
	}
	return s, nil
}

func isRendered(trial folder, prefix string) bool {
	copies, err := parse(trial, prefix+evidence.Artifacts.ArtifactRef, harbor.ParseArtifactManifest)
	return err == nil && !slices.Contains(*copies, harbor.ArtifactCopy{Status: "failed"})
}

func (s *sighting) readResult() {
	r := s.result
	s.ID, s.Finished, s.WellFormed = r.ID, r.FinishedAt.Time, s.lock != nil
	if s.lock == nil {
		s.Task = r.TaskName // only a label: without a digest it cannot pass for a planned task
	} else {
		locked := s.lock.Agent.Name
		s.Integrated = !s.Finished.IsZero() && (locked == "" || locked == r.Agent.Name)
	}
	if r.Exception != nil {
		s.Exceptions = append(s.Exceptions, evidence.Exception{Type: r.Exception.Type, Message: r.Exception.Message})
	}
	for _, step := range r.Steps {
		if e := step.Exception; e != nil {
			s.Exceptions = append(s.Exceptions, evidence.Exception{Type: e.Type, Message: e.Message, Step: step.Name})
		}
	}
	everyStep := func(holds func(harbor.StepResult) bool) bool {
		return len(r.Steps) > 0 && !slices.ContainsFunc(r.Steps, func(step harbor.StepResult) bool { return !holds(step) })
	}
	// Harbor's own two agents have nothing to report.
	s.AgentRan = r.AgentResult != nil || r.Agent.Name == "oracle" || r.Agent.Name == "nop" ||
		everyStep(func(step harbor.StepResult) bool { return step.AgentResult != nil })
	s.Rewards = map[string]evidence.Reward{}
	if r.Verifier != nil {
		s.Verified = true
		for name, reward := range r.Verifier.Rewards {
			s.Rewards[name] = evidence.Reward(reward)
		}
	} else if everyStep(func(step harbor.StepResult) bool { return step.Verifier != nil }) {
		s.Verified = true
		s.averageSteps()
	}
}

// averageSteps scores a trial that only its steps have rewards for. A reward must be a number in every step.
func (s *sighting) averageSteps() {
	steps := s.result.Steps
	values := map[string][]float64{}
	for _, step := range steps {
		for name, reward := range step.Verifier.Rewards {
			if reward.Valid {
				values[name] = append(values[name], reward.Value)
			}
			s.Rewards[name] = evidence.Reward{Other: max(reward.Other, s.Rewards[name].Other)}
		}
	}
	for name, scores := range values {
		if len(scores) == len(steps) {
			s.Rewards[name] = evidence.Reward{Value: evidence.Mean(scores), Valid: true}
		}
	}
}
