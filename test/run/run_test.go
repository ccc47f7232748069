package run

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

var allDone = layout.Counts{Planned: launchtest.Trials, Completed: launchtest.Trials}

// fails demands an exit code, and each of the words on stderr.
func fails(t *testing.T, result launchtest.Result, code int, words ...string) {
	t.Helper()
	if result.Code != code || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(result.Stderr, w) }) {
		t.Errorf("want exit %d and %q, got exit %d\n%s%s", code, words, result.Code, result.Stdout, result.Stderr)
	}
}

func assertAdopts(t *testing.T, first, again runreport.Launch) {
	t.Helper()
	same := slices.EqualFunc(first.Jobs, again.Jobs, func(a, b runreport.LaunchedJob) bool { return a.ID == b.ID && b.Adopted })
	if !same || again.RunID != first.RunID || again.Receipt != nil && again.Receipt.Action != "reused" {
		t.Errorf("%+v does not adopt %+v", again, first)
	}
}

// runToTheEnd returns the run's source lock digest, and then the digests of its trials.
func runToTheEnd(t *testing.T, o *launchtest.Operator, from source.Type, mode plan.Mode, jobs int) []string {
	manifest := o.Manifest(from, mode)
	run := o.Submit(manifest)
	bundled := from == source.Directory || from == source.Bundle
	if len(run.Jobs) != jobs || run.Jobs[0].Adopted || (run.Receipt != nil) != bundled {
		t.Errorf("%s: got %+v", mode, run)
	}
	if status := o.Wait(run.RunID, launch.Succeeded); status.Trials != allDone {
		t.Errorf("%s: got %+v", mode, status)
	}
	assertAdopts(t, run, o.Submit(manifest))
	o.AssertClean(run.RunID)
	results := o.Fetch(run.RunID)
	if _, err := os.Stat(filepath.Join(results, "summary.json")); err != nil {
		t.Error(err)
	}
	digests := []string{run.SourceLockDigest}
	for _, try := range launchtest.Tries(t, results) {
		digests = append(digests, try.TrialDigest)
	}
	return digests
}

func TestEverySourceInBothModes(t *testing.T) {
	t.Parallel()
	for _, from := range launchtest.Sources {
		t.Run(string(from), func(t *testing.T) {
			t.Parallel()
			o := launchtest.New(t)
			a, b := runToTheEnd(t, o, from, plan.Provider, 1), runToTheEnd(t, o, from, plan.Endpoint, 2)
			if len(a) != 1+launchtest.Trials || !slices.Equal(a, b) {
				t.Errorf("the modes differ in their source lock or trials:\n%q\n%q", a, b)
			}
			if got := o.Inference.Completions.Load(); got != 2*launchtest.Trials {
				t.Errorf("the model was asked %d times", got)
			}
			if from == source.Git {
				o.Git.AssertAnonymous(t)
			}
		})
	}
}

func TestWaitReflectsEachFaultOfHarbor(t *testing.T) {
	t.Parallel()
	scored := []control.Kind{control.AgentTimeout, control.RewardZero, control.Leak}
	for _, kind := range control.Kinds {
		if kind == control.Hang || kind == control.Deaf || kind == control.Pause {
			continue // these do not end by themselves
		}
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			o := launchtest.New(t)
			o.SetFaults(control.Fault{Kind: kind, Task: "primes"})
			run, want := o.Submit(o.Manifest(source.Directory, plan.Provider)), launch.Failed
			if slices.Contains(scored, kind) {
				want = launch.Succeeded
			}
			if status := o.Wait(run.RunID, want); (len(status.Jobs[0].Problems) > 0) != (want == launch.Failed) {
				t.Errorf("got %+v", status)
			}
			o.AssertClean(run.RunID)
		})
	}
}

func TestLoadOnlyNeedsNoSecretAndIsNotTheRun(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	manifest, full := o.Manifest(source.Directory, plan.Provider), o.Env
	o.Env = append(slices.Clip(full), "HARBOR_HF_JOB_TOKEN=", "HARBOR_HF_JOB_OPENAI_API_KEY=")
	loaded := o.Submit(manifest, "--load-only")
	if status := o.Wait(loaded.RunID, launch.Succeeded); !status.LoadOnly || len(o.Harbor.Calls(t)) > 0 {
		t.Errorf("Harbor was started, or the status hides the flag: %+v", status)
	}
	o.Env = full
	run := o.Submit(manifest)
	if run.RunID == loaded.RunID || run.Jobs[0].Adopted || o.Wait(run.RunID, launch.Succeeded).Trials != allDone {
		t.Errorf("got %+v after %+v", run, loaded)
	}
	if rerun := o.Submit(manifest, "--rerun", "again"); rerun.RunID == run.RunID || rerun.Jobs[0].Adopted {
		t.Errorf("got %+v after %+v", rerun, run)
	}
}

func TestARetryNeedsOnlyTheStoreAndKeepsFinishedTrials(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	o.SetFaults(control.Fault{Kind: control.Hang, Task: "primes"})
	run := o.Submit(o.Manifest(source.Directory, plan.Provider, "task_names: [\"*primes\"]", "task_names: [\"*\"]"))
	harbor := o.Harbor.AwaitHang(t)
	if status := o.Status(run.RunID); status.State != launch.Running || status.Jobs[0].Heartbeat.IsZero() || status.Jobs[0].Stale {
		t.Errorf("got %+v", status)
	}
	fails(t, o.Run("hf-run", "wait", run.RunID, "--timeout", "10ms"), 3, "goes on")
	fails(t, o.Run("hf-run", "delete", run.RunID), 1, "hf-run cancel")
	fails(t, o.Run("hf-run", "fetch", run.RunID, "early"), 0, "may not be all")
	o.Must("hf-run", "cancel", run.RunID)
	assertEnded(t, harbor)
	o.Wait(run.RunID, launch.Cancelled)

	clitest.Must(t, os.RemoveAll(o.Dir))
	o.Dir, o.Env = t.TempDir(), append(o.Env, "XDG_DATA_HOME="+t.TempDir())
	store := o.Store
	o.Store = ""
	fails(t, o.Run("hf-run", "retry", run.RunID), 1, "--store")
	o.SetFaults()
	refused := o.Run("hf-run", "retry", run.RunID, "--store", store) // for the variables of --env
	approval := regexp.MustCompile(`--approve (sha256:\w+)`).FindStringSubmatch(refused.Stderr)
	if approval == nil {
		t.Fatalf("got %+v", refused)
	}
	retried := launchtest.Decode[runreport.Launch](t, "launch", o.Must("hf-run", "retry", run.RunID, "--store", store, "--approve", approval[1]))
	o.Store = store
	if job := retried.Jobs[0]; job.Attempt != 2 || job.Adopted || retried.SourceLockDigest != run.SourceLockDigest {
		t.Errorf("got %+v", retried)
	}
	o.Wait(run.RunID, launch.Succeeded)
	attempts := map[string]int{}
	for _, try := range launchtest.Tries(t, o.Fetch(run.RunID)) {
		if try.Verdict == layout.Scored {
			attempts[try.TaskName] += try.JobAttempt
		}
	}
	if attempts["hello"] != 1 || attempts["primes"] != 2 || attempts["word-count"] != 2 {
		t.Errorf("the trials ran in the attempts %v", attempts)
	}
}

func TestATimeoutEndsTheJob(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	o.SetFaults(control.Fault{Kind: control.Hang})
	run := o.Submit(o.Manifest(source.Directory, plan.NoInference, "matrix:", "execution: {timeout_seconds: 1}\nmatrix:"))
	if status := o.Wait(run.RunID, launch.Failed); status.Jobs[0].Reason != launch.TimedOut {
		t.Errorf("got %+v", status)
	}
	for _, call := range o.Harbor.Calls(t) {
		assertEnded(t, call.PID)
	}
}

func TestDeleteFreesTheBundleAndKeepsTheResults(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	manifest := o.Manifest(source.Directory, plan.NoInference)
	run := o.Submit(manifest)
	o.Wait(run.RunID, launch.Succeeded)
	collect := func() string {
		o.Must("hf-stage", "gc", "--grace", "0s", "--delete")
		return o.Must("hf-stage", "ls")
	}
	if collect() == "" || launchtest.Decode[runreport.Summary](t, "run-listing", o.Must("hf-run", "ls")).RunID != run.RunID {
		t.Fatal("the run or its bundle is gone")
	}
	store, results := o.Store, launchtest.Files(t, run.Output)
	o.Store = "" // the index knows
	deleted := launchtest.Decode[runreport.Deleted](t, "run-deleted", o.Must("hf-run", "delete", run.RunID))
	o.Store = store
	if collect() != "" || o.Must("hf-run", "ls") != "" || !maps.EqualFunc(results, launchtest.Files(t, deleted.Output), slices.Equal) || len(results) == 0 {
		t.Errorf("after %+v the store has %q", deleted, o.Must("find", store, "-type", "f"))
	}
	fails(t, o.Run("hf-run", "status", run.RunID), 1, "there is no run")
	if again := o.Submit(manifest); again.Jobs[0].Adopted || o.Wait(again.RunID, launch.Succeeded).Trials != allDone {
		t.Errorf("got %+v", again)
	}
}

func TestALocalJobWithARemoteStore(t *testing.T) {
	t.Parallel()
	o, hub := launchtest.New(t), hubtest.Start(t)
	o.Store, o.Env = "hf://buckets/acme/jobs-artifacts", append(o.Env, hub.Env()...)
	run := o.Submit(o.Manifest(source.Directory, plan.Endpoint), "--target", "local")
	o.Wait(run.RunID, launch.Succeeded)
	o.AssertClean(run.RunID)
	record, _ := hub.File("acme/jobs-artifacts", "runs/"+run.RunID+"/launch.json")
	clitest.Must(t, clitest.Conforms("launch-record", record))
	fails(t, o.Run("env", "XDG_DATA_HOME="+t.TempDir(), "hf-run", "status", run.RunID), 1, "local to another machine")
	o.Must("hf-run", "delete", run.RunID)
}

func TestAJobHoldsNothingOfItsSubmitters(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	o.SetFaults(control.Fault{Kind: control.Pause})
	// The shell reads the pipe on descriptor 7 to its end, which a Job that had inherited it would put off for ever.
	submit := o.Command("bash", "-c", `id=$(hf-run submit "$0" --get run_id 7>&1) && hf-run status "$id" --get state`, o.Manifest(source.Directory, plan.NoInference))
	var out strings.Builder
	submit.Stdout, submit.WaitDelay = &out, time.Minute
	clitest.Must(t, submit.Start())
	defer time.AfterFunc(2*time.Minute, func() { _ = submit.Process.Kill() }).Stop()
	if err := submit.Wait(); err != nil || out.String() != "running\n" {
		t.Errorf("got %q, %v", &out, err)
	}
}
