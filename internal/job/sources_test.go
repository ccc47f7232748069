package job

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func TestGitSourceIsClonedAnonymously(t *testing.T) {
	r := newRig(t)
	server := gittest.NewServer(t)
	commit := server.Repository("acme/bench").Commit("main", gittest.Dir(t, r.Source, "suite"))
	for _, pair := range gittest.Plant(t, t.TempDir(), server.URL) {
		name, value, _ := strings.Cut(pair, "=")
		r.env[name] = value
	}
	r.Mirror = server.URL
	r.planSource(source.Source{Type: source.Git, Repository: "acme/bench", Revision: commit, Path: "suite"},
		fmt.Sprintf("  source: {type: git, repository: acme/bench, revision: %q, path: suite}\n", commit)+oracle, r.tasks())
	r.expect("", 3, 0)
	server.AssertAnonymous(t)
	if d := r.configs()[0].Datasets[0]; d.Repo != "acme/bench@"+commit || d.Path != "suite" {
		t.Errorf("got %+v", d)
	}
	if env := fmt.Sprint(r.harborEnv(0)); strings.Contains(env, gittest.Canary) || r.harborEnv(0)["HOME"] == r.env["HOME"] {
		t.Errorf("Harbor saw %s", env)
	}
	r.wantNowhere(gittest.Canary)
}

func TestPackageDigestsAreCheckedInTheResults(t *testing.T) {
	r := newRig(t)
	r.double.Set(t, control.Settings{Packages: map[string]string{"acme/bench": r.Source}})
	reference, tasks := "acme/bench@sha256:"+strings.Repeat("b", 64), r.tasks()
	r.Source = ""
	planWith := func(digest string) *rig {
		return r.planSource(source.Source{Type: source.Package, Reference: reference},
			fmt.Sprintf("  dataset: %s\n  task_digests: {hfpipe/hello: %q}\n", reference, digest)+oracle, nil)
	}
	planWith(tasks[0].Digest).expect("", 1, 0)
	if d := r.configs()[0].Datasets[0]; d.Name+"@"+d.Ref != reference || d.Path != "" {
		t.Errorf("got %+v", d)
	}
	if marker := planWith(tasks[1].Digest).expect("task_digest_mismatch", 0, 0); !strings.Contains(marker.Problems[0].Hint, "task_digests") {
		t.Errorf("got %+v", marker.Problems)
	}
}

func TestEveryDifferenceFromTheLockIsNamedBeforeHarborStarts(t *testing.T) {
	r := newRig(t).plan(oracle)
	harbortest.Files{"hello/tests/extra": ""}.Write(t, r.Source)
	r.must(os.Remove(filepath.Join(r.Source, "primes", "instruction.md")))
	r.must(os.RemoveAll(filepath.Join(r.Source, "word-count")))
	problems := r.expect("task_digest_mismatch", 0, 0).Problems
	for i, want := range []string{"hello: its digest", "primes: Harbor would skip", "word-count: this planned task is not"} {
		if !strings.HasPrefix(problems[i].Message, want) {
			t.Errorf("got %+v, want %s", problems[i], want)
		}
	}
	r.wantCalls("")
}

func TestNothingStartsWithoutAllThatItNeeds(t *testing.T) {
	t.Parallel()
	for code, breakIt := range map[string]func(*rig){
		"secret_missing":       func(r *rig) { delete(r.env, "OPENAI_API_KEY") },
		"harbor_missing":       func(r *rig) { r.Harbor = "no-such-program" },
		"endpoint_not_running": func(r *rig) { r.services.set("paused", 0) },
		"endpoint_not_found":   func(r *rig) { r.env["HF_TOKEN"] = "another-secret-77aa" },
		"usage":                func(r *rig) { r.env["HFPIPE_ENDPOINTS_URL"] = strings.Replace(r.services.URL, "//", "//me:pw@", 1) },
		"masking_breaks_results": func(r *rig) {
			r.env["USE_AUTH"] = "null"
			r.plan(oracle + "execution: {verifier: {secrets: [USE_AUTH]}}")
		},
	} {
		t.Run(code, func(t *testing.T) {
			r := newRig(t).plan(judge + models + endpoint + openclaw)
			breakIt(r)
			r.expect(code, 0, 0)
			r.wantCalls("")
			r.wantNowhere(r.env["HF_TOKEN"], "me:pw")
		})
	}
}

func TestATaskThatCannotStartFailsAlone(t *testing.T) {
	r := newRig(t)
	harbortest.Files{"primes/task.toml": "[verifier.env]\nKEY = '${UNSET}'"}.Write(t, r.Source)
	if marker := r.plan(oracle).expect("trial_failed", 2, 1); !strings.Contains(marker.Problems[0].Message, "UNSET") {
		t.Errorf("got %+v", marker.Problems)
	}
	r.wantCalls("hello word-count")
}

func TestWrongCallsWriteNothing(t *testing.T) {
	t.Parallel()
	for name, breakIt := range map[string]func(*rig){
		"no source":    func(r *rig) { r.Source = "" },
		"unknown wave": func(r *rig) { r.Wave = "../elsewhere" },
		"attempt 0":    func(r *rig) { r.nextAttempt(0) },
		"mirror user":  func(r *rig) { r.Mirror = strings.Replace(r.services.URL, "//", "//me:pw@", 1) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).plan(oracle)
			breakIt(r)
			marker, err := Run(t.Context(), r.Options)
			if _, absent := os.Stat(r.Output); marker != nil || err == nil || fault.KindOf(err) == fault.Environment || absent == nil {
				t.Errorf("got %+v, %v", marker, err)
			}
		})
	}
}

func TestAnOutputThatCannotBeWrittenStartsNothing(t *testing.T) {
	r := newRig(t).plan(oracle)
	r.must(os.WriteFile(r.Output, nil, 0o644))
	if _, err := Run(t.Context(), r.Options); fault.CodeOf(err) != "output_failed" {
		t.Errorf("got %v", err)
	}
	r.wantCalls("")
}

func TestLoadOnlyNeedsNoSecretAndIsNotTheRun(t *testing.T) {
	t.Parallel()
	for name, rest := range map[string]string{"provider": provider + openclaw + providerRest, "endpoint": endpoint + openclaw} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).plan(judge + models + rest)
			r.LoadOnly, r.env["HF_TOKEN"], r.env["OPENAI_API_KEY"] = true, "", ""
			if marker := r.expect("", 0, 0); marker.Status != "loaded" || len(r.glob("attempt-1/calls/*/config.json")) != 2 {
				t.Errorf("got %+v and %v", marker, r.glob("*/*/*"))
			}
			r.wantCalls("")
			r.LoadOnly = false
			if full := r.glob("*"); len(full) > 0 {
				t.Errorf("it wrote %v", full)
			}
		})
	}
}
