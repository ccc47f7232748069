package launcher

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// CheckRewards names each task whose mean reward in some cell is below least, or that has a trial without a reward.
// It adds these to the faults of status.
func (h *Handle) CheckRewards(ctx context.Context, status *runreport.Status, least float64) error {
	output, err := h.readFinished(ctx, false)
	if err != nil {
		return err
	}
	defer output.close()
	rewards := map[string]*float64{}
	for _, trial := range output.trials {
		if trial.Scored() {
			rewards[trial.Counted.TrialID] = trial.Counted.Reward
		}
	}
	tasks, err := h.tally(ctx, rewards)
	if err != nil {
		return err
	}
	var faults fault.List
	for _, f := range faultsOf(status.Err()) {
		faults.Add(f)
	}
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		task, why := tasks[name], ""
		// The mean of equal rewards must not fall below them by rounding.
		if mean := task.sum / float64(task.planned); task.rewarded < task.planned {
			why = fmt.Sprintf("no reward in %d of its %d trials", task.planned-task.rewarded, task.planned)
		} else if mean < least-1e-9 {
			why = fmt.Sprintf("its reward is %s, below %v", strconv.FormatFloat(mean, 'g', 6, 64), least)
		}
		if why != "" {
			faults.Add(fault.Reject("reward_too_low", "%s", why).At(name).WithHint("see `hf-run logs %s --task %s`", h.run.RunID, shell.Quote(task.name)))
		}
	}
	return faults.Err()
}

// taskTally sums the trials of one task in one cell.
type taskTally struct {
	name              string
	planned, rewarded int
	sum               float64
}

// tally returns each task by its name, which is followed by its cell if the run has several.
func (h *Handle) tally(ctx context.Context, rewards map[string]*float64) (map[string]*taskTally, error) {
	run, err := h.plan(ctx)
	if err != nil {
		return nil, err
	}
	tasks := map[string]*taskTally{}
	for _, execution := range run.Lock.Executions {
		cell := ""
		if len(run.Lock.Executions) > 1 {
			cell = " (" + strings.Join(strings.Fields(execution.Agent+" "+execution.Model+" "+execution.Deployment), ", ") + ")"
		}
		for _, shard := range execution.Shards {
			for _, trial := range shard.Trials {
				task := tasks[trial.TaskName+cell]
				if task == nil {
					task = &taskTally{name: trial.TaskName}
					tasks[trial.TaskName+cell] = task
				}
				if task.planned++; rewards[trial.ID] != nil {
					task.rewarded, task.sum = task.rewarded+1, task.sum+*rewards[trial.ID]
				}
			}
		}
	}
	return tasks, nil
}
