package plan

import (
	"fmt"
	"go/build"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func TestImportsDoNoIO(t *testing.T) {
	const module = "github.com/hfpipe/hfpipe/"
	pure := strings.Fields(`bytes cmp crypto/sha256 encoding/base64 encoding/binary hash/crc32 net/url time golang.org/x/text/unicode/norm encoding/hex encoding/json errors fmt io iter maps math math/big path reflect
		regexp slices strconv strings sync unicode unicode/utf16 unicode/utf8
		github.com/agnivade/levenshtein github.com/bmatcuk/doublestar/v4 github.com/shopspring/decimal go.yaml.in/yaml/v3
		golang.org/x/text/encoding/unicode golang.org/x/text/transform`)
	seen := []string{"pkg/plan"}
	for i := 0; i < len(seen); i++ {
		pkg, err := build.ImportDir("../../"+seen[i], 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range pkg.Imports {
			if own, ok := strings.CutPrefix(path, module); ok && !slices.Contains(seen, own) {
				seen = append(seen, own)
			} else if !ok && !slices.Contains(pure, path) {
				t.Errorf("%s imports %s, which is not known to be free of I/O, clocks and randomness", seen[i], path)
			}
		}
	}
	if !slices.Contains(seen, "internal/text/strictyaml") {
		t.Errorf("the walk saw only %v", seen)
	}
}

func TestSameRequestKeepsTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		sample       string
		edits        []string
		sameManifest bool
	}{
		"moved directory":   {sample: sample.Provider, edits: []string{"benchmark.source.path: /elsewhere/tasks"}},
		"bundling options":  {sample: sample.Provider, edits: []string{"benchmark.source.exclude: ['*.pyc']", "benchmark.source.follow_links: yes"}},
		"other selectors":   {sample: sample.Endpoint, edits: []string{"benchmark.task_names: ['*']"}},
		"dropped tag":       {sample: sample.Package, edits: []string{"benchmark.dataset: acme/shell-tasks@2.0"}},
		"spelt-out default": {sample: sample.Provider, edits: []string{"matrix.deployments.0.api: chat-completions", "execution.attempts: '2'"}, sameManifest: true},
		"short repository":  {sample: sample.Endpoint, edits: []string{"benchmark.source.repository: Acme/public-tasks"}, sameManifest: true},
		"stored bundle": {sample: sample.Provider, edits: []string{fmt.Sprintf("benchmark.source: {type: bundle, content_digest: '%s', manifest_sha256: %s}",
			bundleLock.Source.ContentDigest, bundleLock.Source.ManifestSHA256)}},
		"reordered agents": {sample: sample.Endpoint, edits: []string{
			"matrix.agents.2: {id: openclaw, name: openclaw, revision: '2026.7.2', revision_kind: package, parameters: {thinking: 'off'}}", "matrix.agents.0",
		}},
	} {
		was, now := planned(t, Options{}, c.sample).Lock, planned(t, Options{}, c.sample, c.edits...).Lock
		equal(t, name+": same manifest digest", was.ManifestDigest == now.ManifestDigest, c.sameManifest)
		now.ManifestDigest = was.ManifestDigest
		equal(t, name, now, was)
	}
}

func TestEverySettingEntersThePlanDigest(t *testing.T) {
	seen := map[string]string{planned(t, Options{}, sample.Provider).Lock.PlanDigest: "nothing"}
	for _, edit := range []string{
		"metadata.labels.team: other", "benchmark.dataset: other", "benchmark.judge.model: other", "benchmark.judge.task_names: ['*']",
		"benchmark.task_digests.count-lines: " + canonical.Digest(nil), "benchmark.exclude_task_names: [count-lines]",
		"matrix.agents.0.parameters.x: 1", "matrix.agents.0.parameters.x: 1.0", "matrix.models.0.weights.format: gguf",
		"matrix.deployments.0.api: responses", "execution.attempts: 1", "execution.timeout_seconds: 3601", "execution.environment: docker",
		"artifacts.bucket: acme/other", "publishing.role: diagnostic", "remote.job.flavor: cpu-upgrade",
	} {
		lock := planned(t, Options{}, sample.Provider, edit).Lock
		if twin, ok := seen[lock.PlanDigest]; ok {
			t.Errorf("%q has the plan digest of %q", edit, twin)
		}
		seen[lock.PlanDigest] = edit
		equal(t, edit, lock.RunID, "provider-directory-"+lock.PlanDigest[7:23])
	}
}

func identities(l *RunLock) []string {
	all := []string{l.RunID, l.PlanDigest}
	for _, e := range l.Executions {
		all = append(all, e.ID, e.CellDigest)
		for _, shard := range e.Shards {
			all = append(all, shard.ID, shard.Digest)
			for _, trial := range shard.Trials {
				all = append(all, trial.ID, trial.Digest)
			}
		}
	}
	for _, wave := range l.Waves {
		all = append(all, wave.ID)
	}
	return all
}

func TestSourceLockIsInEveryIdentity(t *testing.T) {
	other := bundleLock
	other.Source.ManifestSHA256 = canonical.SHA256(nil)
	run, err := New(parse(t, sample.Provider), other, Options{})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "dataset digest", run.Lock.DatasetDigest, other.Source.ContentDigest)
	was := identities(planned(t, Options{}, sample.Provider).Lock)
	for _, id := range identities(run.Lock) {
		if slices.Contains(was, id) {
			t.Errorf("%s does not depend on the source lock", id)
		}
	}
}

// Stored runs are checked by planning them again, so these may never change under this schema version.
func TestRunLocksAreFrozen(t *testing.T) {
	for name, want := range map[string]string{
		sample.Provider: "sha256:cec97b58eafe5c1187e2c31681cffed767080f339c8c8a1b7be6a054ad8e5611",
		sample.Endpoint: "sha256:0b92cba10a306da46737c51e926c6ce031b50a2d5395ab7e48f6b22cf119f023",
		sample.Package:  "sha256:b5ebccf639fbfe64ce487dbceb899a2eeba1e1413e0ab1113ba789ce55ee5d06",
	} {
		equal(t, name, canonical.Digest(planned(t, Options{Rerun: "again"}, name).Lock.Bytes()), want)
	}
}

func TestRunIDs(t *testing.T) {
	plain := planned(t, Options{}, sample.Package).Lock
	ids := map[string]bool{plain.RunID: true}
	for _, options := range []Options{{Rerun: "a"}, {Rerun: "b"}, {LoadOnly: true}, {Rerun: "a", LoadOnly: true}, {RunID: "My.run_1"}} {
		lock := planned(t, options, sample.Package).Lock
		equal(t, "plan digest", lock.PlanDigest, plain.PlanDigest)
		equal(t, "again", planned(t, options, sample.Package).Lock, lock)
		equal(t, "prefix", lock.ArtifactPrefix, "runs/"+lock.RunID)
		equal(t, "load suffix", strings.HasSuffix(lock.RunID, "-load"), options.LoadOnly)
		if ids[lock.RunID] || lock.Executions[0].Shards[0].Trials[0].ID == plain.Executions[0].Shards[0].Trials[0].ID {
			t.Errorf("%+v gives no new ids", options)
		}
		ids[lock.RunID] = true
	}
	if longest := planned(t, Options{LoadOnly: true}, sample.Package, "metadata.name: "+strings.Repeat("a", 63)); !manifest.IsRunID(longest.Lock.RunID) {
		t.Errorf("%s is no run id", longest.Lock.RunID)
	}
	planned(t, Options{RunID: strings.Repeat("a", 100)}, sample.Package)
	m := parse(t, sample.Package)
	for _, options := range []Options{{RunID: strings.Repeat("a", 101)}, {RunID: "../x"}, {Rerun: "a b"}, {Rerun: "a", RunID: "b"}} {
		_, err := New(m, lockOf(m), options)
		equal(t, fmt.Sprint(options), fault.CodeOf(err), "usage")
	}
}

func TestLockMustAnswerTheManifest(t *testing.T) {
	git, pkg := lockOf(parse(t, sample.Endpoint)), lockOf(parse(t, sample.Package))
	moved, retagged := git, pkg
	moved.Source.Path, retagged.Source.Reference = "other", "a/b@"+canonical.Digest(nil)
	bundled := fmt.Sprintf("benchmark.source: {type: bundle, content_digest: '%s', manifest_sha256: %s}", bundleLock.Source.ContentDigest, canonical.SHA256(nil))
	for _, c := range []struct {
		m    *Manifest
		lock source.Lock
		want string
	}{
		{parse(t, sample.Provider), git, "lock_mismatch: benchmark.source asks for directory, and the source lock pins git"},
		{parse(t, sample.Endpoint), bundleLock, "asks for git, and the source lock pins bundle"},
		{parse(t, sample.Endpoint), moved, "aa55:suites/shell, and the source lock pins Acme/public-tasks@55d8727a05eb80b0788af57a5317f3e0a1f4aa55:other"},
		{parse(t, sample.Package), retagged, "benchmark.dataset asks for " + pkg.Source.Reference + ", and the source lock pins a/b@"},
		{parse(t, sample.Provider, bundled), bundleLock, "with manifest " + bundleLock.Source.ManifestSHA256},
		{parse(t, sample.Provider), source.NewLock(source.Source{Type: source.Bundle}), "source_invalid"},
	} {
		_, err := New(c.m, c.lock, Options{})
		expect(t, err, c.want)
	}
}

func TestGivenTasks(t *testing.T) {
	m := parse(t, sample.Oracle)
	for want, options := range map[string]Options{
		"no_tasks: benchmark.task_digests is empty": {},
		"no_tasks: the source has no tasks":         {Tasks: []Task{}},
		`task "a" is listed twice`:                  tasksNamed("a", "a"),
		`task "" is`:                                tasksNamed(""),
		`task "\xff" is`:                            tasksNamed("\xff"),
		`task "b" is`:                               {Tasks: []Task{{Name: "b", Digest: `"`}}},
		"is over 255 bytes":                         tasksNamed(strings.Repeat("a", 256)),
	} {
		_, err := New(m, bundleLock, options)
		expect(t, err, want)
	}
	planned(t, tasksNamed(strings.Repeat("a", 255)), sample.Oracle)

	pinned := planned(t, Options{}, sample.Provider).Lock
	computed := planned(t, Options{Tasks: pinned.Tasks}, sample.Provider, "benchmark.task_digests").Lock
	equal(t, "plan digest with computed digests", computed.PlanDigest, pinned.PlanDigest)
}

func TestTrialLimit(t *testing.T) {
	sized := func(attempts int) error {
		m := parse(t, sample.Oracle, fmt.Sprint("execution.attempts: ", attempts), "matrix.agents.1: {id: nop, name: nop}")
		r := &Run{Manifest: m, cells: m.Matrix.Cells(), Lock: &RunLock{Tasks: tasksNamed("a", "b").Tasks}}
		return r.checkSize()
	}
	expect(t, sized(MaxTrials/4))
	expect(t, sized(MaxTrials/4+1), "too_large: execution.attempts is 125001, and with 2 tasks in 2 cells")
	_, err := New(parse(t, sample.Oracle, "execution.attempts: 2147483647"), bundleLock, tasksNamed("a"))
	expect(t, err, "too_large")
}

func TestBudget(t *testing.T) {
	for _, c := range []struct {
		edits   []string
		seconds int
		fault   string
	}{
		{edits: []string{"execution.timeout_seconds: 1800"}, seconds: 2700},
		{edits: []string{"execution.timeout_seconds: 1799"}, fault: "execution.timeout_seconds is 1799, and a wave of 4 trials on hosted, 2 at a time, is planned to take 1800 seconds"},
		{edits: []string{"execution.concurrent_trials: 1"}, seconds: 4*750 + 300 + 900},
		{edits: []string{"matrix.deployments.0.limits.max_concurrent_requests: 3"}, seconds: 2700},
		{edits: []string{"matrix.deployments.0.limits.max_concurrent_requests: 9"}, seconds: 750 + 300 + 900},
		// 2 × 50 × 1.1 is a little over 110 in binary floating point.
		{edits: []string{"execution.controller.planning_trial_seconds: 50", "execution.controller.headroom_factor: '1.1'"}, seconds: 110 + 1200},
		{edits: []string{"execution.controller.headroom_factor: '1.0001'"}, seconds: 1201 + 1200},
		// A wave of one trial counts as the wave of three before it.
		{edits: []string{"execution.max_trials_per_shard: 3", "execution.max_shards_per_wave: 1"}, seconds: 2*1800 + 900},
		{edits: []string{"execution.controller.controller_reserve_seconds: 7200"}, seconds: 9000},
		{edits: []string{"execution.controller.controller_reserve_seconds: 7201"}, fault: "remote.job.timeout_seconds is 9000, and the run's 1 waves and reserve are planned to take 9001"},
		{edits: []string{"execution.controller.controller_reserve_seconds: 7201", "remote"}, seconds: 9001},
	} {
		run, err := New(parse(t, sample.Provider, c.edits...), bundleLock, Options{})
		if c.fault != "" {
			expect(t, err, "over_budget: "+c.fault)
		} else if expect(t, err); err == nil {
			equal(t, fmt.Sprint(c.edits), run.Lock.PlannedSeconds, c.seconds)
		}
	}
}

func TestWork(t *testing.T) {
	run := planned(t, Options{}, sample.Endpoint)
	var got []string
	for _, wave := range run.Lock.Waves {
		work, err := run.Work(wave.ID)
		expect(t, err)
		for _, part := range work {
			equal(t, "wave", *part.Wave, wave)
			equal(t, "cell", run.Cell(part.Execution), part.Cell)
			got = append(got, fmt.Sprint(part.Cell.Deployment.ID(), " ", part.Cell.Agent.ID, " ", len(part.Shard.Trials)))
		}
	}
	equal(t, "shards", got, []string{"h200 openclaw 4", "h200 openclaw 2", "h200 terminus 4", "h200 terminus 2", "l40s openclaw 4", "l40s openclaw 2"})
	_, err := run.Work("wave-0")
	expect(t, err, "unknown_wave")
}

func TestExpansion(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-c "\\é<\x7f\x1f~😀]{1,4}|"trials":\[\]`), 1, 6, rapid.ID).Draw(r, "names")
		attempts, perShard, perWave := rapid.IntRange(1, 3).Draw(r, "attempts"), rapid.IntRange(1, 7).Draw(r, "shard"), rapid.IntRange(1, 4).Draw(r, "wave")
		run := planned(t, tasksNamed(names...), sample.Endpoint, "benchmark.task_names", "benchmark.task_digests",
			fmt.Sprintf("execution: {attempts: %d, max_trials_per_shard: %d, max_shards_per_wave: %d}", attempts, perShard, perWave))
		lock := run.Lock
		slices.Sort(names)

		work, _ := run.Work("")
		next, ids := map[string]int{}, map[string]bool{}
		for _, part := range work {
			var hashed []map[string]any
			for _, trial := range part.Shard.Trials {
				n := next[part.Execution.ID]
				next[part.Execution.ID], ids[trial.ID] = n+1, true
				fields := map[string]any{"task_name": names[n%len(names)], "task_digest": canonical.Digest([]byte(trial.TaskName)), "logical_attempt": n/len(names) + 1}
				fields["source_lock_digest"] = lock.SourceLock.Digest()
				equal(t, "trial digest", trial.Digest, manifest.Digest(fields))
				equal(t, "trial id", trial.ID, "trial-"+manifest.Digest([]string{part.Shard.ID, trial.Digest})[7:31])
				delete(fields, "source_lock_digest")
				fields["trial_digest"], hashed = trial.Digest, append(hashed, fields)
			}
			equal(t, "shard digest", part.Shard.Digest, manifest.Digest(map[string]any{"cell_digest": part.Execution.CellDigest, "trials": hashed}))
			if len(hashed) > perShard || len(part.Wave.ShardIDs) > perWave || part.Wave.DeploymentDigest != part.Execution.DeploymentDigest {
				r.Fatalf("shard %s does not fit its wave", part.Shard.ID)
			}
		}
		equal(t, "trials", []int{len(ids), lock.TrialCount()}, []int{3 * attempts * len(names), 3 * attempts * len(names)})

		file, _ := canonical.MarshalIndent(lock)
		line, _ := canonical.Marshal(lock)
		equal(t, "file", string(lock.Bytes()), string(file))
		equal(t, "line", string(lock.AppendJSON([]byte("x"))), "x"+string(line))
		_, err := Check(run.Pack(), run.InputDigest())
		expect(t, err)
	})
}
