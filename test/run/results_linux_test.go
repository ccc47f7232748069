package run

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/internal/testkit/sshtest"
	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// onTarget points an operator at each target that runs the Harbor double.
var onTarget = map[string]func(*testing.T, *launchtest.Operator){
	"local": func(*testing.T, *launchtest.Operator) {},
	"hf": func(t *testing.T, o *launchtest.Operator) {
		hub := hubtest.Start(t)
		hub.Image = []string{"PATH=" + o.Harbor.Path("/usr/local/bin:/usr/bin:/bin")}
		o.Store, o.Env = "hf://buckets/acme/jobs-artifacts", append(o.Env, hub.Env()...)
	},
	"ssh": func(t *testing.T, o *launchtest.Operator) {
		host := sshtest.Start(t)
		clitest.Must(t, os.WriteFile(filepath.Join(host.Home, ".profile"), []byte("export PATH="+shell.Quote(o.Harbor.Path(os.Getenv("PATH")))), 0o600))
		o.Env, o.Flags = append(o.Env, "HFPIPE_SSH_CONFIG="+host.Config), append(o.Flags, "--target", "ssh://"+sshtest.Host)
	},
}

// spreadable returns a manifest whose provider takes enough requests at once for three Jobs.
func spreadable(o *launchtest.Operator) string {
	return o.Manifest(source.Directory, plan.Provider, "{id: hosted,", "{id: hosted, limits: {max_concurrent_requests: 3},")
}

// assertTries demands that a run's results hold these tries, each as "TASK VERDICT by RUN".
func assertTries(t *testing.T, o *launchtest.Operator, runID string, want ...string) {
	t.Helper()
	var got []string
	for _, try := range launchtest.Tries(t, o.Fetch(runID)) {
		got = append(got, fmt.Sprint(try.TaskName, " ", try.Verdict, " by ", try.ProducedBy))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("run %s has the tries\n%q, want\n%q", runID, got, want)
	}
}

func TestManyJobsFreshTriesAndReuseOnEachTarget(t *testing.T) {
	t.Parallel()
	for name, use := range onTarget {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := launchtest.New(t)
			use(t, o)
			o.SetFaults(control.Fault{Kind: control.NoReward, Task: "primes", Times: 1})
			manifest := spreadable(o)
			if jobs := o.Submit(manifest, "--run-id", "old", "--jobs", "3", "--max-in-flight", "2").Jobs; len(jobs) != 3 || jobs[1].Queued || !jobs[2].Queued {
				t.Fatalf("got %+v", jobs)
			}
			if status := o.Wait("old", launch.Failed); status.Trials.Completed != 2 || !slices.Equal(status.Progress.FailedTasks, []string{"primes"}) {
				t.Errorf("got %+v", status)
			}
			fails(t, o.Run("hf-run", "retry", "old"), 1, "--failed")
			o.Must("hf-run", "retry", "old", "--failed")
			o.Wait("old", launch.Succeeded)

			clitest.Must(t, os.WriteFile(filepath.Join(o.Tasks, "hello", "instruction.md"), []byte("Say hello again.\n"), 0o644))
			o.Submit(manifest, "--run-id", "new", "--reuse", "old")
			o.Must("hf-run", "delete", "old", "--results")
			if status := o.Wait("new", launch.Succeeded); status.Trials != allDone || status.Progress.Reused != 2 {
				t.Errorf("got %+v", status)
			}
			calls := len(o.Harbor.Calls(t))
			o.Submit(manifest, "--run-id", "again", "--reuse", "new", "--jobs", "2")
			o.Wait("again", launch.Succeeded)
			assertTries(t, o, "again", "hello scored by new", "primes scored by old", "primes unscored by old", "word-count scored by old")
			started := slices.DeleteFunc(o.Harbor.Calls(t)[calls:], func(call control.Call) bool { return call.Config == nil })
			if asked := o.Inference.Completions.Load(); asked != 5 || len(started) > 0 {
				t.Errorf("the model was asked %d times, and the run that reused everything started Harbor %d times", asked, len(started))
			}
		})
	}
}

// A second `submit --reuse latest` would otherwise pay again for the trials that the first is running.
func TestALiveRunIsNotReused(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	o.SetFaults(control.Fault{Kind: control.Hang, Task: "primes"})
	manifest := spreadable(o)
	first := o.Submit(manifest).RunID
	o.Harbor.AwaitHang(t)
	fails(t, o.Run("hf-run", o.SubmitArgs(manifest, "--reuse", "latest")...), 1, "hf-run wait "+first)
	o.Must("hf-run", "cancel", first)
	o.SetFaults()
	o.Wait(o.Submit(manifest, "--reuse", "latest").RunID, launch.Succeeded)
}

func TestTheHintOfADamagedArchiveWorks(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	run := o.Submit(spreadable(o), "--jobs", "3")
	o.Wait(run.RunID, launch.Succeeded)
	for name, data := range launchtest.Files(t, run.Output) {
		if strings.HasSuffix(name, ".tar.zst") {
			data[len(data)/2]++
			clitest.Must(t, os.WriteFile(filepath.Join(run.Output, name), data, 0o600))
			break
		}
	}
	fails(t, o.Run("hf-run", "fetch", run.RunID, "results"), 1, "hf-run retry")
	o.Must("hf-run", "retry", run.RunID)
	o.Wait(run.RunID, launch.Succeeded)
	o.Must("hf-run", "fetch", run.RunID, "results")
	tries, asked := launchtest.Tries(t, filepath.Join(o.Dir, "results")), o.Inference.Completions.Load()
	if len(tries) != launchtest.Trials || asked != launchtest.Trials+1 {
		t.Errorf("the model was asked %d times for the tries %+v", asked, tries)
	}
}

// The archive holds a store in which the first release ran two trials of three, on Harbor 0.22, and was cancelled.
func TestARunOfTheFirstReleaseIsFetchedRetriedAndReused(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	archive, err := filepath.Abs(filepath.Join("testdata", "first-release.tar.gz"))
	clitest.Must(t, err)
	o.Dir, o.Flags = t.TempDir(), nil
	o.Store = filepath.Join(o.Dir, "store")
	o.Must("tar", "-xzmof", archive)
	// The record has a variable of --env, so it is trusted only for the note that the release left on this machine.
	o.Env = append(o.Env, "XDG_DATA_HOME="+o.Dir)
	o.Must("bash", "-ec", `mkdir -p hfpipe/index && echo "$HFPIPE_STORE" >hfpipe/index/released`)
	stored := launchtest.Files(t, filepath.Join(o.Store, "local", "output", layout.RunDir("released")))
	fetched := launchtest.Files(t, o.Fetch("released"))
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if data, ok := fetched[name]; !ok || !slices.Equal(data, stored[name]) {
			t.Errorf("%s was not fetched as it is", name)
		}
	}
	if status := o.Status("released"); status.State != launch.Cancelled || len(stored) == 0 {
		t.Errorf("got %+v", status)
	}
	if log := o.Must("hf-run", "logs", "released", "--task", "primes"); !strings.Contains(log, "==> trial.log <==") {
		t.Errorf("got the log %q", log)
	}

	o.Must("hf-run", "retry", "released")
	if status := o.Wait("released", launch.Succeeded); status.Trials != allDone {
		t.Errorf("got %+v", status)
	}
	o.Submit("demo.yaml", "--run-id", "new", "--reuse", "released")
	o.Must("hf-run", "delete", "released", "--results")
	if status := o.Wait("new", launch.Succeeded); status.Progress.Reused != launchtest.Trials {
		t.Errorf("got %+v", status)
	}
	assertTries(t, o, "new", "hello scored by released", "primes scored by released", "word-count scored by released")
}
