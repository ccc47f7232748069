package harborflags

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/alecthomas/kong"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// The flags of this file are the rest of those of `harbor run`. They are left out of --help: Harbor's own describes them.

// rareFlags are carried.
type rareFlags struct {
	Repository string `hidden:"" name:"repo" nonempty:""`

	Effort           string   `hidden:"" name:"effort" key:"agent.parameters.reasoning_effort" nonempty:""`
	ResumeTrajectory bool     `hidden:"" name:"resume-trajectory" key:"agent.resume_trajectory"`
	AgentLogs        []string `hidden:"" name:"agent-include-logs" key:"agent.include_logs" sep:"none"`
	AgentLogsDropped []string `hidden:"" name:"agent-exclude-logs" key:"agent.exclude_logs" sep:"none"`
	MCPConfigs       []string `hidden:"" name:"mcp-config" sep:"none"`

	ForceBuild   *bool  `hidden:"" name:"force-build" key:"execution.environment.force_build" negatable:""`
	CPUPolicy    string `hidden:"" name:"cpus" key:"execution.environment.cpu_enforcement_policy" nonempty:""`
	MemoryPolicy string `hidden:"" name:"memory" key:"execution.environment.memory_enforcement_policy" nonempty:""`
	TPU          string `hidden:"" name:"override-tpu"`

	Verifier            string   `hidden:"" name:"verifier" aliases:"verifier-import-path" key:"execution.verifier.import_path" nonempty:""`
	VerifierKwargs      []string `hidden:"" name:"verifier-kwarg" sep:"none"`
	VerifierHosts       []string `hidden:"" name:"allow-verifier-host" key:"execution.verifier.extra_allowed_hosts"`
	VerifierLogs        []string `hidden:"" name:"verifier-include-logs" key:"execution.verifier.include_logs" sep:"none"`
	VerifierLogsDropped []string `hidden:"" name:"verifier-exclude-logs" key:"execution.verifier.exclude_logs" sep:"none"`

	SetupFactor  string   `hidden:"" name:"agent-setup-timeout-multiplier" key:"execution.agent_setup_timeout_multiplier" number:"" nonempty:""`
	BuildFactor  string   `hidden:"" name:"environment-build-timeout-multiplier" key:"execution.environment_build_timeout_multiplier" number:"" nonempty:""`
	Artifacts    []string `hidden:"" name:"artifact" key:"execution.artifacts" replaces:"" sep:"none"`
	Instructions []string `hidden:"" name:"extra-instruction" key:"execution.extra_instructions" replaces:"" sep:"none"`
}

// unusedFlags cannot change a reward. The tag unused is the key of a job config that each stands for, if it deserves a warning.
type unusedFlags struct {
	Yes            bool     `hidden:"" name:"yes" short:"y" aliases:"silent,enable-verification" unused:""`
	JobsDir        string   `hidden:"" name:"jobs-dir" short:"o" unused:"jobs_dir"`
	Debug          bool     `hidden:"" name:"debug" unused:"debug"`
	Retries        []string `hidden:"" name:"max-retries" short:"r" aliases:"retry-include,retry-exclude" unused:"retry"`
	AgentsAtOnce   string   `hidden:"" name:"n-concurrent-agents" unused:"n_concurrent"`
	Delete         *bool    `hidden:"" name:"delete" negatable:"" unused:"delete"`
	Stream         *bool    `hidden:"" name:"stream" negatable:"" unused:"stream"`
	SkipCredential bool     `hidden:"" name:"skip-credential-checks" unused:"skip_credential_checks"`
}

func (f *Flags) unused() (warnings []*fault.Error) {
	for _, flag := range f.set() {
		if key := flag.tag.Get("unused"); key != "" {
			warnings = append(warnings, fault.Reject("config_key", "--%s is not carried: %s", flag.name, harmless[key]))
		}
	}
	return warnings
}

// refusedFlags have their reason in the tag why, or are a setting that a manifest refuses. An alias is a flag that goes with the named one.
type refusedFlags struct {
	Dataset      refusal `hidden:"" name:"dataset" short:"d" aliases:"registry-url,registry-path" why:"a registry's tasks are not pinned here; fetch them with harbor download, and give that folder with -p"`
	Task         refusal `hidden:"" name:"task" short:"t" why:"a registry's task is not pinned here; fetch it with harbor download, and give that folder with -p"`
	TaskGitURL   refusal `hidden:"" name:"task-git-url" aliases:"task-git-commit" why:"give --repo OWNER/NAME@COMMIT, the task's parent with -p, and its name with -i"`
	EnvFile      refusal `hidden:"" name:"env-file" why:"only what is named reaches a Job; export the variables, and give --secret NAME or --env NAME=VALUE"`
	Diff         refusal `hidden:"" name:"diff" why:"--reuse RUN_ID carries over the trials that have not changed"`
	PrintConfig  refusal `hidden:"" name:"print-config" aliases:"init" why:"hf-run init prints the manifest"`
	SkipParsing  refusal `hidden:"" name:"skip-model-parsing-and-provider-mapping" aliases:"sm" setting:"skip_model_parsing"`
	Mounts       refusal `hidden:"" name:"mounts" aliases:"mounts-json" setting:"mounts"`
	Compose      refusal `hidden:"" name:"extra-docker-compose" setting:"extra_docker_compose"`
	Trajectory   refusal `hidden:"" name:"load-trajectory" setting:"load_trajectory"`
	FromFile     refusal `hidden:"" name:"extra-instruction-path" why:"the plan does not pin that file; give its text with --extra-instruction"`
	NoVerifier   refusal `hidden:"" name:"disable-verification" setting:"disable"`
	InstallOnly  refusal `hidden:"" name:"install-only" setting:"install_only"`
	UserAgent    refusal `hidden:"" name:"user-agent" setting:"user_agent" aliases:"user-model,uk,user-agent-kwarg,user-persona-path,user-prompt-template-path,bridge,bridge-prompt-path,bk,bridge-kwarg"`
	Plugin       refusal `hidden:"" name:"plugin" aliases:"pk,plugin-kwarg" why:"a plugin's code is not planned"`
	Upload       refusal `hidden:"" name:"upload" aliases:"public,private,share,share-org,share-user,org" why:"hfpipe publishes nothing; hf-run fetch writes Harbor jobs, which harbor upload takes"`
	ExportTraces refusal `hidden:"" name:"export-traces" why:"hf-run fetch writes Harbor jobs, which harbor traces export takes" aliases:"no-export-traces,export-sharegpt,no-export-sharegpt,export-episodes,export-push,no-export-push,export-repo,export-instruction-metadata,no-export-instruction-metadata,export-verifier-metadata,no-export-verifier-metadata"`
	Launch       refusal `hidden:"" name:"launch" aliases:"use-static-ip,credential-mode,one-off-secret,stored-secret,no-secrets,registry-secret" why:"--target says where a run goes, and --secret what it gets"`
	Server       refusal `hidden:"" name:"server" aliases:"watch" why:"--target says where a run goes, and --wait follows it"`
}

var errRefused = errors.New("a run cannot have this flag of Harbor")

// refusal is a flag that fails as soon as it is parsed.
type refusal struct{}

// Decode implements [kong.MapperValue].
func (*refusal) Decode(ctx *kong.DecodeContext) error {
	tag := ctx.Value.Tag
	return fmt.Errorf("%w: %s", errRefused, cmp.Or(tag.Get("why"), manifest.Refused(tag.Get("setting"))))
}
