package run

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

func TestWaitAndFollowedLogsOutlastAnOutageOfTheHub(t *testing.T) {
	t.Parallel()
	o, hub := launchtest.New(t), hubtest.Start(t)
	o.Store, o.Env = "hf://buckets/acme/jobs-artifacts", append(append(o.Env, hub.Env()...), "HFPIPE_RETRIES=1")
	hub.Image = []string{"PATH=" + o.Harbor.Path("/usr/local/bin:/usr/bin:/bin")}
	release := sync.OnceFunc(hub.HoldJobs())
	run := o.Submit(o.Manifest(source.Directory, plan.Provider), "--target", "hf")

	// Both the listing and the log fail several times as often as a request is tried, and only then does the Job run.
	const outage = 16
	var listings, logs atomic.Int32
	hub.Inject(func(r hubtest.Request) hubtest.Fault {
		count := &listings
		if strings.HasSuffix(r.Path, "/logs") {
			count = &logs
		}
		if !strings.HasPrefix(r.Path, "/api/jobs/") {
			return hubtest.Fault{}
		}
		if count.Add(1) <= outage {
			return hubtest.Fault{Failure: hubtest.Unavailable}
		}
		if count == &logs {
			release()
		}
		return hubtest.Fault{}
	})
	var followed launchtest.Result
	var following sync.WaitGroup
	following.Go(func() {
		followed = o.Run("hf-run", "logs", run.RunID, "--follow")
		release()
	})
	fails(t, o.Run("hf-run", "wait", run.RunID), 0)
	following.Wait()
	if fails(t, followed, 0); followed.Stdout == "" || followed.Stdout != o.Must("hf-run", "logs", run.RunID) {
		t.Errorf("the log that was followed is %q", followed.Stdout)
	}
}
