package job

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const all = "hello primes word-count"

func TestACallRunsAllTrialsOfAnExecutionInAWave(t *testing.T) {
	r := newRig(t).plan("matrix: {agents: [{id: a, name: oracle}, {id: b, name: nop}]}\nexecution: {attempts: 2, max_trials_per_shard: 4, max_shards_per_wave: 3}")
	marker := r.expect("", 12, 0)
	r.wantCalls(all + " " + all + " | " + all + " hello | primes word-count")
	for i, mean := range []float64{1, 0} {
		if s := r.summary(marker.Summaries[i]); s.Discovered != 6 || *s.Metrics["reward"] != mean || s.Context.Runtime.HarborVersion == "" {
			t.Errorf("summary %d: %+v", i, s)
		}
	}
	if p := marker.Progress; p.Rewards != 12 || math.Abs(p.MeanReward-0.5) > 1e-9 {
		t.Errorf("got %+v", p)
	}
	for _, name := range r.glob("batches/*.json") {
		r.must(clitest.Conforms("batch", r.read(name)))
	}
	r.must(clitest.Conforms("trial-try", []byte(r.fetched("trials/*")[0])))
	r.must(clitest.Conforms("heartbeat", r.read(r.place().Heartbeat(1))))
	if got := len(r.fetched("results/*/*/verifier/reward.txt")); got != 12 {
		t.Errorf("%d rewards are in the results", got)
	}
	for _, name := range []string{"config.json", "harbor.log", "job/result.json", "job/lock.json", "job/job.log"} {
		if got := len(r.glob("attempt-1/calls/*/" + name)); got != 3 {
			t.Errorf("%d calls have %s", got, name)
		}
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
		control.Exception: "trial_exception", control.MissingTrial: "trial_missing", control.CutJSON: "result_unreadable",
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
			if try, err := layout.ParseTry([]byte(r.fetched("trials/*.3.json")[0])); err != nil || try.Problem.Code != code {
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

func TestOnlyRetryFailedRunsATrialWithoutAScoreAgain(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.NoReward, Task: "hello", Times: 1}, control.Fault{Kind: control.Exception, Task: "primes", Times: 4}).plan(oracle)
	marker := r.expect("trial_failed", 1, 2)
	if p := marker.Progress; fmt.Sprint(p.FailedTasks, p.FailedTries, p.Exceptions) != "[hello primes] 4 map[EnvironmentStartTimeoutError:3]" || !strings.Contains(marker.Problems[0].Hint, "retry --failed") {
		t.Errorf("got %+v", marker)
	}
	r.wantTries("hello:u primes:rrr word-count:s")

	// The attempt that was to run them fails first, and a plain retry continues it.
	program := r.Harbor
	r.Harbor, r.env[layout.RetryFailedVariable] = "no-such-program", "1"
	r.nextAttempt(2)
	r.expect("harbor_missing", 1, 0)
	r.Harbor, r.env[layout.RetryFailedVariable] = program, ""
	r.nextAttempt(3)
	if s := r.summary(r.expect("", 3, 0).Summaries[0]); s.Discovered != 3 || s.Valid != 3 {
		t.Errorf("got %+v", s)
	}
	r.wantTries("hello:us primes:rrrrs word-count:s")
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
			r.wantCalls(all + " " + all)
			if kept := r.fetched("results/*/word-count*"); len(kept) > 0 && kind != control.ExtraTrial || len(kept) > 2 {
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
	r.wantCalls(all + strings.Repeat(" | primes word-count", 6))
}

func TestAMarkerNamesTheLastThreeFailedCalls(t *testing.T) {
	r := newRig(t).plan(oracle)
	j, err := newJob(r.Options)
	r.must(err)
	for i, want := range []string{"0", "0 1", "0 1 2", "1 2 3"} {
		j.explain(fault.Env("harbor_failed", "%d", i))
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
	r.wantTries("hello:s primes:rs word-count:s")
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
			if syscall.Kill(pid, 0) == nil || len(r.glob("*/complete.json")) > 0 || len(r.glob("results/*/summary.json")) != 1 {
				t.Fatalf("Harbor must be gone, with a summary and no marker: %v", r.glob("*/*"))
			}
			r.nextAttempt(2)
			r.expect("", 3, 0)
			r.wantCalls(all + " | primes word-count")
			r.wantTries("hello:s primes:vs word-count:s")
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
	r.wantTries("hello:s primes:s")
	if s := r.summary(r.glob("results/*/summary.json")[0]); s.Planned != 3 {
		t.Errorf("the plan is not in the output yet: %+v", s)
	}
	r.double.Resume(t)
	r.must(wait())
}

func TestHeartbeatGoesOnWithoutProgress(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Hang}).plan(oracle)
	r.Options.Run.Lock.Controller.HeartbeatSeconds = 1
	r.start()
	r.double.AwaitHang(t)
	seen := map[int]bool{}
	r.await("two heartbeats", func() bool {
		if beat, err := layout.ParseHeartbeat(r.read(r.place().Heartbeat(1))); err == nil {
			seen[beat.Sequence] = true
		}
		return len(seen) == 2
	})
}

func TestWaveTimeout(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Hang}).plan(oracle + "execution: {timeout_seconds: 1}")
	if marker, err := Run(t.Context(), r.Options); marker == nil || marker.Trials.Pending() != 3 || fault.CodeOf(err) != "wave_timeout" {
		t.Errorf("got %+v, %v", marker, err)
	}
}

func TestOnlyTheLostTriesOfADamagedArchiveRunAgain(t *testing.T) {
	r := newRig(t).plan(oracle)
	r.expect("", 3, 0)
	for _, trial := range r.trials() {
		if files := trial.Counted.Files; trial.Counted.TaskName == "primes" {
			archive := r.read(files.Archive)
			archive[files.Offset+files.Bytes/2] ^= 1
			r.must(os.WriteFile(r.path(files.Archive), archive, 0o600))
		}
	}
	truncated, _ := r.place().Batch("truncated")
	r.must(os.WriteFile(r.path(truncated), r.read(r.glob("batches/*.json")[0])[:40], 0o600))
	r.nextAttempt(2)
	if s := r.summary(r.expect("", 3, 0).Summaries[0]); s.Discovered != 3 || s.Valid != 3 {
		t.Errorf("got %+v", s)
	}
	r.wantCalls(all + " | primes")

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

func TestOutputOfTheFirstReleaseIsContinuedByTodaysRules(t *testing.T) {
	r := newRig(t)
	archive, err := txtar.ParseFile("testdata/first-release.txtar")
	r.must(err)
	r.must(os.RemoveAll(r.Source))
	r.must(txtar.Write(archive, filepath.Dir(r.Source)))
	r.nextAttempt(2)
	if s := r.summary(r.plan(oracle).expect("trial_failed", 3, 1).Summaries[0]); s.Planned != 4 || s.Valid != 3 {
		t.Errorf("got %+v", s)
	}
	r.wantCalls("d")
}

func TestTwoJobsOnOneOutputCountEachTrialOnce(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Pause, Task: "hello", Times: 1}).plan(oracle)
	_, wait := r.start()
	r.double.AwaitHang(t)
	_, err := Run(t.Context(), r.Options)
	r.must(err)
	r.double.Resume(t)
	r.must(wait())
	r.wantTries("hello:ss primes:ss word-count:ss")
	if s := r.summary(r.glob("results/*/summary.json")[0]); s.Discovered != 3 || s.Valid != 3 {
		t.Errorf("got %+v", s)
	}
}

func TestEachPartLoadsAndRunsOnlyItsTasks(t *testing.T) {
	r := newRig(t)
	r.planning.Jobs = 2
	r.plan(oracle + "execution: {attempts: 2}").Wave = "part-2"
	r.must(os.RemoveAll(filepath.Join(r.Source, "hello")))
	r.expect("", 3, 0)
	r.wantCalls("primes word-count word-count")
}

func TestHarborSeesOnlyACallsTasksOfALargeSource(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Exception, Task: "primes", Times: 1})
	for i := range 70 {
		harbortest.MinimalTask().Write(t, filepath.Join(r.Source, fmt.Sprint("unselected", i)))
	}
	r.planning.Jobs = 2
	r.plan("  exclude_task_names: [unselected*]\n" + oracle + "execution: {attempts: 2}").Wave = "part-2"
	r.expect("", 3, 0)
	r.wantCalls("* * | *")
	r.wantTries("primes:rs word-count:s word-count:s")
}

func TestCarriedTrialsNeedNoHarbor(t *testing.T) {
	r := newRig(t).plan(oracle)
	r.expect("", 3, 0)
	old, oldRun := r.folder(), r.Options.Run
	byTask := map[string]layout.Try{}
	for _, trial := range r.trials() {
		try := *trial.Counted
		if key := oldRun.Reusables("docker", try.HarborVersion)[try.TrialID].Key.Digest(); try.ReuseKey != key {
			t.Errorf("its key is %q, want %s", try.ReuseKey, key)
		}
		byTask[try.TaskName] = try
	}

	r.plan("  task_names: [hello, primes]\n" + oracle).Harbor = "no-such-program"
	var carried []layout.Try
	for _, planned := range r.Options.Run.Lock.Executions[0].Shards[0].Trials {
		try := byTask[planned.TaskName]
		try.TrialID, try.TrialDigest, try.ExecutionID = planned.ID, planned.Digest, r.Options.Run.Lock.Executions[0].ID
		carried = append(carried, try)
	}
	var packed bytes.Buffer
	batch, err := results.Write(t.Context(), &packed, old.Open, r.Options.Run.Lock.PlanDigest, carried)
	r.must(err)
	text, err := json.Marshal(batch)
	r.must(err)
	record, archive := r.place().Batch("reused")
	harbortest.Files{record: string(text), archive: packed.String()}.Write(t, r.Output)
	r.must(os.RemoveAll(old.Dir))
	if marker := r.expect("", 2, 0); marker.Progress.Reused != 2 || r.summary(marker.Summaries[0]).Valid != 2 {
		t.Errorf("got %+v", marker)
	}
}

func TestOutputOfAnotherPlanIsLeftAlone(t *testing.T) {
	r := newRig(t).plan(oracle)
	r.expect("", 3, 0)
	runID := r.Options.Run.Lock.RunID
	r.plan("  task_names: [hello]\n" + oracle).Options.Run.Lock.RunID = runID
	before := r.read(r.place().Completion(1))
	if _, err := Run(t.Context(), r.Options); fault.CodeOf(err) != "foreign_output" || !bytes.Equal(before, r.read(r.place().Completion(1))) {
		t.Errorf("got %v, and the marker %s", err, r.read(r.place().Completion(1)))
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
