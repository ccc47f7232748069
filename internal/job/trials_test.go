package job

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const all = "hello primes word-count"

func TestEachCallIsOneShardAndAttempt(t *testing.T) {
	r := newRig(t).plan("matrix: {agents: [{id: a, name: oracle}, {id: b, name: nop}]}\nexecution: {attempts: 2, max_trials_per_shard: 4, max_shards_per_wave: 3}")
	marker := r.expect("", 12, 0)
	r.wantCalls(all + " | hello | primes word-count | " + all + " | hello | primes word-count")
	for i, mean := range []float64{1, 0} {
		if s := r.summary(marker.Summaries[i]); s.Discovered != 6 || *s.Metrics["reward"] != mean || s.Context.Runtime.HarborVersion != "0.22.0" {
			t.Errorf("summary %d: %+v", i, s)
		}
	}
	for _, name := range r.glob("trials/*") {
		r.must(clitest.Conforms("trial-try", r.read(name)))
	}
	r.must(clitest.Conforms("heartbeat", r.read(r.place().Heartbeat(1))))
	if got := len(r.glob("results/*/*/verifier/reward.txt")); got != 12 {
		t.Errorf("%d rewards are in the results", got)
	}
	for _, name := range []string{"config.json", "harbor.log", "job/result.json", "job/lock.json", "job/job.log"} {
		if got := len(r.glob("attempt-1/calls/*/" + name)); got != 6 {
			t.Errorf("%d calls have %s", got, name)
		}
	}
}

func TestAttemptsRunSideBySideUpToTheConcurrency(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Pause, Task: "primes"})
	r.plan("  task_names: [hello, primes]\n" + models + endpoint + terminus + "execution: {attempts: 4, concurrent_trials: 5}")
	_, wait := r.start()
	r.await("two calls that are halfway", func() bool { return len(r.glob("trials/*")) >= 2 })
	r.wantCalls("hello primes | hello primes") // a third would make six trials at once
	if a, b := r.harborEnv(0), r.harborEnv(1); a["OPENAI_BASE_URL"] != b["OPENAI_BASE_URL"] || a["HOME"] == b["HOME"] {
		t.Errorf("they must share the lease and not the home:\n%v\n%v", a, b)
	}
	r.double.Resume(t)
	r.must(wait())
	r.wantModelRequests(8)
}

func TestAMismatchStopsTheCallsBesideIt(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.WrongDigest, Times: 1}, control.Fault{Kind: control.Hang})
	r.plan("  task_names: [hello]\n"+oracle+"execution: {attempts: 3, concurrent_trials: 2}").expect("task_digest_mismatch", 0, 0)
	if calls := r.double.Calls(t); len(calls) > 2 {
		t.Errorf("%d calls began", len(calls))
	}
}

func TestMarkerIsWrittenLast(t *testing.T) {
	r := newRig(t).plan(oracle)
	r.expect("", 3, 0)
	marker, err := os.Stat(r.path(r.place().Completion(1)))
	r.must(err)
	r.must(filepath.Walk(r.Output, func(name string, info os.FileInfo, err error) error {
		if err == nil && info.ModTime().After(marker.ModTime()) {
			t.Errorf("%s is newer than the marker", name)
		}
		return err
	}))
}

func TestInfrastructureFailuresAreTriedThreeTimes(t *testing.T) {
	t.Parallel()
	for kind, code := range map[control.Kind]string{
		control.Exception: "trial_exception", control.StepException: "trial_exception", control.NoReward: "no_reward",
		control.MissingTrial: "trial_missing", control.CutJSON: "result_unreadable",
	} {
		t.Run(string(kind)+" twice", func(t *testing.T) {
			r := newRig(t, control.Fault{Kind: kind, Task: "primes", Times: 2}).plan(oracle)
			marker := r.expect("", 3, 0)
			r.wantCalls(all + " | primes | primes")
			if s := r.summary(marker.Summaries[0]); s.Discovered != 3 || s.Valid != 3 {
				t.Errorf("the failed tries count: %+v", s)
			}
		})
		t.Run(string(kind)+" three times", func(t *testing.T) {
			r := newRig(t, control.Fault{Kind: kind, Task: "primes", Times: 3}).plan(oracle)
			marker := r.expect("trial_failed", 2, 1)
			if try, err := layout.ParseTry(r.read(r.glob("trials/*.3.json")[0])); err != nil || try.Problem.Code != code {
				t.Errorf("got %+v, %v", try.Problem, err)
			}
			if s := r.summary(marker.Summaries[0]); s.Valid != 2 || s.Planned != 3 {
				t.Errorf("got %+v", s)
			}
			r.nextAttempt(2)
			r.expect("trial_failed", 2, 1)
			r.wantCalls(all + " | primes | primes")
		})
	}
}

func TestAnAgentThatFailsGetsNoSecondChance(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.RewardZero, Task: "hello"}, control.Fault{Kind: control.AgentTimeout, Task: "primes"}).plan(oracle)
	if s := r.summary(r.expect("", 3, 0).Summaries[0]); s.Valid != 3 || *s.Metrics["reward"] > 0.34 {
		t.Errorf("got %+v", s)
	}
	r.wantCalls(all)
}

func TestAResultOfSomethingElseEndsTheJob(t *testing.T) {
	t.Parallel()
	for kind, code := range map[control.Kind]string{
		control.WrongDigest: "task_digest_mismatch", control.WrongAgent: "agent_mismatch",
		control.WrongModel: "model_mismatch", control.ExtraTrial: "extra_trial",
	} {
		t.Run(string(kind), func(t *testing.T) {
			r := newRig(t, control.Fault{Kind: kind, Task: "word-count"}).plan(oracle + "execution: {attempts: 2}")
			marker, err := Run(t.Context(), r.Options)
			if fault.CodeOf(err) != code || fault.KindOf(err) != fault.Rejected || marker.OK() || !strings.Contains(err.Error(), "word-count") {
				t.Fatalf("got %+v, %v", marker, err)
			}
			r.wantCalls(all)
			// A sweep may have kept the first of two before the second began.
			if kept := r.glob("results/*/word-count*"); len(kept) > 0 && kind != control.ExtraTrial || len(kept) > 1 {
				t.Errorf("%v counts", kept)
			}
		})
	}
}

func TestAMismatchStopsARunningHarbor(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.WrongDigest, Task: "primes"}, control.Fault{Kind: control.Hang, Task: "primes"}).plan(oracle)
	r.expect("task_digest_mismatch", 1, 0)
}

func TestACrashCostsNoTries(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Crash, Task: "primes"}).plan(oracle)
	marker := r.expect("harbor_failed", 1, 0)
	if !strings.Contains(marker.Problems[0].Message, "crashed on purpose") || marker.Trials.Pending() != 2 {
		t.Errorf("got %+v", marker)
	}
	r.setFaults(control.Fault{Kind: control.Crash, Times: 2})
	r.nextAttempt(2)
	r.expect("", 3, 0)
	r.wantCalls(all + strings.Repeat(" | primes word-count", 5))
}

func TestAMarkerNamesTheLastThreeFailedCalls(t *testing.T) {
	r := newRig(t).plan(oracle)
	j, err := newJob(r.Options)
	r.must(err)
	for i, want := range []string{"0", "0 1", "0 1 2", "1 2 3"} {
		j.trouble(fault.Env("harbor_failed", "%d", i))
		if got := strings.ReplaceAll(j.gather().Error(), "\n", " "); got != want+" 3 of 3 trials are still pending" {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func TestAKilledHarborCostsTheTrialItWasRunning(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Hang, Task: "primes", Times: 1}).plan(oracle)
	_, wait := r.start()
	r.must(syscall.Kill(r.double.AwaitHang(t), syscall.SIGKILL))
	r.must(wait())
	r.wantCalls(all + " | primes word-count")
	if second := r.glob("trials/*.2.json"); len(second) != 1 {
		t.Errorf("second tries: %v", second)
	}
}

func TestInterruptionKeepsWhatFinished(t *testing.T) {
	t.Parallel()
	for kind, grace := range map[control.Kind]time.Duration{control.Hang: time.Hour, control.Deaf: time.Millisecond} {
		t.Run(string(kind), func(t *testing.T) {
			r := newRig(t, control.Fault{Kind: kind, Task: "primes", Times: 1}).plan(oracle)
			r.Grace = grace
			stop, _ := r.start()
			pid := r.double.AwaitHang(t)
			if err := stop(); !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
			if syscall.Kill(pid, 0) == nil || len(r.glob("*/complete.json")) > 0 || len(r.glob("trials/*")) != 1 || len(r.glob("results/*/summary.json")) != 1 {
				t.Fatalf("Harbor must be gone, with one try, a summary and no marker: %v", r.glob("*/*"))
			}
			kept := r.glob("results/*/hello*")
			r.nextAttempt(2)
			r.expect("", 3, 0)
			r.wantCalls(all + " | primes word-count")
			if now := r.glob("results/*/hello*"); len(kept) != 1 || len(now) != 1 || now[0] != kept[0] {
				t.Errorf("kept %v, then %v", kept, now)
			}
		})
	}
}

func TestTrialsAndHeartbeatReachTheOutputWhileHarborRuns(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Pause, Task: "word-count"}).plan(oracle)
	r.env["JOB_ID"] = "job-7"
	_, wait := r.start()
	r.double.AwaitHang(t)
	r.await("a heartbeat that counts two trials", func() bool {
		beat, err := layout.ParseHeartbeat(r.read(r.place().Heartbeat(1)))
		return err == nil && beat.Trials.Completed == 2 && beat.JobID == "job-7" && !beat.Stale(time.Now())
	})
	if kept := r.glob("results/*/*/result.json"); len(kept) != 2 {
		t.Errorf("got %v", kept)
	}
	r.double.Resume(t)
	r.must(wait())
}

func TestHeartbeatGoesOnWithoutProgress(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Hang}).plan(oracle)
	r.Options.Run.Lock.Controller.HeartbeatSeconds = 1
	r.start()
	r.double.AwaitHang(t)
	times := map[time.Time]bool{}
	r.await("two heartbeats", func() bool {
		if beat, err := layout.ParseHeartbeat(r.read(r.place().Heartbeat(1))); err == nil {
			times[beat.Time] = true
		}
		return len(times) == 2
	})
}

func TestWaveTimeout(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Hang}).plan(oracle + "execution: {timeout_seconds: 1}")
	if marker, err := Run(t.Context(), r.Options); marker == nil || marker.Trials.Pending() != 3 || fault.CodeOf(err) != "wave_timeout" {
		t.Errorf("got %+v, %v", marker, err)
	}
}

func TestRecoveryFromWhatAKilledJobLeft(t *testing.T) {
	r := newRig(t).plan(oracle)
	r.expect("", 3, 0)
	for _, name := range r.glob("trials/*") {
		switch try, _ := layout.ParseTry(r.read(name)); try.TaskName {
		case "hello": // killed while it wrote the record
			r.must(os.Truncate(r.path(name), 40))
		case "primes": // the record arrived and the result did not
			r.must(os.Truncate(r.path(path.Join(try.Dir, harbor.ResultName)), 40))
		}
	}
	r.nextAttempt(2)
	if s := r.summary(r.expect("", 3, 0).Summaries[0]); s.Discovered != 3 || s.Valid != 3 {
		t.Errorf("got %+v", s)
	}
	r.wantCalls(all + " | hello primes")

	// With nothing pending, it needs no Harbor, and the summary stays the same.
	before := r.read(r.glob("results/*/summary.json")[0])
	r.Harbor = "no-such-program"
	r.nextAttempt(3)
	if after := r.read(r.expect("", 3, 0).Summaries[0]); string(after) != string(before) {
		t.Errorf("the summary changed:\n%s\n%s", before, after)
	}
	if strings.Count(r.said.String(), "[result_lost]") != 1 {
		t.Errorf("the loss must be told once:\n%s", r.said)
	}
}

func TestARerunClearsWhatAKillHasCut(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Exception, Task: "hello", Times: 1}).plan("  task_names: [hello]\n" + oracle)
	r.expect("", 1, 0)
	calls := r.glob("attempt-1/calls/*")
	r.must(os.Remove(r.path(path.Join(calls[0], layout.LogName))))
	cut := []string{r.place().Heartbeat(1), r.place().Completion(1), path.Join(calls[0], layout.ConfigName), path.Join(calls[0], "job/job.log")}
	for _, name := range cut {
		r.must(os.Truncate(r.path(name), 5))
	}
	harbortest.Files{scratchPrefix + "KILLED/file": "", "hf-harbor-mine/file": ""}.Write(t, r.Scratch)
	r.nextAttempt(2)
	_, err := Run(t.Context(), r.Options)
	r.must(err)
	for _, name := range cut {
		if _, err := os.Stat(r.path(name)); err == nil {
			t.Errorf("%s is left", name)
		}
	}
	if try, whole := r.glob("*/calls/*-r1/job/hello*/exception.txt"), r.glob("*/calls/*-r2/job/job.log"); len(try) != 1 || len(whole) != 1 {
		t.Errorf("a recorded try and a whole call must stay: %v, %v", try, whole)
	}
	if left, _ := os.ReadDir(r.Scratch); len(left) != 1 || left[0].Name() != "hf-harbor-mine" {
		t.Errorf("the scratch directory holds %v", left)
	}
}

func TestOutputOfAnotherPlanIsLeftAlone(t *testing.T) {
	r := newRig(t).plan(oracle)
	r.expect("", 3, 0)
	runID := r.Options.Run.Lock.RunID
	r.plan("  task_names: [hello]\n" + oracle).Options.Run.Lock.RunID = runID
	r.expect("foreign_output", 0, 0)
	if kept := r.glob("results/*/*/result.json"); len(kept) != 3 {
		t.Errorf("got %v", kept)
	}
}

func TestTaskNamesStayText(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("n", 40)
	for _, name := range []string{"a[1]", "a1", "a*", "-x $y", long + "1", long + "2"} {
		harbortest.MinimalTask().Write(t, filepath.Join(r.Source, name))
	}
	r.plan("  exclude_task_names: [a1, hello, primes, word-count]\n"+oracle).expect("", 5, 0)
}
