package launchtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// What a test of every combination ranges over.
var (
	Sources = []source.Type{source.Directory, source.Bundle, source.Git, source.Package}
	Modes   = []plan.Mode{plan.Provider, plan.Endpoint}
)

// Facts of the manifests. Each plans one trial for each of the three example tasks; an endpoint run has two waves.
const (
	Trials     = 3
	Namespace  = "acme"
	Bucket     = "acme/eval-runs"
	Repository = "acme/bench"

	packageName = "hfpipe/examples"
)

// Manifest writes a manifest for the example tasks, puts them where it says they are, and returns its path.
// Only [plan.NoInference] leaves out the blocks that the hf target needs. edits are pairs of old and new text.
func (o *Operator) Manifest(from source.Type, mode plan.Mode, edits ...string) string {
	o.t.Helper()
	text := "api_version: harbor-hf/v1alpha1\nkind: Experiment\nmetadata: {name: " + string(from) + "}\nbenchmark:\n" + o.benchmark(from) + matrices[mode]
	for i := 0; i+1 < len(edits); i += 2 {
		if !strings.Contains(text, edits[i]) {
			o.t.Fatalf("the manifest has no %q", edits[i])
		}
		text = strings.Replace(text, edits[i], edits[i+1], 1)
	}
	path := filepath.Join(o.Dir, fmt.Sprintf("%s $%s.yaml", from, mode))
	clitest.Must(o.t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func (o *Operator) benchmark(from source.Type) string {
	const sourced = "  dataset: acme/examples\n  source: {type: %s, %s}\n"
	switch from {
	case source.Bundle:
		var receipt struct {
			Content  string `json:"content_digest"`
			Manifest string `json:"manifest_sha256"`
		}
		clitest.Must(o.t, json.Unmarshal([]byte(o.Must("bash", "-c", "hf-bundle tasks | hf-stage put")), &receipt))
		return fmt.Sprintf(sourced, from, fmt.Sprintf("content_digest: %q, manifest_sha256: %q", receipt.Content, receipt.Manifest))
	case source.Git:
		if o.commit == "" {
			o.commit = o.Git.Repository(Repository).Commit("main", gittest.Dir(o.t, o.Tasks, "my $tasks"))
		}
		return fmt.Sprintf(sourced, from, fmt.Sprintf("repository: %s, revision: %q, path: my $tasks", Repository, o.commit))
	case source.Package:
		var scanned struct{ Tasks []plan.Task }
		clitest.Must(o.t, json.Unmarshal([]byte(o.Must("hf-plan", "tasks", "tasks")), &scanned))
		text := "  dataset: " + packageName + "@sha256:" + strings.Repeat("ab", 32) + "\n  task_digests:\n"
		for _, task := range scanned.Tasks {
			text += "    hfpipe/" + task.Name + ": " + task.Digest + "\n"
		}
		return text
	}
	return fmt.Sprintf(sourced, from, "path: tasks")
}

var matrices = map[plan.Mode]string{
	plan.NoInference: "matrix:\n  agents: [{id: oracle, name: oracle}]\n",
	plan.Provider: `  judge: {api_url: "https://api.openai.com/v1/chat/completions", model: judge-model, api_key_secret_name: OPENAI_API_KEY, task_names: ["*primes"]}
` + modelAndAgent + `  deployments: [{id: hosted, model: acme/small-model}]
execution:
  controller:
    {planning_trial_seconds: 60, headroom_factor: "1.25", wave_reserve_seconds: 60, controller_reserve_seconds: 600,
     heartbeat_seconds: 30, stale_after_seconds: 600, max_attempts: 3}
` + remote,
	plan.Endpoint: modelAndAgent + `  deployments:
    - id: l40s
      hardware: nvidia-l40s
      region: aws-us-east-1
      engine: {name: vllm, image: "registry.example/vllm@sha256:` + madeUp + `"}
      endpoint: {namespace: acme, name: small, served_model_name: small-model}
execution: {max_trials_per_shard: 2, max_shards_per_wave: 1}
` + remote,
}

const (
	madeUp        = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	madeUpCommit  = `"0123456789abcdef0123456789abcdef01234567"`
	modelAndAgent = `matrix:
  models: [{id: small, repo: acme/small-model, revision: ` + madeUpCommit + `, weights: {format: safetensors}}]
  agents: [{id: openclaw, name: openclaw, revision: "2026.7.2", revision_kind: package}]
`
	remote = `artifacts:
  bucket: ` + Bucket + `
  trial_evidence:
    {workspace_root: /app, workspace_max_nodes: 1000, workspace_max_file_bytes: 1048576, workspace_max_total_bytes: 1048576,
     workspace_max_archive_bytes: 1048576, workspace_capture_timeout_seconds: 120, judge_max_request_bytes: 1048576,
     judge_max_response_bytes: 1048576, judge_timeout_seconds: 120, judge_max_calls_per_execution: 2}
remote:
  job: {namespace: ` + Namespace + `, image: "registry.example/runner@sha256:` + madeUp + `", timeout_seconds: 9000}
  harbor:
    source: {repository: harbor-framework/harbor, revision: ` + madeUpCommit + `}
`
)
