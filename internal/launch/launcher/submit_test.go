package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const bothRun = "job-1=running job-2=running"

func outcome(l *runreport.Launch) string {
	var words []string
	for _, job := range l.Jobs {
		words = append(words, fmt.Sprintf("%s#%d%s", job.ID, job.Attempt, map[bool]string{true: "(adopted)"}[job.Adopted]))
	}
	return strings.Join(words, " ")
}

func (f *fixture) submitGives(want string) {
	f.t.Helper()
	launched, err := f.submit()
	f.must(err)
	if got := outcome(launched); got != want {
		f.t.Errorf("got %s, want %s", got, want)
	}
}

func TestASecondSubmitAdopts(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.submitGives("job-1#1 job-2#1")
	before := f.stored()
	f.Input = nil
	f.submitGives("job-1#1(adopted) job-2#1(adopted)")
	f.plan("# other bytes, the same plan\n" + twoWaves)
	f.submitGives("job-1#1(adopted) job-2#1(adopted)")
	if after := f.stored(); len(before) != 5 || !slices.Equal(before, after) {
		t.Errorf("the store went from %q to %q", before, after)
	}
	if got := f.service.secrets; len(got) != 2 || len(got[0]) != 1 || got[0]["HF_TOKEN"] != "job-token-value" {
		t.Errorf("the Jobs got the secrets %v", got)
	}
}

func TestAnyOtherDifferenceUnderOneRunIDFails(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*fixture){
		"with the plan":           func(f *fixture) { f.plan(strings.Replace(twoWaves, "name: waves", "name: other", 1)) },
		"another command":         func(f *fixture) { f.Mirror = "http://127.0.0.1:1" },
		"another environment":     func(f *fixture) { f.Env = []string{"TZ=b"} },
		"another timeout_seconds": func(f *fixture) { f.Requests[1].TimeoutSeconds++ },
		"other options":           func(f *fixture) { f.Options = json.RawMessage(`{"a":1}`) },
	} {
		f := newFixture(t)
		f.started()
		change(f)
		_, err := f.submit()
		if f.fails(err, "run_conflict"); err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		f.jobsAre(bothRun)
	}
}

func TestOptionsChangeUntilAJobExists(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	refusal := fault.Reject("prepare_failed", "no")
	f.Options, f.service.onStart = json.RawMessage(`{"prepare": "broken"}`), func(func() launch.Job) (launch.Job, error) { return launch.Job{}, refusal }
	if _, err := f.submit(); !errors.Is(err, refusal) {
		t.Fatalf("got %v", err)
	}
	f.Options, f.service.onStart = json.RawMessage(`{"prepare": "mended"}`), nil
	f.submitGives("job-1#1 job-2#1")
	f.submitGives("job-1#1(adopted) job-2#1(adopted)")
	f.Options = nil
	if got := string(f.started().run.Options); got != `{"prepare":"mended"}` {
		t.Errorf("the record has %s", got)
	}
}

func TestWhatIsRefusedWritesNothing(t *testing.T) {
	t.Parallel()
	setToken := func(value string) func(*fixture) {
		return func(f *fixture) {
			f.environ = map[string]string{"HARBOR_HF_JOB_TOKEN": value, "GH_TOKEN": "a-git-token", "HF_TOKEN": "the-operators"}
		}
	}
	env := func(pair string) func(*fixture) { return func(f *fixture) { f.Env = []string{pair} } }
	for i, c := range []struct {
		code   string
		change func(*fixture)
	}{
		{"secret_missing", setToken("")},
		{"secret_missing", setToken(" \n")},
		{"secret_invalid", setToken("two\nlines")},
		{"git_credential", setToken("a-git-token")},
		{"git_credential", setToken("ghp_made-up")},
		{"git_credential", func(f *fixture) { f.Requests[0].SecretNames = []string{"GITHUB_TOKEN"} }},
		{"git_credential", env("HTTPS_PROXY=https://me:x@proxy")},
		{"usage", env("MYVAR=hi")},
		{"usage", func(f *fixture) { f.OwnSecrets = []string{"UNPLANNED"} }},
		{"secret_found", func(f *fixture) { f.plan(twoWaves + "# job-token-value\n") }},
		{"secret_found", func(f *fixture) { setToken("x")(f); f.plan(twoWaves + "# a-git-token\n") }},
		{"secret_found", env("TZ=job-token-value")},
		{"usage", env("MY_API_KEY=x")},
		{"usage", env("HFPIPE_INPUT=/x")},
		{"usage", env("A B=c")},
		{"usage", env("A")},
		{"usage", func(f *fixture) { f.Input = nil }},
		{"request_invalid", func(f *fixture) { f.Requests = nil }},
		{"request_invalid", func(f *fixture) { f.Requests = f.Requests[:1] }},
		{"request_invalid", func(f *fixture) { f.Requests[1] = f.Requests[0] }},
		{"request_invalid", func(f *fixture) { f.Requests[1].RunID = "other" }},
		{"request_invalid", func(f *fixture) { f.Requests[1].Volumes[0].Prefix = "job-inputs/other" }},
		{"request_invalid", func(f *fixture) { f.Target = "ssh://host" }},
	} {
		f := newFixture(t)
		c.change(f)
		checked := f.Check(t.Context(), f.Submission)
		if _, err := f.submit(); fault.CodeOf(err) != c.code || fault.CodeOf(checked) != c.code {
			t.Errorf("case %d: got %v (%s) and %v, want %s", i, err, fault.CodeOf(err), checked, c.code)
		}
		if f.jobsAre(""); len(f.stored()) > 0 {
			t.Errorf("case %d wrote %q", i, f.stored())
		}
	}
}

func TestADryRunOnlyWarnsOfAMissingSecret(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.environ = nil
	report, err := f.DryRun(t.Context(), f.Submission)
	f.must(err)
	if !slices.Equal(report.Secrets, []runreport.SecretUse{{Name: "HF_TOKEN", Variable: "HARBOR_HF_JOB_TOKEN"}}) || len(report.Jobs) != 2 ||
		!slices.Equal(f.reported.codes, []string{"secret_missing"}) || len(f.stored()) > 0 {
		t.Errorf("got %+v, the messages %q and the objects %q", report, f.reported.codes, f.stored())
	}
}

func TestTheEarliestJobWinsARace(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		rival        string
		offset       time.Duration
		want, states string
	}{
		{"z", -time.Nanosecond, "z#1(adopted) job-3#1", "job-1=cancelled z=running job-3=running"},
		{"a", time.Nanosecond, "job-1#1 job-3#1", "job-1=running a=cancelled job-3=running"},
		{"a", 0, "a#1(adopted) job-3#1", "job-1=cancelled a=running job-3=running"},
		{"z", 0, "job-1#1 job-3#1", "job-1=running z=cancelled job-3=running"},
	} {
		f := newFixture(t)
		f.service.onStart = func(create func() launch.Job) (launch.Job, error) {
			ours := create()
			f.service.onStart = nil
			f.service.add(c.rival, ours.Created.Add(c.offset), f.Requests[0])
			return ours, nil
		}
		f.submitGives(c.want)
		f.jobsAre(c.states)
	}
}

func TestTheLoserOfADeadSubmitterIsCancelledByTheNext(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.started()
	f.service.add("late", time.Now().Add(time.Second), f.Requests[1])
	f.submitGives("job-1#1(adopted) job-2#1(adopted)")
	f.jobsAre(bothRun + " late=cancelled")
}

func TestAStartIsRepeatedOnlyIfItCreatedNothing(t *testing.T) {
	t.Parallel()
	lost, busy := errors.New("timeout"), fmt.Errorf("429: %w", launch.ErrNotStarted)
	for name, c := range map[string]struct {
		creates      bool
		lag, times   int
		failure      error
		starts       int
		want, states string
	}{
		"answer lost":         {true, 0, 1, lost, 2, "job-1#1(adopted) job-2#1", bothRun},
		"and listed late":     {true, searches - 1, 1, lost, 2, "job-1#1(adopted) job-2#1", bothRun},
		"and listed too late": {true, searches, 1, lost, 1, "", "job-1=running"},
		"request lost":        {false, 0, 1, lost, 1, "", ""},
		"busy":                {false, 0, 2, busy, 4, "job-1#1 job-2#1", bothRun},
		"busy for good":       {false, 0, 3, busy, 3, "", ""},
		"started, not listed": {true, 1, 1, nil, 2, "job-1#1 job-2#1", bothRun},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.service.onStart = func(create func() launch.Job) (job launch.Job, _ error) {
				if c.times--; c.times == 0 {
					f.service.onStart = nil
				}
				if f.service.lag = c.lag; c.creates {
					job = create()
				}
				return job, c.failure
			}
			launched, err := f.submit()
			if (err != nil) != (c.want == "") || err == nil && outcome(launched) != c.want || len(f.service.secrets) != c.starts {
				t.Fatalf("got %+v, %v after %d starts", launched, err, len(f.service.secrets))
			}
			f.jobsAre(c.states)
			f.started()
			f.jobsAre(bothRun)
		})
	}
}

// dyingStore lets a number of writes through, and then fails the next before or after it takes effect.
type dyingStore struct {
	objects.Store
	left    atomic.Int32
	applied bool
}

func (s *dyingStore) Put(ctx context.Context, key string, c objects.Content) error {
	left := s.left.Add(-1)
	if left >= 0 || left == -1 && s.applied {
		if err := s.Store.Put(ctx, key, c); err != nil || left >= 0 {
			return err
		}
	}
	return errors.New("died")
}

func TestASubmitThatDiedAtAnyWriteIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	for step := range int32(10) {
		f := newFixture(t)
		dying := &dyingStore{Store: f.store, applied: step%2 == 1}
		dying.left.Store(step / 2)
		f.Store = dying
		if _, err := f.submit(); err == nil {
			t.Fatalf("step %d: it did not die", step)
		}
		f.jobsAre("")
		f.Store = f.store
		f.submitGives("job-1#1 job-2#1")
	}
}

// overtakenStore lets another submit record the run just before this one does.
type overtakenStore struct {
	objects.Store
	rival func()
}

func (s overtakenStore) Put(ctx context.Context, key string, c objects.Content) error {
	if key == runstore.Key("run") {
		s.rival()
	}
	return s.Store.Put(ctx, key, c)
}

func TestTheRecordThatWasStoredFirstCounts(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	rival := f.Submission
	f.plan(twoWaves + "# moved\n")
	f.Store = overtakenStore{f.store, func() {
		_, _, err := f.Submit(t.Context(), rival)
		f.must(err)
	}}
	f.submitGives("job-1#1(adopted) job-2#1(adopted)")
	if got := f.started().run.Requests[0].InputDigest; got != rival.Requests[0].InputDigest {
		t.Errorf("the run has the input %s", got)
	}
}
