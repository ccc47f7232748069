package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// What is hashed once for each trial is spelt out here, because encoding/json would take most of a plan's time.
// It is the text that manifest.Digest would hash.

// expand fills in the executions, with every digest but no id.
func (r *Run) expand() {
	lock := r.Lock
	trials := make([]Trial, 0, len(lock.Tasks)*r.Manifest.Execution.Attempts)
	var text []byte
	for attempt := range r.Manifest.Execution.Attempts {
		for _, task := range lock.Tasks {
			trial := Trial{TaskName: task.Name, TaskDigest: task.Digest, Attempt: attempt + 1}
			text = strconv.AppendInt(append(text[:0], `{"logical_attempt":`...), int64(trial.Attempt), 10)
			text = appendAll(text, `,"source_lock_digest":"`, lock.SourceLockDigest, `","task_digest":"`, task.Digest, `","task_name":`)
			text = append(appendASCII(text, task.Name), '}')
			trial.Digest = canonical.Digest(text)
			trials = append(trials, trial)
		}
	}
	for _, cell := range r.cells {
		e := Execution{CellDigest: cell.Digest(lock.SourceLockDigest), DeploymentDigest: cell.DeploymentDigest()}
		e.Model, e.Deployment, e.Agent = cell.IDs()
		for part := range slices.Chunk(slices.Clone(trials), r.Manifest.Execution.MaxTrialsPerShard) {
			text = appendShard(text[:0], e.CellDigest, part)
			e.Shards = append(e.Shards, Shard{Digest: canonical.Digest(text), Trials: part})
		}
		lock.Executions = append(lock.Executions, e)
	}
}

func appendShard(text []byte, cellDigest string, trials []Trial) []byte {
	text = appendAll(text, `{"cell_digest":"`, cellDigest, `","trials":[`)
	for _, trial := range trials {
		text = strconv.AppendInt(append(text, `{"logical_attempt":`...), int64(trial.Attempt), 10)
		text = appendAll(text, `,"task_digest":"`, trial.TaskDigest, `","task_name":`)
		text = appendAll(appendASCII(text, trial.TaskName), `,"trial_digest":"`, trial.Digest, `"},`)
	}
	return append(text[:len(text)-1], "]}"...)
}

func appendAll(text []byte, parts ...string) []byte {
	for _, part := range parts {
		text = append(text, part...)
	}
	return text
}

// appendASCII appends s as canonical.MarshalASCII spells it.
func appendASCII(text []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := canonical.MarshalASCII(s) // a string always encodes
			return append(text, quoted...)
		}
	}
	return appendAll(text, `"`, s, `"`)
}

// planDigest covers all that decides what runs. Selectors are not in it, only the tasks that they chose.
func (r *Run) planDigest(waves []*batch) string {
	type cell struct {
		Digest string   `json:"cell_digest"`
		Shards []string `json:"shards"`
	}
	cells := make([]cell, len(r.cells))
	for i, e := range r.Lock.Executions {
		cells[i].Digest = e.CellDigest
		for _, shard := range e.Shards {
			cells[i].Shards = append(cells[i].Shards, shard.Digest)
		}
	}
	waveDigests := make([]string, len(waves))
	for i, wave := range waves {
		waveDigests[i] = wave.digest
	}
	m := r.Manifest
	return manifest.Digest(struct {
		Metadata      manifest.Metadata    `json:"metadata"`
		Dataset       string               `json:"dataset"`
		DatasetDigest string               `json:"dataset_digest"`
		SourceLock    source.Lock          `json:"source_lock"`
		Judge         *manifest.Judge      `json:"judge,omitempty"`
		Execution     manifest.Execution   `json:"execution"`
		Artifacts     *manifest.Artifacts  `json:"artifacts,omitempty"`
		Publishing    *manifest.Publishing `json:"publishing,omitempty"`
		Remote        *manifest.Remote     `json:"remote,omitempty"`
		Cells         []cell               `json:"cells"`
		Waves         []string             `json:"waves"`
		Reuse         string               `json:"reuse,omitempty"`
	}{
		m.Metadata, r.Lock.Dataset, r.Lock.DatasetDigest, r.Lock.SourceLock, m.Benchmark.Judge,
		m.Execution, m.Artifacts, m.Publishing, m.Remote, cells, waveDigests, r.Lock.Reuse.digest(),
	})
}

// derivedRunID is NAME-HEX, where HEX starts the plan digest, or its digest with the rerun label.
func (r *Run) derivedRunID() string {
	digest := r.Lock.PlanDigest
	if r.Lock.Rerun != "" {
		digest = manifest.Digest([]string{digest, r.Lock.Rerun})
	}
	id := r.Manifest.Metadata.Name + "-" + hexOf(digest)[:16]
	if r.Lock.LoadOnly {
		id += "-load"
	}
	return id
}

func (r *Run) assignIDs(runID string, waves []*batch) {
	lock := r.Lock
	lock.RunID, lock.ArtifactPrefix = runID, "runs/"+runID
	for i := range lock.Executions {
		e := &lock.Executions[i]
		e.ID = childID("execution-", runID, e.CellDigest)
		for j := range e.Shards {
			shard := &e.Shards[j]
			shard.ID = childID("shard-", e.ID, shard.Digest)
			for k, trial := range shard.Trials {
				shard.Trials[k].ID = childID("trial-", shard.ID, trial.Digest)
			}
		}
	}
	if lock.Reuse != nil {
		for i, c := range lock.Reuse.Carried {
			lock.Reuse.Carried[i].TrialID = r.trial(c.Execution, c.Place).ID
		}
	}
	for _, b := range waves {
		wave := Wave{
			ID: childID("wave-", runID, b.digest), DeploymentDigest: b.deploymentDigest,
			TrialCount: b.trialCount, PlannedSeconds: b.plannedSeconds,
		}
		for _, shard := range b.shards {
			wave.ShardIDs = append(wave.ShardIDs, shard.ID)
		}
		lock.Waves = append(lock.Waves, wave)
	}
}

// trial returns the trial at a place in an execution, counted from 0 through its shards.
func (r *Run) trial(execution, place int) *Trial {
	size := r.Manifest.Execution.MaxTrialsPerShard
	return &r.Lock.Executions[execution].Shards[place/size].Trials[place%size]
}

// places returns the number of trials in each execution.
func (r *Run) places() int { return len(r.Lock.Tasks) * r.Manifest.Execution.Attempts }

// childID is prefix and 24 hex digits of the digest of the list [parent, digest].
func childID(prefix, parent, digest string) string {
	var buffer [256]byte
	sum := sha256.Sum256(appendAll(buffer[:0], `["`, parent, `","`, digest, `"]`))
	return string(hex.AppendEncode(append(buffer[:0], prefix...), sum[:12]))
}

func hexOf(digest string) string { return strings.TrimPrefix(digest, canonical.DigestPrefix) }
