package describe

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// summaries returns what a Job writes for each cell before its first trial.
func summaries(t *testing.T, run *plan.Run, onHub bool) (all []*evidence.Summary) {
	t.Helper()
	t.Setenv("PATH", "") // no Docker
	for i := range run.Lock.Executions {
		e := Execution{Run: run, Cell: run.Cell(&run.Lock.Executions[i]), Environment: run.Manifest.Environment(onHub), Controller: "local", HarborVersion: "0.22.0"}
		data, err := e.Summary(t.Context(), filepath.Join(t.TempDir(), "absent"), nil)
		clitest.Must(t, err)
		s, err := evidence.Parse(data, "")
		clitest.Must(t, err)
		all = append(all, s)
	}
	return all
}

// The first release wrote the digests, for contexts without the facts of its machine.
func TestRunsOfTheFirstReleaseKeepTheirContexts(t *testing.T) {
	var got []string
	for _, name := range []string{"oracle", "provider", "endpoint"} {
		files := plan.Package{}
		for _, file := range []string{plan.ManifestName, plan.SourceLockName, plan.RunLockName, plan.InputManifestName} {
			var err error
			files[file], err = os.ReadFile(filepath.Join(clitest.Root(), "pkg", "plan", "testdata", "released", name, file))
			clitest.Must(t, err)
		}
		run, err := plan.Check(files, "")
		clitest.Must(t, err)
		for _, onHub := range []bool{false, true} {
			for _, s := range summaries(t, run, onHub) {
				s.Context.Environment.Docker, s.Context.Environment.Host = nil, nil
				s.Context.Seal()
				got = append(got, fmt.Sprintln(name, run.Manifest.Environment(onHub).Type, s.Cell, s.Context.FullDigest))
			}
		}
	}
	want, err := os.ReadFile("testdata/released-contexts.txt")
	clitest.Must(t, err)
	if got := strings.Join(slices.Compact(got), ""); got != string(want) {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

// contextOf plans a run with terminus-2 and a task whose image is pinned. code is the content of the agent's folder, if it has one.
func contextOf(t *testing.T, code string, edits ...string) *identity.Context {
	t.Helper()
	bundle := func(content string) source.Lock {
		return source.NewLock(source.Source{Type: source.Bundle, ContentDigest: evidencetest.TaskDigest(content), ManifestSHA256: strings.Repeat("0", 64)})
	}
	base := []string{"matrix: {models: [{name: anthropic/m}], agents: [{name: terminus-2}]}", "execution: {attempts: 1}"}
	m, err := plan.ParseManifest("", sample.Edit(sample.Oracle, append(base, edits...)...))
	clitest.Must(t, err)
	options := plan.Options{Tasks: []plan.Task{{Name: "a", Digest: evidencetest.TaskDigest("a"), PinnedImage: "alpine@" + evidencetest.TaskDigest("image")}}}
	if code != "" {
		options.AgentLocks = map[string]source.Lock{"mine": bundle(code)}
	}
	run, err := plan.New(m, bundle("tasks"), options)
	clitest.Must(t, err)
	run, err = plan.Check(run.Pack(), "")
	clitest.Must(t, err)
	return &summaries(t, run, false)[0].Context
}

func TestWhatEachSettingChanges(t *testing.T) {
	base := contextOf(t, "")
	if base.Model.Provider != "anthropic" || base.Environment.ImageIdentity == "" {
		t.Errorf("%+v in %+v", base.Model, base.Environment)
	}
	for edit, want := range map[string]string{
		"execution.environment: docker":                           "",
		"execution.concurrent_trials: 8":                          "",
		"matrix.models.0.prices: {input: 1, output: 2}":           "",
		"matrix.models.0.api_key_name: OTHER_KEY":                 "",
		"matrix.agents.0.include_logs: ['*.txt']":                 "",
		"matrix.agents.0.parameters: {temperature: 0}":            "candidate",
		"matrix.agents.0.env: {MODE: fast}":                       "candidate",
		"matrix.agents.0.mcp_servers: [{name: a, url: http://a}]": "candidate",
		"matrix.models.0.name: anthropic/other":                   "model",
		"matrix.models.0.base_url: http://localhost:8000":         "model",
		"matrix.agents.0.override_timeout_sec: 9":                 "terms",
		"execution.timeout_multiplier: 2":                         "terms",
		"execution.agent_setup_timeout_multiplier: 2":             "terms",
		"execution.extra_instructions: [Hurry.]":                  "terms",
		"execution.env: {A: b}":                                   "terms",
		"execution.verifier: {env: {A: b}}":                       "terms",
		"execution.verifier: {import_path: 'my:Verifier'}":        "terms",
		"execution.environment: {override_cpus: 2}":               "terms",
		"execution.environment: {kwargs: {a: 1}}":                 "terms",
		"execution.environment: host":                             "terms",
		"execution.environment: daytona":                          "terms",
	} {
		base, c := identity.Align(base, contextOf(t, "", edit))
		got := ""
		if c.Subject().Digest != base.Subject().Digest {
			got += "candidate"
		}
		if c.Varied(identity.VaryModel) != base.Varied(identity.VaryModel) {
			got += "model"
		}
		if c.Fixed(identity.VaryModel) != base.Fixed(identity.VaryModel) {
			got += "terms"
		}
		if got != want {
			t.Errorf("%s changes %q, want %q", edit, got, want)
		}
	}
	if own := contextOf(t, "", "matrix.models.0: {name: openai/m, base_url: 'http://gpu-box:8000/v1'}"); own.Model.Provider != "gpu-box" {
		t.Errorf("a server of one's own is named %q", own.Model.Provider)
	}
}

func TestAnAgentsCodeIsItsIdentity(t *testing.T) {
	at := func(code, folder string) identity.Candidate {
		return contextOf(t, code, "matrix.agents.0: {id: mine, import_path: 'mine:Agent', source: "+folder+"}").Subject()
	}
	if first := at("one", "a"); first != at("one", "b") || first.Digest == at("two", "a").Digest {
		t.Errorf("%+v", first)
	}
}
