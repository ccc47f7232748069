package collect

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/dsh"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/text/redact"
)

// evalTally counts the trials that Harbor averages together.
type evalTally struct {
	scores     []float64 // of the valid trials
	discarded  []float64 // rewards that Harbor recorded for invalid ones
	unrewarded int
	standsIn   bool
}

// evalTallies is by Harbor's name for an agent on a dataset.
type evalTallies map[string]*evalTally

func (all evalTallies) add(result *harbor.TrialResult, trial *evidence.Trial, metric string) {
	key := result.EvalKey()
	if all[key] == nil {
		all[key] = new(evalTally)
	}
	tally := all[key]
	tally.standsIn = tally.standsIn || dsh.StandsIn(result.Verifier)
	var reward harbor.Number
	if v := result.Verifier; v != nil {
		if reward = v.Rewards[metric]; !reward.Valid {
			reward = v.Rewards[v.PrimaryReward()]
		}
	}
	switch {
	case trial.Score.Valid:
		tally.scores = append(tally.scores, *trial.Score.Value)
	case reward.Valid:
		tally.discarded = append(tally.discarded, reward.Value)
	default:
		tally.unrewarded++
	}
}

// beside returns Harbor's mean of each tally beside ours.
func (all evalTallies) beside(job *harbor.JobResult, metric string, r *redact.Redactor) (means []evidence.HarborMean) {
	if job == nil {
		return nil
	}
	keys, _ := evidence.Bound(slices.Sorted(maps.Keys(all)))
	for _, key := range keys {
		theirs, found := harborMean(job.Stats.Evals[key].Metrics, metric)
		if !found {
			continue
		}
		mean := evidence.HarborMean{Eval: evidence.Label(r, key), Harbor: theirs, Difference: all[key].explain(theirs)}
		if scores := all[key].scores; len(scores) > 0 {
			mean.Ours = new(evidence.Mean(scores))
		}
		means = append(means, mean)
	}
	return means
}

// harborMean is under "mean" when the trials have one reward, and else under the name of each.
func harborMean(metrics []map[string]harbor.Number, name string) (float64, bool) {
	for _, key := range []string{"mean", name} {
		for _, metric := range metrics {
			if metric[key].Valid {
				return metric[key].Value + 0, true // the sum turns -0 into 0
			}
		}
	}
	return 0, false
}

// explain finds the way of counting that gives Harbor's mean. It returns "" if that is ours.
func (t *evalTally) explain(theirs float64) string {
	if t.standsIn {
		return "Harbor averages how many criteria were scored, and not the evaluator's scores"
	}
	for _, way := range []struct {
		zeros     int
		discarded []float64
	}{{0, nil}, {t.unrewarded, t.discarded}, {0, t.discarded}, {t.unrewarded, nil}} {
		values := slices.Concat(t.scores, way.discarded, make([]float64, way.zeros))
		if len(values) == 0 || math.Abs(evidence.Mean(values)-theirs) > 1e-9*max(1, math.Abs(theirs)) {
			continue
		}
		var reasons []string
		if way.zeros > 0 {
			reasons = append(reasons, fmt.Sprintf("Harbor counts a missing reward as 0 (trials: %d)", way.zeros))
		}
		if n := len(way.discarded); n > 0 {
			reasons = append(reasons, fmt.Sprintf("Harbor counts the reward of an invalid trial (trials: %d)", n))
		}
		return strings.Join(reasons, "; ")
	}
	if len(t.scores) == 0 {
		return "no trial is valid"
	}
	return "Harbor's mean is of other trials or another metric: the job is unfinished or was changed, or two of its agents share a name"
}
