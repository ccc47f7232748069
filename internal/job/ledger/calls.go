package ledger

import (
	"slices"

	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Group is the trials that one start of Harbor can run: they share a wave's time limit, an agent and a verifier config.
type Group struct {
	Wave, Execution string
	WaveIndex       int // the wave's place in the Job
	Cell            manifest.Cell
	Judged          bool

	waiting []*trial // pending, and in no call
}

// Waiting returns how many of its trials are pending and in no call.
func (g *Group) Waiting() int { return len(g.waiting) }

// Call is one start of Harbor.
type Call struct {
	Name string
	*Group

	size int
	// unclaimed holds the trials for which Harbor has made no folder yet, by task and then by attempt.
	unclaimed map[string][]*trial
}

// Take moves the group's waiting trials into a call.
func (g *Group) Take(name string) *Call {
	c := &Call{Name: name, Group: g, size: len(g.waiting), unclaimed: map[string][]*trial{}}
	slices.SortStableFunc(g.waiting, func(a, b *trial) int { return a.Attempt - b.Attempt })
	for _, t := range g.waiting {
		c.unclaimed[t.TaskName] = append(c.unclaimed[t.TaskName], t)
	}
	g.waiting = nil
	return c
}

// Size returns the number of its trials.
func (c *Call) Size() int { return c.size }

// Attempts says how often each task is to run. It holds until Harbor has started.
func (c *Call) Attempts() map[string]int {
	attempts := make(map[string]int, len(c.unclaimed))
	for task, trials := range c.unclaimed {
		attempts[task] = len(trials)
	}
	return attempts
}

// claim returns the trial that Harbor has begun for a task, or nil. Harbor records no attempt number, so attempts are
// numbered in the order in which they are first seen, before anything is known of their outcome.
func (c *Call) claim(task string) *trial {
	trials := c.unclaimed[task]
	if len(trials) == 0 {
		return nil
	}
	c.unclaimed[task] = trials[1:]
	return trials[0]
}

// Finding is a try that has been judged and is not yet recorded.
type Finding struct {
	// Try lacks the problem and the files.
	Try layout.Try
	// Problem says why it has no score.
	Problem *fault.Error
	// Mismatch says that Harbor ran something else than was planned.
	Mismatch bool
	// Dir holds Harbor's files, if there are any, and Agent is when its agent ran.
	Dir   string
	Agent []Window

	trial *trial
}

// Trial names the trial for people.
func (f *Finding) Trial() string { return f.trial.String() }

func (l *Ledger) newFinding(t *trial, call string) *Finding {
	number := 1
	for _, try := range t.judged.Tries {
		number = max(number, try.Try+1)
	}
	return &Finding{trial: t, Try: layout.Try{
		SchemaVersion: layout.TrySchema, TrialID: t.ID, TrialDigest: t.Digest, ExecutionID: t.group.Execution,
		TaskName: t.TaskName, TaskDigest: t.TaskDigest, LogicalAttempt: t.Attempt,
		Try: number, JobAttempt: l.attempt, Round: t.round, Call: call, ProducedBy: l.place.RunID, Job: l.place,
	}}
}

// Overrule takes a try's score away, or changes what follows from its lack of one.
func (f *Finding) Overrule(verdict layout.Verdict, problem *fault.Error) *Finding {
	f.Try.Verdict, f.Try.Reward, f.Problem = verdict, nil, problem
	return f
}

// Exclude takes the waiting trials of a group for which obstacle returns a fault, and finds each of them unscored.
func (l *Ledger) Exclude(g *Group, obstacle func(task string) *fault.Error) (findings []*Finding) {
	g.waiting = slices.DeleteFunc(g.waiting, func(t *trial) bool {
		problem := obstacle(t.TaskName)
		if problem != nil {
			findings = append(findings, l.newFinding(t, "").Overrule(layout.Unscored, problem))
		}
		return problem != nil
	})
	return findings
}

// Record notes a try, and returns how many of its round's tries the trial has used up. If it is still pending,
// it waits for another call.
func (l *Ledger) Record(f *Finding) (charged int) {
	t := f.trial
	t.judged = results.Pick(append(slices.Clip(t.judged.Tries), f.Try))
	if t.pending() {
		t.group.waiting = append(t.group.waiting, t)
	}
	for _, try := range t.judged.Tries {
		if try.Round == t.round && results.VerdictOf(&try) == layout.Retryable {
			charged++
		}
	}
	return charged
}
