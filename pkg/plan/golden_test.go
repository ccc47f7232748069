package plan

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/source"
)

type goldenExecution struct {
	Model, Deployment, Agent string
	CellDigest               string `json:"cell_digest"`
	DeploymentDigest         string `json:"deployment_digest"`
	ShardSizes               []int  `json:"shard_sizes"`
	FirstShardDigest         string `json:"first_shard_digest"`
	FirstTrial               Trial  `json:"first_trial"`
}

type goldenPlan struct {
	ExecutionCount      int `json:"execution_count"`
	ShardCount          int `json:"shard_count"`
	TrialCount          int `json:"trial_count"`
	PlannedSeconds      int `json:"planned_seconds"`
	Executions          []goldenExecution
	FirstCellHashedText string `json:"first_cell_hashed_text"`
}

var golden = func() (g struct {
	Locks map[string]struct {
		Manifest, Text, Digest string
		Source                 json.RawMessage
		BundleJSON             string `json:"bundle_json"`
		ContentDigest          string `json:"content_digest"`
	}
	Plans map[string]goldenPlan
}) {
	if err := json.Unmarshal(manifesttest.Edit(manifesttest.Golden), &g); err != nil {
		panic(err)
	}
	return g
}()

// bundleLock is what the directory of the provider sample resolves to.
var bundleLock = source.NewLock(source.Source{
	Type: source.Bundle, ContentDigest: golden.Locks["directory"].ContentDigest,
	ManifestSHA256: canonical.SHA256([]byte(golden.Locks["directory"].BundleJSON)),
})

func parse(t testing.TB, sample string, edits ...string) *Manifest {
	t.Helper()
	m, err := ParseManifest("run.yaml", manifesttest.Edit(sample, edits...))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func lockOf(m *Manifest) source.Lock {
	if lock, ok := m.Lock(); ok {
		return lock
	}
	return bundleLock
}

func planned(t testing.TB, options Options, sample string, edits ...string) *Run {
	t.Helper()
	m := parse(t, sample, edits...)
	run, err := New(m, lockOf(m), options)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func tasksNamed(names ...string) (o Options) {
	for _, name := range names {
		o.Tasks = append(o.Tasks, Task{Name: name, Digest: canonical.Digest([]byte(name))})
	}
	return o
}

func expect(t testing.TB, err error, want ...string) {
	t.Helper()
	if err := manifesttest.Expect(err, want...); err != nil {
		t.Error(err)
	}
}

func equal(t testing.TB, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestGoldenLocks(t *testing.T) {
	equal(t, "cases", len(golden.Locks), 5)
	for name, want := range golden.Locks {
		var run *Run
		if want.Manifest != "" {
			run = planned(t, Options{}, want.Manifest)
		} else {
			run = planned(t, Options{}, manifesttest.Endpoint, "benchmark.source: "+strings.Join(strings.Fields(string(want.Source)), " "))
		}
		equal(t, name, string(run.Pack()[SourceLockName]), want.Text)
		equal(t, name, run.Lock.SourceLockDigest, want.Digest)
	}
}

func TestGoldenPlans(t *testing.T) {
	equal(t, "cases", len(golden.Plans), 3)
	for name, want := range golden.Plans {
		lock := planned(t, Options{}, name).Lock
		got := goldenPlan{
			ExecutionCount: len(lock.Executions), TrialCount: lock.TrialCount(), PlannedSeconds: lock.PlannedSeconds,
			FirstCellHashedText: want.FirstCellHashedText,
		}
		for _, e := range lock.Executions {
			cell := goldenExecution{e.Model, e.Deployment, e.Agent, e.CellDigest, e.DeploymentDigest, nil, e.Shards[0].Digest, e.Shards[0].Trials[0]}
			cell.FirstTrial.ID = ""
			for _, shard := range e.Shards {
				cell.ShardSizes = append(cell.ShardSizes, len(shard.Trials))
				got.ShardCount++
			}
			got.Executions = append(got.Executions, cell)
		}
		equal(t, name, got, want)
		if text := want.FirstCellHashedText; text != "" {
			equal(t, name, lock.Executions[0].CellDigest, canonical.Digest([]byte(text)))
		}
	}
}
