package run

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func assertNothingWritten(t *testing.T, o *launchtest.Operator) {
	t.Helper()
	for _, dir := range []string{o.Store, filepath.Join(o.Home, ".local"), filepath.Join(o.Home, "Library")} {
		if _, err := os.Stat(dir); !os.IsNotExist(err) {
			t.Errorf("%s was written: %q", dir, slices.Collect(maps.Keys(launchtest.Files(t, dir))))
		}
	}
	if left := o.Must("bash", "-c", `ls -A "$TMPDIR"`); left != "" {
		t.Errorf("temporary files stay: %s", left)
	}
}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	data, err := os.ReadFile(path)
	clitest.Must(t, err)
	clitest.Must(t, os.WriteFile(path, append(data, text...), 0o600))
}

func TestPlanAndDryRunWriteNothing(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	manifest := o.Manifest(source.Directory, plan.Provider)
	planned := func(field string) string {
		return strings.TrimSpace(o.Must("hf-run", "plan", manifest, "--get", field))
	}
	dryRun := func() (runreport.DryRun, launchtest.Result) {
		result := o.Run("hf-run", o.SubmitArgs(manifest, "--dry-run")...)
		return launchtest.Decode[runreport.DryRun](t, "launch-dry-run", result.Stdout), result
	}
	var summary map[string]any
	report := launchtest.Decode[map[string]any](t, "plan", o.Must("hf-run", "plan", manifest))
	clitest.Must(t, json.Unmarshal([]byte(o.Must("hf-bundle", "tasks", "--emit", "summary")), &summary))
	for field, want := range map[string]any{
		"source_type": "bundle", "task_count": 3.0, "trial_count": 3.0, "stored_bundle_inspected": false,
		"content_digest": summary["content_digest"], "entry_count": summary["entry_count"], "total_bytes": summary["total_bytes"],
	} {
		if report[field] != want {
			t.Errorf("the plan's %s is %v, want %v", field, report[field], want)
		}
	}
	dry, _ := dryRun()
	// The report says "passed" whenever there is one, so the check shows in a dry run that it refuses.
	withGitToken := o.Run("env", append([]string{"HARBOR_HF_JOB_TOKEN=" + launchtest.Canary + "-github", "hf-run"}, o.SubmitArgs(manifest, "--dry-run")...)...)
	if fails(t, withGitToken, 1, "Git credential"); withGitToken.Stdout != "" {
		t.Errorf("a dry run with a Git token reports %s", withGitToken.Stdout)
	}
	assertNothingWritten(t, o)
	job := dry.Jobs[0]
	if dry.Receipt.Would != "upload" || float64(dry.Receipt.FileCount) != summary["file_count"] || dry.SourceLockDigest != report["source_lock_digest"] ||
		!slices.Equal(job.SecretNames, []string{"HF_TOKEN", "OPENAI_API_KEY"}) || dry.Recorded ||
		job.Mounts[1] != (launch.Mount{Source: dry.Receipt.URI, MountPath: "/benchmark-source", ReadOnly: true}) {
		t.Errorf("got %+v with %+v", dry, dry.Receipt)
	}

	run := o.Submit(manifest)
	o.Wait(run.RunID, launch.Succeeded)
	for _, mount := range job.Mounts {
		if _, err := os.Stat(mount.Source); err != nil {
			t.Errorf("the submit did not do as the dry run said: %v", err)
		}
	}
	if dry, _ = dryRun(); dry.Receipt.Would != "reuse" || !dry.Recorded || dry.RunID != run.RunID || planned("stored_bundle_inspected") != "true" {
		t.Errorf("after the submit: %+v with %+v", dry, dry.Receipt)
	}
	appendTo(t, filepath.Join(run.Receipt.URI, "payload.tar.zst"), "x")
	dry, result := dryRun()
	if fails(t, result, 1, "would fail"); dry.Receipt.Would != "conflict" {
		t.Errorf("with a damaged bundle: %+v", dry.Receipt)
	}
}

func TestEveryDifferenceFailsBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*testing.T, *launchtest.Operator)
		code   int
		words  []string
	}{
		"a task changed": {func(t *testing.T, o *launchtest.Operator) {
			appendTo(t, filepath.Join(o.Tasks, "primes", "instruction.md"), "More.\n")
			clitest.Must(t, os.RemoveAll(filepath.Join(o.Tasks, "word-count")))
		}, 1, []string{"primes", "word-count"}},
		"a file beside the tasks": {func(t *testing.T, o *launchtest.Operator) {
			clitest.Must(t, os.WriteFile(filepath.Join(o.Tasks, "NOTES"), nil, 0o644))
		}, 1, []string{"approved"}},
		"the manifest changed": {func(_ *testing.T, o *launchtest.Operator) {
			o.Manifest(source.Directory, plan.Provider, "execution:\n", "execution:\n  attempts: 2\n")
		}, 1, []string{"approved"}},
		"the directory is gone": {func(t *testing.T, o *launchtest.Operator) { clitest.Must(t, os.RemoveAll(o.Tasks)) }, 1, []string{"tasks"}},
		"a task holds a token": {func(t *testing.T, o *launchtest.Operator) {
			appendTo(t, filepath.Join(o.Tasks, "hello", "instruction.md"), launchtest.JobToken)
		}, 1, []string{"HARBOR_HF_JOB_TOKEN", "hello/instruction.md"}},
		"no secret is set": {func(_ *testing.T, o *launchtest.Operator) {
			o.Env = append(o.Env, "HARBOR_HF_JOB_TOKEN=", "HARBOR_HF_JOB_OPENAI_API_KEY=")
		}, 1, []string{"HARBOR_HF_JOB_TOKEN", "HARBOR_HF_JOB_OPENAI_API_KEY"}},
		"the secret is a Git token": {func(_ *testing.T, o *launchtest.Operator) {
			o.Env = append(o.Env, "HARBOR_HF_JOB_TOKEN="+launchtest.Canary+"-github")
		}, 1, []string{"Git credential"}},
		"an unknown flag":   {func(_ *testing.T, o *launchtest.Operator) { o.Flags = []string{"--frobnicate", "x"} }, 2, []string{"--frobnicate"}},
		"an unknown target": {func(_ *testing.T, o *launchtest.Operator) { o.Flags = []string{"--target", "moon"} }, 2, []string{"ssh://HOST"}},
		"an empty --plan":   {func(_ *testing.T, o *launchtest.Operator) { o.Flags = []string{"--plan", ""} }, 2, []string{"--plan"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := launchtest.New(t)
			manifest := o.Manifest(source.Directory, plan.Provider)
			clitest.Must(t, os.WriteFile(filepath.Join(o.Dir, "the plan"), []byte(o.Must("hf-run", "plan", manifest)), 0o644))
			c.change(t, o)
			result := o.Run("hf-run", o.SubmitArgs(manifest, "--plan", "the plan")...)
			fails(t, result, c.code, c.words...)
			o.AssertAbsent(map[string][]byte{"the message": []byte(result.Stderr)}, launchtest.Canary, launchtest.JobToken)
			assertNothingWritten(t, o)
		})
	}
}

func TestAMovedDirectoryAdoptsTheRun(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	run := o.Submit(o.Manifest(source.Directory, plan.NoInference), "--run-id", "chosen")
	clitest.Must(t, os.Rename(o.Tasks, filepath.Join(o.Dir, `-moved "$(here)"`)))
	moved := o.Manifest(source.Directory, plan.NoInference, "path: tasks", `path: '-moved "$(here)"'`)
	assertAdopts(t, run, o.Submit(moved, "--run-id", "chosen"))
	if inputs, _ := os.ReadDir(filepath.Join(o.Store, "job-inputs", "chosen")); len(inputs) != 1 {
		t.Errorf("the run has the input packages %v", inputs)
	}
	o.Wait("chosen", launch.Succeeded)
	before := o.Must("hf-stage", "ls")
	appendTo(t, filepath.Join(o.Dir, `-moved "$(here)"`, "hello", "instruction.md"), "More.\n")
	fails(t, o.Run("hf-run", o.SubmitArgs(moved, "--run-id", "chosen")...), 1, "exists with the plan", "--rerun")
	if after := o.Must("hf-stage", "ls"); after != before {
		t.Errorf("a refused submit stored its bundle:\n%s", after)
	}
}

func TestTheStoredEncodingIsLocked(t *testing.T) {
	t.Parallel()
	clitest.Need(t, "zstd")
	clitest.Need(t, "jq")
	o := launchtest.New(t)
	manifest := o.Manifest(source.Directory, plan.NoInference)
	o.Must("bash", "-c", `hf-run plan "$0" > before.json`, manifest)
	// The same tar, from another encoder.
	o.Must("bash", "-ec", `hf-bundle tasks -o b && cd b && zstd -qdc payload.tar.zst | zstd -q -19 > other && mv other payload.tar.zst
		jq -cS --arg sum "$(sha256sum < payload.tar.zst | cut -c1-64)" --argjson size "$(wc -c < payload.tar.zst)" \
			'.payload.sha256 = $sum | .payload.bytes = $size' bundle.json > other && mv other bundle.json && hf-stage put .`)
	stored := o.Must("bash", "-c", "hf-verify b --emit lock")
	if stored == o.Must("hf-bundle", "tasks", "--emit", "lock") || o.Must("hf-run", "plan", manifest, "--get", "source_lock") != stored {
		t.Fatalf("the plan does not lock the stored %s", stored)
	}
	fails(t, o.Run("hf-run", "submit", manifest, "--plan", "before.json"), 1, "approved")
	run := o.Submit(manifest)
	if o.Wait(run.RunID, launch.Succeeded); run.Receipt.Action != "reused" {
		t.Errorf("got %+v", run.Receipt)
	}
}

// What a Job refuses is tested on hf-job itself: hf-launch would not start it.
func TestAnAlteredSourceOrInputStartsNoHarbor(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ change, word string }{
		"nothing":      {`true`, ""},
		"the payload":  {`printf x | dd of=bundle/payload.tar.zst bs=1 seek=40 conv=notrunc`, "payload"},
		"the bundle":   {`rm -r bundle && echo >> tasks/hello/instruction.md && hf-bundle tasks -o bundle`, "lock"},
		"the manifest": {`echo '# x' >> input/manifest.yaml`, "manifest.yaml"},
		"the package":  {`rm -r input && hf-plan pack "$0" --source-lock lock --tasks list --rerun x -o input`, "digest"},
		"a task's digest": {`rm -r input && sed -E 's/("digest":"sha256:)[0-9a-f]{8}/\100000000/' list > lie &&
			hf-plan pack "$0" --source-lock lock --tasks lie -o input --get input_digest > digest`, "hello"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := launchtest.New(t)
			o.Must("bash", "-ec", `hf-bundle tasks -o bundle && hf-verify bundle --emit lock > lock && hf-plan tasks bundle > list
				hf-plan pack "$0" --source-lock lock --tasks list -o input --get input_digest > digest
				`+c.change, o.Manifest(source.Directory, plan.NoInference))
			before := launchtest.Files(t, filepath.Join(o.Dir, "bundle"))
			result := o.Run("bash", "-c", `mkdir out && HFPIPE_INPUT=$PWD/input HFPIPE_SOURCE=$PWD/bundle HFPIPE_OUTPUT=$PWD/out hf-job --input-digest "$(cat digest)"`)
			fails(t, result, min(len(c.word), 1), c.word)
			if started := len(o.Harbor.Calls(t)) > 0; started != (c.word == "") {
				t.Errorf("Harbor was started: %v", started)
			}
			if !maps.EqualFunc(before, launchtest.Files(t, filepath.Join(o.Dir, "bundle")), slices.Equal) {
				t.Error("the Job wrote to its mount")
			}
		})
	}
}

func TestTheJobChecksGitAgain(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	o.Must("bash", "-ec", `hf-plan source "$0" | hf-gitpin --request - --mirror "$1" --checkout tree > lock
		hf-plan tasks tree | hf-plan pack "$0" --source-lock lock --tasks - -o input`, o.Manifest(source.Git, plan.NoInference), o.Git.URL)
	private := o.Git.URL + "/private"
	id := strings.TrimSpace(o.Must("bash", "-c", `hf-plan job input | hf-launch --input input --mirror "$0" --get run_id`, private))
	o.Wait(id, launch.Failed)
	if log := o.Must("hf-run", "logs", id); !strings.Contains(log, "hf-gitpin") || len(o.Harbor.Calls(t)) > 0 {
		t.Errorf("Harbor was started, or the log does not say why not:\n%s", log)
	}
	o.Git.AssertAnonymous(t)
}
