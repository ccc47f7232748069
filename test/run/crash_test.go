package run

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// writeProgram keeps other tests from forking while the file is open, which would make it "text file busy".
func writeProgram(t *testing.T, path, text string) {
	t.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	clitest.Must(t, os.WriteFile(path, []byte(text), 0o755))
}

// wrapped returns an hf-run whose filters each note their call in the file "calls" beside it.
// After the call whose name and first argument are fatal, they kill the whole submit.
func wrapped(t *testing.T, fatal string) string {
	dir, bin := t.TempDir(), clitest.Bin(t, launchtest.Programs...)
	clitest.Must(t, os.Symlink(filepath.Join(bin, "hf-run"), filepath.Join(dir, "hf-run")))
	for _, name := range launchtest.Programs[2:] {
		writeProgram(t, filepath.Join(dir, name), fmt.Sprintf(`#!/bin/sh
echo "%[1]s $*" >>"${0%%/*}/calls"
'%[2]s/%[1]s' "$@" || exit
[ "%[1]s $1" != '%[3]s' ] || kill -9 0
`, name, bin, fatal))
	}
	return filepath.Join(dir, "hf-run")
}

// assertRanOnce submits again, and demands that one Job for each request did each trial once.
func assertRanOnce(t *testing.T, o *launchtest.Operator, manifest string) {
	t.Helper()
	run := o.Submit(manifest)
	o.Wait(run.RunID, launch.Succeeded)
	jobs, _ := filepath.Glob(filepath.Join(filepath.Dir(o.Store), "*", "local", "jobs", "*", "[^.]*"))
	if asked := o.Inference.Completions.Load(); len(jobs) != len(run.Jobs) || asked != launchtest.Trials {
		t.Errorf("the model was asked %d times, by the Jobs %q", asked, jobs)
	}
}

func TestASubmitKilledAfterAnyStepIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"hf-bundle --request", "hf-stage resolve", "hf-plan pack", "hf-launch start"} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			o := launchtest.New(t)
			manifest := o.Manifest(source.Directory, plan.Endpoint)
			cmd := o.Command(wrapped(t, step), o.SubmitArgs(manifest)...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != -1 {
				t.Fatalf("the submit was not killed:\n%s", out)
			}
			assertRanOnce(t, o, manifest)
		})
	}
}

// The kill follows the first sight of a file, and so falls at some moment of the step that writes it, or soon after.
func TestASubmitKilledWithinAStepIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	for _, sign := range []string{".tmp", "benchmark-bundles", "job-inputs", "local/jobs"} {
		t.Run(sign, func(t *testing.T) {
			t.Parallel()
			o := launchtest.New(t)
			manifest := o.Manifest(source.Directory, plan.Endpoint)
			cmd := o.Command("hf-run", o.SubmitArgs(manifest)...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			clitest.Must(t, cmd.Start())
			_, err := os.Stat(filepath.Join(o.Store, sign))
			for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
				_, err = os.Stat(filepath.Join(o.Store, sign))
			}
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			_ = cmd.Wait()
			clitest.Must(t, err)
			assertRanOnce(t, o, manifest)
		})
	}
}

func TestOfRacingSubmittersOneJobDoesTheWork(t *testing.T) {
	t.Parallel()
	o := launchtest.New(t)
	manifest := o.Manifest(source.Directory, plan.Endpoint)
	results := make([]launchtest.Result, 4)
	var racers sync.WaitGroup
	for i := range results {
		racers.Go(func() { results[i] = o.Run("hf-run", o.SubmitArgs(manifest)...) })
	}
	racers.Wait()
	creators := map[string]int{}
	for _, result := range results {
		fails(t, result, 0)
		for _, job := range launchtest.Decode[runreport.Launch](t, "launch", result.Stdout).Jobs {
			creators[job.ID] += map[bool]int{false: 1}[job.Adopted]
		}
	}
	for id, count := range creators {
		if count != 1 || len(creators) != 2 {
			t.Errorf("%d submitters created %s, of %d Jobs", count, id, len(creators))
		}
	}
	assertRanOnce(t, o, manifest)
}

func TestASubmitCompressesOnceAndPassesNoSecretInArguments(t *testing.T) {
	t.Parallel()
	o, run := launchtest.New(t), wrapped(t, "")
	o.Must(run, o.SubmitArgs(o.Manifest(source.Directory, plan.Provider))...)
	calls := launchtest.Files(t, filepath.Dir(run))["calls"]
	if strings.Count(string(calls), "hf-bundle ") != 1 || !strings.Contains(string(calls), "hf-launch start") {
		t.Errorf("the calls were\n%s", calls)
	}
	o.AssertAbsent(map[string][]byte{"the calls": calls}, launchtest.Canary, launchtest.JobToken, launchtest.JudgeKey)
}

// assertEnded takes a zombie for ended: an orphan waits for whoever is process 1.
func assertEnded(t *testing.T, pid int) {
	t.Helper()
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ") {
		t.Errorf("process %d outlived its Job", pid)
	}
}

// names lists a directory, which need not exist.
func names(t *testing.T, dir string) (all []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if !os.IsNotExist(err) {
		clitest.Must(t, err)
	}
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return all
}

// Each round has a store of its own, and Jobs that only note that they ran.
func TestAStartKilledAtSeededPointsRunsEachJobOnce(t *testing.T) {
	t.Parallel()
	o, rounds := launchtest.New(t), t.TempDir()
	o.Must("bash", "-ec", `hf-plan pack "$0" --run-id run -o input && hf-plan job input |
		sed 's|"command":\[[^]]*\]|"command":["sh","-c","echo $JOB_ID >>$HFPIPE_OUTPUT/ran"]|' >jobs`, o.Manifest(source.Package, plan.Endpoint))
	o.Store = filepath.Join(rounds, "0")
	start := func() *exec.Cmd { return o.Command("hf-launch", "jobs", "--input", "input") }
	const runID = "run"
	clitest.KillAtSeededPoints(t, start, func(killed bool) {
		if killed {
			return
		}
		o.Wait(runID, launch.Succeeded)
		ran, _ := os.ReadFile(filepath.Join(o.Store, "local", "output", "ran"))
		if ids := strings.Fields(string(ran)); len(ids) != 2 || ids[0] == ids[1] {
			t.Fatalf("of two Jobs, these ran: %q", ids)
		}
		o.Store = filepath.Join(rounds, fmt.Sprint(len(names(t, rounds))))
	})
}

func TestAScriptClearsTheFoldersOfDeadRunsOnly(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"hf-run": {"plan", "-p", "absent"}, "hf-job": {"--input-digest", "sha256:" + strings.Repeat("0", 64)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := launchtest.New(t)
			o.Env = append(o.Env, "HFPIPE_INPUT="+o.Tasks)
			// The script's first filter says that it runs, and waits for stdin to close.
			script := wrapped(t, "")
			writeProgram(t, filepath.Join(filepath.Dir(script), "hf-plan"), "#!/bin/sh\necho >&2; cat; exit 1\n")
			paused := func() (kill func(), folder string) {
				before := names(t, o.TempDir)
				cmd := o.Command(name, args...)
				if cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(script)+":"+os.Getenv("PATH")); name == "hf-run" {
					cmd.Path = script
				}
				cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
				_, err := cmd.StdinPipe()
				clitest.Must(t, err)
				said, err := cmd.StderrPipe()
				clitest.Must(t, errors.Join(err, cmd.Start()))
				kill = sync.OnceFunc(func() {
					_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
					_, _ = io.Copy(io.Discard, said) // until the last process has gone
					_ = cmd.Wait()
				})
				t.Cleanup(kill)
				_, err = said.Read(make([]byte, 1))
				clitest.Must(t, err)
				return kill, slices.DeleteFunc(names(t, o.TempDir), func(n string) bool { return slices.Contains(before, n) })[0]
			}
			_, live := paused()
			kill, dead := paused()
			kill()
			kept := []string{live, strings.Replace(dead, ".", ".elsewhere", 1)}
			clitest.Must(t, os.Mkdir(filepath.Join(o.TempDir, kept[1]), 0o700))
			if os.Geteuid() == 0 {
				kept = append(kept, dead[:len(dead)-4]+"ELSE")
				clitest.Must(t, errors.Join(os.Mkdir(filepath.Join(o.TempDir, kept[2]), 0o700), os.Chown(filepath.Join(o.TempDir, kept[2]), 1, 1)))
			}
			fails(t, o.Run(name, args...), 1)
			if got := names(t, o.TempDir); !slices.Equal(got, slices.Sorted(slices.Values(kept))) {
				t.Errorf("TMPDIR holds %q, want %q", got, kept)
			}
		})
	}
}
