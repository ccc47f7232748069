// Package harborflags makes a run manifest from the flags of `harbor run` and from a Harbor job config.
//
// It only writes YAML. Whether that is a valid manifest is decided by package manifest, as for one that a user typed.
package harborflags

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Flags is a kong grammar. A field with a key tag goes to that field of the manifest; agent.* goes to each agent.
// Its value is text, unless it has the tag number.
type Flags struct {
	Configs []string `name:"config" short:"c" sep:"none" nonempty:"" placeholder:"FILE" help:"A Harbor job config, YAML or JSON. Other flags override it."`
	Path    string   `name:"path" short:"p" nonempty:"" placeholder:"DIR" help:"The folder of the tasks, or of one task."`
	Name    string   `name:"job-name" nonempty:"" placeholder:"NAME" help:"The first part of the run id (default: the folder's name)."`

	Include  []string `name:"include-task-name" short:"i" sep:"none" placeholder:"GLOB" help:"Run only these tasks. Also narrows a manifest."`
	Exclude  []string `name:"exclude-task-name" short:"x" sep:"none" placeholder:"GLOB" help:"Leave out these tasks. Also narrows a manifest."`
	MaxTasks string   `name:"n-tasks" short:"l" nonempty:"" placeholder:"N" help:"Run only the first N tasks, by name. Also narrows a manifest."`

	Agent       string   `name:"agent" short:"a" aliases:"agent-import-path" nonempty:"" placeholder:"NAME|MODULE:CLASS" help:"The agent (default: oracle). A module of the working directory travels with the run."`
	AgentSource string   `name:"agent-source" nonempty:"" placeholder:"DIR" help:"The folder from which the agent's class is imported. It travels with the run."`
	AgentKwargs []string `name:"ak" aliases:"agent-kwarg" sep:"none" placeholder:"KEY=VALUE" help:"An argument of the agent."`
	AgentEnv    []string `name:"ae" aliases:"agent-env" sep:"none" placeholder:"NAME=VALUE" help:"A variable for the agent. For a secret, the value is a reference to NAME."`
	Skills      []string `name:"skill" aliases:"skills" sep:"none" placeholder:"DIR" help:"A folder of skills for the agent."`
	AgentHosts  []string `name:"allow-agent-host" key:"agent.extra_allowed_hosts" placeholder:"HOST" help:"A host that the agent may reach."`

	Models     []string `name:"model" short:"m" sep:"none" placeholder:"PROVIDER/NAME" help:"The model. Several make one cell each."`
	BaseURL    string   `name:"base-url" nonempty:"" placeholder:"URL" help:"The address of the model's server. It gets no key unless one is named."`
	APIKeyName string   `name:"api-key-name" nonempty:"" placeholder:"NAME" help:"The secret that holds the model's key, or none."`
	APIFormat  string   `name:"api-format" nonempty:"" placeholder:"FORMAT" help:"The protocol of the model's server, as Harbor spells it."`
	BillTo     string   `name:"bill-to" nonempty:"" placeholder:"ORG" help:"The Hugging Face organization that pays for the model."`

	Env               []string `name:"env" short:"e" aliases:"environment-import-path" sep:"none" placeholder:"TYPE|NAME=VALUE" help:"Harbor's environment: docker, host, another type or MODULE:CLASS. With = it sets a variable that tasks can read."`
	EnvironmentKwargs []string `name:"ek" aliases:"environment-kwarg" sep:"none" placeholder:"KEY=VALUE" help:"An argument of the environment."`
	IgnoreBuild       bool     `name:"ignore-build" key:"execution.environment.ignore_build" help:"With -e host, run tasks although their images are not built."`
	EnvironmentHosts  []string `name:"allow-environment-host" key:"execution.environment.extra_allowed_hosts" placeholder:"HOST" help:"A host that the sandbox may reach."`
	CPUs              string   `name:"override-cpus" key:"execution.environment.override_cpus" number:"" nonempty:"" placeholder:"N" help:"CPUs, in place of each task's."`
	Memory            string   `name:"override-memory-mb" key:"execution.environment.override_memory_mb" number:"" nonempty:"" placeholder:"N" help:"Memory, in place of each task's."`
	Storage           string   `name:"override-storage-mb" key:"execution.environment.override_storage_mb" number:"" nonempty:"" placeholder:"N" help:"Storage, in place of each task's."`
	GPUs              string   `name:"override-gpus" key:"execution.environment.override_gpus" number:"" nonempty:"" placeholder:"N" help:"GPUs, in place of each task's."`
	VerifierEnv       []string `name:"ve" aliases:"verifier-env" sep:"none" placeholder:"NAME=VALUE" help:"A variable for the verifier. For a secret, the value is a reference to NAME."`
	Secrets           []string `name:"secret" placeholder:"NAME" help:"Give the run the secret NAME, read from your variable of that name."`

	Attempts          string `name:"n-attempts" short:"k" key:"execution.attempts" number:"" nonempty:"" placeholder:"N" help:"How often each task runs (default: 1)."`
	Concurrent        string `name:"n-concurrent" short:"n" key:"execution.concurrent_trials" number:"" nonempty:"" placeholder:"N" help:"How many trials run at once (default: 4)."`
	TimeoutFactor     string `name:"timeout-multiplier" key:"execution.timeout_multiplier" number:"" nonempty:"" placeholder:"X" help:"Multiply every timeout of the tasks."`
	AgentFactor       string `name:"agent-timeout-multiplier" key:"execution.agent_timeout_multiplier" number:"" nonempty:"" placeholder:"X" help:"Multiply the agent's time."`
	VerifierFactor    string `name:"verifier-timeout-multiplier" key:"execution.verifier_timeout_multiplier" number:"" nonempty:"" placeholder:"X" help:"Multiply the verifier's time."`
	MaxTokens         string `name:"max-tokens" key:"execution.budget.max_tokens" number:"" nonempty:"" placeholder:"N" help:"Start no trial once the agents have used N tokens."`
	HarborVersion     string `name:"harbor-version" key:"execution.harbor_version" nonempty:"" placeholder:"RELEASE" help:"Pin Harbor, as in 0.26.0."`
	Namespace         string `name:"namespace" key:"remote.job.namespace" nonempty:"" placeholder:"NAME" help:"For --target hf: who runs and pays for the Job."`
	ResultsBucketName string `name:"results-bucket" key:"artifacts.bucket" nonempty:"" placeholder:"NAMESPACE/NAME" help:"For --target hf: the private Bucket of the results."`

	rareFlags
	unusedFlags
	refusedFlags
}

// setFlag is a flag that was given.
type setFlag struct {
	name   string
	tag    reflect.StructTag
	values []string // true or false for a switch
	kind   reflect.Kind
}

func (f setFlag) has(tag string) bool {
	_, found := f.tag.Lookup(tag)
	return found
}

func (f *Flags) set() (flags []setFlag) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Flags]()) {
		value := reflect.ValueOf(*f).FieldByIndex(field.Index)
		if field.Anonymous || value.IsZero() {
			continue
		}
		value = reflect.Indirect(value)
		flag := setFlag{field.Tag.Get("name"), field.Tag, []string{fmt.Sprint(value)}, value.Kind()}
		if list, isList := value.Interface().([]string); isList {
			flag.values = list
		}
		if len(flag.values) > 0 {
			flags = append(flags, flag)
		}
	}
	return flags
}

// Args returns the flags that were given, as words of a command line.
func (f *Flags) Args() (words []string) {
	for _, flag := range f.set() {
		for _, value := range flag.values {
			words = append(words, "--"+flag.name+"="+value)
		}
	}
	return words
}

// Given reports whether the flags make or narrow a manifest. --secret and --env NAME=VALUE alone do neither: they also steer a launch.
func (f *Flags) Given() bool { return len(f.shaping()) > 0 }

// shaping returns the names of the flags that make [Flags.Given] true.
func (f *Flags) shaping() (names []string) {
	for _, flag := range f.set() {
		if flag.name != "secret" && !flag.has("unused") && (flag.name != "env" || f.environment() != "") {
			names = append(names, flag.name)
		}
	}
	return names
}

// environment returns the last --env that is no variable, or "".
func (f *Flags) environment() (name string) {
	for _, value := range slices.Backward(f.Env) {
		if !strings.Contains(value, "=") {
			name = cmp.Or(name, value)
		}
	}
	return name
}

// Variables returns the values of --env that have the form NAME=VALUE.
func (f *Flags) Variables() []string {
	return slices.DeleteFunc(slices.Clone(f.Env), func(value string) bool { return !strings.Contains(value, "=") })
}
