package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

var servingProfile = strings.ReplaceAll(`execution: {server_context_tokens: 9, max_output_tokens: 8, serving_profile: {profile_id: p,
	artifact_uri: 'hf://buckets/a/b', profile_sha256: D, model_sha256: D, deployment_sha256: D, agent_sha256: D, benchmark_sha256: D,
	harbor_runtime_sha256: D, sample_tasks_sha256: D, concurrency: 1, server_context_tokens: 9, max_output_tokens: 8,
	reasoning_required: false, sample_task_count: 1, sample_task_names: [count-lines]}}`, "D", "'"+canonical.Digest(nil)+"'")

// rules has a line for each case: edits joined by " & ", then " => " and a part of each fault, joined by " & ".
// A line without => is valid.
var rules = map[string]string{
	sample.Oracle: `
		api_version => api_version is required: harbor-hf/v1alpha1
		api_version: harbor-hf/v2 => api_version must be harbor-hf/v1alpha1
		metadata.name: Upper => metadata.name must be 1 to 63
		metadata.name: 12 => metadata.name must be a string, and YAML reads this as an integer; put it in quotes
		metadata.labels: {a: '', b: 2024-01-02} => metadata.labels.b must be a string, and YAML reads this as a date
		metadata: [a] => metadata must be a mapping, not a list
		metadata.name & metadata.nmae: x => unknown_field: metadata.nmae is not a known field; did you mean name?
		colour: red => colour is not a known field; the fields here are api_version, kind
		execution.timeout: 5 => did you mean timeout_seconds?
		execution.attempts: 0 => execution.attempts must be at least 1
		execution.attempts: null => execution.attempts has no value; give it one, or remove the key
		execution.max_output_tokens: null & benchmark.judge: null & remote: null
		execution.agent_setup_timeout_multiplier: 0 => must be more than 0
		execution.environment: daytona
		execution.environment: host
		execution.environment: {type: host, ignore_build: true}
		execution.environment: {type: docker, ignore_build: true} => ignore_build is allowed only when the type is host
		execution.environment: {import_path: 'my.env:Cloud'}
		execution.environment: {override_cpus: 2}
		execution.environment: {type: docker, mounts: []} => setting_refused: execution.environment.mounts
		execution.retry: {} & execution.verifier.disable: true => setting_refused & setting_refused
		execution.harbor_version: 0.26.0
		execution.harbor_version: 0.26 => must be an exact release of Harbor, such as 0.26.0
		execution.metrics: [max, {type: uv-script}] => execution.metrics[1].type must be mean
		execution.secrets: [GH_PAT, PATH, 'a b'] => must be the name of a variable & git_credential & secrets[1] names a variable that the Job sets
		execution.env: {LD_PRELOAD: x, A: '${B}', '1': c} => that the Job sets itself & execution.env.1 must have a name & where ${B} is not filled in
		execution.verifier.env: {API_KEY: x} => secret_in_manifest: execution.verifier.env.API_KEY is named like a secret, and a manifest is stored with its run; write secrets: [API_KEY]
		execution.verifier: {env: {API_KEY: '${JUDGE_TOKEN}'}} => variable_missing: execution.verifier.env.API_KEY reads ${JUDGE_TOKEN}, which the run does not supply; add ` + "`secrets: [JUDGE_TOKEN]`" + `
		execution.verifier: {env: {API_KEY: '${JUDGE_TOKEN}'}} & execution.secrets: [JUDGE_TOKEN]
		execution.verifier: {env: {A: '${B:-x}', C: '${D}/bin', E: '${F}'}} & execution.env: {F: x}
		execution.verifier: {env: {A: '${GITHUB_TOKEN:-x}', B: ghp_x}} => git_credential & git_credential
		execution.verifier: {env: {A: x}, secrets: [A]} => also has a value in env
		benchmark.source.not_secret: [GH_TOKEN] => git_credential
		matrix.agents: [oracle, nop]
		matrix.agents: [oracle, oracle] => matrix.agents[1].id is also the id of matrix.agents[0]
		matrix.agents: [{id: a}] => name is required unless there is an import_path
		matrix.agents: [{import_path: 'my:Agent', source: agent, skills: [skills/a]}]
		matrix.agents: [{name: nop, source: agent}] => source is not used
		matrix.agents: [{name: nop, skills: [acme/skills, 'https://github.com/a/b/tree/main/c']}] => skills[0] must be a folder inside & skills[1] must be
		matrix.agents: [{name: nop, source: a, skills: [../b, /c, 'https://github.com/a/b/tree/` + strings.Repeat("a", 40) + `/c']}] => skills[0] must be & skills[1] must be
		matrix.agents.0.parameters: {model_info: {input_cost_per_token: 0}, eos_token: x}
		matrix.agents.0.kwargs: {} => a manifest has that in parameters
		matrix.agents.0.mcp_servers: [{name: a, transport: stdio}] => command is required
		matrix.agents.0.mcp_servers: [{name: a, url: b, headers: {Authorization: c}}] => secret_in_manifest
		matrix.agents.0.mcp_servers: [{name: a, url: b, headers: {Authorization: 'Bearer ${C}'}}] => variable_missing
		matrix.agents.0.mcp_servers: [{name: a, url: b, headers: {Authorization: 'Bearer ${C}'}}] & matrix.agents.0.secrets: [C]
		matrix.models: [anthropic/claude, {name: openai/m, base_url: 'http://localhost:8000/v1'}, {name: acme/x, api_key_name: ACME}]
		matrix.models: [antropic/claude] => did you mean anthropic?
		matrix.models: [gpt-5] => write provider/name
		matrix.models: [{name: qwen, base_url: 'http://a'}] => write openai/qwen
		matrix.models: [{name: openai/m, base_url: 'http://me:pw@a/v1'}] => base_url must be an http
		matrix.models: [{name: openai/m, api_key_name: GITHUB_TOKEN}] => git_credential
		matrix.models: [{name: openai/m, repo: a/b}] => repo is allowed only when the model has no name
		matrix.models: [{id: m}] => name is required
		matrix.models: [openai/m] & execution.budget.max_spend_usd: 5 => prices is required when the budget has max_spend_usd
		matrix.models: [openai/m] & matrix.agents: [codex] & execution.env: {OPENAI_BASE_URL: x} => is set from model m
		matrix.models: [{name: openai/m, base_url: 'http://box'}] & matrix.agents: [codex] & execution.verifier.secrets: [OPENAI_API_KEY] => would go to box
		remote.job.namespace: acme
		execution.environment: {type: host, import_path: 'my.env:Host', kwargs: {a: 1}}
		execution.environment: {type: docker, import_path: 'my.env:Host'} => import_path is allowed only when the type is host
		execution.environment: {type: docker, kwargs: {token: x}} => secret_in_manifest
		benchmark.source => benchmark.dataset is required when there is no source
		benchmark.source: tasks => benchmark.source must be a mapping, not a string
		benchmark.source.type: dir & benchmark.source.token: x => type must be git, directory or bundle & git_credential
		benchmark.source.credentials: {secret_name: X} => git_credential: benchmark.source.credentials is not allowed: no Git credential ever leaves this machine, so Git is only read anonymously; check a private repository out locally and use type: directory
		benchmark.credentials: x => git_credential
		benchmark.source.revision: main => belongs to a git source, and this one has type directory
		benchmark.source.path: "a\0b" => benchmark.source.path cannot
		benchmark.source.path: '' => benchmark.source.path must not be empty
		benchmark.source.exclude: ['*.pyc', '[a'] => benchmark.source.exclude[1] is not a pattern
		benchmark.source.allow_keys: ['[a'] => benchmark.source.allow_keys[0] is not a pattern
		benchmark.task_names: [] => must have at least 1 entry
		benchmark.task_names: a => must be a list, not a string
		benchmark.task_names: [a, '', a] => task_names[1] must not be empty & task_names[2] repeats entry 0
		benchmark.task_digests: {a: abc} => benchmark.task_digests.a must be sha256:
		matrix.agents: [] => matrix.agents must have at least 1 entry
		matrix.agents.1: {id: oracle, name: nop} => matrix.agents[1].id is also the id of matrix.agents[0]
		matrix.agents.0.revision: '1'
		matrix.agents.0.revision_kind: git => revision is required when revision_kind is given
		matrix.agents.0: {id: a, name: aider, revision: '1', revision_kind: package} => matrix.models needs
		matrix.models: [{id: m, repo: a/b, revision: main, weights: {format: x}}] => matrix.deployments needs
		matrix.exclude: [{agents: [oracle]}] => matrix has no cell left
		matrix.include: [{agents: []}] => matrix.include[0] must name at least one
		matrix.include: [{agents: [oracel]}] => matrix.include[0].agents[0] is not the id of any of matrix.agents; did you mean oracle?`,
	sample.Provider: `
		publishing & remote.worker & artifacts
		remote & artifacts.trial_evidence & matrix.models.0.revision: main
		execution.controller
		publishing.dataset_visibility & publishing.index_dataset: a/b
		matrix.models.0: openai/m => so no deployment serves it
		matrix.models.0.base_url: x => is allowed only when the model has a name
		execution.controller.headroom_factor: 1.25 => must be a decimal in a string
		execution.controller.headroom_factor: '1'
		execution.controller.headroom_factor: '0.99' => must be at least 1
		execution.controller.stale_after_seconds: 179 => must be at least 3 × heartbeat_seconds, which is 180
		execution.timeout_seconds: 4200
		execution.timeout_seconds: 4201 => remote.job.timeout_seconds is 9000, and must be at least execution.timeout_seconds + 4800, which is 9001
		remote.job.timeout_seconds: 85800 & remote.harbor.sandbox_idle_timeout_seconds: 86400 => must be at least remote.harbor.sandbox_idle_timeout_seconds
		remote.harbor.sandbox_idle_timeout_seconds: 86401 => sandbox_idle_timeout_seconds must be at most 86400
		remote.harbor.sandbox_idle_timeout_seconds: 9000
		remote.harbor.sandbox_idle_timeout_seconds: 9001 => must be at least remote.harbor.sandbox_idle_timeout_seconds
		remote.job.image: 'x:latest' => remote.job.image must be an image that is pinned
		remote.job.token_secret_name: GITHUB_TOKEN => must be HF_TOKEN
		remote.worker.credentials: x => git_credential
		remote.harbor.environment: docker => must be hf-sandbox
		artifacts.bucket: buckets/a/b
		artifacts.bucket: a/b/c => artifacts.bucket must be a Bucket
		artifacts.trial_evidence
		artifacts.trial_evidence.workspace_max_file_bytes: 1073741824
		artifacts.trial_evidence.workspace_max_file_bytes: 1073741825 => must be at most workspace_max_total_bytes
		artifacts.trial_evidence.workspace_max_total_bytes: x => must be a whole number
		publishing.index_dataset: a/b => index_dataset_visibility is required
		publishing.index_dataset: acme/eval-results & publishing.index_dataset_visibility: public => must differ from dataset
		publishing.role: component => component_kind is required when role is component
		publishing.role: component & publishing.component_kind: base
		publishing.component_kind: base => component_kind is allowed only when
		benchmark.judge.api_url: 'HTTPS://API.openai.com:443/v1/chat/completions'
		benchmark.judge.api_url: 'http://api.openai.com/v1/chat/completions' => benchmark.judge.api_url must be
		benchmark.judge.api_url: 'https://me@api.openai.com/v1/chat/completions' => benchmark.judge.api_url must be
		benchmark.judge.api_url: 'https://api.openai.com/v1/chat/completions?a' => benchmark.judge.api_url must be
		benchmark.judge.api_key_secret_name => api_key_secret_name must be OPENAI_API_KEY for this api_url
		benchmark.judge.model: ' m' => no white space around it
		benchmark.judge.task_names: [nothing] => benchmark.judge.task_names[0] is "nothing", which matches no task that is selected
		benchmark.judge.exclude_task_names: [count-lines] => matches count-lines, which the judge's task_names does not
		matrix.models.0.revision: main => matrix.models[0].revision must be a full commit
		matrix.agents.0.revision: v1 => matrix.agents[0].revision must be a full commit
		matrix.agents.0.revision_kind: harbor-source => reported_version is required & import_path is not allowed
		matrix.agents.0.reported_version: '1' => reported_version is allowed only when
		matrix.agents.0.import_path: a.b => must be a Python class
		matrix.agents.0.parameters: {'': 1, 'a=b': 2, ' a': 3, a: {'b=': 4}} => cannot be a parameter & cannot be a parameter & cannot be a parameter
		matrix.agents.0.parameters: {a: [{b: {apiKey: x}}]} => secret_in_manifest: matrix.agents[0].parameters.a[0].b.apiKey
		matrix.deployments.0: {id: a} => matrix.deployments[0] needs model (for an inference provider) or engine
		matrix.deployments.0.kind & matrix.deployments.0.routing & matrix.deployments.0.limits
		matrix.deployments.0.model => matrix.deployments[0].model is required
		matrix.deployments.0.model: a/b => must equal the repo of model small
		matrix.deployments.0.model: 'acme/small-model:fastest' => without a :provider suffix
		matrix.deployments.0.routing: {kind: policy}
		matrix.deployments.0.routing: {kind: provider} => routing.provider is required
		matrix.deployments.0.routing: {policy: cheapest} => routing.kind is required
		matrix.deployments.0.routing: {kind: policy, provider: a} => routing.provider is allowed only
		matrix.deployments.0.routing.policy: fastest => routing.policy is allowed only
		matrix.deployments.0.limits.max_spend_usd: 2.5
		matrix.deployments.0.limits.max_spend_usd: 2.49 => must be at least estimated_wave_cost_usd
		matrix.deployments.0.limits.max_spend_usd => max_spend_usd is required
		matrix.deployments.0.parameters.stream: true => is set by each request
		matrix.deployments.0.parameters.a: {stream: true, token: x} => secret_in_manifest
		matrix.deployments.1: {id: e, hardware: a, region: b, engine: {name: c, image: 'd@` + canonical.Digest(nil) + `'}} => mixes inference providers and endpoints`,
	sample.Endpoint: `
		benchmark.source.revision: 0123456701234567012345670123456701234567
		benchmark.source.repository: acme/.git => benchmark.source.repository must be a public GitHub repository
		benchmark.dataset_digest: '` + canonical.Digest(nil) + `' => disagrees with the source
		benchmark.task_names: ['count-*'] => benchmark.task_digests.sort-numbers is matched by none of task_names
		benchmark.task_names: ['*', sort-number] => task_names[1] is "sort-number", which matches no task in task_digests; did you mean sort-numbers?
		benchmark.exclude_task_names: ['*'] => drops every selected task
		benchmark.exclude_task_names: [not-pinned]
		execution.controller: {planning_trial_seconds: 1, headroom_factor: '1', wave_reserve_seconds: 1, controller_reserve_seconds: 600, heartbeat_seconds: 30, stale_after_seconds: 90, max_attempts: 1} => execution.controller is allowed only
		matrix.agents.0.revision: latest => must be an exact version
		matrix.agents.0.revision: v1.2-rc.1
		matrix.deployments.0.engine => matrix.deployments[0].engine is required
		matrix.deployments.0.engine.image: vllm => must be an image that is pinned by digest, NAME@sha256:HEX, since there is a remote block
		matrix.deployments.0.engine.arguments: ['', 1] => arguments[1] must be a string
		matrix.deployments.0.engine.environment: {API_KEY: x} => secret_in_manifest
		matrix.deployments.0.engine.environment: {X: y} & matrix.deployments.0.engine.secret_names: [X] => is also in secret_names
		matrix.deployments.0.parameters: {password: x} => secret_in_manifest
		matrix.deployments.0.hardware: nvidia-h200 => is the same setup as deployment h200 with model small
		matrix.deployments.0.hardware: nvidia-h200 & matrix.include: [{deployments: [h200]}]
		benchmark.source: {type: bundle, path: a, content_digest: '` + canonical.Digest(nil) + `'} => belongs to a git or directory source & manifest_sha256 is required
		SERVING => describes one cell, and the matrix has 3`,
	sample.Package: `
		benchmark.task_digests => benchmark.task_digests is required for a package
		benchmark.task_digests & remote
		benchmark.dataset: 'a/b@sha256:12' => benchmark.dataset must name a Harbor package
		SERVING
		SERVING & remote => remote is required when there is a serving_profile
		SERVING & execution.concurrent_trials: 2 => concurrency must equal execution.concurrent_trials
		SERVING & execution.server_context_tokens => server_context_tokens must equal
		SERVING & execution.max_output_tokens: 7 => max_output_tokens must equal
		SERVING & execution.reasoning_required: 'yes' => reasoning_required must equal
		SERVING & execution.serving_profile.sample_task_count: 2 => must be the number of sample_task_names
		SERVING & execution.serving_profile.sample_task_names: [other] => sample_task_names[0] is not a selected task`,
}

func TestRules(t *testing.T) {
	for name, table := range rules {
		for line := range strings.SplitSeq(strings.TrimSpace(table), "\n\t\t") {
			edits, faults, refused := strings.Cut(line, " => ")
			var want []string
			if refused {
				want = strings.Split(faults, " & ")
			}
			_, err := edited(name, strings.Split(strings.Replace(edits, "SERVING", servingProfile, 1), " & ")...)
			if err := sample.Expect(err, want...); err != nil {
				t.Errorf("%s with %s: %v", name, edits, err)
			}
		}
	}
}

func TestBounds(t *testing.T) {
	const controller, evidence, provider = "execution.controller.", "artifacts.trial_evidence.", "matrix.deployments.0."
	roomy := []string{controller + "stale_after_seconds: 999", "remote.job.timeout_seconds: 85800", evidence + "workspace_max_total_bytes: 34359738368"}
	for _, c := range []struct {
		field      string
		last, past int64
	}{
		{controller + "controller_reserve_seconds", 600, 599}, {controller + "heartbeat_seconds", 30, 29},
		{controller + "heartbeat_seconds", 300, 301}, {controller + "max_attempts", 10, 11},
		{evidence + "workspace_max_nodes", 1e6, 1e6 + 1}, {evidence + "workspace_max_file_bytes", 8 << 30, 8<<30 + 1},
		{evidence + "workspace_max_total_bytes", 32 << 30, 32<<30 + 1}, {evidence + "workspace_max_archive_bytes", 32 << 30, 32<<30 + 1},
		{evidence + "workspace_capture_timeout_seconds", 3600, 3601}, {evidence + "judge_max_request_bytes", 128 << 20, 128<<20 + 1},
		{evidence + "judge_max_response_bytes", 128 << 20, 128<<20 + 1}, {evidence + "judge_timeout_seconds", 1200, 1201},
		{evidence + "judge_max_calls_per_execution", 64, 65}, {"remote.job.timeout_seconds", 85800, 85801},
		{provider + "timeout_seconds", 3600, 3601}, {provider + "timeout_seconds", 1, 0},
		{provider + "limits.min_request_interval_seconds", 0, -1}, {provider + "limits.min_request_interval_seconds", 300, 301},
		{provider + "limits.estimated_wave_cost_usd", 1, 0}, {"execution.concurrent_trials", 1<<31 - 1, 1 << 31},
	} {
		parse(t, sample.Provider, append(roomy, fmt.Sprint(c.field, ": ", c.last))...)
		_, err := edited(sample.Provider, append(roomy, fmt.Sprint(c.field, ": ", c.past))...)
		expect(t, err, c.field[strings.LastIndex(c.field, "."):]+" must be")
	}
}

func TestLengthsOfNames(t *testing.T) {
	const publishing = "publishing: {dataset: a/b, dataset_visibility: private, role: final, evaluation_id: %s}"
	for format, longest := range map[string]int{"metadata.name: %s": 63, publishing: 128} {
		parse(t, sample.Oracle, fmt.Sprintf(format, strings.Repeat("a", longest)))
		_, err := edited(sample.Oracle, fmt.Sprintf(format, strings.Repeat("a", longest+1)))
		expect(t, err, fmt.Sprint("must be 1 to ", longest))
	}
}

func listOf(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func TestSizeLimits(t *testing.T) {
	text := append(sample.Edit(sample.Oracle), '#')
	text = append(text, bytes.Repeat([]byte("x"), MaxBytes-len(text))...)
	_, err := Parse("run.yaml", text)
	expect(t, err)
	_, err = Parse("run.yaml", append(text, 'x'))
	expect(t, err, "too_large: a run manifest may be at most 4 MiB")

	matrix := func(models, agents int) error {
		_, err := edited(sample.Package, "remote", "matrix.agents: "+listOf(agents, "{id: a%d, name: nop}"),
			"matrix.models: "+listOf(models, "{id: m%[1]d, repo: r%[1]d, revision: x, weights: {format: x}}"))
		return err
	}
	expect(t, matrix(100, 100))
	expect(t, matrix(73, 137), "too_large: matrix has 10001 combinations")
	expect(t, matrix(1, 256))
	expect(t, matrix(1, 257), "too_large: matrix.agents has 257 entries")
}

func TestAllFaultsComeAtOnceWithTheirLines(t *testing.T) {
	_, err := Parse("run.yaml", []byte(`api_version: harbor-hf/v1alpha1
kind: Experiment
metadata: {name: Bad}
benchmark:
  source:
    type: git
    repository: https://canary@github.com/a/b
    revision: main
    revision: next
    path: ./a
matrix:
  agents:
    - id: oracle
execution:
  atempts: 2
`))
	var got []string
	for _, f := range err.(*fault.List).Faults { //nolint:errorlint // Parse returns the list itself
		got = append(got, fmt.Sprint(f.Path, ":", f.Line, " ", strings.Fields(f.Err.Error())[0]))
	}
	equal(t, "faults", got, []string{
		"run.yaml:3 metadata.name", "run.yaml:7 benchmark.source.repository", "run.yaml:8 benchmark.source.revision", "run.yaml:9 revision",
		"run.yaml:10 benchmark.source.path", "run.yaml:13 matrix.agents[0].name", "run.yaml:15 execution.atempts",
	})
	equal(t, "repeats a value", strings.Contains(err.Error(), "canary"), false)
}

func TestSavedAnotherWay(t *testing.T) {
	clean := sample.Edit(sample.Endpoint)
	want := Digest(parse(t, sample.Endpoint))
	for name, text := range map[string]string{
		"BOM and CRLF": "\uFEFF" + strings.ReplaceAll(string(clean), "\n", "\r\n"),
		"markers":      "%YAML 1.1\n---\n" + string(clean) + "...\n",
		"anchors":      strings.NewReplacer("- id: l40s", "- &base\n      id: l40s", "- id: h200", "- <<: *base\n      id: h200").Replace(string(clean)),
	} {
		m, err := Parse("run.yaml", []byte(text))
		if expect(t, err); err == nil {
			equal(t, name, Digest(m), want)
			equal(t, name, string(m.Text()), text)
		}
	}
	for _, commit := range []string{strings.Repeat("1", 40), strings.Repeat("0", 40), "1e" + strings.Repeat("0", 37) + "5", "0b" + strings.Repeat("1", 38)} {
		m := parse(t, sample.Endpoint, "benchmark.source.revision: "+commit, "matrix.models.0.revision: "+commit)
		equal(t, "commit", m.Request().Revision+m.Matrix.Models[0].Revision, commit+commit)
	}
}

// FuzzParse demands that the JSON of an accepted manifest, which is YAML too, is accepted and means the same.
func FuzzParse(f *testing.F) {
	for name := range rules {
		f.Add(sample.Edit(name))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		m, err := Parse("run.yaml", text)
		if err != nil {
			equal(t, "kind", fault.KindOf(err), fault.Rejected)
			return
		}
		written, _ := canonical.MarshalASCII(m)
		// YAML has no surrogate pairs, reads 1e-05 as a string and bounds a key. One .git is dropped on each reading,
		// and spelling a decimal can take its exponent past the bound.
		if notYAML.Match(written) {
			return
		}
		again, err := Parse("run.json", written)
		if err != nil {
			t.Fatalf("%v\n%s", err, written)
		}
		equal(t, "digest", Digest(again), Digest(m))
	})
}

var notYAML = regexp.MustCompile(`\\ud[89ab]|\de[-+]|E[-+]\d{4}|\.git"|[^"]{1000}`)
