package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func digestOf(text string) string { return canonical.Digest([]byte(text)) }

func bundleOf(content string) source.Lock {
	return source.NewLock(source.Source{Type: source.Bundle, ContentDigest: digestOf(content), ManifestSHA256: canonical.SHA256(nil)})
}

// setup is a run of a custom agent and a model on the tasks a, which is judged, and b.
type setup struct {
	edits   []string
	options Options
	source  source.Lock
}

func newSetup(edits ...string) *setup {
	s := &setup{source: bundleOf("tasks"), options: Options{AgentLocks: map[string]source.Lock{"mine": bundleOf("code")}}, edits: append([]string{
		"matrix: {models: [{name: openai/m}], agents: [{id: mine, import_path: 'my:Agent', source: agent}]}",
		"benchmark.judge: {api_url: 'https://router.huggingface.co/v1/chat/completions', model: j, task_names: [a]}",
	}, edits...)}
	for _, name := range []string{"a", "b"} {
		s.options.Tasks = append(s.options.Tasks, Task{Name: name, Digest: digestOf(name), FilesDigest: digestOf("files of " + name)})
	}
	return s
}

// plan also demands that the run survives its input package.
func (s *setup) plan(t *testing.T, offered ...Reusable) *Run {
	t.Helper()
	s.options.Reuse = offered
	run, err := New(parse(t, sample.Oracle, s.edits...), s.source, s.options)
	if err != nil {
		t.Fatal(err)
	}
	again, err := Check(run.Pack(), "")
	if err != nil {
		t.Fatal(err)
	}
	return again
}

func offer(run *Run, harborVersion string) []Reusable {
	return slices.SortedFunc(maps.Values(run.Reusables("docker", harborVersion)), func(a, b Reusable) int {
		return strings.Compare(fmt.Sprint(a.Key.TaskName, a.Key.Attempt), fmt.Sprint(b.Key.TaskName, b.Key.Attempt))
	})
}

// toRun lists the trials that are not carried, as task and attempt.
func toRun(run *Run) string {
	var names []string
	for _, trial := range run.trialsOf("") {
		if !run.carriedIDs()[trial.ID] {
			names = append(names, fmt.Sprint(trial.TaskName, trial.Attempt))
		}
	}
	return strings.Join(names, " ")
}

func TestEachPartOfTheKeyRunsAgain(t *testing.T) {
	offered := offer(newSetup().plan(t), "0.26.0")
	const both = "a1 b1"
	for edit, want := range map[string]string{
		"matrix.agents.0.import_path: 'my:Other'": both, "matrix.agents.0.parameters.depth: 2": both, "matrix.agents.0.revision: '2'": both,
		"matrix.agents.0.env.A: b": both, "matrix.agents.0.secrets: [A]": both, "matrix.agents.0.skills: [s]": both,
		"matrix.agents.0.override_timeout_sec: 5": both, "matrix.agents.0.mcp_servers: [{name: a, url: b}]": both,
		"matrix.models.0.name: openai/n": both, "matrix.models.0.base_url: 'http://a'": both, "matrix.models.0.api_format: openai_responses": both,
		"matrix.models.0.timeout_seconds: 5": both, "matrix.models.0.max_response_bytes: 5": both, "matrix.models.0.limits.max_attempts: 2": both,
		"matrix.models.0.limits.min_request_interval_seconds: 2": both,
		"execution.timeout_multiplier: 2":                        both, "execution.extra_instructions: [x]": both, "execution.env.A: b": both, "execution.secrets: [A]": both,
		"execution.verifier.env.A: b": both, "execution.verifier.override_timeout_sec: 5": both,
		"execution.environment: host": both, "execution.environment: {type: docker, override_gpus: 0}": both, "execution.environment: {type: docker, env: {A: b}}": both,
		"execution.harbor_version: 0.25.0": both,
		"benchmark.judge.model: k":         "a1", "benchmark.judge.task_names: ['*']": "b1", "benchmark.judge": "a1",
		"execution.attempts: 2": "a2 b2",

		"metadata.name: other": "", "benchmark.source.path: moved": "", "benchmark.dataset: other": "", "benchmark.task_names: [a]": "",
		"matrix.agents.0.source: moved": "", "matrix.models.0.id: other": "", "matrix.models.0.prices: {input: 1, output: 2}": "",
		"matrix.models.0.api_key_name: OTHER": "", "matrix.models.0.bill_to: acme": "", "matrix.models.0.limits.max_concurrent_requests: 3": "",
		"matrix.models.0.timeout_seconds: 1800": "", "execution.concurrent_trials: 9": "", "execution.max_trials_per_shard: 1": "",
		"execution.budget.max_tokens: 5": "", "execution.metrics: [max]": "", "execution.environment: docker": "", "execution.harbor_version: 0.26.0": "",
	} {
		equal(t, edit, toRun(newSetup(edit).plan(t, offered...)), want)
	}
	for name, c := range map[string]struct {
		change func(*setup)
		want   string
	}{
		"task":        {func(s *setup) { s.options.Tasks[1].Digest = digestOf("edited") }, "b1"},
		"other files": {func(s *setup) { s.options.Tasks[0].FilesDigest = digestOf("edited") }, "a1"},
		"task's name": {func(s *setup) { s.options.Tasks[1].Name = "c" }, "c1"},
		"agent code":  {func(s *setup) { s.options.AgentLocks["mine"] = bundleOf("edited") }, both},
		"hf-sandbox":  {func(s *setup) { s.options.Target = "hf" }, both},
		"machine":     {func(s *setup) { s.options.Target, s.options.Jobs = "slurm", 2 }, ""},
		"added task":  {func(s *setup) { s.options.Tasks = append(s.options.Tasks, Task{Name: "c", Digest: digestOf("c")}) }, "c1"},
	} {
		s := newSetup()
		s.source = bundleOf("edited tasks")
		c.change(s)
		equal(t, name, toRun(s.plan(t, offered...)), c.want)
	}
}

func TestKeyDigestCoversEveryField(t *testing.T) {
	seen := map[string]bool{}
	for _, key := range []TrialKey{
		{}, {TaskName: "x"}, {Attempt: 1}, {Task: "x"}, {Files: "x"}, {Agent: "x"}, {Model: "x"}, {Settings: "x"}, {Judge: "x"}, {Environment: "x"}, {HarborVersion: "x"},
	} {
		seen[key.Digest()] = true
	}
	equal(t, "digests", len(seen), 11)
}

func TestKeyOfADeployment(t *testing.T) {
	offered := offer(planned(t, Options{}, sample.Provider), "0.26.0")
	for edit, reused := range map[string]bool{
		"matrix.deployments.0.id: other": true, "matrix.deployments.0.limits.max_concurrent_requests: 3": true, "remote.job.flavor: large": true,
		"matrix.deployments.0.routing.provider: other": false, "matrix.deployments.0.parameters.top_p: 0.5": false,
		"matrix.deployments.0.timeout_seconds: 60": false, "artifacts.trial_evidence": false,
		"remote.harbor.source.revision: '" + strings.Repeat("1", 40) + "'": false,
	} {
		equal(t, edit, toRun(planned(t, Options{Reuse: offered}, sample.Provider, edit)) == "", reused)
	}
}

func TestRunWithoutFileDigestsServesOnlyTheSameSource(t *testing.T) {
	old := newSetup()
	old.options.Tasks[0].FilesDigest = "not a digest"
	offered, edited := offer(old.plan(t), "0.26.0"), newSetup()
	equal(t, "same source", toRun(newSetup().plan(t, offered...)), "")
	edited.source = bundleOf("edited tasks")
	equal(t, "other source", toRun(edited.plan(t, offered...)), "a1")

	fromPackage := offer(planned(t, Options{}, sample.Package), "0.26.0")
	equal(t, "later package", toRun(planned(t, Options{Reuse: fromPackage}, sample.Package, "benchmark.dataset_digest: '"+digestOf("later")+"'")), "")
}

func TestAgentOfUnknownCodeRunsAgain(t *testing.T) {
	for edit, want := range map[string]string{"metadata.name: same": "a1 b1", "matrix.agents.0.revision: '1'": ""} {
		s := newSetup("matrix.agents.0.source", "matrix.agents.1: oracle", edit)
		s.options.AgentLocks = nil
		equal(t, edit, toRun(s.plan(t, offer(s.plan(t), "0.26.0")...)), want)
	}
}

func TestReusePinsHarbor(t *testing.T) {
	old := newSetup().plan(t)
	one, two, other := offer(old, "0.22.0")[:1], offer(old, "0.25.0"), offer(old, "0.24.0")
	run := newSetup().plan(t, slices.Concat(offer(old, ""), one, two, other)...)
	equal(t, "the release that spares most, and the first of those", run.HarborVersion()+toRun(run), "0.25.0")
	equal(t, "request", jobsOf(t, run, "")[0].HarborVersion, "0.25.0")
	equal(t, "checkup", string(run.Checkup("docker").HarborVersion), "0.25.0")
	equal(t, "pinned", toRun(newSetup("execution.harbor_version: 0.22.0").plan(t, slices.Concat(two, one)...)), "b1")

	plain := newSetup("execution.env.A: b")
	equal(t, "nothing to reuse", plain.plan(t, two...).Lock, plain.plan(t).Lock)
	equal(t, "unpinned", old.HarborVersion(), "")
}

func TestLockRecordsWhatIsCarried(t *testing.T) {
	first, second := newSetup().plan(t), newSetup("metadata.name: second").plan(t)
	a, b := offer(first, "0.26.0")[0], offer(second, "0.26.0")
	run := newSetup("execution.max_trials_per_shard: 1").plan(t, a, b[0], b[1])
	trials := run.trialsOf("")
	equal(t, "carried", run.Carried(""), []Carried{
		{trials[0].ID, 0, 0, first.Lock.RunID, first.trialsOf("")[0].ID, a.Key.Digest()},
		{trials[1].ID, 0, 1, second.Lock.RunID, second.trialsOf("")[1].ID, b[1].Key.Digest()},
	})
	digests := map[string]bool{}
	for _, offered := range [][]Reusable{nil, {a}, b[:1], b[1:], b, offer(second, "0.25.0")} {
		digests[newSetup().plan(t, offered...).Lock.PlanDigest] = true
	}
	equal(t, "plan digests", len(digests), 6)

	_, err := newSetup("remote.job.namespace: a", "artifacts.bucket: a/b").plan(t, b...).Jobs("hf")
	expect(t, err, "reuse_mismatch")
	for _, bad := range []Reusable{{RunID: "../x", TrialID: "t"}, {RunID: "r"}} {
		_, err = New(parse(t, sample.Package), lockOf(parse(t, sample.Package)), Options{Reuse: []Reusable{a, bad}})
		expect(t, err, "reuse_invalid: reusable trial 2")
	}
	_, err = New(parse(t, sample.Package), lockOf(parse(t, sample.Package)), Options{Target: "moon"})
	expect(t, err, "usage")
}

func TestOneTrialServesOneOfTwinCells(t *testing.T) {
	twins := newSetup("matrix.models.1: {id: twin, name: openai/m}")
	equal(t, "to run", toRun(twins.plan(t, offer(newSetup().plan(t), "0.26.0")...)), "a1 b1")
	equal(t, "to run", toRun(twins.plan(t, offer(twins.plan(t), "0.26.0")...)), "")
}

func TestCheckRefusesACarriedTrialWhoseKeyDiffers(t *testing.T) {
	s := newSetup("execution.harbor_version: 0.26.0")
	offered := offer(s.plan(t), "0.26.0")
	for name, forge := range map[string]func(*Reuse){
		"key":         func(u *Reuse) { u.Carried[1].Key = digestOf("other") },
		"place":       func(u *Reuse) { u.Carried[1].Place = 7 },
		"environment": func(u *Reuse) { u.Environment = "hf-sandbox" },
		"release": func(u *Reuse) {
			u.HarborVersion = "0.25.0"
			for i, trial := range offer(s.plan(t), "0.25.0") {
				u.Carried[i].Key = trial.Key.Digest()
			}
		},
	} {
		run := s.plan(t, offered...)
		forge(run.Lock.Reuse)
		forged, err := newRun(run.Manifest, s.source, s.options, run.Lock)
		expect(t, err)
		equal(t, name+" is carried", forged.Lock.ReusedCount() == 2, false)
		_, err = Check(run.Pack(), "")
		expect(t, err, "input_not_reproducible")
	}
}

func TestReuseLowersTheTimeThatBoundsTheBill(t *testing.T) {
	waves := []string{"execution: {max_trials_per_shard: 1, max_shards_per_wave: 1, timeout_seconds: 100}"}
	remote := append([]string{"remote.job: {namespace: a, timeout_seconds: 4950}"}, waves...)
	offered := offer(newSetup().plan(t), "0.26.0")
	for reused, want := range []string{"0 200 4950", "1 100 4900", "2 100 4800"} {
		local, hub := jobsOf(t, newSetup(waves...).plan(t, offered[:reused]...), "")[0], jobsOf(t, newSetup(remote...).plan(t, offered[:reused]...), "")[0]
		equal(t, "reused, and seconds", fmt.Sprint(local.ReusedCount, local.TimeoutSeconds, hub.TimeoutSeconds), want)
	}
	more := newSetup(append(remote, "execution.attempts: 2")...).plan(t, offered[0])
	equal(t, "never more than the manifest's", jobsOf(t, more, "")[0].TimeoutSeconds, 4950)

	whole := planned(t, Options{}, sample.Provider)
	all, reserve := offer(whole, "0.26.0"), whole.Manifest.Execution.Controller.ControllerReserveSeconds
	part := planned(t, Options{Reuse: all[1:]}, sample.Provider).Lock.PlannedSeconds
	equal(t, "planned seconds", reserve < part && part < whole.Lock.PlannedSeconds, true)
	equal(t, "planned seconds", planned(t, Options{Reuse: all}, sample.Provider).Lock.PlannedSeconds, reserve)
}

func TestAgentCodeTravelsAndIsItsIdentity(t *testing.T) {
	s := newSetup("matrix.agents.1: {id: also, name: nop, source: b, skills: [s]}", "matrix.agents.2: oracle", "remote.job.namespace: acme", "artifacts.bucket: a/b")
	s.options.AgentLocks["also"] = bundleOf("skills")
	run := s.plan(t)
	job := jobsOf(t, run, "hf")[0]
	equal(t, "bundles", job.Bundles(), []source.Lock{s.source, bundleOf("skills"), bundleOf("code")})
	equal(t, "volume", job.Volumes[3], Volume{"agent-2", "/agent-2", true, "HFPIPE_AGENT_2", "benchmark-bundles/sha256/" + hexOf(digestOf("code")), "acme/jobs-artifacts"})
	equal(t, "variable", job.Environment["HFPIPE_AGENT_1"], "/agent-1")
	equal(t, "code", []string{run.cells[0].AgentCode, run.cells[1].AgentCode, run.cells[2].AgentCode}, []string{digestOf("skills"), digestOf("code"), ""})
	equal(t, "bundles of a package", len(jobsOf(t, planned(t, Options{}, sample.Package), "")[0].Bundles()), 0)

	was, edited := newSetup().plan(t).Lock.PlanDigest, newSetup()
	edited.options.AgentLocks["mine"] = bundleOf("edited")
	equal(t, "moved", newSetup("matrix.agents.0.source: moved").plan(t).Lock.PlanDigest, was)
	equal(t, "edited", edited.plan(t).Lock.PlanDigest == was, false)

	git := lockOf(parse(t, sample.Endpoint))
	for want, locks := range map[string]map[string]source.Lock{
		"needs the lock":   nil,
		"the lock of its":  {"mine": git},
		"lock of its bund": {"mine": source.NewLock(source.Source{Type: source.Bundle})},
		"agent yours":      {"mine": s.source, "yours": s.source},
	} {
		_, err := New(parse(t, sample.Oracle, edited.edits...), s.source, Options{Tasks: s.options.Tasks, AgentLocks: locks})
		expect(t, err, want)
	}
}
