package evidence

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Part says where some of a run's trials ran.
type Part struct {
	Name        string               `json:"name,omitempty"` // of its Job's folder
	Trials      int                  `json:"n_trials"`
	Environment identity.Environment `json:"execution_environment"`
}

// AsParts returns the parts of s, or s as the one part of the given name.
func (s *Summary) AsParts(name string) []Part {
	if len(s.Parts) > 0 {
		return s.Parts
	}
	return []Part{{name, len(s.Ledger), s.Context.Environment}}
}

// Merge returns the one summary of all the trials in parts, which must be sound.
// They must share their context, but for the machine that each ran on and the digests of tasks that it did not run.
func Merge(parts ...*Summary) (*Summary, error) {
	whole := New(&parts[0].Context, parts[0].Contract)
	whole.Cell = parts[0].Cell
	digests := digestsAsRun(parts)
	whole.Context.Dataset.Tasks = parts[0].tasksWith(digests)
	for _, part := range parts {
		joined, ok := whole.Context.Environment.Join(part.Context.Environment)
		theirs := part.Context
		theirs.Dataset.Tasks = part.tasksWith(digests)
		whole.Context.Environment, theirs.Environment = joined, joined
		whole.Context.Seal()
		if theirs.Seal(); !ok || theirs.FullDigest != whole.Context.FullDigest {
			return nil, fault.Reject("context_mismatch", "the parts ran in different contexts, so their trials make no one result").
				WithHint("compare evaluation_context in the summaries")
		}
		entries, _ := part.Entries()
		whole.Ledger = append(whole.Ledger, entries...)
		whole.Trials = append(whole.Trials, part.Trials...)
		whole.EarlierTries = append(whole.EarlierTries, part.EarlierTries...)
		whole.Flaws = append(whole.Flaws, part.Flaws...)
		whole.Parts = append(whole.Parts, part.AsParts("")...)
		whole.FinishedAt = max(whole.FinishedAt, part.FinishedAt)
	}
	if len(whole.Ledger) > identity.MaxTrials {
		return nil, errTooManyTrials()
	}
	if len(whole.Index()) != len(whole.Ledger) {
		return nil, fault.Reject("duplicate_trial", "a trial is in more than one part").WithHint("name each summary once")
	}
	slices.SortFunc(whole.Parts, func(a, b Part) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Environment.Fingerprint, b.Environment.Fingerprint), cmp.Compare(a.Trials, b.Trials))
	})
	if !slices.ContainsFunc(whole.Parts, func(p Part) bool { return p.Environment.Fingerprint != whole.Context.Environment.Fingerprint }) {
		whole.Parts = nil
	}
	whole.Seal()
	// The exceptions of a part that does not list them all must stay unknown, and not read as none.
	if slices.ContainsFunc(parts, func(part *Summary) bool { return part.Figures == nil && part.OmittedTrials > 0 }) {
		whole.Figures = nil
		whole.Digest = whole.digest()
	}
	return whole, nil
}

// digestsAsRun returns each task's digest from a part that ran it, or else from the first part.
// A Job knows only for its own tasks whether its release of Harbor digests them in another way than the plan.
func digestsAsRun(parts []*Summary) map[string]string {
	digests := map[string]string{}
	for _, part := range parts {
		ran := part.tasksRun()
		for _, task := range part.Context.Dataset.Tasks {
			if ran[task.Name] || digests[task.Name] == "" {
				digests[task.Name] = task.Digest
			}
		}
	}
	return digests
}

// tasksWith returns the planned tasks, with the given digests for those that s did not run.
// Only a source lock shows that two digests are of the same files.
func (s *Summary) tasksWith(digests map[string]string) []identity.Task {
	tasks, ran := slices.Clone(s.Context.Dataset.Tasks), s.tasksRun()
	for i, task := range tasks {
		if !ran[task.Name] && s.Context.Dataset.SourceLock != nil {
			tasks[i].Digest = digests[task.Name]
		}
	}
	return tasks
}

func (s *Summary) tasksRun() map[string]bool {
	ran := map[string]bool{}
	for _, e := range s.Ledger {
		ran[e.Task] = true
	}
	return ran
}
