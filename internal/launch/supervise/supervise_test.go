package supervise

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "supervise" {
		if Serve(context.Background(), os.Stdin, os.Stdout) != nil {
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

func script(text string) Process {
	return Process{
		Labels: map[string]string{"run": "r"}, Command: []string{"bash", "-c", text},
		Environment: map[string]string{"PATH": os.Getenv("PATH")}, Grace: time.Minute,
	}
}

func begin(t *testing.T, p Process) (Jobs, string) {
	t.Helper()
	jobs := Jobs(filepath.Join(t.TempDir(), "jobs \xff"))
	job, err := jobs.Start(p)
	if err != nil || job.Adopted {
		t.Fatalf("got %+v, %v", job, err)
	}
	t.Cleanup(func() {
		if err := jobs.Remove(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return jobs, job.ID
}

// finish follows the log to its end.
func finish(t *testing.T, jobs Jobs, id string) (launch.Job, string) {
	t.Helper()
	var log strings.Builder
	if err := jobs.Logs(t.Context(), id, true, &log); err != nil {
		t.Fatal(err)
	}
	job, err := jobs.Inspect(id)
	if err != nil {
		t.Fatal(err)
	}
	return job, log.String()
}

// printed waits for the Job to print "ready", and returns the words before it.
func printed(t *testing.T, jobs Jobs, id string) []string {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		var log strings.Builder
		if err := jobs.Logs(t.Context(), id, false, &log); err != nil {
			t.Fatal(err)
		}
		if before, _, ready := strings.Cut(log.String(), "ready\n"); ready {
			return strings.Fields(before)
		}
	}
	t.Fatal("the Job never got ready")
	return nil
}

func assertGone(t *testing.T, pids []string) {
	t.Helper()
	if len(pids) == 0 {
		t.Fatal("the Job named no process")
	}
	for _, p := range liveProcesses() {
		if slices.Contains(pids, strconv.Itoa(p.pid)) {
			t.Errorf("process %d outlived its Job", p.pid)
		}
	}
}

func TestTheEndOfAJob(t *testing.T) {
	t.Parallel()
	absent, empty := script(""), script("")
	absent.Command, empty.Command = []string{"no-such-program"}, nil
	for _, c := range []struct {
		process      Process
		state        launch.State
		message, log string
	}{
		{script("echo out; echo err >&2"), launch.Succeeded, "", "out\nerr\n"},
		{script("printf cut; exit 3"), launch.Failed, "exited with 3", "cut"},
		{script("kill -9 $$"), launch.Failed, "signal 9", ""},
		{absent, launch.Failed, "no-such-program", ""},
		{empty, launch.Failed, "empty", ""},
	} {
		jobs, id := begin(t, c.process)
		if job, log := finish(t, jobs, id); job.State != c.state || !strings.Contains(job.Message, c.message) || log != c.log {
			t.Errorf("%q: got %+v and the log %q", c.process.Command, job, log)
		}
	}
}

func TestAJobGetsOnlyWhatItIsGiven(t *testing.T) {
	t.Parallel()
	p := script(`[ "$KEY" = s3cret-value ] && [ -z "$(ls -A "$HOME")" ] && mkdir -m 500 locked && env -u _ -u PWD -u SHLVL`)
	p.Secrets = launch.Secrets{"KEY": "s3cret-value"}
	jobs, id := begin(t, p)
	job, log := finish(t, jobs, id)
	got := map[string]string{}
	for line := range strings.Lines(log) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		got[name] = value
	}
	if job.State != launch.Succeeded || len(got) != 5 || got["JOB_ID"] != id || got["KEY"] != "[redacted]" || got["PATH"] == "" {
		t.Fatalf("got %+v with\n%s", job, log)
	}
	if _, err := os.Stat(got["TMPDIR"]); !os.IsNotExist(err) || !strings.HasPrefix(got["HOME"], got["TMPDIR"]+"/") {
		t.Errorf("the Job's own directories stay: %v\n%s", err, log)
	}
	files, _ := os.ReadDir(string(jobs.folder(id)))
	for _, file := range files {
		if data, _ := os.ReadFile(jobs.folder(id).path(file.Name())); strings.Contains(string(data), "s3cret") {
			t.Errorf("%s holds the secret", file.Name())
		}
	}
}

func TestRacingStartsMakeOneJob(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	jobs, p := Jobs(filepath.Join(dir, "jobs")), script("echo ran >>runs")
	p.Dir = dir
	var racers sync.WaitGroup
	created := make(chan string, 8)
	for range cap(created) {
		racers.Go(func() {
			if job, err := jobs.Start(p); err != nil {
				t.Error(err)
			} else if !job.Adopted {
				created <- job.ID
			}
		})
	}
	racers.Wait()
	if len(created) != 1 {
		t.Fatalf("%d starts created a Job", len(created))
	}
	finish(t, jobs, <-created)
	runs, _ := os.ReadFile(filepath.Join(dir, "runs"))
	if entries, _ := os.ReadDir(string(jobs)); string(runs) != "ran\n" || len(entries) != 1 {
		t.Errorf("got the runs %q and the folders %v", runs, entries)
	}
}

// brood starts a child that ignores TERM, one in a group of its own, and an orphan, and prints their pids.
const brood = `(trap '' TERM; exec sleep 600) & echo $!; set -m; sleep 600 & echo $!; set +m; (sleep 600 & echo $!); `

func TestNoProcessOutlivesItsJob(t *testing.T) {
	t.Parallel()
	t.Run("exit", func(t *testing.T) {
		text := brood
		if _, err := os.Stat("/proc/self"); err == nil {
			text += `(setsid sleep 600 & echo $!); ` // only Linux can follow an orphan out of its session
		}
		p := script(text)
		p.Grace = 100 * time.Millisecond
		jobs, id := begin(t, p)
		_, log := finish(t, jobs, id)
		assertGone(t, strings.Fields(log))
	})
	for name, trap := range map[string]string{"cancel": "echo saved; exit", "cancel of the deaf": ""} {
		t.Run(name, func(t *testing.T) {
			p := script(brood + "trap '" + trap + "' TERM; echo $$ ready; wait")
			if trap == "" {
				p.Grace = time.Millisecond
			}
			jobs, id := begin(t, p)
			pids := printed(t, jobs, id)
			for range 2 {
				if err := jobs.Cancel(t.Context(), id); err != nil {
					t.Fatal(err)
				}
				assertGone(t, pids)
			}
			if job, log := finish(t, jobs, id); job.State != launch.Cancelled || strings.Contains(log, "saved") != (trap != "") {
				t.Errorf("got %+v and the log %q", job, log)
			}
		})
	}
}

func TestAGroupThatTheJobLeavesGetsItsTimeToStop(t *testing.T) {
	t.Parallel()
	jobs, id := begin(t, script(`set -m; (trap 'echo signalled' TERM; sleep 0.5; echo stopped) & kill -9 $$`))
	if job, log := finish(t, jobs, id); job.Reason != launch.Signalled || log != "stopped\n" {
		t.Errorf("got %+v and the log %q", job, log)
	}
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	p := script("sleep 600")
	p.Timeout = 20 * time.Millisecond
	jobs, id := begin(t, p)
	if job, _ := finish(t, jobs, id); job.State != launch.Failed || job.Reason != launch.TimedOut || job.Ended.Before(job.Started) {
		t.Errorf("got %+v", job)
	}
}

func TestAJobWhoseSupervisorWasKilled(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]launch.State{brood + "echo ready; wait": launch.Running, "echo $$ ready; exec sleep 600": launch.Failed} {
		p := script(text)
		p.Grace = 100 * time.Millisecond
		jobs, id := begin(t, p)
		pids := printed(t, jobs, id)
		var began start
		if err := jobs.folder(id).read(startName, &began); err != nil {
			t.Fatal(err)
		}
		_ = syscall.Kill(began.Session, syscall.SIGKILL)
		if want == launch.Failed { // as a restart of the machine would
			pid, _ := strconv.Atoi(pids[0])
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		job, _ := finish(t, jobs, id)
		for deadline := time.Now().Add(time.Minute); job.State != want && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
			job, _ = jobs.Inspect(id)
		}
		if job.State != want || !strings.Contains(job.Message, "supervisor") {
			t.Errorf("got %+v, want %s", job, want)
		}
		if err := jobs.Cancel(t.Context(), id); err != nil {
			t.Fatal(err)
		}
		assertGone(t, pids)
		if _, err := os.Stat(began.Scratch); !os.IsNotExist(err) {
			t.Errorf("its directory stays: %v", err)
		}
	}
}

func TestDiscardFreesTheLabels(t *testing.T) {
	t.Parallel()
	jobs, id := begin(t, script("echo $$ ready; sleep 600"))
	pids := printed(t, jobs, id)
	if err := jobs.Discard(t.Context(), id); err != nil {
		t.Fatal(err)
	}
	assertGone(t, pids)
	if job, err := jobs.Start(script("true")); err != nil || job.Adopted {
		t.Errorf("got %+v, %v", job, err)
	}
}

func TestAnOrderThatIsCutStartsNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var whole strings.Builder
	if err := encode(&whole, order{Jobs(dir), script("true"), dir}); err != nil {
		t.Fatal(err)
	}
	for cut := range whole.Len() {
		if Serve(t.Context(), strings.NewReader(whole.String()[:cut]), nil) == nil {
			t.Fatalf("%d of %d bytes were taken for an order", cut, whole.Len())
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("it left %v", entries)
	}
}

func TestAStartClearsWhatDeadJobsLeft(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	// Its supervisor is killed, and the Job goes on.
	deaf := script(`trap '' TERM; echo "$PPID" "${TMPDIR##*/}" ready; exec sleep 600`)
	deaf.Grace = time.Millisecond
	jobs, id := begin(t, deaf)
	said := printed(t, jobs, id)
	supervisor, _ := strconv.Atoi(said[0])
	clitest.Must(t, syscall.Kill(supervisor, syscall.SIGKILL))
	finish(t, jobs, id)

	dead, draft := filepath.Join(temp, scratchPrefix+"DEAD234567"), jobs.folder(".new-DEAD234567")
	clitest.Must(t, errors.Join(os.MkdirAll(dead+"/closed/inner", 0o700), os.Chmod(dead+"/closed", 0o500), os.Mkdir(string(draft), 0o700)))
	kept := []string{said[1], "other", scratchPrefix + "LINK234567"}
	clitest.Must(t, errors.Join(os.Mkdir(filepath.Join(temp, kept[1]), 0o700), os.Symlink(kept[1], filepath.Join(temp, kept[2]))))
	if os.Geteuid() == 0 {
		kept = append(kept, scratchPrefix+"FOREIGN234")
		clitest.Must(t, errors.Join(os.Mkdir(filepath.Join(temp, kept[3]), 0o700), os.Chown(filepath.Join(temp, kept[3]), 1, 1)))
	}
	next := script(`ls -A "$TMPDIR/.." | grep -vxF "${TMPDIR##*/}"`)
	next.Labels = map[string]string{"run": "next"}
	job, err := jobs.Start(next)
	clitest.Must(t, err)
	_, log := finish(t, jobs, job.ID)
	if got := strings.Fields(log); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(kept))) {
		t.Errorf("TMPDIR holds %q, want %q", got, kept)
	}
	if _, err := os.Stat(string(draft)); !os.IsNotExist(err) {
		t.Errorf("the draft of a Job stays: %v", err)
	}
}
