package planreport

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// ParseReusable reads the lines of `hf-launch reusable`, which messages call name. The list is never nil.
func ParseReusable(name string, data []byte) (*[]plan.Reusable, error) {
	const shortestLine = 400
	trials, decoder := make([]plan.Reusable, 0, len(data)/shortestLine), json.NewDecoder(bytes.NewReader(data))
	for {
		var trial plan.Reusable
		err := decoder.Decode(&trial)
		if errors.Is(err, io.EOF) {
			return &trials, nil
		} else if err == nil && (trial.RunID == "" || trial.Key.Task == "") {
			err = errors.New("it has no run_id or no key")
		}
		if err != nil {
			return nil, fault.Reject("reuse_invalid", "not a reusable trial: %w", err).AtLine(name, len(trials)+1).WithHint("hf-launch reusable RUN_ID lists them")
		}
		trials = append(trials, trial)
	}
}

// Reuse says where the reused trials come from, and why the others run.
type Reuse struct {
	// FromRuns counts the reused trials by the run that has them.
	FromRuns map[string]int `json:"from_runs"`
	Reasons  []Reason       `json:"reasons"`
}

// Reason is why some trials run.
type Reason struct {
	Reason     string   `json:"reason" jsonschema:"enum=new,enum=task,enum=files,enum=agent,enum=agent_unknown,enum=model,enum=settings,enum=judge,enum=environment,enum=harbor_version"`
	TrialCount int      `json:"trial_count"`
	Tasks      []string `json:"tasks"`
}

const reasonNew = "new"

var reasonTexts = map[string]string{
	reasonNew: "no finished trial matches", "task": "the task changed", "files": "other files or modes of the task changed",
	"agent_unknown": "the agent's class has neither a source nor a revision",
	"agent":         "the agent differs", "model": "the model differs", "settings": "Harbor's settings differ", "judge": "the judge differs",
	"environment": "the environment differs", "harbor_version": "Harbor's version differs",
}

// differences names the parts in which an offered key is not the planned one. source is the digest of the planned run's whole source.
func differences(offered, planned plan.TrialKey, source string) (parts []string) {
	for _, part := range []struct {
		name    string
		differs bool
	}{
		{"task", offered.Task != planned.Task},
		{"files", offered.Task == planned.Task && offered.Files != planned.Files && offered.Files != source},
		{"agent", offered.Agent != planned.Agent}, {"model", offered.Model != planned.Model}, {"settings", offered.Settings != planned.Settings},
		{"judge", offered.Judge != planned.Judge}, {"environment", offered.Environment != planned.Environment},
		{"harbor_version", offered.HarborVersion == "" || planned.HarborVersion != "" && offered.HarborVersion != planned.HarborVersion},
	} {
		if part.differs {
			parts = append(parts, part.name)
		}
	}
	return parts
}

// explainReuse holds each trial that runs against the closest of the unused offers of its task and attempt.
func explainReuse(run *plan.Run, offered []plan.Reusable, environment string) *Reuse {
	type attempt struct {
		task   string
		number int
	}
	reuse, carried, used := &Reuse{FromRuns: map[string]int{}, Reasons: []Reason{}}, map[string]bool{}, map[[2]string]bool{}
	for _, c := range run.Carried("") {
		reuse.FromRuns[c.FromRun]++
		carried[c.TrialID], used[[2]string{c.FromRun, c.FromTrial}] = true, true
	}
	unused := map[attempt][]*plan.TrialKey{}
	for i, trial := range offered {
		if at := (attempt{trial.Key.TaskName, trial.Key.Attempt}); !used[[2]string{trial.RunID, trial.TrialID}] {
			unused[at] = append(unused[at], &offered[i].Key)
		}
	}
	tasks := map[string][]string{}
	for id, trial := range run.Reusables(environment, run.HarborVersion()) {
		if carried[id] {
			continue
		}
		reason, fewest := reasonNew, math.MaxInt
		for _, key := range unused[attempt{trial.Key.TaskName, trial.Key.Attempt}] {
			if parts := differences(*key, trial.Key, run.Lock.DatasetDigest); len(parts) < fewest {
				reason, fewest = append(parts, "agent_unknown")[0], len(parts) // nothing else keeps an equal key from serving
			}
		}
		tasks[reason] = append(tasks[reason], trial.Key.TaskName)
	}
	for _, reason := range slices.Sorted(maps.Keys(tasks)) {
		slices.Sort(tasks[reason])
		reuse.Reasons = append(reuse.Reasons, Reason{reason, len(tasks[reason]), slices.Compact(tasks[reason])})
	}
	slices.SortStableFunc(reuse.Reasons, func(a, b Reason) int { return cmp.Compare(b.TrialCount, a.TrialCount) })
	return reuse
}
