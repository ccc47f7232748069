package manifest

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
)

var golden = func() (g struct {
	Sources, Benchmarks []struct {
		Case, Verdict, Field, Reference string
		Source, Benchmark               json.RawMessage
		Canonical                       map[string]string
		DatasetDigest                   string `json:"dataset_digest"`
	}
	Locks map[string]struct{ Manifest, Digest string }
	Plans map[string]struct {
		Executions []struct {
			Cell       string `json:"cell_digest"`
			Deployment string `json:"deployment_digest"`
		}
	}
	SecretLikeKeys map[string]bool `json:"secret_like_keys"`
}) {
	if err := json.Unmarshal(sample.Edit(sample.Golden), &g); err != nil {
		panic(err)
	}
	return g
}()

func edited(name string, edits ...string) (*Manifest, error) {
	return Parse("run.yaml", sample.Edit(name, edits...))
}

func parse(t testing.TB, name string, edits ...string) *Manifest {
	t.Helper()
	m, err := edited(name, edits...)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func expect(t testing.TB, err error, want ...string) {
	t.Helper()
	if err := sample.Expect(err, want...); err != nil {
		t.Error(err)
	}
}

func equal(t testing.TB, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestGoldenSources(t *testing.T) {
	equal(t, "cases", len(golden.Sources), 27)
	for _, c := range golden.Sources {
		t.Run(c.Case, func(t *testing.T) {
			m, err := edited(sample.Endpoint, "benchmark.source: "+string(c.Source))
			if c.Verdict == "reject" {
				expect(t, err, ": benchmark.source."+c.Field+" ")
				return
			} else if err != nil {
				t.Fatal(err)
			}
			var got map[string]string
			text, _ := json.Marshal(m.Request())
			expect(t, json.Unmarshal(text, &got))
			equal(t, "source", got, c.Canonical)
			equal(t, "dataset digest", m.Benchmark.DatasetDigest, c.DatasetDigest)
		})
	}
}

func TestGoldenBenchmarks(t *testing.T) {
	equal(t, "cases", len(golden.Benchmarks), 8)
	for _, c := range golden.Benchmarks {
		t.Run(c.Case, func(t *testing.T) {
			edit := "benchmark: " + string(c.Benchmark)
			if c.Verdict == "reject" {
				_, err := edited(sample.Oracle, edit)
				expect(t, err, ": benchmark.dataset")
				return
			}
			lock, _ := parse(t, sample.Oracle, edit).Lock()
			equal(t, "reference", lock.Source.Reference, c.Reference)
		})
	}
}

func TestSecretLikeKeys(t *testing.T) {
	equal(t, "cases", len(golden.SecretLikeKeys), 12)
	for key, want := range golden.SecretLikeKeys {
		equal(t, key, secretscan.IsSecretName(key), want)
	}
	for key := range strings.FieldsSeq("Authorization passwordValue awsSecretKey AWS_ACCESS_KEY myapikey thesecretkey SSHPrivateKey db2Password") {
		equal(t, key, secretscan.IsSecretName(key), true)
	}
}

func TestGoldenCells(t *testing.T) {
	for _, kind := range []string{"directory", "git", "package"} {
		want := golden.Locks[kind]
		m := parse(t, want.Manifest)
		lock, known := m.Lock()
		equal(t, kind+": lock", known && lock.Digest() == want.Digest, kind != "directory")
		cells := m.Matrix.Cells()
		for i, e := range golden.Plans[want.Manifest].Executions {
			equal(t, kind, []string{cells[i].Digest(want.Digest), cells[i].DeploymentDigest()}, []string{e.Cell, e.Deployment})
		}
	}
	equal(t, "without inference", parse(t, sample.Oracle).Matrix.Cells()[0].DeploymentDigest(), "")
}
