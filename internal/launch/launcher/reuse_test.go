package launcher

import (
	"os"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// finishedRun has six trials: one with 0, one whose verifier hung after a sandbox had failed, one that the sandbox failed
// each time, one that is pending, and two with 1. It returns what can be reused, and makes the submission a run that does.
func finishedRun(f *fixture) (*Handle, []plan.Reusable) {
	manifest := strings.Replace(twoWaves, "{max_trials_per_shard: 1,", "{attempts: 3, max_trials_per_shard: 6,", 1)
	f.plan(manifest)
	old, tries := f.started(), f.tries(0)
	lost := func(try layout.Try, number int) layout.Try {
		try = unscored(try)
		try.Verdict, try.Try = layout.Retryable, number
		return try
	}
	tries[0].Reward, tries[1].Try = new(0.0), 2
	f.addBatch("1", 100, tries[0], lost(tries[1], 1), lost(tries[2], 1), tries[4])
	f.addBatch("2", 100, unscored(tries[1]), lost(tries[2], 2), lost(tries[2], 3), tries[5])
	_, err := old.Reusable(f.t.Context())
	f.fails(err, "run_live")
	f.must(f.service.Cancel(f.t.Context(), "job-1"))
	offered, err := old.Reusable(f.t.Context())
	f.must(err)
	f.planWith(strings.Replace(manifest, "max_trials_per_shard: 6", "max_trials_per_shard: 2", 1), plan.Options{RunID: "new", Reuse: offered})
	return old, offered
}

func TestReusedTrialsAreCopiedBeforeAnyJobWhateverCameOfThem(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, offered := finishedRun(f)
	f.service.onStart = func(create func() launch.Job) (launch.Job, error) {
		if err := os.RemoveAll(f.service.Volume.URI("runs/run")); err != nil {
			t.Error(err)
		}
		return create(), nil
	}
	h, _, err := f.Submit(t.Context(), f.Submission)
	f.must(err)
	if got := f.fetchedTasks(h, FetchOptions{Dest: t.TempDir()}); len(offered) != 4 || got != "acme/a acme/a acme/b acme/b acme/b" {
		t.Fatalf("of %d offered trials it has the tries %q", len(offered), got)
	}
	trials, _, err := h.trials(t.Context())
	f.must(err)
	for _, trial := range trials {
		f.must(h.checkPlanned(t.Context(), trial.Tries))
		if try := trial.Counted; try.ProducedBy != "run" || !try.Reused() {
			t.Errorf("got %+v", try)
		}
	}
	jobs, err := f.service.List(t.Context())
	f.must(err)
	for _, job := range jobs {
		f.must(f.service.Cancel(t.Context(), job.ID))
	}
	if again, err := h.Reusable(t.Context()); err != nil || len(again) != 4 {
		t.Errorf("the new run offers %+v, %v", again, err)
	}
}

func TestTrialsOfAnotherServerAreNotReused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	finishedRun(f)
	f.Env = []string{"HFPIPE_JUDGE_URL=http://127.0.0.1:1"}
	_, err := f.submit()
	f.fails(err, "reuse_mismatch")
	f.fails(f.Check(t.Context(), f.Submission), "reuse_mismatch")
	_, err = f.DryRun(t.Context(), f.Submission)
	f.fails(err, "reuse_mismatch")

	f.Env = nil
	if report, err := f.DryRun(t.Context(), f.Submission); err != nil || report.TrialCount != 6 || report.ReusedCount != 4 {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestAPlanWhoseReusedTrialsAreGoneStartsNothing(t *testing.T) {
	t.Parallel()
	for code, lose := range map[string]func(*fixture, layout.Job) error{
		"run_unknown": func(f *fixture, _ layout.Job) error {
			_, err := f.ForceDelete(t.Context(), "run", "")
			return err
		},
		"reuse_mismatch": func(f *fixture, old layout.Job) error {
			record, _ := old.Batch("2")
			return os.Remove(f.service.Volume.URI(record))
		},
		"archive_damaged": func(f *fixture, old layout.Job) error {
			_, archive := old.Batch("2")
			return os.Truncate(f.service.Volume.URI(archive), 10)
		},
	} {
		f := newFixture(t)
		old, _ := finishedRun(f)
		f.must(lose(f, placeOf(old.run.Requests[0])))
		_, err := f.submit()
		f.fails(err, code)
		f.jobsAre("job-1=cancelled")
	}
}
