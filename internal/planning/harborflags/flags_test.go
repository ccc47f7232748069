package harborflags

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func parseFlags(t testing.TB, words ...string) *Flags {
	t.Helper()
	var f Flags
	if _, err := kong.Must(&f).Parse(words); err != nil {
		t.Fatal(err)
	}
	return &f
}

// written returns what a command line makes, on one line, and its warnings. Any file that it names holds text.
func written(t testing.TB, file, text string, words ...string) (string, error) {
	t.Helper()
	out, warnings, err := parseFlags(t, words...).YAML(t.Context(), file, func(string, string, int64) ([]byte, error) { return []byte(text), nil })
	for _, w := range warnings {
		out = append(out, " warning: "+w.Error()...)
	}
	return strings.Join(strings.Fields(string(out)), " "), err
}

// expect takes parts of the output, or after "!" parts of each fault, joined by " & ".
func expect(t *testing.T, what, got string, err error, want string) {
	t.Helper()
	if faults, refused := strings.CutPrefix(want, "!"); refused {
		if err := sample.Expect(err, strings.Split(faults, " & ")...); err != nil {
			t.Errorf("%s: %v", what, err)
		}
		return
	}
	for part := range strings.SplitSeq(want, " & ") {
		if err != nil || !strings.Contains(got+"$", part) {
			t.Errorf("%s:\n got %s (%v)\nwant %s", what, got, err, part)
		}
	}
}

func TestFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"mine", "skills/a b"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	here, _ := os.Getwd()
	for line, want := range map[string]string{
		"":                        "{name: tasks} & {type: directory, path: tasks} matrix: agents: [oracle] execution: {concurrent_trials: 4, timeout_seconds: 81000}$",
		"-p . --job-name My_Run":  "{name: my-run} & path: ./}",
		"-p " + here + "/x/tasks": "path: x/tasks}",
		"-i a* -x ab -l 2":        "selected_only: true} task_names: [a*] exclude_task_names: [ab] max_tasks: 2",
		"-k 3 -n 8 -e host":       "{environment: host, attempts: 3, concurrent_trials: 8",
		"-k 010 -l 08":            "max_tasks: 8 & attempts: 10",
		"-k many":                 "!execution.attempts must be a whole number",
		"-e dokcer":               "!did you mean docker?",
		"-a oracel":               "!did you mean the agent oracle",
		"-a claud-code -m xai/m":  "!did you mean claude-code?",
		"-a codex":                "!-m PROVIDER/NAME",
		"--base-url http://a":     "!--base-url needs a model",
		"--ak sk-canary":          "!usage: --ak takes KEY=VALUE; ",
		"--ae API_KEY=sk-canary":  "!--secret API_KEY",
		"--secret GH_TOKEN":       "!git_credential",

		"-a claude-code -m anthropic/m --secret ANTHROPIC_API_KEY":                   "models: [anthropic/m] agents: [claude-code] execution: {concurrent_trials: 4}$",
		"-a codex -m openai/a -m groq/a --ak version=1.10":                           `- openai/a - {name: groq/a, id: 2-a} & {name: codex, revision: "1.10"}`,
		"-a terminus-2 -m openai/m --base-url http://a":                              "{name: openai/m, base_url: 'http://a'}",
		"-a terminus-2 -m openai/m --ak api_base=https://a --secret OPENAI_API_KEY":  "base_url: 'https://a', api_key_name: OPENAI_API_KEY} agents: [terminus-2]",
		"-a codex -m openai/m --ae OPENAI_BASE_URL=https://a":                        "!with flags, --base-url",
		`--ak a=1e-3 --ak b=True --ak c=no --ak d={"e":"1"} --ak f.g=x=y`:            `a: 1.0e-3 b: true c: "no" d: {e: "1"} f.g: x=y`,
		"--ve A_KEY=${A_KEY} --ve B=${C} --ve D=1 --secret C --secret A_KEY":         `verifier: env: {B: '${C}', D: "1"} secrets: [A_KEY] secrets: [C]`,
		"-e daytona --secret DAYTONA_API_KEY --ek size=2 --env A=b --env HFPIPE_X=y": "type: daytona kwargs: {size: 2} env: {A: b} secrets: [DAYTONA_API_KEY]",
		"--override-gpus 0 --allow-agent-host a,b":                                   "environment: {override_gpus: 0} & extra_allowed_hosts: [a, b]",
		"-e host --ignore-build --harbor-version 0.22.0":                             "{type: host, ignore_build: true} harbor_version: 0.22.0",
		"-e my.env:Cloud --namespace 123 --results-bucket a/b":                       `{import_path: 'my.env:Cloud'} & {namespace: "123"} artifacts: {bucket: a/b}`,

		"--effort high --resume-trajectory --agent-include-logs *.txt":     "parameters: {reasoning_effort: high} resume_trajectory: true include_logs: ['*.txt']",
		"--cpus limit --force-build --override-tpu v6e=2x4":                "force_build: true cpu_enforcement_policy: limit override_tpu: {type: v6e, topology: 2x4}",
		"--verifier my:Judge --verifier-kwarg n=2 --allow-verifier-host a": "import_path: my:Judge extra_allowed_hosts: [a] kwargs: {\"n\": 2}",
		"--artifact /app/a,b --extra-instruction 12":                       `artifacts: ['/app/a,b'] extra_instructions: ["12"]`,
		"--repo a/b@" + strings.Repeat("c", 40) + " -i x":                  "{name: b} & type: git repository: a/b revision: ccc & path: tasks task_names: [x]",
		"-y -o out --no-delete -r 2":                                       "81000} warning: --jobs-dir is not carried: results go & --max-retries is not & --delete is not",
		"--override-tpu v6e":                                               "!TYPE=TOPOLOGY",
		"-c a -c b":                                                        "!--print-config merges",

		"-a installed:Agent":                 "- {import_path: 'installed:Agent'}",
		"-a mine.main:Agent --skill skills":  `source: path: ./ exclude: [/*, '!/skills', '!/mine', __pycache__/]`,
		"-a main:Agent --agent-source mine":  "source: path: mine exclude: [__pycache__/]",
		"--skill skills --agent-source mine": "!must be a folder inside the agent's source",
		"--skill skills/a b":                 `exclude: [/skills/*, /*, '!/skills/a\ b', '!/skills'`,
		"--skill acme/other":                 "!no such folder of skills",
	} {
		words := strings.Fields("-p tasks " + strings.ReplaceAll(line, "a b", "a\x00b"))
		for i := range words {
			words[i] = strings.ReplaceAll(words[i], "\x00", " ")
		}
		got, err := written(t, "", "", words...)
		expect(t, line, got, err, want)
		if err != nil && strings.Contains(err.Error(), "canary") {
			t.Errorf("%s: a value is repeated: %v", line, err)
		}
		if f := parseFlags(t, words...); !reflect.DeepEqual(parseFlags(t, f.Args()...), f) {
			t.Errorf("%s is respelt as %q", line, f.Args())
		}
	}
	got, err := written(t, "", "", "-p", "tasks", "--allow-agent-host", "")
	expect(t, "an empty list", got, err, "agents: [oracle]")
	got, err = written(t, "", "", "-a", "nop")
	expect(t, "no tasks", got, err, "!-p DIR")
}

func TestJobConfig(t *testing.T) {
	const dataset = "datasets: [{path: tasks}]\n"
	for config, want := range map[string]string{
		"\uFEFF{\r\n\"datasets\": [{\"path\": \"a\", \"n_tasks\": 2}], \"agents\": [{\"kwargs\": {\"x\": 1e-05, \"y\": \"on\"}}]}": `max_tasks: 2 & {x: 1.0e-05, "y": "on"}`,
		dataset + "job_name: x\njobs_dir: out\norchestrator: {type: local, n_concurrent_trials: 2}":                                "{name: x} & concurrent_trials: 2 & warning: job.yaml:3: jobs_dir is not carried",
		dataset + "debug: false\nverifier: {strict: false}":                                                                        "81000} warning: job.yaml:3: verifier.strict is not carried: it is not known",
		dataset + "retry: {max_retries: 2}\nenvironment: {delete: false}":                                                          "environment.delete is not carried & retry is not carried",
		dataset + "agents: [&a {name: codex, model_name: openai/a}, {<<: *a, model_name: openai/b}]":                               "models: [openai/a, openai/b] agents: [codex] execution",
		dataset + "agents: [{name: oracle}, {name: codex, model_name: openai/a}, {name: goose, model_name: xai/b}]":                "include: - models: [a] agents: [oracle] - models: [a] agents: [codex] - models: [b] agents: [goose]",
		dataset + "agents: [{name: nop, env: {MY_TOKEN: '${MY_TOKEN}'}}]\nenvironment: {env: {A_TOKEN: '${A_TOKEN}'}}":             "name: nop secrets: [MY_TOKEN] & {A_TOKEN: '${A_TOKEN}'} secrets: [A_TOKEN]",
		dataset + "colour: red\nenvironment: {mounts: [a]}\nverifier: {disable: true}":                                             "!colour cannot be carried: a manifest has no such & environment.mounts cannot be carried: it would give & verifier.disable cannot",
		dataset + "agents: oracle\nverifier: 3":                                                                                    "!must be a list of mappings & must be a mapping",
		"tasks: [{path: 'a/b*'}, {path: a/c}]":                                                                                     "path: a, selected_only: true} task_names: ['b[*]', c]",
		"tasks: [{path: a/b}, {path: c/d, git_url: x}]":                                                                            "!tasks[1].path cannot & tasks[1].git_url cannot",
		"api_version: harbor-hf/v1alpha1":                                                                                          "!is a run manifest",
		"datasets: [{path: a}, {path: b}]":                                                                                         "!a run has one source",
		"datasets: [{name: terminal-bench, version: '2.0'}]":                                                                       "!harbor download",
		"datasets: [{repo: a/b@" + strings.Repeat("c", 40) + "}]":                                                                  "{name: b} & type: git repository: a/b revision: ccc & path: tasks",
		"datasets: [{repo: a/b@main}]":                                                                                             "!must be a full commit",
		`{"datasets": [{"path": "a\/b"}], "extra_instructions": ["\ud83d\ude00"], "user_agent": null}`:                             `path: a/b & extra_instructions: ["\U0001F600"]`,
		"{\n\"a\": [1],\n\"a\": 2}":                                                                                                "!a cannot be carried & a cannot be carried",
		"a: 1\na: 2":                                                                                                               "!duplicate_key",
	} {
		got, err := written(t, "", config, "-c", "job.yaml")
		expect(t, config, got, err, want)
	}
	got, err := written(t, "", "datasets: [{path: a, task_names: [x]}]\nagents: [{name: codex, model_name: xai/m}]\nn_attempts: 2", "-c", "f", "-k", "3", "-m", "groq/m", "-i", "y")
	expect(t, "flags override", got, err, "task_names: [\"y\"] & models: [groq/m] agents: [codex] & attempts: 3")
}

func TestMCPConfig(t *testing.T) {
	for config, want := range map[string]string{
		`{"mcpServers": {"a": {"command": "npx", "args": ["x"]}, "b": {"type": "http", "url": "https://b"}}}`: "name: a command: npx args: [x] transport: stdio - {name: b, url: 'https://b', transport: streamable-http}",
		"environment: {mcp_servers: [{name: a, url: 'http://a'}]}":                                            "mcp_servers: - {name: a, url: 'http://a'}",
		`{"mcpServers": {"a": {"command": "npx", "env": {"A": "b"}}}}`:                                        "!env is not a known field",
		`{"servers": {}}`: "!lists no server",
	} {
		got, err := written(t, "", config, "-p", "tasks", "--mcp-config", "mcp.json")
		expect(t, config, got, err, want)
	}
}

const printOptions = `
import typer.main
from harbor.cli.main import app
for option in typer.main.get_command(app).get_command(None, "run").params:
    for name in option.opts + option.secondary_opts:
        print(name if option.is_flag else name + " 1")`

func TestEveryFlagOfHarborIsTakenOrRefusedWithAReason(t *testing.T) {
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		options := strings.Split(strings.TrimSpace(string(h.Python(t, printOptions))), "\n")
		for _, option := range options {
			var grammar struct {
				Flags
				Quiet  bool `short:"q"` // these two are the command's own
				DryRun bool
			}
			if _, err := kong.Must(&grammar).Parse(strings.Fields(option)); err != nil && !errors.Is(err, errRefused) {
				t.Errorf("%s: %v", option, err)
			}
		}
		if len(options) < 100 {
			t.Errorf("Harbor has only %q", options)
		}
	})
}

// A config that Harbor prints holds its defaults too, and must give the run that its flags give.
func TestFlagsMeanWhatTheyMeanToHarbor(t *testing.T) {
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		words := strings.Fields(`-a terminus-2 -m openai/a -m anthropic/b -k 2 -n 3 -i h* -x x -l 5 -e daytona --ek size=2 --override-cpus 2
			--ak temperature=0.5 --ak extra={"a":[true,null]} --ak word=True --ae A=b --ve C=d --timeout-multiplier 2 --allow-agent-host example.com --job-name same
			--agent-setup-timeout-multiplier 3 --environment-build-timeout-multiplier 4 --resume-trajectory --agent-exclude-logs *.log --force-build
			--cpus limit --memory ignore --override-tpu v6e=2x4 --verifier my:Judge --verifier-kwarg n=2 --verifier-include-logs *.txt --artifact /app/out`)
		words = append(words, "-p", t.TempDir())
		config, err := h.Command(t, append([]string{"run", "--print-config"}, words...)...).Output()
		if err != nil {
			t.Fatalf("%v\n%s", err, config)
		}
		var digests []string
		for _, line := range [][]string{words, {"-c", "config.json"}} {
			text, warnings, err := parseFlags(t, line...).YAML(t.Context(), "", func(string, string, int64) ([]byte, error) { return config, nil })
			if err != nil || warnings != nil {
				t.Fatalf("%v %v\n%s", err, warnings, config)
			}
			m, _ := manifest.Parse("", text)
			digests = append(digests, manifest.Digest(m))
			t.Logf("%s", text)
		}
		if digests[0] != digests[1] {
			t.Errorf("the flags and Harbor's config of them differ:\n%s", config)
		}
	})
}

func TestNarrow(t *testing.T) {
	directory, git := string(sample.Edit(sample.Oracle, "benchmark.max_tasks: 3")), string(sample.Edit(sample.Endpoint))
	for _, c := range []struct{ manifest, line, want string }{
		{directory, "-i a -x b -l 2", "selected_only: true max_tasks: 2 include_task_names: - a exclude_task_names: - b"},
		{directory, "-l 9", "max_tasks: 3"},
		{directory, "--secret A --env B=c", "# The least"},
		{directory, "-y --debug", "# The least & warning: --debug is not carried"},
		{directory, "-k 2", "!--n-attempts makes a manifest"},
		{git, "-i count-*", "include_task_names: - count-*"},
		{git, "-i sort-number", "!did you mean sort-numbers?"},
		{string(sample.Edit(sample.Oracle, "benchmark.include_task_names: [a]")), "-i b", "!is what -i sets"},
		{string(sample.Edit(sample.Oracle, "kind")), "-i b", "!kind is required"},
	} {
		got, err := written(t, "run.yaml", c.manifest, strings.Fields(c.line)...)
		expect(t, c.line, got, err, c.want)
	}
}

// FuzzConfig demands that any job config is refused with a fault, or gives a valid manifest.
func FuzzConfig(f *testing.F) {
	f.Add("datasets: [{path: a, task_names: [b]}]\nagents: [&a {name: codex, model_name: openai/a, env: {A_KEY: '${A_KEY}'}}, {<<: *a, kwargs: {version: 1}}]")
	f.Add(`{"tasks": [{"path": "a/b"}], "environment": {"type": "docker", "kwargs": {"a": 1e3}}, "metrics": [{"type": "max", "kwargs": {}}]}`)
	f.Setenv("PATH", "") // no git
	f.Fuzz(func(t *testing.T, config string) {
		text, _, err := (&Flags{Configs: []string{"job.yaml"}}).compose(t.Context(), func(string, string, int64) ([]byte, error) { return []byte(config), nil })
		if err == nil {
			_, err = manifest.Parse("", text)
			expect(t, config, "", err, "")
		} else if fault.KindOf(err) == fault.KindOf(os.ErrClosed) {
			t.Errorf("not a fault of the input: %v", err)
		}
	})
}
