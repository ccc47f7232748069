package gate

import (
	"cmp"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
)

// Comparison is the difference between any two runs, on the tasks whose digests they share. It decides nothing.
type Comparison struct {
	SchemaVersion string       `json:"schema_version" jsonschema:"enum=hfpipe/comparison/v1"`
	Metric        string       `json:"metric"`
	Direction     string       `json:"direction" jsonschema:"enum=maximize,enum=minimize"`
	Baseline      ComparedSide `json:"baseline"`
	Candidate     ComparedSide `json:"candidate"`

	// SharedTasks have one digest in both. ChangedTasks have one name and two digests, and are left out.
	SharedTasks  int `json:"n_shared_tasks"`
	ChangedTasks int `json:"n_changed_tasks"`
	// Comparable says that they share a task, and ran on the same terms. Mismatches says how the terms differ.
	Comparable bool     `json:"comparable"`
	Mismatches []Reason `json:"mismatches"`
	Difference
	Caveats

	// Pairs gives the candidate's name of each shared task, by the baseline's.
	Pairs map[string]string `json:"-"`
}

// ComparedSide is one of the two runs.
type ComparedSide struct {
	Run
	// Score is the mean over the paired tasks, so the two differ by the paired difference.
	Score    evidence.Estimate `json:"score"`
	OwnTasks int               `json:"n_own_tasks"`
}

// Compare sets two sound summaries side by side. An empty metric is the baseline's primary one.
func Compare(baseline, candidate *evidence.Summary, metric string) *Comparison {
	metric = cmp.Or(metric, baseline.Contract.PrimaryMetric)
	direction := cmp.Or(baseline.Contract.Metric(metric).Direction, identity.Maximize)
	j := newJudgement(&Policy{PrimaryMetric: metric, PrimaryDirection: direction}, baseline, candidate, "")
	c := &Comparison{SchemaVersion: "hfpipe/comparison/v1", Metric: metric, Direction: direction, Caveats: j.caveats()}
	ours, theirs := baseline.Context.Dataset.Tasks, candidate.Context.Dataset.Tasks
	c.Pairs, c.ChangedTasks = pairTasks(ours, theirs)
	c.SharedTasks = len(c.Pairs)

	before, after := evidence.TaskScores{}, evidence.TaskScores{}
	allBefore, allAfter := baseline.Scores(metric), candidate.Scores(metric)
	for name, theirName := range c.Pairs {
		if allBefore[name] != nil && allAfter[theirName] != nil {
			before[name], after[name] = []float64{evidence.Mean(allBefore[name])}, []float64{evidence.Mean(allAfter[theirName])}
		}
	}
	c.Difference = j.difference(metric, before, after)
	c.Baseline = ComparedSide{j.baseline.run(), before.Estimate(), len(ours) - c.SharedTasks - c.ChangedTasks}
	c.Candidate = ComparedSide{j.candidate.run(), after.Estimate(), len(theirs) - c.SharedTasks - c.ChangedTasks}

	j.need(c.SharedTasks > 0, sourceMismatch, "no task has the same digest in both runs")
	j.checkTerms()
	j.checkContracts()
	for _, s := range j.sides() {
		for _, flaw := range s.summary.Flaws {
			c.Notes = append(c.Notes, "in the "+s.name+", "+flaw.Message)
		}
	}
	c.Mismatches = j.reasons()
	c.Comparable = len(c.Mismatches) == 0
	return c
}

// pairTasks joins tasks by their digests. Of several with one digest, those with the same name go together.
func pairTasks(ours, theirs []identity.Task) (pairs map[string]string, changed int) {
	pairs = map[string]string{}
	isOurs, unpaired, unpairedNames := map[identity.Task]bool{}, map[string][]string{}, map[string]bool{}
	for _, task := range ours {
		isOurs[task] = true
	}
	for _, task := range theirs {
		if isOurs[task] {
			pairs[task.Name] = task.Name
		} else {
			unpaired[task.Digest], unpairedNames[task.Name] = append(unpaired[task.Digest], task.Name), true
		}
	}
	for _, task := range ours {
		if renamed := unpaired[task.Digest]; pairs[task.Name] == "" && len(renamed) > 0 {
			pairs[task.Name], unpaired[task.Digest] = renamed[0], renamed[1:]
			delete(unpairedNames, renamed[0])
		}
	}
	for _, task := range ours {
		if pairs[task.Name] == "" && unpairedNames[task.Name] {
			changed++
		}
	}
	return pairs, changed
}
