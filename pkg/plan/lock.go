package plan

import (
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/checkup"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const runLockVersion = "hfpipe/run-lock/v1"

// Mode says how a run gets its inference, and so how it is cut into Jobs.
type Mode string

// The modes. An endpoint run has one Job for each wave, and the others one controller Job, unless the run has parts.
const (
	Provider    Mode = "provider"
	Endpoint    Mode = "endpoint"
	NoInference Mode = "no-inference"
)

// RunLock is run.lock.json: every trial of a run, with its identity.
type RunLock struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/run-lock/v1"`
	RunID         string `json:"run_id" jsonschema:"pattern=^[A-Za-z0-9][A-Za-z0-9._-]*$,maxLength=100"`
	// RunIDGiven says that the operator chose the run id. Otherwise it follows from PlanDigest, Rerun and LoadOnly.
	RunIDGiven bool   `json:"run_id_given,omitempty"`
	Rerun      string `json:"rerun,omitempty"`
	// LoadOnly marks a run whose Jobs stop before Harbor starts.
	LoadOnly bool `json:"load_only,omitempty"`

	ManifestDigest   string      `json:"manifest_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	PlanDigest       string      `json:"plan_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	SourceLock       source.Lock `json:"source_lock"`
	SourceLockDigest string      `json:"source_lock_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	Dataset          string      `json:"dataset"`
	DatasetDigest    string      `json:"dataset_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	// ArtifactPrefix is where the results go, below the output: runs/RUN_ID.
	ArtifactPrefix string `json:"artifact_prefix"`

	Mode Mode `json:"mode" jsonschema:"enum=provider,enum=endpoint,enum=no-inference"`
	// Controller is the policy of the one Job of a run that has no endpoints.
	Controller *Policy `json:"controller,omitempty"`
	// PlannedSeconds is the budget of a provider run.
	PlannedSeconds int `json:"planned_seconds,omitempty"`

	Tasks []Task `json:"tasks"` // the selected ones, by name
	// ExcludedTasks are the names that the other selectors than task_names matched or dropped.
	ExcludedTasks []string    `json:"excluded_tasks,omitempty"`
	Executions    []Execution `json:"executions"`
	Waves         []Wave      `json:"waves"`

	// Agents are the bundles of the agents that have a folder, by id.
	Agents []AgentCode `json:"agents,omitempty"`
	// Parts are the Jobs of a run that is spread over several. They are not in the plan digest.
	Parts []Part `json:"parts,omitempty"`
	// Reuse is there if trials are carried over from other runs.
	Reuse *Reuse `json:"reuse,omitempty"`
	// OtherReleases says what would fail on a Harbor other than the one that was planned for. It is in no digest.
	OtherReleases map[catalog.Release][]checkup.Finding `json:"other_releases,omitempty"`
}

// AgentCode is the folder of an agent, as a bundle.
type AgentCode struct {
	Agent  string        `json:"agent"`
	Source source.Source `json:"source"`
	// Variable holds the bundle's directory in a Job.
	Variable string `json:"variable"`
}

// Policy says how a Job shows that it lives, and how often it may be started.
type Policy struct {
	HeartbeatSeconds  int `json:"heartbeat_seconds"`
	StaleAfterSeconds int `json:"stale_after_seconds"`
	MaxAttempts       int `json:"max_attempts"`
}

// Task is a task's name and Harbor's digest of it.
type Task = manifest.Task

// Execution is one cell of the matrix. Model, Deployment and Agent are ids of the manifest;
// a run without inference has only the last.
type Execution struct {
	ID               string  `json:"execution_id"`
	Model            string  `json:"model,omitempty"`
	Deployment       string  `json:"deployment,omitempty"`
	Agent            string  `json:"agent"`
	CellDigest       string  `json:"cell_digest"`
	DeploymentDigest string  `json:"deployment_digest,omitempty"`
	Shards           []Shard `json:"shards"`
}

// Shard is a stretch of an execution's trials: attempts outermost, tasks by name.
type Shard struct {
	ID     string  `json:"shard_id"`
	Digest string  `json:"shard_digest"`
	Trials []Trial `json:"trials"`
}

// Trial is one attempt at one task in one cell. Its digest is the same in every cell; its id is not.
type Trial struct {
	ID         string `json:"trial_id"`
	Digest     string `json:"trial_digest"`
	TaskName   string `json:"task_name"`
	TaskDigest string `json:"task_digest"`
	Attempt    int    `json:"logical_attempt"` // from 1; a retry keeps it
}

// Wave is a batch of shards that share a deployment.
type Wave struct {
	ID               string   `json:"wave_id"`
	DeploymentDigest string   `json:"deployment_digest,omitempty"`
	ShardIDs         []string `json:"shard_ids"`
	TrialCount       int      `json:"trial_count"`
	// PlannedSeconds is the budget of a provider's wave.
	PlannedSeconds int `json:"planned_seconds,omitempty"`
}

// TrialCount returns the number of trials in the run.
func (l *RunLock) TrialCount() int {
	count := 0
	for _, wave := range l.Waves {
		count += wave.TrialCount
	}
	return count
}

// Policy returns the policy of each of the run's Jobs.
func (l *RunLock) Policy() Policy {
	if l.Controller != nil {
		return *l.Controller
	}
	return defaultPolicy
}

// defaultPolicy holds where the manifest has no controller block.
var defaultPolicy = Policy{HeartbeatSeconds: 60, StaleAfterSeconds: 180, MaxAttempts: 3}
