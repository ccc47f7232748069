// Package manifest is the run manifest, harbor-hf/v1alpha1: its types and every rule that needs no source.
//
// A field's json tag names it, and its rule tag (see package strictyaml) holds what can be said of it alone;
// the editor schema is generated from both. A parsed manifest has its defaults filled in, and its JSON is
// the text that identities are computed from, so an omitempty here is part of a digest. Nothing here does I/O.
package manifest

import (
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
)

// Manifest is one request for a run.
type Manifest struct {
	// The format of this file.
	APIVersion string `json:"api_version" rule:"required enum=harbor-hf/v1alpha1"`
	// The kind of document.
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
	Name string `json:"name" rule:"required form=id"`
	// Free notes. They enter the plan digest.
	Labels map[string]string `json:"labels"`
}

// Benchmark says which tasks run.
type Benchmark struct {
	// A label, or without a source the Harbor package: org/name@sha256:HEX.
	Dataset string `json:"dataset,omitempty"`
	// The digest of a package that dataset names by a tag. It is computed for every other source.
	DatasetDigest string `json:"dataset_digest,omitempty" rule:"form=digest"`
	// Where the tasks come from: a directory, a public Git commit or a stored bundle.
	Source *Source `json:"source,omitempty"`
	// Names or globs. Each must match a task.
	TaskNames []string `json:"task_names" rule:"default=* min=1 unique filled"`
	// Names or globs of tasks to drop from the selection.
	ExcludeTaskNames []string `json:"exclude_task_names" rule:"unique filled"`
	// Names or globs that narrow the selection further, as -i does.
	IncludeTaskNames []string `json:"include_task_names,omitempty" rule:"unique filled"`
	// Run only the first so many of the selected tasks, by name.
	MaxTasks int `json:"max_tasks,omitempty"`
	// Harbor's digest of each selected task. Only a package needs them; given ones are checked.
	TaskDigests map[string]string `json:"task_digests" rule:"form=digest filled"`
	Judge       *Judge            `json:"judge,omitempty"`
}

// Judge is the model that verifiers may ask.
type Judge struct {
	// How the verifier talks to it.
	Protocol string `json:"protocol" rule:"default=openai-compatible enum=openai-compatible"`
	// The chat completions address of Hugging Face, OpenAI or Gemini.
	APIURL string `json:"api_url" rule:"required"`
	// The model's name at that address.
	Model string `json:"model" rule:"required form=unpadded"`
	// The secret of that address's issuer.
	APIKeySecretName string `json:"api_key_secret_name" rule:"default=HF_TOKEN enum=HF_TOKEN,OPENAI_API_KEY,GEMINI_API_KEY"`
	// Carried, and not acted on.
	ReasoningEffort string `json:"reasoning_effort,omitempty" rule:"enum=none,minimal,low,medium,high,xhigh,max"`
	// Carried, and not acted on.
	StripTemperature bool `json:"strip_temperature"`
	// Names or globs of the selected tasks whose verifier gets the judge.
	TaskNames []string `json:"task_names" rule:"default=* min=1 unique filled"`
	// Names or globs of those among them that do not.
	ExcludeTaskNames []string `json:"exclude_task_names" rule:"unique filled"`
}

// Execution says how often, how many at once and for how long.
type Execution struct {
	// How often each task runs in each cell.
	Attempts int `json:"attempts" rule:"default=1"`
	// How many trials one Job runs at once.
	ConcurrentTrials int `json:"concurrent_trials" rule:"default=1"`
	// The size of a shard, the unit of bookkeeping.
	MaxTrialsPerShard int `json:"max_trials_per_shard" rule:"default=64"`
	// The size of a wave, to which timeout_seconds applies.
	MaxShardsPerWave int `json:"max_shards_per_wave" rule:"default=8"`
	// The time that one wave may take. With models that have a name the default is 81000.
	TimeoutSeconds int         `json:"timeout_seconds" rule:"default=3600"`
	Controller     *Controller `json:"controller,omitempty"`
	Budget         Budget      `json:"budget,omitzero"`
	// The release of Harbor to run. A Job that finds another installs this one.
	HarborVersion string `json:"harbor_version,omitempty" rule:"form=release"`
	// Harbor's environment: docker unless the target is Hugging Face Jobs, where it is hf-sandbox.
	Environment *Environment `json:"environment,omitempty"`
	Verifier    Verifier     `json:"verifier,omitzero"`
	// Variables of Harbor's own process, which a task can read as ${NAME}.
	Env map[string]string `json:"env,omitempty"`
	// Names of secrets for Harbor's own process, which a task can read as ${NAME}.
	Secrets []string `json:"secrets,omitempty" rule:"unique form=variable"`
	JobSettings

	// Carried, and not enforced.
	ServerContextTokens int `json:"server_context_tokens,omitempty"`
	// Carried, and not enforced.
	MaxOutputTokens int `json:"max_output_tokens,omitempty"`
	// Compared with serving_profile, and otherwise only carried.
	ReasoningRequired bool            `json:"reasoning_required"`
	ServingProfile    *ServingProfile `json:"serving_profile,omitempty"`
}

// Budget bounds what the agents of a run use. Once it is spent no trial starts, and the rest stay pending.
type Budget struct {
	// Input and output tokens together.
	MaxTokens int64 `json:"max_tokens,omitempty" rule:"max=9007199254740991"`
	// US dollars, by the prices of each model.
	MaxSpendUSD strictyaml.Decimal `json:"max_spend_usd,omitempty" rule:"above=0"`
}

// Environment is where Harbor runs a task. In YAML its type alone may stand for it.
type Environment struct {
	// docker, host, hf-sandbox, or another type that Harbor knows. Leave it out with import_path, or for the target's default.
	Type string `json:"type,omitempty" rule:"shorthand form=environment"`
	// A class of your own, module:Class, which Harbor must be able to import.
	ImportPath string `json:"import_path,omitempty" rule:"form=import"`
	// With type host, run a task although its Dockerfile or Compose file is not built.
	IgnoreBuild bool `json:"ignore_build,omitempty"`
	// Arguments for Harbor's environment.
	Kwargs strictyaml.Object `json:"kwargs"`
	// Variables inside the sandbox.
	Env map[string]string `json:"env,omitempty"`
	// Names of secrets that Harbor needs to start a sandbox, such as DAYTONA_API_KEY. They do not enter it.
	Secrets []string `json:"secrets,omitempty" rule:"unique form=variable"`
	EnvironmentSettings
}

// The environment types that hfpipe treats in a way of their own.
const (
	Docker  = "docker"
	Sandbox = "hf-sandbox"
	Host    = "host"
	Custom  = "custom" // an import_path without a type
)

// Verifier is what a task's tests are given.
type Verifier struct {
	// Variables for the tests.
	Env map[string]string `json:"env,omitempty"`
	// Names of secrets for the tests.
	Secrets []string `json:"secrets,omitempty" rule:"unique form=variable"`
	VerifierSettings
}

// Controller is the time budget and the recovery policy of the one Job of a provider run.
type Controller struct {
	// The time to plan for one trial.
	PlanningTrialSeconds int `json:"planning_trial_seconds" rule:"required"`
	// Multiplies that time. A decimal in quotes.
	HeadroomFactor strictyaml.Decimal `json:"headroom_factor" rule:"required quoted min=1"`
	// Added to the time of each wave.
	WaveReserveSeconds int `json:"wave_reserve_seconds" rule:"required"`
	// Added to the time of the run.
	ControllerReserveSeconds int `json:"controller_reserve_seconds" rule:"required min=600"`
	// How often the Job shows that it lives. Without the block, 60.
	HeartbeatSeconds int `json:"heartbeat_seconds" rule:"required min=30 max=300"`
	// When a silent Job counts as dead: at least three heartbeats. Without the block, 180.
	StaleAfterSeconds int `json:"stale_after_seconds" rule:"required"`
	// How often the Job may be started. Without the block, 3.
	MaxAttempts int `json:"max_attempts" rule:"required max=10"`
}

// ServingProfile ties a run to a measured serving setup. It is checked and carried.
type ServingProfile struct {
	// The profile's name.
	ProfileID string `json:"profile_id" rule:"required form=id"`
	// Where its measurements are kept.
	ArtifactURI string `json:"artifact_uri" rule:"required form=bucket-uri"`
	// The digest of the profile.
	ProfileSHA256 string `json:"profile_sha256" rule:"required form=digest"`
	// The digest of the measured model.
	ModelSHA256 string `json:"model_sha256" rule:"required form=digest"`
	// The digest of the measured deployment.
	DeploymentSHA256 string `json:"deployment_sha256" rule:"required form=digest"`
	// The digest of the measured agent.
	AgentSHA256 string `json:"agent_sha256" rule:"required form=digest"`
	// The digest of the measured benchmark.
	BenchmarkSHA256 string `json:"benchmark_sha256" rule:"required form=digest"`
	// The digest of the measured Harbor.
	HarborRuntimeSHA256 string `json:"harbor_runtime_sha256" rule:"required form=digest"`
	// The digest of the sample tasks.
	SampleTasksSHA256 string `json:"sample_tasks_sha256" rule:"required form=digest"`
	// Must equal execution.concurrent_trials.
	Concurrency int `json:"concurrency" rule:"required"`
	// Must equal that of execution.
	ServerContextTokens int `json:"server_context_tokens" rule:"required"`
	// Must equal that of execution.
	MaxOutputTokens int `json:"max_output_tokens" rule:"required"`
	// The number of sample_task_names.
	SampleTaskCount int `json:"sample_task_count" rule:"required"`
	// Must equal that of execution.
	ReasoningRequired bool `json:"reasoning_required" rule:"required"`
	// The selected tasks on which it was measured.
	SampleTaskNames []string `json:"sample_task_names" rule:"required min=1 unique filled"`
}
