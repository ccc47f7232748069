package ledger

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Ending is how a call of Harbor ended, which decides what a trial without a reward is charged.
type Ending int

// The endings.
const (
	Finished    Ending = iota // each trial has had a try
	Crashed                   // those that Harbor began have had one
	Interrupted               // none has: the trial is not at fault
)

// Collector moves the trials of one call from Harbor's job directory to the output.
type Collector struct {
	*Ledger
	call    *Call
	jobDir  string // Harbor's
	callDir string // in the output

	version    string
	open       map[string]*trial // by task: those without a recorded try
	taken      map[string]bool   // entries of jobDir that are in the output
	mismatches fault.List
	sweepErr   error
}

// Collector returns the collector of a call that Harbor runs in jobDir.
func (l *Ledger) Collector(c *Call, jobDir string) *Collector {
	k := &Collector{Ledger: l, call: c, jobDir: jobDir, callDir: l.place.Call(l.attempt, c.Name), open: map[string]*trial{}, taken: map[string]bool{}}
	for _, t := range c.trials {
		k.open[t.TaskName] = t
	}
	return k
}

// found is a trial directory, and what it is worth.
type found struct {
	name    string
	trial   *trial // nil if it answers none that is open
	problem *fault.Error
}

// isMismatch reports whether Harbor ran something else than was planned.
func (f found) isMismatch() bool { return f.problem != nil && f.problem.Kind == fault.Rejected }

// survey judges the trial directories that are not yet taken. One without a readable lock belongs to no trial.
func (k *Collector) survey() ([]found, error) {
	entries, err := os.ReadDir(k.jobDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if k.version == "" {
		if lock, err := output.ReadRecord(k.jobDir, harbor.LockName, harbor.ParseJobLock); err == nil {
			k.version = lock.Harbor.Version
		}
	}
	var all []found
	first := map[string]int{}
	for _, entry := range entries {
		if !entry.IsDir() || k.taken[entry.Name()] {
			continue
		}
		dir := filepath.Join(k.jobDir, entry.Name())
		lock, err := output.ReadRecord(dir, harbor.LockName, harbor.ParseTrialLock)
		if harbor.IsMachineFault(err) {
			return nil, err
		} else if err != nil {
			continue
		}
		f := found{name: entry.Name(), trial: k.open[lock.Task.Name]}
		if earlier, twice := first[lock.Task.Name]; twice || f.trial == nil {
			f.trial, f.problem = nil, fault.Reject("extra_trial", "Harbor ran %s more often than was planned", fault.Quote(lock.Task.Name))
			if twice { // to keep either would be to choose a result
				all[earlier].problem = f.problem
			}
		} else {
			first[lock.Task.Name], f.problem = len(all), k.judge(f.trial, lock, dir)
			if f.problem != nil && harbor.IsMachineFault(f.problem) {
				return nil, f.problem
			}
		}
		all = append(all, f)
	}
	return all, nil
}

// Sweep keeps the trials that have their reward while Harbor still runs, so that a Job that is killed loses none of them.
// It reports whether Harbor may go on.
func (k *Collector) Sweep() bool {
	k.books.Lock()
	defer k.books.Unlock()
	if k.sweepErr != nil {
		return false
	}
	var all []found
	all, k.sweepErr = k.survey()
	for _, f := range all {
		if f.problem == nil && k.sweepErr == nil {
			k.sweepErr = k.record(f)
		}
	}
	return k.sweepErr == nil && !slices.ContainsFunc(all, found.isMismatch)
}

// AllRewarded reports whether the sweeps have kept every trial of the call.
func (k *Collector) AllRewarded() bool { return len(k.open) == 0 }

// Err returns why the Job cannot go on after this call, though [Collector.Finish] has copied all of it.
func (k *Collector) Err() error { return cmp.Or(k.mismatches.Err(), k.sweepErr) }

// Finish records the rest once Harbor has ended, and copies all that belongs to no try beside the call's config.
func (k *Collector) Finish(end Ending) error {
	k.books.Lock()
	defer k.books.Unlock()
	all, err := k.survey()
	if err != nil {
		return err
	}
	for _, f := range all {
		if f.isMismatch() {
			named := *f.problem
			k.mismatches.Add(named.At(f.name))
		}
		if f.trial != nil && (f.problem == nil || f.isMismatch() || end != Interrupted) {
			if err := k.record(f); err != nil {
				return err
			}
		}
	}
	for _, t := range k.call.trials {
		if end == Finished && k.open[t.TaskName] != nil {
			if err := k.record(found{trial: t, problem: fault.Env("trial_missing", "Harbor ended without a trial for it")}); err != nil {
				return err
			}
		}
	}
	entries, _ := os.ReadDir(k.jobDir) // survey has reported why not
	for _, entry := range entries {
		if !k.taken[entry.Name()] {
			if err := k.out.Copy(filepath.Join(k.jobDir, entry.Name()), k.beside(entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *Collector) beside(name string) string {
	return path.Join(k.callDir, layout.JobDirName, k.out.Redactor().String(name))
}

// record copies a try and then writes its record. The try that counts goes to the results: the one with a reward,
// or the last of a trial that the infrastructure failed.
func (k *Collector) record(f found) (err error) {
	t := f.trial
	try := layout.Try{
		SchemaVersion: layout.TrySchema, TrialID: t.ID, TrialDigest: t.Digest, ExecutionID: t.execution.ID,
		TaskName: t.TaskName, TaskDigest: t.TaskDigest, LogicalAttempt: t.Attempt,
		Try: len(t.tries) + 1, JobAttempt: k.attempt, HarborVersion: k.version,
	}
	if f.problem != nil {
		try.Problem = k.out.Problem(f.problem)
	}
	if f.name != "" {
		try.Dir = k.beside(f.name)
		if f.problem == nil || try.Try == layout.MaxTries && !f.isMismatch() {
			try.Dir = k.out.Unused(path.Join(k.place.Results(t.execution.ID), path.Base(try.Dir)))
		}
		err = k.out.Copy(filepath.Join(k.jobDir, f.name), try.Dir)
	}
	if err == nil {
		err = k.out.WriteJSON(k.place.Try(t.ID, try.Try), try)
	}
	if err != nil {
		if try.Dir != "" {
			_ = k.out.Remove(try.Dir) // or the summary would count it; the next attempt tries again
		}
		return err
	}
	k.taken[f.name] = true
	delete(k.open, t.TaskName)
	counts := k.add(t, try)
	if f.problem == nil {
		k.note("trial_completed", "%s completed (%d of %d)", t, counts.Completed, counts.Planned)
	} else if !f.isMismatch() {
		k.out.Warn(fault.Env(f.problem.Code, "%s failed try %d of %d: %w", t, try.Try, layout.MaxTries, f.problem))
	}
	return nil
}
