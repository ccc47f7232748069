package ledger

import (
	"fmt"
	"slices"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// trial is a planned trial and the tries that it has had.
type trial struct {
	*plan.Trial
	execution *plan.Execution
	cell      manifest.Cell
	tries     []layout.Try
}

func (t *trial) completed() bool { return len(t.tries) > 0 && t.last().Problem == nil }
func (t *trial) failed() bool    { return len(t.tries) >= layout.MaxTries && !t.completed() }
func (t *trial) pending() bool   { return !t.completed() && !t.failed() }

func (t *trial) last() *layout.Try { return &t.tries[len(t.tries)-1] }

func (t *trial) String() string {
	return fmt.Sprintf("%s (%s, attempt %d)", fault.Quote(t.TaskName), t.cell.Agent.ID, t.Attempt)
}

// Call is one run of Harbor. Harbor records no attempt number and has one verifier config, so a call holds the trials
// of one shard and attempt, all with the judge or all without. A task then names its trial.
type Call struct {
	Name   string
	Cell   manifest.Cell
	Judged bool
	trials []*trial
}

// Size returns the number of its trials.
func (c *Call) Size() int { return len(c.trials) }

// Tasks names its trials.
func (c *Call) Tasks() []string {
	tasks := make([]string, len(c.trials))
	for i, t := range c.trials {
		tasks[i] = t.TaskName
	}
	return tasks
}

// Wave is the calls that share a time limit.
type Wave struct {
	ID    string
	calls []*Call // as if no trial had finished
}

// Arrange cuts the assignments of a Job into calls.
func Arrange(assignments []plan.Assignment, tasks []plan.Task) (waves []*Wave) {
	judged := make(map[string]bool, len(tasks))
	for _, task := range tasks {
		judged[task.Name] = task.Judged
	}
	for _, a := range assignments {
		if len(waves) == 0 || waves[len(waves)-1].ID != a.Wave.ID {
			waves = append(waves, &Wave{ID: a.Wave.ID})
		}
		w := waves[len(waves)-1]
		type key struct {
			attempt int
			judged  bool
		}
		calls := map[key]*Call{}
		for i := range a.Shard.Trials {
			t := &trial{Trial: &a.Shard.Trials[i], execution: a.Execution, cell: a.Cell}
			k := key{t.Attempt, judged[t.TaskName]}
			if calls[k] == nil {
				calls[k] = &Call{Name: fmt.Sprintf("%s-a%d", a.Shard.ID, k.attempt), Cell: a.Cell, Judged: k.judged}
				if k.judged {
					calls[k].Name += "-judged"
				}
				w.calls = append(w.calls, calls[k])
			}
			calls[k].trials = append(calls[k].trials, t)
		}
	}
	return waves
}

// Pending returns the calls for the wave's pending trials, named for a round and cut where the cell changes.
func (w *Wave) Pending(round int) (cells [][]*Call) {
	var execution *plan.Execution
	for _, whole := range w.calls {
		c := *whole
		c.Name = fmt.Sprintf("%s-r%d", c.Name, round)
		if c.trials = slices.DeleteFunc(slices.Clone(c.trials), func(t *trial) bool { return !t.pending() }); len(c.trials) == 0 {
			continue
		}
		if c.trials[0].execution != execution {
			execution, cells = c.trials[0].execution, append(cells, nil)
		}
		cells[len(cells)-1] = append(cells[len(cells)-1], &c)
	}
	return cells
}

// Calls returns the first round of every wave.
func Calls(waves []*Wave) (calls []*Call) {
	for _, w := range waves {
		calls = append(calls, slices.Concat(w.Pending(1)...)...)
	}
	return calls
}
