package manifest

import (
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// The settings of this file pass through to Harbor's job config: each key is Harbor's, and is left out unless it is set.

// JobSettings go to the top of Harbor's config.
type JobSettings struct {
	// Multiplies every timeout of a task.
	TimeoutMultiplier canonical.Float `json:"timeout_multiplier,omitempty" rule:"above=0"`
	// Multiplies the agent's time, in place of timeout_multiplier.
	AgentTimeoutMultiplier canonical.Float `json:"agent_timeout_multiplier,omitempty" rule:"above=0"`
	// Multiplies the time to install the agent, in place of timeout_multiplier.
	AgentSetupTimeoutMultiplier canonical.Float `json:"agent_setup_timeout_multiplier,omitempty" rule:"above=0"`
	// Multiplies the verifier's time, in place of timeout_multiplier.
	VerifierTimeoutMultiplier canonical.Float `json:"verifier_timeout_multiplier,omitempty" rule:"above=0"`
	// Multiplies the time to build the environment, in place of timeout_multiplier.
	EnvironmentBuildTimeoutMultiplier canonical.Float `json:"environment_build_timeout_multiplier,omitempty" rule:"above=0"`
	// What Harbor computes over the rewards of its job.
	Metrics []Metric `json:"metrics,omitempty"`
	// Paths of the sandbox to keep with each trial.
	Artifacts []Artifact `json:"artifacts,omitempty"`
	// Text that is appended to each task's instruction.
	ExtraInstructions []string `json:"extra_instructions,omitempty" rule:"filled"`
}

// Metric is one of Harbor's built-in metrics. In YAML its type alone may stand for it.
type Metric struct {
	// How rewards are combined.
	Type string `json:"type" rule:"default=mean shorthand enum=mean,sum,min,max"`
	// Harbor's arguments for it.
	Kwargs strictyaml.Object `json:"kwargs,omitempty"`
}

// Artifact is a file or folder of the sandbox. In YAML its source alone may stand for it.
type Artifact struct {
	// The path in the sandbox.
	Source string `json:"source" rule:"required shorthand"`
	// The path below the trial's artifacts.
	Destination string `json:"destination,omitempty"`
	// Patterns to leave out of a folder.
	Exclude []string `json:"exclude,omitempty" rule:"filled"`
	// The Compose service to take it from.
	Service string `json:"service,omitempty"`
}

// AgentSettings go to an entry of Harbor's agents.
type AgentSettings struct {
	// The agent's time, in place of the task's.
	OverrideTimeoutSec canonical.Float `json:"override_timeout_sec,omitempty" rule:"above=0"`
	// The time to install the agent, in place of Harbor's.
	OverrideSetupTimeoutSec canonical.Float `json:"override_setup_timeout_sec,omitempty" rule:"above=0"`
	// The most time that a task may give the agent.
	MaxTimeoutSec canonical.Float `json:"max_timeout_sec,omitempty" rule:"above=0"`
	// In a task with steps, continue the agent's session from one step to the next.
	ResumeTrajectory bool `json:"resume_trajectory,omitempty"`
	// Hosts that the agent may reach although the task restricts the network.
	ExtraAllowedHosts []string `json:"extra_allowed_hosts,omitempty" rule:"unique form=host"`
	// Globs of the agent's log files to keep.
	IncludeLogs []string `json:"include_logs,omitempty" rule:"filled"`
	// Globs of the agent's log files to drop.
	ExcludeLogs []string `json:"exclude_logs,omitempty" rule:"filled"`
	// The MCP servers that the agent may use.
	MCPServers []MCPServer `json:"mcp_servers,omitempty"`
}

// MCPServer is a server of tools.
type MCPServer struct {
	// What the agent calls it.
	Name string `json:"name" rule:"required"`
	// How the agent reaches it. Harbor's default is sse.
	Transport string `json:"transport,omitempty" rule:"enum=sse,streamable-http,http,stdio"`
	// Its address, unless the transport is stdio.
	URL string `json:"url,omitempty"`
	// Its program, if the transport is stdio.
	Command string `json:"command,omitempty"`
	// The arguments of command.
	Args []string `json:"args,omitempty"`
	// HTTP headers. Write a credential as ${NAME}, and list NAME in the agent's secrets.
	Headers map[string]string `json:"headers,omitempty"`
}

func (s MCPServer) check(at *strictyaml.Field) {
	if at.Key("transport").Sound() {
		presentExactly(at.Key("command"), s.Transport == "stdio", "the transport is stdio")
		presentExactly(at.Key("url"), s.Transport != "stdio", "the transport is not stdio")
	}
	for header := range at.Key("headers").Children() {
		if secretscan.IsSecretName(header.Name()) && !strings.Contains(header.Text(), "${") {
			header.Record("secret_in_manifest", "is named like a secret, and a manifest is stored with its run").
				WithHint(`write it as "Bearer ${NAME}", and list NAME in the agent's secrets`)
		}
	}
}

// EnvironmentSettings go to Harbor's environment.
type EnvironmentSettings struct {
	// Build the image although the task names one.
	ForceBuild bool `json:"force_build,omitempty"`
	// Whether a task's CPUs are a limit, a request or ignored.
	CPUEnforcementPolicy string `json:"cpu_enforcement_policy,omitempty" rule:"enum=auto,limit,request,guarantee,ignore"`
	// Whether a task's memory is a limit, a request or ignored.
	MemoryEnforcementPolicy string `json:"memory_enforcement_policy,omitempty" rule:"enum=auto,limit,request,guarantee,ignore"`
	// CPUs, in place of the task's.
	OverrideCPUs canonical.Float `json:"override_cpus,omitempty" rule:"above=0"`
	// Memory, in place of the task's.
	OverrideMemoryMB int `json:"override_memory_mb,omitempty"`
	// Storage, in place of the task's.
	OverrideStorageMB int `json:"override_storage_mb,omitempty"`
	// GPUs, in place of the task's.
	OverrideGPUs *int `json:"override_gpus,omitempty" rule:"min=0"`
	// A TPU's type and topology, in place of the task's.
	OverrideTPU strictyaml.Object `json:"override_tpu,omitempty"`
	// Hosts that the sandbox may reach although the task restricts the network.
	ExtraAllowedHosts []string `json:"extra_allowed_hosts,omitempty" rule:"unique form=host"`
}

// VerifierSettings go to Harbor's verifier.
type VerifierSettings struct {
	// The verifier's time, in place of the task's.
	OverrideTimeoutSec canonical.Float `json:"override_timeout_sec,omitempty" rule:"above=0"`
	// The most time that a task may give the verifier.
	MaxTimeoutSec canonical.Float `json:"max_timeout_sec,omitempty" rule:"above=0"`
	// A verifier class of your own, module:Class, which Harbor must be able to import.
	ImportPath string `json:"import_path,omitempty" rule:"form=import"`
	// The arguments of that class.
	Kwargs strictyaml.Object `json:"kwargs,omitempty"`
	// Hosts that the tests may reach although the task restricts the network.
	ExtraAllowedHosts []string `json:"extra_allowed_hosts,omitempty" rule:"unique form=host"`
	// Globs of the verifier's log files to keep.
	IncludeLogs []string `json:"include_logs,omitempty" rule:"filled"`
	// Globs of the verifier's log files to drop.
	ExcludeLogs []string `json:"exclude_logs,omitempty" rule:"filled"`
}

// IsZero reports whether nothing is set, so that the verifier is left out of a digest.
func (v Verifier) IsZero() bool {
	text, _ := canonical.Marshal(v) // decoding admits only what JSON can hold
	return string(text) == "{}"
}

const (
	unplannedFiles  = "it would give a trial files of the Job's machine, which the plan does not pin"
	unplannedTrials = "it would let Harbor run other trials than the planned ones"
)

// refused are Harbor's settings that a manifest cannot hold, each with its reason.
var refused = map[string]string{
	"mounts": unplannedFiles, "mounts_json": unplannedFiles, "extra_docker_compose": unplannedFiles, "load_trajectory": unplannedFiles,
	"extra_instruction_paths": unplannedFiles + "; put the text in extra_instructions",
	"datasets":                unplannedTrials, "tasks": unplannedTrials, "source_jobs": unplannedTrials + "; --reuse carries trials over",
	"retry":                 "Harbor would replace a failed try without a record; hfpipe retries by whose fault it was",
	"override_error_policy": "hfpipe decides which exceptions count, in the same way for every run",
	"user_agent":            "a second agent's model, key and files are not planned",
	"skip_model_parsing":    "the plan must say where the model's key goes; give the model a base_url or an api_key_name",
	"install_only":          "a trial would end without a reward",
	"disable":               "a trial would end without a reward",
}

// Refused returns why a manifest cannot hold a setting of Harbor, or "".
func Refused(key string) string { return refused[key] }

func explainRefused(f *strictyaml.Field) {
	if reason := refused[f.Name()]; reason != "" {
		f.Record("setting_refused", "is a setting of Harbor that a run cannot have: %s", reason)
	}
}

// Explain implements [strictyaml.Explainer].
func (*Execution) Explain(f *strictyaml.Field) { explainRefused(f) }

// Explain implements [strictyaml.Explainer].
func (*Environment) Explain(f *strictyaml.Field) { explainRefused(f) }

// Explain implements [strictyaml.Explainer].
func (*Verifier) Explain(f *strictyaml.Field) { explainRefused(f) }

// Explain implements [strictyaml.Explainer].
func (*Agent) Explain(f *strictyaml.Field) {
	explainRefused(f)
	if here := map[string]string{"kwargs": "parameters", "model_name": "matrix.models"}[f.Name()]; here != "" {
		f.Record("unknown_field", "is not a known field").WithHint("a manifest has that in %s", here)
	}
}
