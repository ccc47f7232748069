package plan

import (
	"slices"
	"strconv"
	"time"

	"github.com/shopspring/decimal"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Part is one Job's share of a run that is spread over several. Its id serves wherever that of a wave does.
type Part struct {
	ID         string `json:"part_id"`
	TrialCount int    `json:"trial_count"` // the carried ones included
}

// cutParts orders the trials by task, so that each Job loads few, and cuts them into stretches with equally many to run.
func (r *Run) cutParts(jobs int) error {
	carried, toRun := r.carriedPlaces(), r.Lock.TrialCount()-r.Lock.ReusedCount()
	if jobs = min(jobs, toRun); jobs < 2 {
		return nil
	}
	r.Lock.Parts, r.owners = make([]Part, jobs), make([][]int32, len(r.cells))
	for i, cell := range r.cells {
		r.owners[i] = make([]int32, r.places())
		if most := r.Manifest.Bind(cell, "").MaxConcurrent; most != 0 && most < jobs {
			return fault.Reject("too_many_jobs", "model %s takes %d requests at once, which cannot be divided among %d Jobs", cell.Model.ID, most, jobs).
				WithHint("raise limits.max_concurrent_requests, or lower --jobs")
		}
	}
	tasks, started := len(r.Lock.Tasks), 0
	for task := range tasks {
		for i := range r.cells {
			for place := task; place < r.places(); place += tasks {
				part := min(started*jobs/toRun, jobs-1)
				r.owners[i][place] = int32(part)
				r.Lock.Parts[part].TrialCount++
				if !carried[[2]int{i, place}] {
					started++
				}
			}
		}
	}
	for i := range r.Lock.Parts {
		r.Lock.Parts[i].ID = "part-" + strconv.Itoa(i+1)
	}
	return nil
}

// partIndex returns the place of a part in the lock, or -1.
func (r *Run) partIndex(id string) int {
	return slices.IndexFunc(r.Lock.Parts, func(p Part) bool { return p.ID == id })
}

func (r *Run) shardOfPart(execution, index, part int) *Shard {
	whole := r.Lock.Executions[execution].Shards[index]
	owners := r.owners[execution][index*r.Manifest.Execution.MaxTrialsPerShard:]
	shard := &Shard{ID: whole.ID, Digest: whole.Digest}
	for i, trial := range whole.Trials {
		if int(owners[i]) == part {
			shard.Trials = append(shard.Trials, trial)
		}
	}
	return shard
}

// trialsOf returns the trials of a wave or a part, of the whole run for "", and none for an unknown id.
func (r *Run) trialsOf(wave string) []Trial {
	work, _ := r.Work(wave)
	var trials []Trial
	for _, assignment := range work {
		trials = append(trials, assignment.Shard.Trials...)
	}
	return trials
}

// TaskNames returns the tasks that the Job of a wave or a part works on, in order. "" stands for the controller.
func (r *Run) TaskNames(wave string) []string {
	var names []string
	for _, trial := range r.trialsOf(wave) {
		names = append(names, trial.TaskName)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Binding is how the agent of a cell reaches its model. Like those of [Manifest], its fields are internal.
type Binding = manifest.Binding

// Bind returns the binding of a cell in a type of environment, with the share of its limits that the Job of a wave or a part has.
func (r *Run) Bind(cell Cell, environment, wave string) Binding {
	b := r.Manifest.Bind(cell, environment)
	if part, parts := r.partIndex(wave), len(r.Lock.Parts); part >= 0 {
		b.MaxConcurrent = (b.MaxConcurrent + parts - 1 - part) / parts
		b.MinInterval *= time.Duration(parts)
	}
	return b
}

// Concurrency returns how many of the cell's trials the Job of a wave or a part runs at once.
func (r *Run) Concurrency(cell Cell, wave string) int {
	concurrency := r.Manifest.Concurrency(cell)
	if share := r.Bind(cell, "", wave).MaxConcurrent; share != 0 {
		return min(concurrency, share)
	}
	return concurrency
}

// Budget bounds what agents use. Like those of [Manifest], its fields are internal.
type Budget = manifest.Budget

// Budget returns the share of the run's budget that the Job of a wave or a part has, by the trials that it has to run.
// A share is rounded down, but never to zero, which means no bound.
func (r *Run) Budget(wave string) Budget {
	budget := r.Manifest.Budget()
	own, all := len(r.trialsOf(wave))-len(r.Carried(wave)), r.Lock.TrialCount()-r.Lock.ReusedCount()
	if own == all {
		return budget
	}
	share := func(whole decimal.Decimal, places int32) decimal.Decimal {
		part, _ := whole.Mul(decimal.NewFromInt(int64(own))).QuoRem(decimal.NewFromInt(int64(all)), places)
		return decimal.Max(part, decimal.New(1, -places))
	}
	if budget.MaxTokens != 0 {
		budget.MaxTokens = share(decimal.NewFromInt(budget.MaxTokens), 0).IntPart()
	}
	if budget.MaxSpendUSD != "" {
		const nanodollars = 9
		budget.MaxSpendUSD = strictyaml.Decimal(share(budget.MaxSpendUSD.Value(), nanodollars).String())
	}
	return budget
}
