package planreport

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "plan", "Plan of a run", &Plan{})
	clitest.Schema(t, "tasks", "Tasks of a source", &Tasks{})
}

// request asks for a sample over a bundle of the named tasks. Only what precedes a ' is the name.
func request(t testing.TB, names, name string, edits ...string) Request {
	t.Helper()
	m, err := plan.ParseManifest("run.yaml", sample.Edit(name, edits...))
	if err != nil {
		t.Fatal(err)
	}
	summary := &bundle.Summary{ContentDigest: canonical.Digest([]byte(names)), ManifestSHA256: canonical.SHA256(nil), EntryCount: 1200, FileCount: 1, TotalBytes: 2048}
	r := Request{Manifest: m, Lock: summary.Lock(), Tasks: NewTasks(&harbor.Dataset{}, summary)}
	for word := range strings.FieldsSeq(names) {
		r.Tasks.Tasks = append(r.Tasks.Tasks, harbor.Task{Name: strings.TrimSuffix(word, "'"), Digest: canonical.Digest([]byte(word)), DockerImage: "image"})
	}
	if lock, ok := m.Lock(); ok {
		r.Lock, r.Tasks = lock, nil
	}
	return r
}

func planned(t testing.TB, r Request) *Plan {
	t.Helper()
	p, _, err := New(r)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func expect(t testing.TB, err error, want ...string) {
	t.Helper()
	if err := sample.Expect(err, want...); err != nil {
		t.Error(err)
	}
}

func expectWarnings(t *testing.T, r Request, want ...string) {
	t.Helper()
	var got []string
	for _, w := range planned(t, r).Warnings {
		got = append(got, sample.Faults(w.Fault())...)
	}
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("got warnings\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func approve(t testing.TB, p *Plan) *Approved {
	t.Helper()
	approved, err := ParseApproved("plan.json", bytes.Join(p.Line(), nil))
	if err != nil {
		t.Fatal(err)
	}
	return approved
}

func TestLineIsCanonical(t *testing.T) {
	p := planned(t, request(t, `é "run_lock":null`, sample.Oracle))
	want, _ := canonical.MarshalLine(p)
	if got := bytes.Join(p.Line(), nil); !bytes.Equal(got, want) {
		t.Errorf("got  %swant %s", got, want)
	}
	expect(t, clitest.Conforms("plan", want))
}

func TestReport(t *testing.T) {
	provider := request(t, "a b c d e sort-f", sample.Provider, "benchmark.task_digests", "execution.attempts: 1", "publishing")
	provider.Stored, provider.Target = true, "hf"
	endpoint := request(t, "", sample.Endpoint)
	endpoint.Options.LoadOnly = true
	for want, r := range map[string]Request{`
source       directory, as bundle ` + provider.Lock.Source.ContentDigest + `
             1,200 entries, 1 file, 2.0 KiB
             the stored bundle was inspected
tasks        6: a, b, c, d, e and 1 more
trials       6 = 1 cell × 6 tasks × 1 attempt
cells        small/hosted/hermes (no broker: the agent holds the model key)
jobs         1 for 1 wave of 1 shard, planned to take 57m30s
environment  hf-sandbox
secrets      HF_TOKEN goes to router.huggingface.co, and agent hermes gets the real key
             HF_TOKEN is given to Harbor, for the environment hf-sandbox
             OPENAI_API_KEY goes to api.openai.com, and the verifier gets the real key
not used     matrix.deployments[0].limits.{max_spend_usd,estimated_wave_cost_usd}: spending is metered only`: provider, `
source       git Acme/public-tasks@55d8727a05eb80b0788af57a5317f3e0a1f4aa55, folder suites/shell
tasks        3: count-lines, count-words, sort-numbers
             their digests are the manifest's, and were not checked against the source
trials       18 = 3 cells × 3 tasks × 2 attempts
cells        small/h200/openclaw (no broker: the agent holds the model key)
             small/h200/terminus (through the broker)
             small/l40s/openclaw (no broker: the agent holds the model key)
jobs         3 for 3 waves of 6 shards
environment  docker
secrets      none
not used     matrix.deployments[0].{hardware,region,engine}: the endpoint is used as it is
             matrix.deployments[1].{hardware,region,engine}: the endpoint is used as it is
`: endpoint} {
		p := planned(t, r)
		if got := string(p.Report()); !strings.Contains(got, p.PlanDigest+want) || strings.Contains(got, "load only") != p.LoadOnly || p.Broker != p.LoadOnly {
			t.Errorf("got\n%s\nwant%s", got, want)
		}
	}
}

func TestReportsAreBoundedAndPlain(t *testing.T) {
	var agents []string
	for i := range maxWarnings + 2 {
		agents = append(agents, fmt.Sprintf("{id: a%02d, name: nop}", i))
	}
	r := request(t, "a\x1b", sample.Oracle, "matrix.agents: ["+strings.Join(agents, ",")+"]")
	r.Tasks.Tasks[0].Variables, r.Tasks.Tasks[0].Warnings = []harbor.Variable{{Name: "X"}}, []string{"odd"}
	r.Tasks.Skipped = []harbor.Skipped{{Name: "b", Reason: "empty"}}
	got := strings.Join(strings.Fields(string(planned(t, r).Report())+string(r.Tasks.Report())), " ")
	for _, want := range []string{
		"no stored bundle was inspected", `tasks 1: "a\x1b"`, "a19 (no inference) and 2 more jobs",
		`"a\x1b" ` + r.Tasks.Tasks[0].Digest + " reads ${X} from Harbor's environment odd b skipped: empty",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the reports lack %q: %s", want, got)
		}
	}
}

func TestFactsMustBeOfTheLockedBundle(t *testing.T) {
	r, other := request(t, "a", sample.Oracle), request(t, "b", sample.Oracle)
	r.Lock.Source.ManifestSHA256 = canonical.SHA256([]byte("another encoding"))
	planned(t, r)

	r.Tasks = other.Tasks
	_, _, err := New(r)
	expect(t, err, "lock_mismatch: the tasks were read from bundle")
	r.Summary = other.Tasks.Bundle
	_, _, err = New(r)
	expect(t, err, "lock_mismatch: the bundle summary")

	other.Summary, other.Tasks.Bundle = other.Tasks.Bundle, nil
	if p := planned(t, other); *p.EntryCount != 1200 || *p.TotalBytes != 2048 {
		t.Errorf("the summary's sizes are missing: %+v", p)
	}
	git := request(t, "", sample.Endpoint)
	git.Stored = true
	_, _, err = New(git)
	expect(t, err, "usage")
}

func TestMissingTasksAreExplained(t *testing.T) {
	skipped := []harbor.Skipped{{Name: "b", Reason: "it has no task.toml"}}
	for _, c := range []struct {
		dataset harbor.Dataset
		want    []string
	}{
		{harbor.Dataset{}, []string{"no_tasks: benchmark.source has no tasks: it holds no directory"}},
		{harbor.Dataset{RootIsTask: true, Skipped: skipped}, []string{"its root is itself a task, and Harbor wants the parent"}},
		{harbor.Dataset{Nested: []string{"b"}, Skipped: skipped}, []string{"they lie one level down, in b"}},
		{harbor.Dataset{Skipped: skipped}, []string{"would skip every directory", "task_skipped: Harbor skips b: it has no task.toml"}},
		{harbor.Dataset{Skipped: skipped, Tasks: []harbor.Task{{Name: "a", Digest: canonical.Digest(nil)}}}, []string{"selector_unmatched", "Harbor skips b"}},
	} {
		r := request(t, "", sample.Oracle, "benchmark.task_names: [b]")
		r.Tasks.Dataset = c.dataset
		_, _, err := New(r)
		expect(t, err, c.want...)
	}
}

func TestWarnings(t *testing.T) {
	expectWarnings(t, request(t, "a", sample.Oracle))
	expectWarnings(t, request(t, "a", sample.Oracle, "benchmark.source.path: /tasks"), "absolute_path")
	expectWarnings(t, request(t, "a b", sample.Oracle, "benchmark.task_digests.a: "+canonical.Digest([]byte("a"))), "task_names matches them: b;")
	expectWarnings(t, request(t, "", sample.Package, "matrix.deployments.0.endpoint"), "limit_not_enforced: these limits are not enforced: artifacts.trial_evidence;", "not_launchable")

	expectWarnings(t, request(t, "count-lines sort-numbers", sample.Provider, "benchmark.task_digests", "matrix.deployments.0.parameters: {a: 1e-3, b: 1.0e-3, c: '1', d: v1}"),
		"parameter a of deployment hosted is a string", "parameter c of", "limit_not_enforced")

	r := request(t, "a b c", sample.Oracle, "benchmark.exclude_task_names: [c]", "execution.environment: hf-sandbox")
	for i := range 2 {
		task := &r.Tasks.Tasks[i+1]
		task.Needs, task.Warnings = []catalog.Need{catalog.NeedDockerfile}, []string{"it has a .harborignore"}
		task.Variables = []harbor.Variable{{Name: "HF_TOKEN"}, {Name: "LEVEL", HasDefault: true}, {Name: "MODE"}}
	}
	expectWarnings(t, r, "task_digest_uncertain: task b: it has a .harborignore", "task_without_image: task b has no prebuilt image",
		"task_reads_variable: ${MODE} is read from Harbor's environment by b; add `env: {MODE: VALUE}` under execution",
		"${HF_TOKEN} is read from Harbor's environment by b; that may hand a secret", "${LEVEL:-…} is read")

	r = request(t, "a", sample.Oracle)
	r.Tasks.Tasks[0].DockerImage = ""
	r.Tasks.Skipped = make([]harbor.Skipped, maxWarnings)
	all := slices.Repeat([]string{"Harbor skips"}, maxWarnings)
	expectWarnings(t, r, all...)
	r.Tasks.Skipped = make([]harbor.Skipped, maxWarnings+1)
	expectWarnings(t, r, append(all, "task_skipped: and 1 more")...)
}

func TestCompareNamesWhatChanged(t *testing.T) {
	approved := approve(t, planned(t, request(t, "a b c", sample.Oracle)))
	recoded, rerun := request(t, "a b c", sample.Oracle), request(t, "a b c", sample.Oracle, "benchmark.source.path: moved")
	recoded.Lock.Source.ManifestSHA256 = canonical.SHA256([]byte("x"))
	rerun.Options, rerun.Target = plan.Options{Rerun: "again", LoadOnly: true}, "hf"
	for _, c := range []struct {
		r    Request
		want []string
	}{
		{rerun, nil},
		{recoded, []string{"source_changed: the bundle has the approved content in another encoding"}},
		{request(t, "a b  c", sample.Oracle), []string{"source_changed: the source is now bundle"}},
		{request(t, "a' c d", sample.Oracle), []string{"source_changed", "task_changed: task a has changed", "task b was removed", "task d was added; undo the change"}},
		{request(t, "a b c", sample.Oracle, "execution.attempts: 2"), []string{"the manifest's execution has changed", "the run has 6 trials, and 3 were approved"}},
		{request(t, "a b c", sample.Oracle, "matrix.agents.0.name: nop"), []string{"cell oracle has changed"}},
		{request(t, "a b c", sample.Oracle, "matrix.agents.0.id: x"), []string{"cell oracle was removed", "cell x was added"}},
	} {
		expect(t, approved.Compare(planned(t, c.r)), c.want...)
	}
	approved.PlanDigest = canonical.Digest(nil)
	expect(t, approved.Compare(planned(t, rerun)), "the plan digest is")
	approved.SourceLock = source.Lock{}
	expect(t, approved.Compare(planned(t, rerun)), "source_changed")
}

func TestApprovedPlanNamesTheRun(t *testing.T) {
	for _, c := range []struct{ approved, asked, want plan.Options }{
		{approved: plan.Options{Rerun: "a"}, want: plan.Options{Rerun: "a"}},
		{approved: plan.Options{RunID: "a"}, want: plan.Options{RunID: "a"}},
		{plan.Options{RunID: "a"}, plan.Options{LoadOnly: true}, plan.Options{LoadOnly: true}},
		{plan.Options{RunID: "a"}, plan.Options{Rerun: "b"}, plan.Options{Rerun: "b"}},
		{plan.Options{Rerun: "a"}, plan.Options{RunID: "b"}, plan.Options{RunID: "b"}},
		{},
	} {
		r := request(t, "a", sample.Oracle)
		r.Options = c.approved
		if approve(t, planned(t, r)).Name(&c.asked); fmt.Sprint(c.asked) != fmt.Sprint(c.want) {
			t.Errorf("after %+v got %+v, want %+v", c.approved, c.asked, c.want)
		}
	}
}

func TestOtherDocumentsAreRefused(t *testing.T) {
	for _, text := range []string{"", "null", "{}", "[", `{"schema_version":"hfpipe/plan/v1"}`} {
		_, err := ParseApproved("f", []byte(text))
		expect(t, err, "plan_invalid")
		_, err = ParseTasks("f", []byte(text))
		expect(t, err, "tasks_invalid")
	}
}

// FuzzDocuments plans from any list of tasks. A plan must answer itself, and only a file with its digest may approve it.
func FuzzDocuments(f *testing.F) {
	r := request(f, "a b", sample.Oracle)
	tasks, _ := canonical.Marshal(r.Tasks)
	f.Add(tasks, bytes.Join(planned(f, r).Line(), nil))
	f.Fuzz(func(t *testing.T, tasks, approvedText []byte) {
		r, err := r, error(nil)
		if r.Tasks, err = ParseTasks("f", tasks); err != nil {
			return
		}
		p, _, err := New(r)
		if err != nil {
			return
		}
		expect(t, approve(t, p).Compare(p))
		if approved, err := ParseApproved("f", approvedText); err == nil && approved.Compare(p) == nil && approved.PlanDigest != p.PlanDigest {
			t.Errorf("a plan with the digest %s approves %s", approved.PlanDigest, p.PlanDigest)
		}
	})
}
