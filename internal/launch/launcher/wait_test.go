package launcher

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/run/layout"
)

func (f *fixture) count(code string) (n int) {
	for _, reported := range f.reported.codes {
		if reported == code {
			n++
		}
	}
	return n
}

func TestWaitAndLogsOutlastAnOutage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	h := f.started()
	f.succeed(0)
	f.succeed(1)
	f.service.away = 8
	status, err := h.Wait(t.Context(), WaitOptions{MaxOutage: time.Hour})
	if f.must(err); status.State != launch.Succeeded || f.count("outage") != 1 || f.count("endpoint_billing") != 1 {
		t.Errorf("got %+v with the messages %q", status, f.reported.codes)
	}
	var log strings.Builder
	f.service.away, f.service.cutLogs = 3, 2
	if f.must(h.Logs(t.Context(), &log, LogOptions{Follow: true, MaxOutage: time.Hour})); log.String() != "job-1;job-2;" {
		t.Errorf("got the log %q", &log)
	}
	f.service.away = 1 << 30
	_, err = h.Wait(t.Context(), WaitOptions{MaxOutage: 30 * time.Millisecond})
	f.fails(err, "network")
	f.fails(h.Logs(t.Context(), &log, LogOptions{MaxOutage: time.Hour}), "network")
}

func TestAMarkerMayLagBehindItsJob(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	h := f.started()
	f.succeed(0)
	f.service.timing.OutputLag = 90 * time.Second
	job := &f.service.jobs[1]
	job.State, job.Ended = launch.Succeeded, time.Unix(1e9, 0)
	for age, want := range map[time.Duration]launch.Reason{89 * time.Second: runreport.Flushing, 90 * time.Second: runreport.NoMarker} {
		job.Observed = job.Ended.Add(age)
		if status, err := h.Status(t.Context()); err != nil || status.Jobs[1].Reason != want || status.State.Ended() != (want == runreport.NoMarker) {
			t.Errorf("%v after its end: %+v, %v", age, status, err)
		}
	}
	// Where the target does not date the end, a command that waits counts from its first sight of it.
	job.Ended = time.Time{}
	listings := 0
	f.service.onList = func() {
		if listings++; listings == 5 {
			f.succeed(1)
		}
	}
	_, err := h.RetryJobs(t.Context(), false)
	f.must(err)
	f.jobsAre("job-1=succeeded job-2=succeeded")
}

func TestStalenessGoesByTheTargetsClock(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		operatorAhead, beatAge, fileAge time.Duration
		stale                           bool
	}{
		"the operator is ahead":       {time.Hour, time.Minute, time.Minute, false},
		"the operator is behind":      {-time.Hour, 11 * time.Minute, 11 * time.Minute, true},
		"the Job's machine is behind": {0, time.Hour, time.Minute, false},
	} {
		f := newFixture(t)
		h := f.started()
		now, job, beat := time.Now().Add(-c.operatorAhead), &f.service.jobs[1], f.place(1).Heartbeat(1)
		job.Created, job.Observed = now.Add(-2*time.Hour), now
		f.writeOutput(beat, layout.Heartbeat{SchemaVersion: layout.HeartbeatSchema, Time: now.Add(-c.beatAge), StaleAfterSeconds: 600})
		f.must(os.Chtimes(f.service.Volume.URI(beat), now, now.Add(-c.fileAge)))
		if status, err := h.Status(t.Context()); err != nil || status.Jobs[1].Stale != c.stale {
			t.Errorf("%s: %+v, %v", name, status, err)
		}
	}
}

func TestProgressSumsTheJobs(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	h := f.started()
	for wave, beat := range []layout.Heartbeat{
		{Trials: layout.Counts{Planned: 40, Completed: 9, Failed: 1}, ElapsedSeconds: 60, FinishedNow: 10,
			Progress: layout.Progress{Rewards: 9, MeanReward: 1, FailedTasks: []string{"b"}, Usage: layout.Usage{CostUSD: 1}}},
		{Trials: layout.Counts{Planned: 40, Completed: 27, Failed: 3}, ElapsedSeconds: 120, FinishedNow: 20,
			Progress: layout.Progress{Rewards: 27, Reused: 10, FailedTasks: []string{"a"}, Usage: layout.Usage{CostUSD: 0.5}}},
	} {
		beat.SchemaVersion, beat.Time, beat.StaleAfterSeconds = layout.HeartbeatSchema, time.Now(), 600
		f.writeOutput(f.place(wave).Heartbeat(1), beat)
	}
	ctx, stop := context.WithCancel(t.Context())
	var seen *runreport.Status
	_, _ = h.Wait(ctx, WaitOptions{Watch: func(s *runreport.Status) { seen = s; stop() }})
	const want = "36 of 80 completed, 4 failed, 10 reused, mean 0.250, $1.50, 20.0/min, 2m0s left"
	if seen.Line() != want || !slices.Equal(seen.Progress.FailedTasks, []string{"a", "b"}) {
		t.Errorf("got %q and %q", seen.Line(), seen.Progress.FailedTasks)
	}
}

func TestARetryShowsTheFinishedTrialsBeforeItHasCountedThem(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	h := f.started()
	beat := func(attempt, completed int) {
		f.writeOutput(f.place(1).Heartbeat(attempt), layout.Heartbeat{
			SchemaVersion: layout.HeartbeatSchema, Time: time.Now(), StaleAfterSeconds: 600, Trials: layout.Counts{Planned: 9, Completed: completed},
		})
	}
	beat(1, 5)
	f.service.jobs[1].State = launch.Failed
	_, err := h.RetryJobs(t.Context(), false)
	f.must(err)
	for counted, want := range map[int]int{0: 5, 7: 7} {
		beat(2, counted)
		if status, err := h.Status(t.Context()); err != nil || status.Trials.Completed != want {
			t.Errorf("with %d counted: %+v, %v", counted, status, err)
		}
	}
}

func TestEachHintNamesACommandThatWorks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	h := f.started()
	f.succeed(0)
	for attempt, c := range []struct {
		trials layout.Counts
		hint   string
	}{
		{layout.Counts{Planned: 2, Failed: 1}, "`hf-run retry run` runs"},
		{layout.Counts{Planned: 2, Failed: 2}, "`hf-run retry run --failed`"},
		{layout.Counts{Planned: 2, Failed: 2}, "--reuse run`"},
	} {
		f.service.jobs[attempt+1].State = launch.Failed
		f.writeOutput(f.place(1).Completion(attempt+1), layout.Completion{
			SchemaVersion: layout.CompletionSchema, PlanDigest: f.Requests[0].PlanDigest, Status: layout.Failed, Trials: c.trials,
		})
		status, err := h.Status(t.Context())
		f.must(err)
		if hint := faultsOf(status.Err())[0].Hint; !strings.Contains(hint, c.hint) {
			t.Errorf("attempt %d: the hint is %q", attempt+1, hint)
		}
		_, err = h.RetryJobs(t.Context(), attempt > 0)
		if attempt == 2 {
			f.fails(err, "attempts_exhausted")
		} else if f.must(err); (f.service.starts[attempt+2].Environment[layout.RetryFailedVariable] == "1") != (attempt == 1) {
			t.Errorf("attempt %d got %v", attempt+2, f.service.starts[attempt+2].Environment)
		}
	}
}
