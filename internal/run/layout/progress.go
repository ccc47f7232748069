package layout

import "slices"

// MaxFailedTasks is how many tasks a [Progress] names.
const MaxFailedTasks = 50

// Progress sums up the tries of a Job, over all its attempts.
type Progress struct {
	// Rewards counts the trials that have a primary reward, and MeanReward is their mean.
	Rewards    int     `json:"rewards,omitempty"`
	MeanReward float64 `json:"mean_reward,omitempty"`
	// Reused counts the finished trials that another run paid for.
	Reused int `json:"reused,omitempty"`
	// FailedTries counts the tries that have no score, and Exceptions counts all tries by the class that ended them.
	FailedTries int            `json:"failed_tries,omitempty"`
	Exceptions  map[string]int `json:"exceptions,omitempty"`
	// FailedTasks are the first tasks, by name, with a trial that ended without a score.
	FailedTasks []string `json:"failed_tasks,omitempty"`
	// Usage is that of every try that this run paid for.
	Usage
}

// Add merges another Job's progress into p.
func (p *Progress) Add(q Progress) {
	if p.Rewards += q.Rewards; q.Rewards > 0 {
		share := float64(q.Rewards) / float64(p.Rewards)
		p.MeanReward += q.MeanReward*share - p.MeanReward*share
	}
	p.Reused += q.Reused
	p.FailedTries += q.FailedTries
	for class, n := range q.Exceptions {
		if p.Exceptions == nil {
			p.Exceptions = map[string]int{}
		}
		p.Exceptions[class] += n
	}
	if len(q.FailedTasks) > 0 {
		tasks := slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.FailedTasks, q.FailedTasks))))
		p.FailedTasks = tasks[:min(len(tasks), MaxFailedTasks)]
	}
	p.Usage = p.Plus(q.Usage)
}
