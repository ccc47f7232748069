package results

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
)

// The files of a Harbor job, and of each of its trials.
const (
	harborConfig = "config.json"
	harborLock   = "lock.json"
	harborResult = "result.json"

	maxHarborFileBytes = 64 << 20
)

// WriteHarborJobs gives each results/EXECUTION the config, lock and result that Harbor's view, regrade and --diff want
// of a job. No start of Harbor ran just these trials, so the files are made from the trials' own.
func (f Folder) WriteHarborJobs(ctx context.Context) error {
	tries, err := f.Read(ctx, "")
	if err != nil {
		return err
	}
	jobs := map[string][]*layout.Try{}
	for i, t := range tries {
		if dir := t.Job.Results(t.ExecutionID); path.Dir(t.Dir) == dir {
			jobs[dir] = append(jobs[dir], &tries[i])
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(jobs)) {
		job := newHarborJob(dir)
		for _, t := range jobs[dir] {
			if err := ctx.Err(); err != nil {
				return err
			}
			job.add(t, f.Path(t.Dir))
		}
		if err := job.write(f.Path(dir)); err != nil {
			return err
		}
	}
	return nil
}

type harborJob struct {
	config jobConfig
	lock   jobLock
	result jobResult
}

// sharedConfig is what a trial's config has in common with its job's.
type sharedConfig struct {
	Environment        json.RawMessage `json:"environment,omitempty"`
	Verifier           json.RawMessage `json:"verifier,omitempty"`
	Artifacts          json.RawMessage `json:"artifacts,omitempty"`
	Multiplier         json.RawMessage `json:"timeout_multiplier,omitempty"`
	AgentMultiplier    json.RawMessage `json:"agent_timeout_multiplier,omitempty"`
	SetupMultiplier    json.RawMessage `json:"agent_setup_timeout_multiplier,omitempty"`
	VerifierMultiplier json.RawMessage `json:"verifier_timeout_multiplier,omitempty"`
	BuildMultiplier    json.RawMessage `json:"environment_build_timeout_multiplier,omitempty"`
}

type jobConfig struct {
	JobName  string            `json:"job_name"`
	Attempts int               `json:"n_attempts"`
	Agents   []json.RawMessage `json:"agents,omitempty"`
	sharedConfig
}

type jobLock struct {
	SchemaVersion int       `json:"schema_version"`
	CreatedAt     time.Time `json:"created_at"`
	Harbor        struct {
		Version string `json:"version,omitempty"`
	} `json:"harbor"`
	Concurrent int               `json:"n_concurrent_trials"`
	Retry      struct{}          `json:"retry"`
	Trials     []json.RawMessage `json:"trials"`
}

type jobResult struct {
	ID         string    `json:"id"`
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at"`
	Total      int       `json:"n_total_trials"`
	Stats      struct {
		Completed    int                  `json:"n_completed_trials"`
		Errored      int                  `json:"n_errored_trials"`
		Evals        map[string]*jobStats `json:"evals"`
		InputTokens  int64                `json:"n_input_tokens,omitempty"`
		CacheTokens  int64                `json:"n_cache_tokens,omitempty"`
		OutputTokens int64                `json:"n_output_tokens,omitempty"`
		CostUSD      float64              `json:"cost_usd,omitempty"`
	} `json:"stats"`
}

type jobStats struct {
	Trials     int                            `json:"n_trials"`
	Errors     int                            `json:"n_errors"`
	Metrics    []map[string]float64           `json:"metrics"`
	Rewards    map[string]map[string][]string `json:"reward_stats"`
	Exceptions map[string][]string            `json:"exception_stats"`

	sums map[string]float64
}

type trialResult struct {
	Source string `json:"source"`
	Agent  struct {
		Name  string `json:"name"`
		Model struct {
			Name string `json:"name"`
		} `json:"model_info"`
	} `json:"agent_info"`
	Verifier struct {
		Rewards map[string]float64 `json:"rewards"`
	} `json:"verifier_result"`
	Exception struct {
		Type string `json:"exception_type"`
	} `json:"exception_info"`
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at"`
}

func newHarborJob(dir string) *harborJob {
	j := &harborJob{config: jobConfig{JobName: path.Base(dir), Attempts: 1}, lock: jobLock{SchemaVersion: 3, Concurrent: 1, Trials: []json.RawMessage{}}}
	id := sha256.Sum256([]byte(dir))
	j.result.ID = fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
	j.result.Stats.Evals = map[string]*jobStats{}
	return j
}

func (j *harborJob) add(t *layout.Try, dir string) {
	var trial trialResult
	if !readHarborFile(dir, harborResult, &trial) {
		return
	}
	var config struct {
		Agent json.RawMessage `json:"agent"`
		sharedConfig
	}
	if j.result.Total == 0 && readHarborFile(dir, harborConfig, &config) {
		j.config.sharedConfig = config.sharedConfig
		if config.Agent != nil {
			j.config.Agents = []json.RawMessage{config.Agent}
		}
	}
	j.config.Attempts = max(j.config.Attempts, t.LogicalAttempt)
	var lock json.RawMessage
	if readHarborFile(dir, harborLock, &lock) {
		j.lock.Trials = append(j.lock.Trials, lock)
	}
	j.lock.Harbor.Version = cmp.Or(j.lock.Harbor.Version, t.HarborVersion)
	j.result.add(t, &trial)
}

func (r *jobResult) add(t *layout.Try, trial *trialResult) {
	if r.Total++; r.StartedAt.IsZero() || !trial.StartedAt.IsZero() && trial.StartedAt.Before(r.StartedAt) {
		r.StartedAt = trial.StartedAt
	}
	if trial.FinishedAt.After(r.FinishedAt) {
		r.FinishedAt = trial.FinishedAt
	}
	all := &r.Stats
	all.Completed++
	all.InputTokens += t.InputTokens
	all.CacheTokens += t.CacheTokens
	all.OutputTokens += t.OutputTokens
	all.CostUSD += t.CostUSD

	key := trial.Agent.Name + "__"
	if trial.Agent.Model.Name != "" {
		key += trial.Agent.Model.Name + "__"
	}
	key += cmp.Or(trial.Source, "adhoc")
	stats, name := all.Evals[key], path.Base(t.Dir)
	if stats == nil {
		stats = &jobStats{Metrics: []map[string]float64{}, Rewards: map[string]map[string][]string{}, Exceptions: map[string][]string{}, sums: map[string]float64{}}
		all.Evals[key] = stats
	}
	if class := cmp.Or(trial.Exception.Type, t.Exception); class != "" {
		all.Errored++
		stats.Errors++
		stats.Exceptions[class] = append(stats.Exceptions[class], name)
	}
	if VerdictOf(t) == layout.Scored {
		stats.addRewards(name, trial.Verifier.Rewards)
	}
}

// addRewards keeps Harbor's default metric: "mean" for one reward, and the mean of each under its name for several.
func (s *jobStats) addRewards(trial string, rewards map[string]float64) {
	s.Trials++
	for name, value := range rewards {
		if s.Rewards[name] == nil {
			s.Rewards[name] = map[string][]string{}
		}
		text := strconv.FormatFloat(value, 'g', -1, 64)
		s.Rewards[name][text] = append(s.Rewards[name][text], trial)
		s.sums[name] += value
	}
	means := map[string]float64{}
	for name, sum := range s.sums {
		if len(s.sums) == 1 {
			name = "mean"
		}
		means[name] = sum / float64(s.Trials)
	}
	s.Metrics = []map[string]float64{means}
}

func (j *harborJob) write(dir string) error {
	if j.result.Total == 0 {
		return nil
	}
	j.lock.CreatedAt = j.result.StartedAt
	for name, content := range map[string]any{harborConfig: j.config, harborLock: j.lock, harborResult: j.result} {
		data, err := json.Marshal(content)
		if err != nil {
			continue // a sum beyond what JSON holds must not fail a fetch
		}
		if err := update(filepath.Join(dir, name), append(data, '\n')); err != nil {
			return err
		}
	}
	return nil
}

// readHarborFile reports whether a trial has the file as JSON. A field of another type stays empty.
func readHarborFile(dir, name string, value any) bool {
	file, err := fsys.OpenRegular(filepath.Join(dir, name))
	if err != nil {
		return false
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxHarborFileBytes))
	return err == nil && (json.Unmarshal(data, value) == nil || json.Valid(data))
}
