package targets

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/internal/testkit/slurmtest"
	"github.com/hfpipe/hfpipe/internal/testkit/sshtest"
	"github.com/hfpipe/hfpipe/internal/text/shell"
)

// turnstile is a server at which every solution reports. It counts them, and holds some until it is opened.
type turnstile struct {
	port int
	open func()

	mu   sync.Mutex
	runs map[string]int
}

func newTurnstile(t *testing.T, held string) *turnstile {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	clitest.Must(t, err)
	opened := make(chan struct{})
	s := &turnstile{port: listener.Addr().(*net.TCPAddr).Port, open: sync.OnceFunc(func() { close(opened) }), runs: map[string]int{}}
	t.Cleanup(func() { s.open(); listener.Close() })
	pass := func(conn net.Conn) {
		defer conn.Close()
		line, _ := bufio.NewReader(conn).ReadString('\n')
		task := strings.TrimSpace(line)
		s.mu.Lock()
		s.runs[task]++
		s.mu.Unlock()
		if strings.Contains(held, task) {
			<-opened
		}
		fmt.Fprintln(conn)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go pass(conn)
		}
	}()
	return s
}

func (s *turnstile) counts() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.runs)
}

// operate returns an operator who has real Harbor, a task for each letter, and a manifest for each of oracle and nop.
func operate(t *testing.T, s *turnstile, letters string) *launchtest.Operator {
	o := launchtest.New(t)
	o.Flags = nil
	o.Env = append(append(o.Env, harbortest.QuietEnv...), "PATH="+clitest.Bin(t, "hf-gate")+":"+os.Getenv("PATH")) // without the double
	for _, task := range strings.Split(letters, "") {
		harbortest.MinimalTask().With(harbortest.Files{
			"environment/Dockerfile": "FROM debian:12\nWORKDIR /app\n",
			"solution/solve.sh":      fmt.Sprintf("#!/bin/bash\nexec 3<>/dev/tcp/127.0.0.1/%d\necho %s >&3\nread -r <&3 && echo %[2]s >/app/answer\n", s.port, task),
			"tests/test.sh":          fmt.Sprintf("#!/bin/bash\ngrep -c %s /app/answer >/logs/verifier/reward.txt || echo 0 >/logs/verifier/reward.txt\n", task),
		}).Write(t, filepath.Join(o.Dir, "letters", task))
	}
	for _, agent := range []string{"oracle", "nop"} {
		clitest.Must(t, os.WriteFile(filepath.Join(o.Dir, agent+".yaml"), []byte(`api_version: harbor-hf/v1alpha1
kind: Experiment
metadata: {name: letters}
benchmark: {dataset: letters, source: {type: directory, path: letters}}
matrix: {agents: [`+agent+`]}
execution: {environment: host, concurrent_trials: 6}
`), 0o600))
	}
	return o
}

// assertAllPass demands that a run's results hold that many trials, each with a reward of 1. It returns their summary's path.
func assertAllPass(t *testing.T, o *launchtest.Operator, runID string, trials int) string {
	t.Helper()
	results := o.Fetch(runID)
	rewards := 0
	for name, data := range launchtest.Files(t, results) {
		if strings.Contains(name, "/results/") && strings.HasSuffix(name, "/verifier/reward.txt") {
			if rewards++; string(data) != "1\n" {
				t.Errorf("%s is %q", name, data)
			}
		}
	}
	if rewards != trials {
		t.Errorf("the results have %d rewards, want %d", rewards, trials)
	}
	return filepath.Join(results, "summary.json")
}

func TestARunOnTwoSlurmNodesSurvivesTheLossOfOne(t *testing.T) {
	t.Parallel()
	slurmtest.Run(t, func(t *testing.T, cluster *slurmtest.Cluster) {
		stile := newTurnstile(t, "be") // one task of each Job
		o := operate(t, stile, "abcdef")
		o.Env, o.Flags = append(o.Env, cluster.Env), []string{"--target", "slurm", "--partition", slurmtest.Partition}
		run := o.Submit("oracle.yaml", "--jobs", "2")
		clitest.Await(t, "four trials are finished and two wait", func() bool {
			status := o.Status(run.RunID)
			if status.State.Ended() {
				t.Fatalf("%+v\n%s", status, o.Must("hf-run", "logs", run.RunID))
			}
			return status.Trials.Completed == 4 && len(stile.counts()) == 6
		})
		cluster.KillNode(cluster.Must("squeue", "--noheader", "--format=%N", "--jobs", run.Jobs[0].ID))
		stile.open()
		if status := o.Wait(run.RunID, launch.Failed); status.Jobs[0].State != launch.Failed || status.Jobs[1].State != launch.Succeeded {
			t.Fatalf("got %+v", status.Jobs)
		}
		o.Must("hf-run", "retry", run.RunID)
		baseline := o.Submit("nop.yaml")
		o.Wait(run.RunID, launch.Succeeded)
		runs := stile.counts()
		if runs["b"]+runs["e"] != 3 || runs["a"]+runs["c"]+runs["d"]+runs["f"] != 4 {
			t.Errorf("only the trial on the lost node may run twice, and the solutions ran %v", runs)
		}
		candidate := assertAllPass(t, o, run.RunID, 6)

		o.Wait(baseline.RunID, launch.Succeeded)
		clitest.Must(t, os.WriteFile(filepath.Join(o.Dir, "policy.json"), []byte(`{"schema_version": 2, "policy_id": "p", "version": "1",
			"primary_metric": "reward", "primary_direction": "maximize", "min_improvement": 1, "minimums": {"reward": 1}, "maximums": {},
			"non_regression": [], "execution_environment": {"strategy": "allow-unrestricted-host", "host_risk_accepted": true,
			"acceptance_rationale": "The tasks are this test's own."}}`), 0o600))
		o.Must(filepath.Join(clitest.Bin(t, "hf-gate"), "hf-gate"), "--policy", "policy.json", "--vary", "agent", filepath.Join(o.Fetch(baseline.RunID), "summary.json"), candidate)
		o.AssertAbsent(launchtest.Files(t, cluster.Dir), launchtest.Canary, launchtest.JobToken)
	})
}

// assertFetchResumes cuts the link at 80% and at seeded points. size is what travelled for the uncut fetch to whole.
func assertFetchResumes(t *testing.T, o *launchtest.Operator, server *sshtest.Server, runID, whole string, size int64) {
	// With no retries, each cut ends the command.
	fetch := func(dest string, cutAfter int64) launchtest.Result {
		server.CutAfter(0, cutAfter)
		return o.Run("env", "HFPIPE_RETRIES=0", "hf-run", "fetch", runID, dest)
	}
	if cut := fetch("once", size*8/10); cut.Code != 3 {
		t.Fatalf("the cut fetch gave %+v", cut)
	}
	before := server.Sent()
	if resumed := fetch("once", 0); resumed.Code != 0 || server.Sent()-before > size*4/10 {
		t.Errorf("%d of %d bytes came again: %+v", server.Sent()-before, size, resumed)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5 {
		if cut := fetch("often", 1+random.Int64N(size/6)); cut.Code != 3 {
			t.Fatalf("a cut fetch gave %+v", cut)
		}
	}
	server.CutAfter(0, size/10) // which this one mends by itself
	o.Must("hf-run", "fetch", runID, "often")
	for _, dest := range []string{"once", "often"} {
		if !maps.EqualFunc(launchtest.Files(t, whole), launchtest.Files(t, filepath.Join(o.Dir, dest)), bytes.Equal) {
			t.Errorf("the fetch that was cut %s differs from one that was not", dest)
		}
	}
}

func TestARunOverSSHOutlastsAnOutageAndIsCollected(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, harbor harbortest.Real) {
		server, stile := sshtest.Start(t), newTurnstile(t, "b")
		o := operate(t, stile, "ab")
		harbortest.Files{
			"tests/test.sh": "#!/bin/bash\nhead -c 16000000 /dev/urandom >/logs/verifier/noise\necho 1 >/logs/verifier/reward.txt\n",
		}.Write(t, filepath.Join(o.Dir, "letters", "a"))
		o.Env, o.Flags = append(o.Env, "HFPIPE_SSH_CONFIG="+server.Config), []string{"--target", "ssh://" + sshtest.Host}
		profile := func(path string) {
			text := "export " + strings.Join(harbortest.QuietEnv, " ") + " PATH=" + shell.Quote(path)
			clitest.Must(t, os.WriteFile(filepath.Join(server.Home, ".profile"), []byte(text), 0o600))
		}

		profile("/usr/bin:/bin")
		if refused := o.Run("hf-run", o.SubmitArgs("oracle.yaml")...); refused.Code != 1 || !strings.Contains(refused.Stderr, "harbor") {
			t.Fatalf("on a host without Harbor: %+v", refused)
		}
		if _, err := os.Stat(o.Store); err == nil {
			t.Error("the refused submit wrote to the store")
		}

		profile(harbor.Path("/usr/bin:/bin"))
		id := o.Submit("oracle.yaml").RunID
		var watchers sync.WaitGroup
		var waited, followed launchtest.Result
		connections := server.Connections()
		watchers.Go(func() { waited = o.Run("hf-run", "wait", id) })
		watchers.Go(func() { followed = o.Run("hf-run", "logs", id, "--follow") })
		clitest.Await(t, "both watch, and both trials run", func() bool { return server.Connections() >= connections+2 && len(stile.counts()) == 2 })
		server.SetAway(true)
		stile.open()
		time.Sleep(2 * time.Second) // many times what the operator's retries last
		server.SetAway(false)
		watchers.Wait()
		if log := o.Must("hf-run", "logs", id, "--tail", "0"); waited.Code != 0 || followed.Code != 0 || followed.Stdout != log {
			t.Fatalf("wait: %+v\nlogs --follow: %+v\nlogs: %s", waited, followed, log)
		}
		before := server.Sent()
		whole := filepath.Dir(assertAllPass(t, o, id, 2))
		assertFetchResumes(t, o, server, id, whole, server.Sent()-before)

		o.Must("hf-run", "delete", id)
		kinds := func(args ...string) (deleted string) {
			for line := range strings.Lines(o.Must("hf-launch", append([]string{"gc", "--grace", "0"}, args...)...)) {
				var found runreport.Leftover
				if clitest.Must(t, json.Unmarshal([]byte(line), &found)); strings.HasPrefix(found.URI, "ssh://") && found.Deleted {
					deleted += found.Kind + " "
				}
			}
			return deleted
		}
		if listed, freed := kinds(), kinds("--delete"); listed != "" || freed != "bundle toolkit " {
			t.Errorf("gc deleted %q, and with --delete %q", listed, freed)
		}
		if freed := kinds("--delete", "--results"); freed != "results workspace " {
			t.Errorf("gc --results deleted %q", freed)
		}
		for name := range launchtest.Files(t, filepath.Join(server.Home, ".hfpipe")) {
			if !strings.HasPrefix(name, "store/deleted-bundles/") {
				t.Errorf("the host still has %s", name)
			}
		}
	})
}
