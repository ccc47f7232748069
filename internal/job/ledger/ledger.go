// Package ledger keeps the trials of a Job: which are pending, which start of Harbor runs them, and what each try was worth.
//
// Harbor's exit code proves nothing, so a try is judged by its files. A try steers the schedule as soon as it is judged,
// and is reported only once the output has it.
package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// Ledger holds every trial of a Job. Only [Ledger.Saved] and [Ledger.Progress] may be called concurrently with the rest.
type Ledger struct {
	// Groups are in the order of the plan.
	Groups []*Group

	place   layout.Job
	attempt int
	trials  []*trial
	byID    map[string]*trial
	changed chan struct{}

	mu          sync.Mutex // for each trial's saved, and the fields below
	counts      layout.Counts
	finishedNow int
}

// trial is a planned trial and the tries that it has had.
type trial struct {
	*plan.Trial
	group *Group
	// judged holds all its tries, and saved those that the output has.
	judged, saved results.Trial
	round         int
}

// standing returns a trial's tries as they stand in its round: one that retry --failed has reopened is pending.
func (t *trial) standing(tries results.Trial) results.Trial {
	if tries.Failed() && tries.Counted.Round < t.round {
		tries.Counted = nil
	}
	return tries
}

func (t *trial) pending() bool { return t.standing(t.judged).Counted == nil }

func (t *trial) String() string {
	return fmt.Sprintf("%s (%s, attempt %d)", fault.Quote(t.TaskName), t.group.Cell.Agent.ID, t.Attempt)
}

// New returns the ledger of one attempt, in which all trials are pending.
func New(assignments []plan.Assignment, tasks []plan.Task, place layout.Job, attempt int) *Ledger {
	l := &Ledger{place: place, attempt: attempt, byID: map[string]*trial{}, changed: make(chan struct{}, 1)}
	judged := make(map[string]bool, len(tasks))
	for _, task := range tasks {
		judged[task.Name] = task.Judged
	}
	type key struct {
		wave, execution string
		judged          bool
	}
	groups, waves := map[key]*Group{}, map[string]bool{}
	for _, a := range assignments {
		waves[a.Wave.ID] = true
		for i := range a.Shard.Trials {
			t := &trial{Trial: &a.Shard.Trials[i]}
			k := key{a.Wave.ID, a.Execution.ID, judged[t.TaskName]}
			if groups[k] == nil {
				groups[k] = &Group{Wave: k.wave, WaveIndex: len(waves), Execution: k.execution, Cell: a.Cell, Judged: k.judged}
				l.Groups = append(l.Groups, groups[k])
			}
			t.group = groups[k]
			t.group.waiting = append(t.group.waiting, t)
			l.trials, l.byID[t.ID] = append(l.trials, t), t
		}
	}
	l.counts.Planned = len(l.trials)
	return l
}

// Check refuses the tries of another plan.
func (l *Ledger) Check(tries []layout.Try) error {
	for _, try := range tries {
		if t := l.byID[try.TrialID]; t == nil || t.Digest != try.TrialDigest {
			return Foreign(l.place.Dir())
		}
	}
	return nil
}

// Foreign is the fault for an output that another plan has used.
func Foreign(name string) *fault.Error {
	return fault.Reject("foreign_output", "it holds the results of another plan").At(name).
		WithHint("another plan was run under this run id; choose another id or another output")
}

// Recall takes over the checked tries that the output has. A trial that an attempt before reopenBefore left without a
// score is pending again.
func (l *Ledger) Recall(tries []layout.Try, reopenBefore int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, recalled := range results.Trials(tries) {
		last := recalled.Tries[len(recalled.Tries)-1]
		t := l.byID[last.TrialID]
		t.judged, t.saved, t.round = recalled, recalled, last.Round
		if recalled.Failed() && recalled.Counted.JobAttempt < reopenBefore {
			t.round++
		}
		l.count(t, 1)
	}
	for _, g := range l.Groups {
		g.waiting = slices.DeleteFunc(g.waiting, func(t *trial) bool { return !t.pending() })
	}
}

func (l *Ledger) count(t *trial, sign int) {
	if saved := t.standing(t.saved); saved.Scored() {
		l.counts.Completed += sign
	} else if saved.Failed() {
		l.counts.Failed += sign
	}
}

// Saved notes tries that have become durable, and tells note of each trial that now has a score.
func (l *Ledger) Saved(tries []layout.Try, note func(code, format string, args ...any)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, try := range tries {
		t, pending := l.byID[try.TrialID], l.counts.Pending()
		l.count(t, -1)
		t.saved = results.Pick(append(slices.Clip(t.saved.Tries), try))
		l.count(t, 1)
		l.finishedNow += pending - l.counts.Pending()
		if try.Verdict == layout.Scored {
			note("trial_completed", "%s completed (%d of %d)", t, l.counts.Completed, l.counts.Planned)
		}
	}
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

// Changed has a value when a try was saved since the last one was taken.
func (l *Ledger) Changed() <-chan struct{} { return l.changed }

// Counts says how far the trials are.
func (l *Ledger) Counts() layout.Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts
}

// Progress sums up the saved tries, and says how many trials this attempt has finished.
func (l *Ledger) Progress() (counts layout.Counts, progress layout.Progress, finishedNow int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	failed := map[string]bool{}
	for _, t := range l.trials {
		one := t.standing(t.saved).Progress()
		if len(one.FailedTasks) > 0 {
			failed[t.TaskName], one.FailedTasks = true, nil
		}
		progress.Add(one)
	}
	progress.Add(layout.Progress{FailedTasks: slices.Collect(maps.Keys(failed))})
	return l.counts, progress, l.finishedNow
}

// Failures yields a fault for each trial that has ended without a score.
func (l *Ledger) Failures(yield func(*fault.Error) bool) {
	for _, t := range l.trials {
		saved := t.standing(t.saved)
		if !saved.Failed() {
			continue
		}
		how, problem := "has no score", saved.Counted.Problem
		if results.VerdictOf(saved.Counted) == layout.Retryable {
			how = fmt.Sprintf("failed all %d tries", layout.MaxTries)
		}
		hint := fmt.Sprintf("hf-run retry --failed %s gives it fresh tries", l.place.RunID)
		if problem != nil {
			how += ": " + problem.Message
			if problem.Hint != "" {
				hint = problem.Hint
			}
		}
		if !yield(fault.Env("trial_failed", "%s %s", t, how).WithHint("%s", hint)) {
			return
		}
	}
}

// Ran returns what the tries that count say of Harbor: the digest that it gave each task, and every release that gave
// a result, so that a run which spans an upgrade compares with no other.
func (l *Ledger) Ran() (harborVersion string, digests map[string]string) {
	versions, digests := map[string]bool{}, map[string]string{}
	for _, t := range l.trials {
		if try := t.judged.Counted; try != nil && try.HarborVersion != "" {
			versions[try.HarborVersion], digests[t.TaskName] = true, try.TaskDigest
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(versions)), "+"), digests
}
