package hftarget_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// submitter submits one manifest, to Hubs whose Jobs never start.
type submitter struct {
	*site
	hfRun string
	args  []string
	jobs  int
}

func newSubmitter(t *testing.T, mode plan.Mode) *submitter {
	s := &submitter{site: newSite(t), jobs: jobsOf[mode]}
	s.hfRun, s.args = s.useSmallToolkit(), s.SubmitArgs(s.Manifest(source.Directory, mode))
	s.hub.HoldJobs()
	return s
}

func (s *submitter) newHub() {
	s.use(hubtest.Start(s.t))
	s.hub.HoldJobs()
}

func (s *submitter) submit() runreport.Launch {
	s.t.Helper()
	return launchtest.Decode[runreport.Launch](s.t, "launch", s.Must(s.hfRun, s.args...))
}

// wantOnce demands that the reported Jobs are all that the Hub ever had.
func (s *submitter) wantOnce(run runreport.Launch, after string) {
	s.t.Helper()
	var reported, created []string
	for _, job := range run.Jobs {
		reported = append(reported, job.ID)
	}
	for _, job := range s.live() {
		created = append(created, job.ID)
	}
	if len(s.hub.Jobs()) != s.jobs || !slices.Equal(reported, created) {
		s.t.Errorf("after %s: reported %v; the Hub has %d, and live %v", after, reported, len(s.hub.Jobs()), created)
	}
}

// dieAt runs a submit whose request n takes effect, and which then is killed, or loses the Hub for good.
func (s *submitter) dieAt(n int, kill bool) {
	cmd := s.Command(s.hfRun, s.args...)
	cmd.Env, cmd.SysProcAttr = append(cmd.Env, "HFPIPE_RETRIES=0"), &syscall.SysProcAttr{Setpgid: true}
	group := make(chan int, 1)
	s.hub.Inject(func(r hubtest.Request) hubtest.Fault {
		fault := hubtest.Fault{Failure: hubtest.InternalError, Applied: r.Number == n}
		if r.Number < n {
			return hubtest.Fault{}
		} else if kill && r.Number == n {
			fault.Then = func() { _ = syscall.Kill(-<-group, syscall.SIGKILL) }
		}
		return fault
	})
	clitest.Must(s.t, cmd.Start())
	group <- cmd.Process.Pid
	if cmd.Wait() == nil {
		s.t.Errorf("the submit outlived request %d", n)
	}
	s.hub.Inject(nil)
}

// Dying after request n has taken effect is also dying before request n+1 has. A killed process cannot react,
// so a kill at a read is a kill at the write before it.
func TestFailOrKillAtEveryRequest(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]plan.Mode{"kill": plan.Endpoint, "fail": plan.Provider} {
		t.Run(name, func(t *testing.T) {
			s := newSubmitter(t, mode)
			s.wantOnce(s.submit(), "no fault")
			// Most requests only read, so most deaths leave what an earlier one did. Each state is rerun once.
			rerun := map[string]bool{}
			for _, request := range s.hub.Requests() {
				if name == "kill" && !isWrite(request) {
					continue
				}
				s.newHub()
				s.dieAt(request.Number, name == "kill")
				if left := fmt.Sprint(s.hub.Buckets(), s.hub.Keys(storeBucket), len(s.hub.Jobs()), len(s.live())); !rerun[left] {
					rerun[left] = true
					s.wantOnce(s.submit(), request.String())
				}
			}
			// Two buckets, payload, manifest, input package, toolkit and record, and then each Job.
			if len(rerun) < 7+s.jobs {
				t.Errorf("the deaths left %d states", len(rerun))
			}
		})
	}
}

func TestACreationIsNeverResentBlindly(t *testing.T) {
	s := newSubmitter(t, plan.Endpoint)
	for _, c := range []struct {
		fault     hubtest.Fault
		code      int
		creations int
	}{
		{hubtest.Fault{Failure: hubtest.InternalError, Applied: true}, 0, 2},
		{hubtest.Fault{Failure: hubtest.Reset, Applied: true}, 0, 2},
		{hubtest.Fault{Failure: hubtest.Stall, Applied: true}, 0, 2},
		{hubtest.Fault{Failure: hubtest.Cut}, 0, 2},
		{hubtest.Fault{Failure: hubtest.RateLimited}, 0, 3},
		{hubtest.Fault{Failure: hubtest.Unavailable}, 3, 1},
		{hubtest.Fault{Failure: hubtest.Unsuccessful}, 3, 1},
	} {
		s.newHub()
		var met atomic.Bool
		s.hub.Inject(func(r hubtest.Request) hubtest.Fault {
			return map[bool]hubtest.Fault{true: c.fault}[isCreation(r) && !met.Swap(true)]
		})
		s.Env = append(s.Env, "HFPIPE_STALL_TIMEOUT="+map[bool]string{true: "2s", false: "1m"}[c.fault.Failure == hubtest.Stall])
		result := s.Run(s.hfRun, s.args...)
		unexplained := c.fault.Failure == hubtest.Unavailable && !strings.Contains(result.Stderr, "request id")
		if result.Code != c.code || s.count(isCreation) != c.creations || unexplained {
			t.Errorf("%s: %d creations: %+v", c.fault.Failure, s.count(isCreation), result)
		}
		s.wantOnce(s.submit(), string(c.fault.Failure))
	}
}

func TestRacingSubmittersLeaveOneJob(t *testing.T) {
	s := newSubmitter(t, plan.Provider)
	// Neither creation arrives before both submitters have seen an empty list.
	both, gaveUp := make(chan struct{}), make(chan struct{}, 2)
	s.hub.Inject(func(r hubtest.Request) hubtest.Fault {
		if isCreation(r) {
			select {
			case both <- struct{}{}:
			case <-both:
			case <-gaveUp:
			}
		}
		return hubtest.Fault{}
	})
	var results [2]launchtest.Result
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() {
			results[i] = s.Run(s.hfRun, s.args...)
			gaveUp <- struct{}{}
		})
	}
	group.Wait()
	if results[0].Code != 0 || results[1].Code != 0 || len(s.hub.Jobs()) != 2 || len(s.live()) != 1 {
		t.Fatalf("%d Jobs, %d live: %+v", len(s.hub.Jobs()), len(s.live()), results)
	}
	if job := s.submit().Jobs[0]; job.ID != s.live()[0].ID || !job.Adopted {
		t.Errorf("a third submit reports %+v", job)
	}
}

func TestRequestsDoNotGrowWithTheFiles(t *testing.T) {
	s := newSubmitter(t, plan.Provider)
	s.Env = append(s.Env, "HFPIPE_CACHE=off") // or the second bundle would be sent as an edit of the first
	var counts []string
	for _, files := range []int{1000, 3000} { // both have an index, which costs a fixed number of requests
		for i := range files {
			clitest.Must(t, os.WriteFile(filepath.Join(s.Tasks, "hello", "tests", fmt.Sprint(i)), []byte(fmt.Sprint(i)), 0o644))
		}
		s.newHub()
		s.submit()
		first, writes := s.hub.Count(), s.count(isWrite)
		s.submit()
		counts = append(counts, fmt.Sprint(first.Hub(), s.hub.Count().Hub()))
		if s.count(isWrite) != writes {
			t.Error("a repeated submit wrote")
		}
	}
	if counts[0] != counts[1] {
		t.Errorf("first and repeated requests: %v", counts)
	}
}
