package planreport

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/harbor"
	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// withFiles gives each task the digest of its files. Those of the named one are edited.
func withFiles(r Request, edited string) Request {
	for i, task := range r.Tasks.Tasks {
		r.Tasks.Tasks[i].FilesDigest = canonical.Digest([]byte(task.Digest + map[bool]string{true: "edited"}[task.Name == edited]))
	}
	return r
}

// finished returns the trials of a run as they come back from the lines of hf-launch reusable.
func finished(t *testing.T, r Request, runID string) []plan.Reusable {
	t.Helper()
	r.Options.RunID = runID
	_, run, err := New(r)
	expect(t, err)
	var lines []byte
	for trial := range maps.Values(run.Reusables("docker", "0.26.0")) {
		line, _ := canonical.Marshal(trial)
		lines = append(append(lines, line...), "\r\n\n"...)
	}
	trials, err := ParseReusable("f", lines)
	expect(t, err)
	return *trials
}

func TestReportSaysWhyTrialsRun(t *testing.T) {
	old := finished(t, withFiles(request(t, "a b c", sample.Oracle), ""), "old")
	for want, r := range map[string]Request{
		"3 reused, 0 to run; 3 from old": withFiles(request(t, "a b c", sample.Oracle), ""),
		"1 reused, 4 to run; 1 from old; 2 to run because no finished trial matches: d, e; " +
			"1 to run because other files or modes of the task changed: b; 1 to run because the task changed: a": withFiles(request(t, "a' b c d e", sample.Oracle), "b"),
		"0 reused, 1 to run; 1 to run because the agent differs: a":        withFiles(request(t, "a", sample.Oracle, "matrix.agents.0.name: nop"), ""),
		"0 reused, 1 to run; 1 to run because Harbor's settings differ: a": withFiles(request(t, "a", sample.Oracle, "execution.timeout_multiplier: 2"), ""),
		"0 reused, 1 to run; 1 to run because the environment differs: a":  withFiles(request(t, "a", sample.Oracle, "execution.environment: host"), ""),
		"0 reused, 1 to run; 1 to run because Harbor's version differs: a": withFiles(request(t, "a", sample.Oracle, "execution.harbor_version: 0.26.1"), ""),
	} {
		r.Options.Reuse = old
		if got := strings.Join(planned(t, r).ReuseLines(), "; "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestReportNamesAnAgentOfUnknownCode(t *testing.T) {
	r := request(t, "a", sample.Oracle, "matrix.agents.0.import_path: 'my:Agent'")
	r.Options.Reuse = finished(t, r, "old")
	if got := planned(t, r).ReuseLines(); len(got) != 2 || !strings.Contains(got[1], "neither a source nor a revision") {
		t.Errorf("got %q", got)
	}
}

func TestApprovalCoversReuse(t *testing.T) {
	r := withFiles(request(t, "a b", sample.Oracle), "")
	old, other := finished(t, r, "old"), finished(t, r, "other")
	r.Options.Reuse = old
	approved := approve(t, planned(t, r))
	expect(t, approved.Compare(planned(t, r)))
	r.Options.Reuse = other
	expect(t, approved.Compare(planned(t, r)), "reuses other trials")
	r.Options.Reuse = nil
	expect(t, approved.Compare(planned(t, r)), "reuses 0 trials, and the approved plan 2")
	expect(t, approve(t, planned(t, r)).Compare(planned(t, withFiles(request(t, "a  b", sample.Oracle), "b"))), "source_changed", "task b has other files or modes")
}

func TestModelWarnings(t *testing.T) {
	warned := func(agent, model string, edits ...string) Request {
		return request(t, "a", sample.Oracle, append(edits, "matrix: {agents: ["+agent+"], models: ["+model+"]}")...)
	}
	const local = "{name: openai/m, base_url: 'http://127.0.0.1:8000/v1'}"
	expectWarnings(t, warned("terminus-2", local))
	expectWarnings(t, warned("codex", local, "execution.environment: host"))
	expectWarnings(t, warned("codex", local), "model_unreachable")
	expectWarnings(t, warned("terminus-2", "{name: openai/m, base_url: 'http://box', api_key_name: K}"), "K goes to box unencrypted")
	expectWarnings(t, warned("codex", "{name: openai/m, bill_to: acme}"), "not enforced: matrix.models[0].bill_to")
	expectWarnings(t, warned("kodex, unheard-of", "xai/m"), "did you mean codex?", "give import_path")
	expectWarnings(t, warned("nop", "xai/m", "execution.environment: daytona"), "add `secrets: [DAYTONA_API_KEY]`")
	expectWarnings(t, warned("nop", "xai/m", "execution.environment: {type: daytona, secrets: [DAYTONA_API_KEY]}"))
	expectWarnings(t, request(t, "count-lines sort-numbers", sample.Provider, "benchmark.task_digests", "matrix.deployments.0.limits", "execution.controller", "execution.concurrent_trials: 8"),
		"limit_not_enforced", "concurrent_trials is 8, and the trials of model small run one at a time")
	expectWarnings(t, request(t, "", sample.Package), "limit_not_enforced", "keeps billing after the run")

	r := warned("codex", "xai/m")
	r.Options.Reuse = finished(t, r, "old")
	expectWarnings(t, r, "agent_unpinned")
	r = warned("nop", "xai/m", "execution.verifier.import_path: 'my:Verifier'")
	r.Options.Reuse = finished(t, r, "old")
	expectWarnings(t, r, "my:Verifier is imported from the Job's machine")

	r = warned("terminus-2", "openai/m", "execution.budget.max_tokens: 5000")
	r.Tasks.Tasks[0].Variables = []harbor.Variable{{Name: "OPENAI_API_KEY"}, {Name: "GH_TOKEN"}, {Name: "PATH"}, {Name: "X", OracleOnly: true}}
	expectWarnings(t, r, "no Git credential", "the broker's stand-in")
	expect(t, planned(t, r).Refusal(Launching), "no Git credential", "the broker's stand-in")
	if report := string(planned(t, r).Report()); !strings.Contains(report, "OPENAI_API_KEY goes to api.openai.com, through the broker\nbudget       5,000 tokens\n") {
		t.Errorf("got\n%s", report)
	}
}

func TestWhatDependsOnTheRelease(t *testing.T) {
	pinned := func(release string, edits ...string) Request {
		r := request(t, "a", sample.Oracle, append(edits, "execution.harbor_version: "+release)...)
		r.Tasks = nil
		r.Manifest.Benchmark.TaskDigests = map[string]string{"a": canonical.Digest(nil)}
		return r
	}
	const masked = "execution.verifier.env.USE_AUTH: 'false'"
	expectWarnings(t, pinned("0.27.0"), "outside the supported range")
	expectWarnings(t, pinned("0.24.0", masked), "variable_breaks_results")
	expectWarnings(t, pinned("0.25.0", masked))
	expectWarnings(t, pinned("0.22.0", "execution.environment: hf-sandbox", "remote.job.namespace: acme", "matrix: {agents: [codex], models: [xai/m]}"), "sandbox_payer", "sandbox_shell")
	expectWarnings(t, pinned("0.26.0", "execution.environment: hf-sandbox", "remote.job.namespace: acme"))

	_, run, _ := New(request(t, "a", sample.Oracle, masked))
	stored, err := plan.Check(run.Pack(), "")
	expect(t, err)
	if got := slices.Sorted(maps.Keys(stored.Checkup("docker").Tasks)); len(got) != 3 || got[2] != "0.24.0" {
		t.Errorf("doctor would refuse %v", got)
	}
}

func TestOneLineForEachKindOfWarning(t *testing.T) {
	r := request(t, "a", sample.Oracle, "benchmark.source.path: /tasks")
	r.Tasks.Skipped = slices.Repeat([]harbor.Skipped{{Name: "b", Reason: "empty"}}, 50)
	got := Condense(planned(t, r).Warnings)
	if len(got) != 2 || got[1].Message != strings.Repeat("Harbor skips b: empty; ", 3)+"and 47 more" {
		t.Errorf("got %+v", got)
	}
}
