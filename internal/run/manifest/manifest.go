// Package manifest is the run manifest, harbor-hf/v1alpha1: its types and every rule that needs no source.
//
// A field's json tag names it, and its rule tag (see package strictyaml) holds what can be said of it alone;
// the editor schema is generated from both. A parsed manifest has its defaults filled in, and its JSON is
// the text that identities are computed from, so an omitempty here is part of a digest. Nothing here does I/O.
package manifest

import (
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// Manifest is one request for a run.
type Manifest struct {
	APIVersion string      `json:"api_version" rule:"required enum=harbor-hf/v1alpha1"`
	Kind       string      `json:"kind" rule:"required enum=Experiment"`
	Metadata   Metadata    `json:"metadata" rule:"required"`
	Benchmark  Benchmark   `json:"benchmark" rule:"required"`
	Matrix     Matrix      `json:"matrix" rule:"required"`
	Execution  Execution   `json:"execution"`
	Artifacts  *Artifacts  `json:"artifacts,omitempty"`
	Publishing *Publishing `json:"publishing,omitempty"`
	Remote     *Remote     `json:"remote,omitempty"`

	text []byte
	doc  *strictyaml.Document
}

// Metadata names the experiment.
type Metadata struct {
	// The first part of the run id.
	Name   string            `json:"name" rule:"required form=id"`
	Labels map[string]string `json:"labels"`
}

// Benchmark says which tasks run.
type Benchmark struct {
	// A label, or without a source the Harbor package: org/name@sha256:HEX.
	Dataset string `json:"dataset,omitempty"`
	// The digest of a package that dataset names by a tag. It is computed for every other source.
	DatasetDigest string  `json:"dataset_digest,omitempty" rule:"form=digest"`
	Source        *Source `json:"source,omitempty"`
	// Names or globs. Each must match a task.
	TaskNames []string `json:"task_names" rule:"default=* min=1 unique filled"`
	// Names or globs of tasks to drop from the selection.
	ExcludeTaskNames []string `json:"exclude_task_names" rule:"unique filled"`
	// Harbor's digest of each selected task. Only a package needs them; given ones are checked.
	TaskDigests map[string]string `json:"task_digests" rule:"form=digest filled"`
	Judge       *Judge            `json:"judge,omitempty"`
}

// Judge is the model that verifiers may ask.
type Judge struct {
	Protocol         string   `json:"protocol" rule:"default=openai-compatible enum=openai-compatible"`
	APIURL           string   `json:"api_url" rule:"required"`
	Model            string   `json:"model" rule:"required form=unpadded"`
	APIKeySecretName string   `json:"api_key_secret_name" rule:"default=HF_TOKEN enum=HF_TOKEN,OPENAI_API_KEY,GEMINI_API_KEY"`
	ReasoningEffort  string   `json:"reasoning_effort,omitempty" rule:"enum=none,minimal,low,medium,high,xhigh,max"`
	StripTemperature bool     `json:"strip_temperature"`
	TaskNames        []string `json:"task_names" rule:"default=* min=1 unique filled"`
	ExcludeTaskNames []string `json:"exclude_task_names" rule:"unique filled"`
}

// Execution says how often, how many at once and for how long.
type Execution struct {
	// How often each task runs in each cell.
	Attempts          int `json:"attempts" rule:"default=1"`
	ConcurrentTrials  int `json:"concurrent_trials" rule:"default=1"`
	MaxTrialsPerShard int `json:"max_trials_per_shard" rule:"default=64"`
	MaxShardsPerWave  int `json:"max_shards_per_wave" rule:"default=8"`
	// The time that one wave may take.
	TimeoutSeconds int         `json:"timeout_seconds" rule:"default=3600"`
	Controller     *Controller `json:"controller,omitempty"`
	// Harbor's environment: docker unless the target is Hugging Face Jobs, where it is hf-sandbox.
	Environment *Environment `json:"environment,omitempty"`

	AgentSetupTimeoutMultiplier canonical.Float `json:"agent_setup_timeout_multiplier,omitempty" rule:"above=0"`

	ServerContextTokens int             `json:"server_context_tokens,omitempty"`
	MaxOutputTokens     int             `json:"max_output_tokens,omitempty"`
	ReasoningRequired   bool            `json:"reasoning_required"`
	ServingProfile      *ServingProfile `json:"serving_profile,omitempty"`
}

// Environment is where Harbor runs a task. In YAML its type alone may stand for it.
type Environment struct {
	// docker, hf-sandbox, host, or another type that Harbor knows.
	Type string `json:"type" rule:"required shorthand form=environment"`
	// The class of a host environment, module:Class.
	ImportPath string `json:"import_path,omitempty" rule:"form=import"`
	// Arguments for Harbor's environment.
	Kwargs strictyaml.Object `json:"kwargs"`
}

// The environment types that hfpipe treats in a way of their own.
const (
	Docker  = "docker"
	Sandbox = "hf-sandbox"
	Host    = "host"
)

// Controller is the time budget and the recovery policy of the one Job of a provider run.
type Controller struct {
	PlanningTrialSeconds     int                `json:"planning_trial_seconds" rule:"required"`
	HeadroomFactor           strictyaml.Decimal `json:"headroom_factor" rule:"required quoted min=1"`
	WaveReserveSeconds       int                `json:"wave_reserve_seconds" rule:"required"`
	ControllerReserveSeconds int                `json:"controller_reserve_seconds" rule:"required min=600"`
	HeartbeatSeconds         int                `json:"heartbeat_seconds" rule:"required min=30 max=300"`
	StaleAfterSeconds        int                `json:"stale_after_seconds" rule:"required"`
	MaxAttempts              int                `json:"max_attempts" rule:"required max=10"`
}

// ServingProfile ties a run to a measured serving setup. It is checked and carried.
type ServingProfile struct {
	ProfileID           string   `json:"profile_id" rule:"required form=id"`
	ArtifactURI         string   `json:"artifact_uri" rule:"required form=bucket-uri"`
	ProfileSHA256       string   `json:"profile_sha256" rule:"required form=digest"`
	ModelSHA256         string   `json:"model_sha256" rule:"required form=digest"`
	DeploymentSHA256    string   `json:"deployment_sha256" rule:"required form=digest"`
	AgentSHA256         string   `json:"agent_sha256" rule:"required form=digest"`
	BenchmarkSHA256     string   `json:"benchmark_sha256" rule:"required form=digest"`
	HarborRuntimeSHA256 string   `json:"harbor_runtime_sha256" rule:"required form=digest"`
	SampleTasksSHA256   string   `json:"sample_tasks_sha256" rule:"required form=digest"`
	Concurrency         int      `json:"concurrency" rule:"required"`
	ServerContextTokens int      `json:"server_context_tokens" rule:"required"`
	MaxOutputTokens     int      `json:"max_output_tokens" rule:"required"`
	SampleTaskCount     int      `json:"sample_task_count" rule:"required"`
	ReasoningRequired   bool     `json:"reasoning_required" rule:"required"`
	SampleTaskNames     []string `json:"sample_task_names" rule:"required min=1 unique filled"`
}
