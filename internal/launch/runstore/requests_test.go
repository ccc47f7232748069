package runstore

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func TestSchema(t *testing.T) {
	clitest.Schema(t, "launch-record", "runs/RUN_ID/launch.json", Record{})
}

// planned returns the two requests of a run of two waves.
func planned(t testing.TB) []plan.Job {
	digest := "sha256:" + strings.Repeat("ab", 32)
	m, err := plan.ParseManifest("run.yaml", fmt.Appendf(nil, `api_version: harbor-hf/v1alpha1
kind: Experiment
metadata: {name: waves}
benchmark: {dataset: acme/tasks@%[1]s, task_digests: {acme/a: %[1]q, acme/b: %[1]q}}
matrix:
  models: [{id: m, repo: acme/m, revision: main, weights: {format: safetensors}}]
  agents: [{id: a, name: openclaw, revision: "1.0", revision_kind: package}]
  deployments: [{id: d, hardware: h, region: r, engine: {name: e, image: i}, endpoint: {namespace: acme, name: m, served_model_name: m}}]
execution: {max_trials_per_shard: 1, max_shards_per_wave: 1}
`, digest))
	clitest.Must(t, err)
	run, err := plan.New(m, source.NewLock(source.Source{Type: source.Package, Reference: "acme/tasks@" + digest}), plan.Options{})
	clitest.Must(t, err)
	requests, err := run.Jobs("local")
	clitest.Must(t, err)
	return requests
}

func lines(requests []plan.Job) (data []byte) {
	for _, request := range requests {
		line, _ := canonical.MarshalLine(request)
		data = append(data, line...)
	}
	return data
}

func FuzzParseRequests(f *testing.F) {
	f.Add(lines(planned(f)))
	f.Fuzz(func(t *testing.T, data []byte) {
		requests, err := ParseRequests(data)
		if err != nil {
			return
		}
		if again, err := ParseRequests(lines(requests)); err != nil || !bytes.Equal(lines(again), lines(requests)) {
			t.Fatalf("it does not write back the same: %v", err)
		}
		for _, request := range requests {
			if folder := InputFolder(request); strings.Count(folder, "/") != 2 || strings.Contains(folder, "/../") {
				t.Fatalf("its input lies in %q", folder)
			}
		}
	})
}

func TestTheLimitOfAttempts(t *testing.T) {
	t.Parallel()
	requests := planned(t)
	for attempts, code := range map[int]string{0: "request_invalid", 1: "", maxAttempts: "", maxAttempts + 1: "request_invalid"} {
		requests[0].Policy.MaxAttempts = attempts
		if _, err := ParseRequests(lines(requests)); fault.CodeOf(err) != code {
			t.Errorf("%d attempts: got %v, want %q", attempts, err, code)
		}
	}
}
