package ledger

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/tries"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Collector finds the tries of one call in Harbor's job directory.
type Collector struct {
	ledger *Ledger
	call   *Call
	terms  *Terms
	jobDir string

	version string
	begun   map[string]begunTrial // by folder
	taken   map[string]bool
}

type begunTrial struct {
	*trial
	lock *harbor.TrialLock
}

// Collector returns the collector of a call that Harbor runs in jobDir.
func (l *Ledger) Collector(c *Call, terms *Terms, jobDir string) *Collector {
	return &Collector{ledger: l, call: c, terms: terms, jobDir: jobDir, begun: map[string]begunTrial{}, taken: map[string]bool{}}
}

// Sweep returns the tries that have ended since the last sweep. running names the folders in which Harbor is known to be
// at work. A rejection says that Harbor is running something else than was planned, and comes beside the findings.
func (k *Collector) Sweep(running map[string]bool) (findings []*Finding, err error) {
	err = k.claimNew()
	for _, name := range slices.Sorted(maps.Keys(k.begun)) {
		if running[name] {
			continue
		}
		// No write of Harbor's is atomic, so a result that does not parse may only be unfinished.
		if result, readErr := k.readResult(name); readErr == nil {
			findings = append(findings, k.take(name, result, nil))
		} else if harbor.IsMachineFault(readErr) {
			return findings, readErr
		}
	}
	return findings, err
}

// claimNew gives each new folder its trial. One without a readable lock belongs to none.
func (k *Collector) claimNew() error {
	entries, err := os.ReadDir(k.jobDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var mismatches fault.List
	for _, entry := range entries {
		name := entry.Name()
		if _, known := k.begun[name]; known || k.taken[name] || !entry.IsDir() {
			continue
		}
		lock, err := tries.ReadFile(filepath.Join(k.jobDir, name), harbor.LockName, harbor.ParseTrialLock)
		if harbor.IsMachineFault(err) {
			return err
		} else if err != nil {
			continue
		}
		t := k.call.claim(lock.Task.Name)
		if t == nil {
			k.taken[name] = true
			mismatches.Add(fault.Reject("extra_trial", "Harbor ran %s more often than was planned", fault.Quote(lock.Task.Name)).At(name))
			continue
		}
		k.begun[name] = begunTrial{t, lock}
		if f := k.terms.checkLock(t, lock); f != nil {
			mismatches.Add(f.At(name))
		}
	}
	return mismatches.Err()
}

func (k *Collector) readResult(name string) (*harbor.TrialResult, error) {
	return tries.ReadFile(filepath.Join(k.jobDir, name), harbor.ResultName, harbor.ParseTrialResult)
}

func (k *Collector) newFinding(t *trial) *Finding {
	if k.version == "" {
		if lock, err := tries.ReadFile(k.jobDir, harbor.LockName, harbor.ParseJobLock); err == nil {
			k.version = lock.Harbor.Version
		}
	}
	f := k.ledger.newFinding(t, k.call.Name)
	f.Try.HarborVersion, f.Try.TaskDigest = k.version, k.terms.digest(t)
	return f
}

func (k *Collector) take(name string, result *harbor.TrialResult, readErr error) *Finding {
	begun := k.begun[name]
	delete(k.begun, name)
	k.taken[name] = true
	f := k.newFinding(begun.trial)
	f.Dir = filepath.Join(k.jobDir, name)
	k.terms.judge(f, begun.lock, result, readErr)
	return f
}

// Unbuilt returns the try of a trial that Harbor could not set up, as when its environment lacks what the task wants.
func (k *Collector) Unbuilt(name, task string, cause harbor.Exception) *Finding {
	t := k.begun[name].trial
	if t == nil {
		t = k.call.claim(task)
	}
	delete(k.begun, name)
	if k.taken[name] = true; t == nil {
		return nil
	}
	f := k.newFinding(t)
	f.Try.Outcome = tries.Outcome(&harbor.TrialResult{Attempted: harbor.Attempted{Exception: &cause}})
	f.Problem = fault.Env("trial_exception", "Harbor cannot start it: %s", k.terms.describe(&cause))
	return f
}

// Rest returns what is left once Harbor has ended and been swept: a try for each trial that it began, and, if it
// claims to have finished, for each that it did not. The other trials wait for another call.
func (k *Collector) Rest(finished bool) (findings []*Finding) {
	for _, name := range slices.Sorted(maps.Keys(k.begun)) {
		result, err := k.readResult(name)
		findings = append(findings, k.take(name, result, err))
	}
	for _, task := range slices.Sorted(maps.Keys(k.call.unclaimed)) {
		for t := k.call.claim(task); t != nil; t = k.call.claim(task) {
			if finished {
				findings = append(findings, k.newFinding(t).Overrule(layout.Retryable, fault.Env("trial_missing", "Harbor ended without a trial for it")))
			} else {
				k.call.waiting = append(k.call.waiting, t)
			}
		}
	}
	return findings
}
