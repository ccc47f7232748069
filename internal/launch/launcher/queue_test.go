package launcher

import (
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// oneInFlight starts the first of two Jobs, and fails the test if two are ever live at a start.
func oneInFlight(t *testing.T) (*fixture, *Handle) {
	f := newFixture(t)
	f.MaxInFlight = 1
	f.service.onStart = func(create func() launch.Job) (launch.Job, error) {
		if strings.Contains(f.service.states(), "running") {
			t.Errorf("a Job starts beside %s", f.service.states())
		}
		return create(), nil
	}
	f.submitGives("job-1#1 #1")
	f.submitGives("job-1#1(adopted) #1")
	return f, f.started()
}

func TestWaitStartsQueuedJobsAsPlacesComeFree(t *testing.T) {
	t.Parallel()
	f, h := oneInFlight(t)
	if status, err := h.Status(t.Context()); err != nil || status.Jobs[1].State != launch.Pending || status.Jobs[1].Reason != runreport.Queued {
		t.Fatalf("got %+v, %v", status, err)
	}
	listings := 0
	f.service.onList = func() {
		if listings++; listings%4 == 0 {
			f.succeed(len(f.service.jobs) - 1)
		}
	}
	if status, err := h.Wait(t.Context(), WaitOptions{}); err != nil || status.State != launch.Succeeded {
		t.Errorf("got %+v, %v", status, err)
	}
	f.jobsAre("job-1=succeeded job-2=succeeded")
}

func TestFollowedLogsIncludeAJobThatIsStillQueued(t *testing.T) {
	t.Parallel()
	f, h := oneInFlight(t)
	listings := 0
	f.service.onList = func() {
		if listings++; listings == 3 {
			f.service.add("later", time.Now(), f.Requests[1])
		}
	}
	var log strings.Builder
	if err := h.Logs(t.Context(), &log, LogOptions{Follow: true}); err != nil || log.String() != "job-1;later;" {
		t.Errorf("got %q, %v", &log, err)
	}
}

func TestAStartThatKeepsFailingIsNoOutage(t *testing.T) {
	t.Parallel()
	f, h := oneInFlight(t)
	f.succeed(0)
	f.service.onStart = func(func() launch.Job) (launch.Job, error) { return launch.Job{}, fault.Env("job_not_started", "no") }
	_, err := h.Wait(t.Context(), WaitOptions{MaxOutage: time.Hour})
	f.fails(err, "job_not_started")
}

func TestCancelEmptiesTheQueueAndRetryFillsIt(t *testing.T) {
	t.Parallel()
	f, h := oneInFlight(t)
	_, err := h.Cancel(t.Context())
	f.must(err)
	if status, err := h.Wait(t.Context(), WaitOptions{}); err != nil || status.State != launch.Cancelled || status.Jobs[1].State != launch.Missing {
		t.Errorf("got %+v, %v", status, err)
	}
	launched, err := h.RetryJobs(t.Context(), false)
	if f.must(err); outcome(launched) != "job-2#2 #1" || !launched.Jobs[1].Queued {
		t.Errorf("got %+v", launched)
	}
}

func TestAJobThatAWaitStartsDuringACancelIsCancelled(t *testing.T) {
	t.Parallel()
	f, h := oneInFlight(t)
	f.succeed(0)
	f.service.onStart = func(create func() launch.Job) (launch.Job, error) {
		return create(), runstore.DeleteQueue(t.Context(), f.store, "run")
	}
	_, err := h.Wait(t.Context(), WaitOptions{})
	f.must(err)
	f.jobsAre("job-1=succeeded job-2=cancelled")
}

func TestAWaitWithoutTheSecretsSaysWhyTheQueueStands(t *testing.T) {
	t.Parallel()
	f, h := oneInFlight(t)
	f.environ = nil
	f.succeed(0)
	_, err := h.Wait(t.Context(), WaitOptions{})
	f.fails(err, "secret_missing")
	f.jobsAre("job-1=succeeded")
}
