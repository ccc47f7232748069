// Package ledger keeps the trials of a Job: which are pending, what each try was worth, and its record in the output.
//
// Harbor's exit code proves nothing, so a try is judged by its files. They are copied first and the record is written
// last: a try counts once its record is whole, and a later attempt takes over just those.
package ledger

import (
	"slices"
	"strings"
	"sync"

	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// Ledger holds every trial of a Job. While calls run, only their collectors and [Ledger.Counts] may use it.
type Ledger struct {
	source  source.Source
	place   layout.Job
	attempt int
	out     *output.Dir
	note    func(code, format string, args ...any)
	trials  []*trial
	changed chan struct{}

	// books lets one collector at a time judge and record.
	books  sync.Mutex
	warned map[string]bool

	mu     sync.Mutex // not books, which is held through a long copy
	totals layout.Counts
}

// New returns the ledger of one attempt, in which all trials are pending.
func New(waves []*Wave, s source.Source, place layout.Job, attempt int, out *output.Dir, note func(code, format string, args ...any)) *Ledger {
	l := &Ledger{source: s, place: place, attempt: attempt, out: out, note: note, changed: make(chan struct{}, 1), warned: map[string]bool{}}
	for _, w := range waves {
		for _, c := range w.calls {
			l.trials = append(l.trials, c.trials...)
		}
	}
	l.totals.Planned = len(l.trials)
	return l
}

// add notes a try of a pending trial.
func (l *Ledger) add(t *trial, try layout.Try) layout.Counts {
	t.tries = append(t.tries, try)
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.completed() {
		l.totals.Completed++
	} else if t.failed() {
		l.totals.Failed++
	}
	select {
	case l.changed <- struct{}{}:
	default:
	}
	return l.totals
}

// Changed has a value when a try was added since the last one was taken.
func (l *Ledger) Changed() <-chan struct{} { return l.changed }

// Counts says how far the trials are.
func (l *Ledger) Counts() layout.Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.totals
}

// byExecution groups the trials, in the order of the plan.
func (l *Ledger) byExecution() (groups [][]*trial) {
	place := map[string]int{}
	for _, t := range l.trials {
		if _, seen := place[t.execution.ID]; !seen {
			place[t.execution.ID], groups = len(groups), append(groups, nil)
		}
		groups[place[t.execution.ID]] = append(groups[place[t.execution.ID]], t)
	}
	return groups
}

// Executions yields the id and the cell of each execution, in the order of the plan.
func (l *Ledger) Executions(yield func(id string, cell manifest.Cell) bool) {
	for _, trials := range l.byExecution() {
		if !yield(trials[0].execution.ID, trials[0].cell) {
			return
		}
	}
}

// Failures yields a fault for each trial that has used up its tries.
func (l *Ledger) Failures(yield func(*fault.Error) bool) {
	for _, t := range l.trials {
		if t.failed() && !yield(fault.Env("trial_failed", "%s failed all %d tries: %s", t, layout.MaxTries, t.last().Problem.Message).
			WithHint("a retry does not run it again; mend the cause and submit with --rerun LABEL")) {
			return
		}
	}
}

// HarborVersion names every release that gave a result, so that a run which spans an upgrade compares with no other.
func (l *Ledger) HarborVersion() string {
	var versions []string
	for _, t := range l.trials {
		if !t.pending() && t.last().HarborVersion != "" && !slices.Contains(versions, t.last().HarborVersion) {
			versions = append(versions, t.last().HarborVersion)
		}
	}
	slices.Sort(versions)
	return strings.Join(versions, "+")
}
