package plan

import (
	"maps"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// batch is a wave before the run has an id.
type batch struct {
	digest, deploymentDigest   string
	cell                       manifest.Cell // one of those that share the deployment
	shards                     []*Shard
	trialCount, plannedSeconds int
	toRun                      int // the trials that are not carried
}

func (r *Run) cutWaves() []*batch {
	shards, cells := map[string][]*Shard{}, map[string]manifest.Cell{}
	for i, e := range r.Lock.Executions {
		cells[e.DeploymentDigest] = r.cells[i]
		for j := range e.Shards {
			shards[e.DeploymentDigest] = append(shards[e.DeploymentDigest], &e.Shards[j])
		}
	}
	var waves []*batch
	carried := map[*Shard]int{}
	for _, c := range r.Carried("") {
		carried[&r.Lock.Executions[c.Execution].Shards[c.Place/r.Manifest.Execution.MaxTrialsPerShard]]++
	}
	for _, deployment := range slices.Sorted(maps.Keys(shards)) {
		for part := range slices.Chunk(shards[deployment], r.Manifest.Execution.MaxShardsPerWave) {
			wave := &batch{deploymentDigest: deployment, cell: cells[deployment], shards: part}
			var digests []string
			for _, shard := range part {
				digests = append(digests, shard.Digest)
				wave.trialCount += len(shard.Trials)
				wave.toRun += len(shard.Trials) - carried[shard]
			}
			wave.digest = manifest.Digest(digests)
			waves = append(waves, wave)
		}
	}
	return waves
}

// budget demands that a provider's waves fit their timeout, and all of them the Job's.
func (r *Run) budget(waves []*batch) error {
	if r.cells[0].Provider() == nil || r.Manifest.Execution.Controller == nil {
		return nil
	}
	m, controller := r.Manifest, r.Manifest.Execution.Controller
	exact := func(n int) decimal.Decimal { return decimal.NewFromInt(int64(n)) }
	perRound := exact(controller.PlanningTrialSeconds).Mul(controller.HeadroomFactor.Value())
	longest := map[string]int{}
	for _, wave := range waves {
		concurrency := m.Concurrency(wave.cell)
		rounds := (wave.toRun + concurrency - 1) / concurrency
		seconds := exact(rounds).Mul(perRound).Ceil().Add(exact(controller.WaveReserveSeconds))
		if seconds.GreaterThan(exact(m.Execution.TimeoutSeconds)) {
			return m.Fault("execution.timeout_seconds", "over_budget", "is %d, and a wave of %d trials on %s, %d at a time, is planned to take %s seconds",
				m.Execution.TimeoutSeconds, wave.toRun, wave.cell.Deployment.ID(), concurrency, seconds).
				WithHint("raise it or the concurrency, or lower max_trials_per_shard or max_shards_per_wave")
		}
		longest[wave.deploymentDigest] = max(longest[wave.deploymentDigest], int(seconds.IntPart()))
	}
	r.Lock.PlannedSeconds = controller.ControllerReserveSeconds
	for _, wave := range waves {
		if wave.toRun > 0 {
			wave.plannedSeconds = longest[wave.deploymentDigest]
		}
		r.Lock.PlannedSeconds += wave.plannedSeconds
	}
	if m.Remote != nil && r.Lock.PlannedSeconds > m.Remote.Job.TimeoutSeconds {
		return m.Fault("remote.job.timeout_seconds", "over_budget", "is %d, and the run's %d waves and reserve are planned to take %d seconds",
			m.Remote.Job.TimeoutSeconds, len(waves), r.Lock.PlannedSeconds).
			WithHint("raise it or the concurrency, or split the tasks over several runs")
	}
	return nil
}

// Cell is the model, deployment and agent of an execution, as the manifest describes them.
// Like those of [Manifest], its fields and methods are internal.
type Cell = manifest.Cell

// Assignment is one shard, with all that it takes to run it.
type Assignment struct {
	Wave      *Wave
	Execution *Execution
	Shard     *Shard
	Cell      Cell
}

// Cell returns the profiles of one of the run's executions.
func (r *Run) Cell(e *Execution) Cell {
	return r.cells[slices.IndexFunc(r.Lock.Executions, func(other Execution) bool { return other.ID == e.ID })]
}

// Work returns the shards of a wave in order, or of all waves for "".
// For the id of a [Part] it returns copies of the shards that hold only that part's trials.
func (r *Run) Work(waveID string) ([]Assignment, error) {
	byShard, part := map[string]Assignment{}, r.partIndex(waveID)
	for i := range r.Lock.Executions {
		e := &r.Lock.Executions[i]
		for j := range e.Shards {
			shard := &e.Shards[j]
			if part >= 0 {
				shard = r.shardOfPart(i, j, part)
			}
			byShard[shard.ID] = Assignment{Execution: e, Shard: shard, Cell: r.cells[i]}
		}
	}
	var work []Assignment
	for i, wave := range r.Lock.Waves {
		if waveID != "" && part < 0 && wave.ID != waveID {
			continue
		}
		for _, id := range wave.ShardIDs {
			if assignment := byShard[id]; len(assignment.Shard.Trials) > 0 {
				assignment.Wave = &r.Lock.Waves[i]
				work = append(work, assignment)
			}
		}
	}
	if work == nil {
		return nil, fault.Reject("unknown_wave", "run %s has no wave %s", r.Lock.RunID, fault.Quote(waveID)).WithHint("hf-plan job lists its waves")
	}
	return work, nil
}
