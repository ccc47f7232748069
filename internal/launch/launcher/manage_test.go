package launcher

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

func (f *fixture) place(wave int) layout.Job {
	return layout.Job{RunID: "run", Wave: f.Requests[wave].Wave}
}

func (f *fixture) complete(wave int, state launch.State, status layout.Status, trials layout.Counts) {
	f.service.jobs[wave].State = state
	f.writeOutput(f.place(wave).Completion(1), layout.Completion{
		SchemaVersion: layout.CompletionSchema, PlanDigest: f.Requests[0].PlanDigest, Status: status, Trials: trials,
	})
}

func (f *fixture) succeed(wave int) {
	f.complete(wave, launch.Succeeded, layout.Succeeded, layout.Counts{Planned: 1, Completed: 1})
}

// ageSecond makes the second Job an hour old, and gives it a heartbeat of that age unless it is negative.
func (f *fixture) ageSecond(heartbeat time.Duration) {
	const wave = 1
	f.service.jobs[wave].Created = time.Now().Add(-time.Hour)
	if heartbeat >= 0 {
		beat := layout.Heartbeat{SchemaVersion: layout.HeartbeatSchema, Time: time.Now().Add(-heartbeat), StaleAfterSeconds: 600}
		f.writeOutput(f.place(wave).Heartbeat(1), beat)
		f.must(os.Chtimes(f.service.Volume.URI(f.place(wave).Heartbeat(1)), beat.Time, beat.Time))
	}
}

func TestStatusAndRetry(t *testing.T) {
	t.Parallel()
	setState := func(s launch.State) func(*fixture) { return func(f *fixture) { f.service.jobs[1].State = s } }
	const kept, retried = "job-1#1(adopted) job-2#1(adopted)", "job-1#1(adopted) job-3#2"
	for name, c := range map[string]struct {
		second func(*fixture) // what happens to the second wave, after the first has succeeded
		state  launch.State
		stale  bool
		retry  string // its outcome, or its error code
	}{
		"succeeded":        {func(f *fixture) { f.succeed(1) }, launch.Succeeded, false, kept},
		"pending for long": {func(f *fixture) { f.ageSecond(-1); setState(launch.Pending)(f) }, launch.Pending, false, kept},
		"just started":     {setState(launch.Running), launch.Running, false, kept},
		"beating":          {func(f *fixture) { f.ageSecond(time.Minute) }, launch.Running, false, kept},
		"stale":            {func(f *fixture) { f.ageSecond(11 * time.Minute) }, launch.Running, true, retried},
		"never beat":       {func(f *fixture) { f.ageSecond(-1) }, launch.Running, true, retried},
		"queued for long":  {func(f *fixture) { f.ageSecond(-1); f.service.jobs[1].Started = time.Now() }, launch.Running, false, kept},
		"failed":           {setState(launch.Failed), launch.Failed, false, retried},
		"cancelled":        {setState(launch.Cancelled), launch.Cancelled, false, retried},
		"no marker":        {setState(launch.Succeeded), launch.Failed, false, retried},
		"cut marker": {func(f *fixture) {
			f.succeed(1)
			f.writeFile(f.place(1).Completion(1), []byte(`{"status":"succeeded"`))
		}, launch.Failed, false, retried},
		"marker says failed": {func(f *fixture) { f.complete(1, launch.Succeeded, layout.Failed, layout.Counts{Planned: 1}) }, launch.Failed, false, retried},
		"no try left": {
			func(f *fixture) { f.complete(1, launch.Failed, layout.Failed, layout.Counts{Planned: 1, Failed: 1}) }, launch.Failed, false, "tries_exhausted",
		},
		"never started": {func(f *fixture) { f.service.jobs = f.service.jobs[:1] }, launch.Missing, false, "job-1#1(adopted) job-2#1"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			h := f.started()
			f.succeed(0)
			c.second(f)
			status, err := h.Status(t.Context())
			f.must(err)
			if status.State != c.state || status.Jobs[1].Stale != c.stale || (status.Err() == nil) != (c.state == launch.Succeeded) {
				t.Errorf("got %+v", status)
			}
			f.service.onStart = func(create func() launch.Job) (launch.Job, error) {
				if strings.Contains(f.service.states(), "running") {
					t.Error("the next attempt starts beside the last")
				}
				return create(), nil
			}
			launched, err := h.RetryJobs(t.Context(), false)
			if err != nil {
				f.fails(err, c.retry)
			} else if got := outcome(launched); got != c.retry {
				t.Errorf("retry gave %s, want %s", got, c.retry)
			}
			if c.stale {
				f.jobsAre("job-1=succeeded job-2=cancelled job-3=running")
			}
		})
	}
}

func TestAnEntrypointOfOnesOwnOwesNoHeartbeatAndNoMarker(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Requests[0].Command, f.Requests[1].Command = []string{"mine"}, []string{"mine"}
	h := f.started()
	f.service.jobs[0].State = launch.Succeeded
	f.ageSecond(-1)
	if status, err := h.Status(t.Context()); err != nil || status.Jobs[0].State != launch.Succeeded || status.Jobs[1].Stale {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestWaitOutlastsAListingThatLags(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	h := f.started()
	f.succeed(0)
	f.succeed(1)
	for lag, want := range map[int]launch.State{searches - 1: launch.Succeeded, searches: launch.Missing} {
		f.service.lag = lag
		if status, err := h.Wait(t.Context(), WaitOptions{}); err != nil || status.State != want {
			t.Errorf("after %d empty listings: %+v, %v", lag, status, err)
		}
	}
}

func TestAttemptsEndAtTheirLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	h := f.started()
	f.succeed(0)
	limit := f.Requests[1].Policy.MaxAttempts
	for attempt := 2; attempt <= limit+1; attempt++ {
		_, err := h.Cancel(t.Context())
		f.must(err)
		launched, err := h.RetryJobs(t.Context(), false)
		if attempt > limit {
			f.fails(err, "attempts_exhausted")
		} else if err != nil || launched.Jobs[1].Attempt != attempt {
			t.Fatalf("attempt %d: got %+v, %v", attempt, launched, err)
		}
	}
	last := f.service.jobs[limit].ID
	for opts, want := range map[LogOptions]string{
		{}: "job-1;" + last + ";", {Attempt: 2}: "job-3;", {Job: "job-2"}: "job-2;", {Job: f.Requests[1].Name}: last + ";",
		{Job: "other"}: "", {Attempt: limit + 1}: "", {Attempt: -1}: "",
	} {
		var log strings.Builder
		if err := h.Logs(t.Context(), &log, opts); log.String() != want || (err != nil) != (want == "") {
			t.Errorf("the logs of %+v: got %q, %v", opts, &log, err)
		}
	}
}

func TestARetryChecksBeforeItCancels(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	h := f.started()
	f.ageSecond(time.Hour)
	environ := f.environ
	f.environ = nil
	_, err := h.RetryJobs(t.Context(), false)
	f.fails(err, "secret_missing")
	f.environ = environ
	f.must(os.WriteFile(f.store.URI(runstore.InputFolder(f.Requests[0])+"/manifest.yaml"), []byte(twoWaves+"# altered\n"), 0o600))
	if _, err := h.RetryJobs(t.Context(), false); fault.KindOf(err) != fault.Rejected {
		t.Errorf("with an altered input package: %v", err)
	}
	f.jobsAre(bothRun)
}

// tooLateService has each Job succeed just before its cancel arrives.
type tooLateService struct {
	*service
	succeed func()
}

func (s tooLateService) Cancel(context.Context, string) error {
	s.succeed()
	return nil
}

func TestARetryPaysForNoJobThatHasSucceeded(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.target = tooLateService{f.service, func() { f.succeed(1) }}
	h := f.started()
	f.succeed(0)
	f.ageSecond(time.Hour)
	for _, lag := range []int{0, searches - 1} {
		f.service.lag = lag
		_, err := h.RetryJobs(t.Context(), false)
		f.must(err)
		f.jobsAre("job-1=succeeded job-2=succeeded")
	}
}

type cleaningService struct {
	*service
	saw     string
	failure error
	stopped bool
}

func (c *cleaningService) StopStart(context.Context) error {
	c.stopped = true
	return nil
}

func TestDeleteKeepsACleanupScriptThatCouldNotStart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	cleaning := &cleaningService{service: f.service, failure: fault.Reject("secret_missing", "KEY is not set")}
	f.target = cleaning
	_, err := f.started().Delete(t.Context(), false)
	f.fails(err, "secret_missing")
	f.jobsAre("job-1=cancelled job-2=cancelled")
	if !slices.Contains(f.stored(), runstore.Key("run")) || !cleaning.stopped {
		t.Errorf("the store has %q; a start was stopped: %t", f.stored(), cleaning.stopped)
	}
}

func (c *cleaningService) Cleanup(context.Context) error {
	c.saw = c.states()
	return c.failure
}

func TestFetchNamesItsSummariesWhereALinkHasLed(t *testing.T) {
	f, dir := newFixture(t), t.TempDir()
	f.must(os.MkdirAll(dir+"/real/inner", 0o755))
	f.must(os.Symlink("real/inner", dir+"/link"))
	fetched, err := f.started().Fetch(t.Context(), FetchOptions{Dest: dir + "/link/../results", Merge: func(_ context.Context, staged string) ([]string, error) {
		return []string{"summary.json"}, os.WriteFile(filepath.Join(staged, "summary.json"), nil, 0o644)
	}})
	f.must(err)
	_, err = os.Stat(fetched.Summaries[0])
	f.must(err)
}

// The Hub keeps the Jobs of a deleted run.
func TestADeletedLoadOnlyRunIsNotAdoptedAsTheFullRunOfItsID(t *testing.T) {
	f := newFixture(t)
	f.planWith(twoWaves, plan.Options{RunID: "run", LoadOnly: true})
	loaded := f.started()
	for i := range f.service.jobs {
		f.service.jobs[i].State = launch.Succeeded
	}
	_, err := loaded.Delete(t.Context(), false)
	f.must(err)
	f.plan(twoWaves)
	full, err := f.submit()
	f.must(err)
	if slices.ContainsFunc(full.Jobs, func(j runreport.LaunchedJob) bool { return j.Adopted }) {
		t.Errorf("the full run has the Jobs %+v", full.Jobs)
	}
}

func TestADeletedRunIsNotAdoptedByAnotherPlanOfItsID(t *testing.T) {
	f := newFixture(t)
	first := f.started()
	f.succeed(0)
	f.succeed(1)
	_, err := first.Delete(t.Context(), true)
	f.must(err)
	f.plan(strings.Replace(twoWaves, "execution: {", "execution: {timeout_seconds: 77, ", 1))
	f.started()
	f.jobsAre("job-1=succeeded job-2=succeeded job-3=running job-4=running")
}

func TestDelete(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, err := f.started().Delete(t.Context(), false)
	f.fails(err, "run_live")
	f.jobsAre(bothRun)
	if runs, err := f.List(t.Context(), f.store, true); err != nil || len(runs) != 1 || runs[0].Jobs != 2 {
		t.Errorf("the store lists %+v, %v", runs, err)
	}

	cleaning := &cleaningService{service: f.service, failure: errors.New("the script failed")}
	f.target = cleaning
	_, err = f.started().Delete(t.Context(), false)
	f.must(err)
	f.jobsAre("job-1=cancelled job-2=cancelled")
	noted := f.Index.Notes()
	if cleaning.saw != bothRun || !slices.Contains(f.reported.codes, "cleanup_failed") || len(f.stored()) > 0 || len(noted) > 0 {
		t.Errorf("cleanup saw %q; the messages are %q and the objects %q", cleaning.saw, f.reported.codes, f.stored())
	}
	_, err = f.Find(t.Context(), "run", f.store.URI(""))
	f.fails(err, "run_unknown")
	_, err = f.Find(t.Context(), "../run", f.store.URI(""))
	f.fails(err, "usage")
}

func TestForceDeleteNeedsNeitherTargetNorRecord(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(record string) error{
		"whole":   func(string) error { return nil },
		"damaged": func(record string) error { return os.WriteFile(record, []byte("{"), 0o600) },
		"absent":  os.Remove,
	} {
		f := newFixture(t)
		f.started()
		f.must(damage(f.store.URI(runstore.Key("run"))))
		f.Open = nil
		if deleted, err := f.ForceDelete(t.Context(), "run", ""); err != nil || len(f.stored()) > 0 || (deleted.Output != "") != (name == "whole") {
			t.Errorf("%s: got %+v, %v, and the objects %q", name, deleted, err, f.stored())
		}
		_, err := f.ForceDelete(t.Context(), "run", f.store.URI(""))
		f.fails(err, "run_unknown")
	}
}
