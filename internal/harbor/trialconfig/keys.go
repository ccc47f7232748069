package trialconfig

import "strings"

// Role says whose identity a key belongs to.
type Role int

// The roles. A key that the table lacks is one of the terms.
const (
	Terms     Role = iota // of the evaluation: runs that differ in it are not comparable
	Candidate             // the agent under test
	Model                 // the model behind it
	Neither               // cannot change a reward, or is pinned by the task's digest
	section               // an object whose keys have roles of their own
)

type key struct {
	role Role
	// preset is the JSON of Harbor's default. Null and what is empty need none.
	preset string
	// pinnedBy is the key of the lock that has the digests of the files which this one only names.
	pinnedBy string
}

// keys has every key of a trial's config and lock, from Harbor 0.1 on.
var keys = withUserAgent(map[string]key{
	"schema_version": {role: Neither},
	"task":           {role: Neither},
	"trial_name":     {role: Neither},
	"trials_dir":     {role: Neither},
	"job_id":         {role: Neither},

	"install_only":                         {preset: "false"},
	"timeout_multiplier":                   {preset: "1"},
	"agent_timeout_multiplier":             {},
	"verifier_timeout_multiplier":          {},
	"agent_setup_timeout_multiplier":       {},
	"environment_build_timeout_multiplier": {},
	"override_error_policy":                {},
	"artifacts":                            {}, // all that a separate verifier sees
	"extra_instructions":                   {},
	"extra_instruction_paths":              {pinnedBy: "extra_instructions"},
	"extra_docker_compose":                 {},
	"skills":                               {role: Candidate},

	"agent":                            {role: section},
	"agent.name":                       {role: Candidate},
	"agent.import_path":                {role: Candidate},
	"agent.kwargs":                     {role: Candidate},
	"agent.env":                        {role: Candidate},
	"agent.mcp_servers":                {role: Candidate},
	"agent.skills":                     {role: Candidate, pinnedBy: "skills"},
	"agent.load_trajectory":            {role: Candidate},
	"agent.resume_trajectory":          {role: Candidate, preset: "false"},
	"agent.model_name":                 {role: Model},
	"agent.base_url":                   {role: Model},
	"agent.model_api_format":           {role: Model},
	"agent.skip_model_parsing":         {role: Model, preset: "false"},
	"agent.override_timeout_sec":       {},
	"agent.override_setup_timeout_sec": {},
	"agent.max_timeout_sec":            {},
	"agent.extra_allowed_hosts":        {},
	"agent.model_api_key_name":         {role: Neither},
	"agent.n_concurrent":               {role: Neither},
	"agent.concurrency_group":          {role: Neither},
	"agent.include_logs":               {role: Neither},
	"agent.exclude_logs":               {role: Neither},

	"environment":                            {role: section},
	"environment.type":                       {},
	"environment.import_path":                {},
	"environment.kwargs":                     {},
	"environment.env":                        {},
	"environment.force_build":                {preset: "false"},
	"environment.cpu_enforcement_policy":     {preset: `"auto"`},
	"environment.memory_enforcement_policy":  {preset: `"auto"`},
	"environment.override_cpus":              {},
	"environment.override_memory_mb":         {},
	"environment.override_storage_mb":        {},
	"environment.override_gpus":              {},
	"environment.override_tpu":               {},
	"environment.mounts":                     {},
	"environment.mounts_json":                {},
	"environment.extra_allowed_hosts":        {},
	"environment.extra_docker_compose":       {pinnedBy: "extra_docker_compose"},
	"environment.delete":                     {role: Neither},
	"environment.stream":                     {role: Neither},
	"environment.suppress_override_warnings": {role: Neither},

	"verifier":                      {role: section},
	"verifier.import_path":          {},
	"verifier.kwargs":               {},
	"verifier.env":                  {},
	"verifier.disable":              {preset: "false"},
	"verifier.override_timeout_sec": {},
	"verifier.max_timeout_sec":      {},
	"verifier.extra_allowed_hosts":  {},
	"verifier.environment_mode":     {role: Neither},
	"verifier.include_logs":         {role: Neither},
	"verifier.exclude_logs":         {role: Neither},

	"user_agent.bridge":                    {},
	"user_agent.user_persona_path":         {pinnedBy: "user_persona"},
	"user_agent.user_prompt_template_path": {pinnedBy: "user_prompt_template"},
	"user_persona":                         {},
	"user_prompt_template":                 {},
	"bridge_prompt":                        {},
	"bridge_inputs":                        {},

	// A regraded trial does not record the terms that its agent had, so it compares only with another.
	"source_trial":          {role: section},
	"source_trial.action":   {},
	"source_trial.type":     {role: Neither},
	"source_trial.trial_id": {role: Neither},
	"source_trial.path":     {role: Neither},
	"source_trial.task":     {role: Neither},
})

// withUserAgent adds the simulated user, which has an agent's keys and is one of the terms.
func withUserAgent(table map[string]key) map[string]key {
	for name, k := range table {
		if name == "agent" || strings.HasPrefix(name, "agent.") {
			if k.role == Candidate || k.role == Model {
				k.role = Terms
			}
			k.pinnedBy = ""
			table["user_"+name] = k
		}
	}
	return table
}

// RoleOf returns the role of a key, such as environment.override_cpus, and whether the table has it.
func RoleOf(name string) (role Role, known bool) {
	k, known := keys[name]
	return k.role, known
}
