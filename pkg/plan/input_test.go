package plan

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

func TestCheckReproducesTheRun(t *testing.T) {
	selected := tasksNamed("a", "a*", "ab", "b", "c")
	selected.LoadOnly, selected.Rerun = true, "again"
	unpinned := Options{Tasks: append(planned(t, Options{}, sample.Provider).Lock.Tasks, tasksNamed("other").Tasks...)}
	for name, run := range map[string]*Run{
		"provider": planned(t, Options{}, sample.Provider),
		"endpoint": planned(t, Options{RunID: "mine"}, sample.Endpoint),
		"package":  planned(t, Options{Rerun: "x"}, sample.Package),
		// b is selected and then dropped, a* is a name and not a glob, and c was never selected.
		"exclusions":      planned(t, selected, sample.Oracle, "benchmark.task_names: ['a?', b]", "benchmark.exclude_task_names: ['a*', b, c]"),
		"pins and source": planned(t, unpinned, sample.Provider, "benchmark.exclude_task_names: [other, count-lines]"),
	} {
		files := run.Pack()
		equal(t, name, slices.Sorted(maps.Keys(files)), []string{"input-manifest.json", "manifest.yaml", "run.lock.json", "source.lock.json"})
		for _, digest := range []string{run.InputDigest(), ""} {
			again, err := Check(files, digest)
			if expect(t, err); err == nil {
				equal(t, name, again.Lock, run.Lock)
				equal(t, name, again.InputDigest(), files.Digest())
			}
		}
	}
}

func TestInputManifest(t *testing.T) {
	run := planned(t, Options{}, sample.Provider)
	files := run.Pack()
	equal(t, "manifest.yaml", files[ManifestName], sample.Edit(sample.Provider))
	listing := map[string]any{}
	for _, name := range []string{"manifest.yaml", "run.lock.json", "source.lock.json"} {
		listing[name] = map[string]any{"bytes": len(files[name]), "sha256": canonical.SHA256(files[name])}
	}
	hashed, _ := json.Marshal(listing)
	want, _ := json.MarshalIndent(map[string]any{
		"schema_version": "harbor-hf/run-input/v1alpha1", "run_id": run.Lock.RunID, "plan_digest": run.Lock.PlanDigest,
		"files": listing, "input_digest": canonical.Digest(hashed),
	}, "", "  ")
	equal(t, "input-manifest.json", string(files[InputManifestName]), string(want)+"\n")
}

func TestOperatorsPathIsOnlyInTheManifest(t *testing.T) {
	run := planned(t, Options{}, sample.Provider, "benchmark.source.path: /home/private/tasks")
	jobs, err := run.Jobs("hf")
	expect(t, err)
	texts := run.Pack()
	texts["jobs"], _ = json.Marshal(jobs)
	for name, text := range texts {
		equal(t, name, bytes.Contains(text, []byte("private/tasks")), name == ManifestName)
	}
}

func TestCheckRefusesAnyChangedByte(t *testing.T) {
	run := planned(t, tasksNamed("a"), sample.Oracle)
	files := run.Pack()
	for name, text := range files {
		for at := range text {
			changed := maps.Clone(files)
			changed[name] = slices.Clone(text)
			changed[name][at] ^= 1
			if _, err := Check(changed, ""); err == nil {
				t.Fatalf("%s passes with byte %d changed", name, at)
			}
		}
	}
}

func TestCheckRefusesAnotherSetOfFiles(t *testing.T) {
	files := planned(t, Options{}, sample.Package).Pack()
	for name := range files {
		changed := maps.Clone(files)
		delete(changed, name)
		changed["zz"] = nil
		_, err := Check(changed, "")
		expect(t, err, "input_missing", "input_extra")
		equal(t, name, strings.HasPrefix(err.Error(), name+":"), true)
	}
}

func TestCheckRefusesRecomputedHashes(t *testing.T) {
	run := planned(t, tasksNamed("a", "b"), sample.Oracle)
	lock, trial := run.Lock, run.Lock.Executions[0].Shards[0].Trials[0]
	for _, c := range []struct{ file, old, new, want string }{
		{ManifestName, "id: oracle", "id: other", "input_not_reproducible: it is not what"},
		{ManifestName, "path: tasks", "path: moved", "input_not_reproducible: it is not what"},
		{ManifestName, "benchmark:", "benchmark:\n  exclude_task_names: [a]", "input_not_reproducible: it is not what"},
		{ManifestName, "benchmark:", "benchmark:\n  task_names: [c]", "input_not_reproducible: it does not follow"},
		{ManifestName, "kind: Experiment", "kind: Other", "invalid_field"},
		{SourceLockName, bundleLock.Source.ManifestSHA256, canonical.SHA256(nil), "lock_mismatch"},
		{SourceLockName, `{"schema`, `{ "schema`, "lock_invalid"},
		{RunLockName, trial.ID, "trial-0", "input_not_reproducible: it is not what"},
		{RunLockName, trial.TaskDigest, canonical.Digest(nil), "input_not_reproducible: it is not what"},
		{RunLockName, lock.RunID, "other", "input_not_reproducible: it is not what"},
		{RunLockName, `"mode"`, `"extra": 1, "mode"`, "input_not_reproducible: it is not what"},
		{RunLockName, runLockVersion, "hfpipe/run-lock/v9", `its schema_version is "hfpipe/run-lock/v9"`},
		{RunLockName, "{", "[", "not a run lock"},
	} {
		files := run.Pack()
		files[c.file] = bytes.ReplaceAll(files[c.file], []byte(c.old), []byte(c.new))
		_, err := Check(files, "")
		expect(t, err, "input_changed: it has")
		files[InputManifestName] = run.inputManifest(files.files())
		_, err = Check(files, "")
		expect(t, err, c.want)
	}
}

func TestInputDigestCatchesAWholeRewrite(t *testing.T) {
	submitted := planned(t, tasksNamed("a", "b"), sample.Oracle)
	for _, rewritten := range []*Run{planned(t, tasksNamed("a"), sample.Oracle), planned(t, tasksNamed("a", "b"), sample.Oracle, "kind: 'Experiment'")} {
		_, err := Check(rewritten.Pack(), submitted.InputDigest())
		expect(t, err, "input_digest_mismatch")
	}
}

// FuzzCheck changes a manifest and a run lock, and mends the hashes. Whatever passes must be a package that Pack writes.
func FuzzCheck(f *testing.F) {
	run := planned(f, tasksNamed("a", "b"), sample.Oracle, "benchmark.exclude_task_names: [b]")
	f.Add(run.Manifest.Text(), run.Lock.Bytes())
	f.Fuzz(func(t *testing.T, manifestText, lockText []byte) {
		files := Package{ManifestName: manifestText, RunLockName: lockText, SourceLockName: bundleLock.Bytes()}
		files[InputManifestName] = run.inputManifest(files.files())
		if passed, err := Check(files, ""); err == nil {
			equal(t, "package", passed.Pack(), files)
			equal(t, "plan digest", passed.Lock.PlanDigest, run.Lock.PlanDigest)
		}
	})
}
