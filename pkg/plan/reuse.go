package plan

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// TrialKey is all that can change the reward of a trial. Other tasks, the run's name and the target are not in it.
type TrialKey struct {
	TaskName string `json:"task_name"`
	Attempt  int    `json:"logical_attempt"`
	// Task is Harbor's digest of the task.
	Task string `json:"task"`
	// Files covers every file of the task's folder, with its mode. A run that did not record that has the digest of its whole source.
	Files string `json:"files"`
	// These are digests of what the manifest says. Model and Judge are empty for a trial that has none.
	Agent       string `json:"agent"`
	Model       string `json:"model,omitempty"`
	Settings    string `json:"settings"`
	Judge       string `json:"judge,omitempty"`
	Environment string `json:"environment"`

	HarborVersion string `json:"harbor_version"`
}

// Digest returns the key as one value.
func (k TrialKey) Digest() string {
	var buffer [1024]byte
	text := appendASCII(buffer[:0], k.TaskName)
	for _, part := range []string{strconv.Itoa(k.Attempt), k.Task, k.Files, k.Agent, k.Model, k.Settings, k.Judge, k.Environment, k.HarborVersion} {
		text = appendAll(text, "\n", part)
	}
	return canonical.Digest(text)
}

// Reusable is a finished trial that another run may carry over: one line of `hf-launch reusable`.
type Reusable struct {
	RunID   string   `json:"run_id"`
	TrialID string   `json:"trial_id"`
	Key     TrialKey `json:"key"`
}

// Reuse records the trials that a run carries over, and what they ran on. The run's other trials must run on the same.
type Reuse struct {
	Environment   string    `json:"environment"`
	HarborVersion string    `json:"harbor_version"`
	Carried       []Carried `json:"carried"`
}

// Carried is a trial that does not run, since another run has its result.
type Carried struct {
	TrialID string `json:"trial_id"`
	// Execution and Place, both from 0, find the trial: in the lock's executions, and through that one's shards.
	Execution int `json:"execution"`
	Place     int `json:"place"`

	FromRun   string `json:"from_run"`
	FromTrial string `json:"from_trial"`
	// Key is the digest of the [TrialKey] that it has in that run.
	Key string `json:"key"`
}

// ReusedCount returns the number of trials that are carried over.
func (l *RunLock) ReusedCount() int {
	if l.Reuse == nil {
		return 0
	}
	return len(l.Reuse.Carried)
}

// digest is the reuse's share of the plan digest, and "" for none. It leaves out the trial ids, which follow from the plan digest.
func (u *Reuse) digest() string {
	if u == nil {
		return ""
	}
	text := appendAll(nil, u.Environment, " ", u.HarborVersion)
	for _, c := range u.Carried {
		text = appendAll(text, "\n", strconv.Itoa(c.Execution), " ", strconv.Itoa(c.Place), " ", c.FromRun, " ", c.FromTrial, " ", c.Key)
	}
	return canonical.Digest(text)
}

// keys yields the execution, place and key of every trial.
func (r *Run) keys(environment, harborVersion string) iter.Seq2[[2]int, TrialKey] {
	return func(yield func([2]int, TrialKey) bool) {
		for i, cell := range r.cells {
			shared := r.Manifest.Key(cell, environment)
			for place := range r.places() {
				task := r.Lock.Tasks[place%len(r.Lock.Tasks)]
				key := TrialKey{
					TaskName: task.Name, Attempt: place/len(r.Lock.Tasks) + 1, Task: task.Digest, Files: cmp.Or(task.FilesDigest, r.Lock.DatasetDigest),
					Agent: shared.Agent, Model: shared.Model, Settings: shared.Settings, Environment: shared.Environment, HarborVersion: harborVersion,
				}
				if task.Judged {
					key.Judge = shared.Judge
				}
				if r.Lock.SourceLock.Source.Type == source.Package { // the registry's digest covers the whole task
					key.Files = task.Digest
				}
				if !yield([2]int{i, place}, key) {
					return
				}
			}
		}
	}
}

// forms returns the key as other runs may spell it: with the digest of the task's files, or of the whole source.
func (r *Run) forms(key TrialKey) [2]TrialKey {
	whole := key
	whole.Files = r.Lock.DatasetDigest
	return [2]TrialKey{key, whole}
}

// Reusables returns every trial of the run by its id, as it is offered once it has finished in a type of environment on a release of Harbor.
func (r *Run) Reusables(environment, harborVersion string) map[string]Reusable {
	all := make(map[string]Reusable, r.Lock.TrialCount())
	for at, key := range r.keys(environment, harborVersion) {
		id := r.trial(at[0], at[1]).ID
		all[id] = Reusable{r.Lock.RunID, id, key}
	}
	return all
}

// lookup is enough of a key to leave few candidates.
type lookup struct {
	task, agent, model string
	attempt            int
}

func (k TrialKey) lookup() lookup { return lookup{k.TaskName, k.Agent, k.Model, k.Attempt} }

// carry takes what it can of the offered trials. Unless the manifest pins Harbor, the run is pinned to the release that spares the most.
func (r *Run) carry(offered []Reusable, target string) error {
	kind, err := targetkind.Of(target)
	if err != nil {
		return err
	}
	index, versions := make(map[lookup][]int, len(offered)), []string{}
	for i, trial := range offered {
		if !manifest.IsRunID(trial.RunID) || !manifest.IsRunID(trial.TrialID) {
			return fault.Reject("reuse_invalid", "reusable trial %d lacks a run_id or a trial_id", i+1).WithHint("hf-launch reusable RUN_ID lists them")
		}
		index[trial.Key.lookup()] = append(index[trial.Key.lookup()], i)
		if version := trial.Key.HarborVersion; !slices.Contains(versions, version) && r.mayRunOn(version) {
			versions = append(versions, version)
		}
	}
	for _, version := range versions {
		reuse := &Reuse{Environment: r.Manifest.Environment(kind == targetkind.Hub).Type, HarborVersion: version}
		if r.match(reuse, offered, index); len(reuse.Carried) > r.Lock.ReusedCount() {
			r.Lock.Reuse = reuse
		}
	}
	return nil
}

func (r *Run) mayRunOn(harborVersion string) bool {
	return manifest.IsRelease(harborVersion) && harborVersion == cmp.Or(r.Manifest.Execution.HarborVersion, harborVersion)
}

// match fills reuse. An offered trial serves once, although two cells may differ only in their ids.
func (r *Run) match(reuse *Reuse, offered []Reusable, index map[lookup][]int) {
	taken := make(map[[2]string]bool, len(offered))
	for at, key := range r.keys(reuse.Environment, reuse.HarborVersion) {
		if !r.cells[at[0]].Agent.Identified() {
			continue
		}
		forms := r.forms(key)
		for _, i := range index[key.lookup()] {
			trial := &offered[i]
			if origin := [2]string{trial.RunID, trial.TrialID}; slices.Contains(forms[:], trial.Key) && !taken[origin] {
				taken[origin] = true
				reuse.Carried = append(reuse.Carried, Carried{Execution: at[0], Place: at[1], FromRun: trial.RunID, FromTrial: trial.TrialID, Key: trial.Key.Digest()})
				break
			}
		}
	}
}

// carryStated takes those trials of a stored lock whose keys hold. If any does not, the lock is not reproduced.
func (r *Run) carryStated(stated *Reuse) {
	if stated == nil || !r.mayRunOn(stated.HarborVersion) {
		return
	}
	reuse, rest := &Reuse{Environment: stated.Environment, HarborVersion: stated.HarborVersion}, stated.Carried
	for at, key := range r.keys(reuse.Environment, reuse.HarborVersion) {
		if len(rest) == 0 {
			break
		}
		if c, forms := rest[0], r.forms(key); at == [2]int{c.Execution, c.Place} && (c.Key == forms[0].Digest() || c.Key == forms[1].Digest()) {
			reuse.Carried, rest, r.Lock.Reuse = append(reuse.Carried, c), rest[1:], reuse
		}
	}
}

func (r *Run) carriedPlaces() map[[2]int]bool {
	places := map[[2]int]bool{}
	for _, c := range r.Carried("") {
		places[[2]int{c.Execution, c.Place}] = true
	}
	return places
}

func (r *Run) carriedIDs() map[string]bool {
	ids := map[string]bool{}
	for _, c := range r.Carried("") {
		ids[c.TrialID] = true
	}
	return ids
}

// Carried returns the trials that the Job of a wave or a part finds done. "" stands for the whole run.
func (r *Run) Carried(wave string) []Carried {
	if r.Lock.Reuse == nil {
		return nil
	}
	if wave == "" {
		return r.Lock.Reuse.Carried
	}
	own := map[string]bool{}
	for _, trial := range r.trialsOf(wave) {
		own[trial.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(r.Lock.Reuse.Carried), func(c Carried) bool { return !own[c.TrialID] })
}
