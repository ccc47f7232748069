package slurm

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/internal/testkit/slurmtest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

const secret = "slurm-canary-5d1e"

// TestMain lets the test program stand in for hf-launch on a node.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "slurm-task" {
		ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		if succeeded, err := RunTask(ctx, os.Args[2]); !succeeded {
			fmt.Println("not a success:", err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

type fixture struct {
	*testing.T
	cluster *slurmtest.Cluster
	*target
}

func newFixture(t *testing.T, cluster *slurmtest.Cluster, flags Flags) fixture {
	store, err := dirstore.New(filepath.Join(t.TempDir(), `100% 'a' $store %j`))
	clitest.Must(t, err)
	options, err := flags.Options()
	clitest.Must(t, err)
	record := runstore.Record{RunID: "run-1", Options: options, Requests: []plan.Job{request("check", "")}}
	opened, err := Open(t.Context(), &launch.Run{Record: record, Store: store})
	clitest.Must(t, err)
	return fixture{t, cluster, opened.(*target)}
}

func request(name, script string) plan.Job {
	return plan.Job{
		Labels: map[string]string{"name": name}, Command: []string{"bash", "-c", script}, SecretNames: []string{"KEY"}, TimeoutSeconds: 600,
		Volumes: []plan.Volume{{Variable: "OUT"}},
	}
}

func (f fixture) start(requests ...plan.Job) []launch.Job {
	jobs, err := f.StartAll(f.Context(), requests, launch.Secrets{"KEY": secret, "OTHER": "another Job's"})
	clitest.Must(f, err)
	return jobs
}

func (f fixture) log(id string, follow bool) string {
	var log strings.Builder
	clitest.Must(f, f.Logs(f.Context(), id, follow, &log))
	return log.String()
}

func (f fixture) awaitLog(id, text string) {
	f.Helper()
	f.cluster.Await(id+" prints "+text, func() bool { return strings.Contains(f.log(id, false), text) })
}

func (f fixture) awaitEnd(id string, state launch.State, reason launch.Reason) {
	f.Helper()
	var job entry
	f.cluster.Await(id+" ends", func() bool {
		var err error
		job, err = f.find(f.Context(), id)
		clitest.Must(f, err)
		return job.State.Ended()
	})
	if job.State != state || job.Reason != reason {
		f.Errorf("got %+v, want %s %s; its log: %s", job.Job, state, reason, f.log(id, false))
	}
}

func (f fixture) assertNo(text string, dirs ...string) {
	f.Helper()
	for _, dir := range dirs {
		for name, data := range launchtest.Files(f, dir) {
			if strings.Contains(string(data), text) {
				f.Errorf("%s holds %q", name, text)
			}
		}
	}
}

func TestOnRealSlurm(t *testing.T) {
	slurmtest.Run(t, func(t *testing.T, cluster *slurmtest.Cluster) {
		t.Setenv("SLURM_CONF", strings.TrimPrefix(cluster.Env, "SLURM_CONF="))
		for _, name := range []string{"AMBIENT", "SLURM_AMBIENT", "SBATCH_EXPORT", "SQUEUE_PARTITION"} {
			t.Setenv(name, "ambient-canary")
		}
		for _, c := range []struct {
			name  string
			flags Flags
			test  func(fixture)
		}{
			{"a refused partition", Flags{Partition: "absent"}, refusedPartition},
			{"one array, once", Flags{Partition: slurmtest.Partition, Account: "lab", Sbatch: []string{"comment=it's mine"}}, oneArrayOnce},
			{"a submitter that died", Flags{}, deadSubmitter},
			{"a requeue", Flags{Sbatch: []string{"--requeue"}}, requeue},
			{"a lost node and forgotten jobs", Flags{}, lostAndForgotten},
		} {
			t.Run(c.name, func(t *testing.T) { c.test(newFixture(t, cluster, c.flags)) })
		}
	})
}

func refusedPartition(f fixture) {
	if err := f.Check(f.Context()); err == nil || !strings.Contains(err.Error(), "partition") {
		f.Errorf("got %v", err)
	}
	if _, err := f.Start(f.Context(), request("a", "true"), launch.Secrets{"KEY": secret}); err == nil {
		f.Error("it started")
	}
	f.assertNo(secret, f.dir)
}

func oneArrayOnce(f fixture) {
	clitest.Must(f, f.Check(f.Context()))
	requests := []plan.Job{
		request("good", `env; until [ -e "$OUT/go" ]; do sleep 0.05; done; echo done`),
		request("cancelled", `trap 'echo saved; exit 1' TERM; echo ready; sleep 600 & wait`),
		request("never started", "true"),
		request("bad", "exit 7"),
	}
	var rival []launch.Job
	var racers sync.WaitGroup
	racers.Go(func() { rival = f.start(requests...) })
	jobs := f.start(requests...)
	racers.Wait()
	if jobs[3].ID != rival[3].ID || jobs[0].Adopted == rival[0].Adopted || !strings.HasSuffix(jobs[3].ID, "_3") {
		f.Fatalf("two submits got %+v and %+v", jobs, rival)
	}
	f.awaitLog(jobs[0].ID, "KEY=[redacted]")
	f.awaitLog(jobs[1].ID, "ready")
	if log := f.log(jobs[0].ID, false); strings.Contains(log, "canary") || strings.Contains(log, "OTHER") {
		f.Errorf("the Job has the variables\n%s", log)
	}
	if shown := f.cluster.Must("scontrol", "show", "job", jobs[0].ID); !strings.Contains(shown, "Account=lab") || !strings.Contains(shown, "Comment=it's mine") {
		f.Errorf("the options did not arrive:\n%s", shown)
	}
	f.assertNo("canary", f.cluster.Dir)
	if job, err := f.find(f.Context(), jobs[2].ID); err != nil || job.State != launch.Pending || job.Message == "" {
		f.Errorf("with both nodes taken: %+v, %v", job, err)
	}
	for _, i := range []int{2, 1, 1} {
		clitest.Must(f, f.Cancel(f.Context(), jobs[i].ID))
		f.awaitEnd(jobs[i].ID, launch.Cancelled, "")
	}
	f.awaitEnd(jobs[3].ID, launch.Failed, launch.Exited)
	clitest.Must(f, os.WriteFile(f.Machine.Output()+"/go", nil, 0o600))
	if log := f.log(jobs[0].ID, true); !strings.HasSuffix(log, "done\n") || !strings.Contains(f.log(jobs[1].ID, false), "saved") {
		f.Errorf("the logs are %q and %q", log, f.log(jobs[1].ID, false))
	}
	f.awaitEnd(jobs[0].ID, launch.Succeeded, "")
	f.assertNo(secret, f.dir)
	clitest.Must(f, f.Forget(f.Context()))
	if left, err := f.List(f.Context()); len(left) > 0 || err != nil {
		f.Errorf("got %v, %v", left, err)
	}
}

func deadSubmitter(f fixture) {
	held := request("a", `echo >>"$OUT/runs"`)
	process, err := f.Machine.Process(held, launch.Secrets{"KEY": secret})
	clitest.Must(f, err)
	clitest.Must(f, taskAt(filepath.Join(f.dir, namePrefix+"before-sbatch"), 0).create(process))
	f.options.Sbatch = []string{"hold"}
	job := f.start(held)[0]
	ids, _ := os.ReadDir(f.dir)
	if job.Adopted || len(ids) != 2 { // the array and the lock
		f.Fatalf("after a death before sbatch: %+v, with the folders %v", job, ids)
	}
	clitest.Must(f, os.Remove(filepath.Join(f.dir, ids[0].Name(), idName)))
	if again := f.start(held)[0]; !again.Adopted || again.ID != job.ID {
		f.Errorf("after a death just after sbatch: %+v, want %s", again, job.ID)
	}
	f.cluster.Must("scontrol", "release", job.ID)
	f.awaitEnd(job.ID, launch.Succeeded, "")
	if runs, _ := os.ReadFile(f.Machine.Output() + "/runs"); string(runs) != "\n" {
		f.Errorf("it ran %d times", len(runs))
	}
}

func requeue(f fixture) {
	id := f.start(request("a", `[ ! -e "$OUT/ran" ] || exec echo "again with $KEY"; : >"$OUT/ran"; echo first; sleep 600`))[0].ID
	f.awaitLog(id, "first")
	f.cluster.Must("scontrol", "requeue", id)
	f.cluster.Await("it is pending again", func() bool {
		if job, err := f.find(f.Context(), id); err != nil || job.State.Ended() {
			f.Fatalf("during a requeue: %+v, %v", job, err)
		}
		return f.cluster.Must("squeue", "--noheader", "--format=%T", "--jobs", id) == "PENDING"
	})
	f.cluster.Must("scontrol", "update", "JobId="+id, "StartTime=now+3") // not its two minutes, but long enough for the node to forget the first run
	f.awaitEnd(id, launch.Succeeded, "")
	if log := f.log(id, false); !strings.HasSuffix(log, "again with [redacted]\n") {
		f.Errorf("the log is %q", log)
	}
}

func lostAndForgotten(f fixture) {
	done := f.start(request("done", "true"))[0].ID
	f.awaitEnd(done, launch.Succeeded, "")
	jobs := f.start(request("lost", "echo ready; sleep 600"), request("forgotten", "echo ready; sleep 600"))
	f.awaitLog(jobs[0].ID, "ready")
	f.awaitLog(jobs[1].ID, "ready")
	f.cluster.KillNode(f.cluster.Must("squeue", "--noheader", "--format=%N", "--jobs", jobs[0].ID))
	f.awaitEnd(jobs[0].ID, launch.Failed, launch.Lost)
	f.cluster.Forget()
	f.awaitEnd(jobs[1].ID, launch.Failed, launch.Lost)
	f.awaitEnd(done, launch.Succeeded, "")
	if again := f.start(request("done", "true"))[0]; !again.Adopted {
		f.Errorf("a forgotten Job was started again: %+v", again)
	}
	f.assertNo(secret, f.dir)
}

func TestOptionsThatWouldExportOrLoseTheJobAreRefused(t *testing.T) {
	for _, option := range []string{"export=ALL", "--export-f=x", "exp=" + secret, "get-user-env", "wrap=true", "array=1-9", "-N2", "", "mem 4G", "job-name=x"} {
		if _, err := (&Flags{Sbatch: []string{option}}).Options(); fault.KindOf(err) != fault.Misuse || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got %v", option, err)
		}
		stored, _ := json.Marshal(Options{optionsSchema, []string{strings.TrimPrefix(option, "--")}})
		if _, err := parseOptions(stored); err == nil {
			t.Errorf("%q is accepted from a record", option)
		}
	}
}
