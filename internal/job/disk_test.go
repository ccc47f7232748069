package job

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// disk is a real, small file system.
type disk struct {
	*rig
	dir string
}

// newDisk mounts a tmpfs in the namespace of a process that lives as long as the test, and reaches it through /proc.
func (r *rig) newDisk(options string) disk {
	point := r.TempDir()
	holder := exec.Command("unshare", "-rm", "sh", "-c", `mount -t tmpfs -o "$1" none "$2" && echo && exec cat`, "sh", options, point)
	stdin, err := holder.StdinPipe()
	r.must(err)
	stdout, err := holder.StdoutPipe()
	r.must(err)
	if err = holder.Start(); err == nil {
		r.Cleanup(func() { stdin.Close(); _ = holder.Wait() })
		_, err = bufio.NewReader(stdout).ReadByte()
	}
	if err != nil {
		clitest.Skip(r.T, "this user cannot mount a tmpfs")
	}
	return disk{r, fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, point)}
}

// fill takes all the room but that of spare files of one page each.
func (d disk) fill(spare int) {
	name := func(i int) string { return filepath.Join(d.dir, "ballast", fmt.Sprint(i)) }
	d.must(os.Mkdir(filepath.Dir(name(0)), 0o700))
	n := 0
	for ; ; n++ {
		err := os.WriteFile(name(n), []byte{1}, 0o600)
		if errors.Is(err, syscall.ENOSPC) {
			break
		}
		d.must(err)
	}
	for i := range min(spare, n) {
		d.must(os.Remove(name(i)))
	}
}

func (d disk) free() { d.must(os.RemoveAll(filepath.Join(d.dir, "ballast"))) }

// leaky is a plan whose trials have a secret to print.
const leaky = oracle + "execution: {secrets: [OPENAI_API_KEY]}"

// rerun checks that the next attempt ends the run, that it gives Harbor no task that was reported as completed,
// and that a fetch then has what Harbor wrote.
func (r *rig) rerun(planned int) {
	r.Helper()
	said, before := r.said.String(), len(r.configs())
	r.nextAttempt(2)
	if s := r.summary(r.expect("", planned, 0).Summaries[0]); s.Discovered != planned || s.Valid != planned {
		r.Errorf("got %+v", s)
	}
	for _, config := range r.configs()[before:] {
		if tasks := trialsOf(config); slices.ContainsFunc(tasks, func(task string) bool { return strings.Contains(said, "[trial_completed] "+task) }) {
			r.Errorf("%v ran after\n%s", tasks, said)
		}
	}
	dir := r.fetch()
	trials, _ := fs.Glob(os.DirFS(dir), "results/*/*__*")
	if len(trials) != planned {
		r.Errorf("the results are %q", trials)
	}
	for _, name := range trials {
		r.double.AssertWrote(r.T, filepath.Join(dir, name), judgeSecret)
	}
}

func TestFullOutput(t *testing.T) {
	t.Parallel()
	for _, options := range []string{fmt.Sprint("size=", 60*os.Getpagesize()), "nr_inodes=60"} {
		t.Run(options, func(t *testing.T) {
			r := newRig(t, control.Fault{Kind: control.Leak}).plan("  task_names: [hello, primes]\n" + leaky)
			d := r.newDisk(options)
			r.Output = filepath.Join(d.dir, "out")
			for spare := 0; ; spare++ {
				d.fill(spare)
				r.nextAttempt(1)
				calls := len(r.configs())
				_, err := Run(t.Context(), r.Options)
				if err == nil {
					if spare < 5 {
						t.Errorf("a run cannot fit into %d files", spare)
					}
					return
				}
				if fault.CodeOf(err) != "output_failed" || fault.KindOf(err) != fault.Environment || !strings.Contains(err.Error(), "no space left") {
					t.Fatalf("with room for %d: %v", spare, err)
				}
				stored, _ := os.ReadFile(r.path(r.place().Completion(1)))
				if marker, _ := layout.ParseCompletion(stored); marker.OK() {
					t.Fatalf("with room for %d: %s", spare, stored)
				}
				d.free()
				r.rerun(2)
				if calls = len(r.configs()) - calls; calls != 1 {
					t.Fatalf("with room for %d, Harbor ran %d times\n%s", spare, calls, r.said)
				}
				r.must(os.RemoveAll(r.Output))
				r.said.text.Reset()
			}
		})
	}
}

// The targets keep the spool beside the output.
func TestTrialsOutliveAFullDiskThatHoldsTheSpoolToo(t *testing.T) {
	t.Parallel()
	for name, hasCache := range map[string]bool{"with a cache": true, "with no other disk": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, control.Fault{Kind: control.Pause, Task: "hello", Times: 1}).plan(oracle)
			d := r.newDisk("size=2m")
			r.Output, r.env[layout.SpoolVariable] = filepath.Join(d.dir, "out"), filepath.Join(d.dir, "spool")
			wantHint, wantCalls := "no disk had room for 3", all+" | "+all
			if hasCache {
				r.env["XDG_CACHE_HOME"] = t.TempDir()
				wantHint, wantCalls = r.env["XDG_CACHE_HOME"], all
			}
			_, wait := r.start()
			r.double.AwaitHang(t)
			d.fill(0)
			r.double.Resume(t)
			faults, _ := errors.AsType[*fault.List](wait())
			if first := faults.Faults[0]; first.Code != "output_failed" || !strings.Contains(first.Hint, wantHint) {
				t.Fatalf("got %v: %s", faults, first.Hint)
			}
			d.free()
			r.rerun(3)
			r.wantCalls(wantCalls)
		})
	}
}

// flakyFile fails where its fail says so.
type flakyFile struct {
	output.File
	fail func(written int) error
	size int
}

func (f *flakyFile) Write(p []byte) (int, error) {
	if err := f.fail(f.size + len(p)); err != nil {
		n, _ := f.File.Write(p[:len(p)/2])
		return n, err
	}
	f.size += len(p)
	return f.File.Write(p)
}

func (f *flakyFile) Close() error { return errors.Join(f.File.Close(), f.fail(f.size)) }

// runFlaky runs an attempt whose output asks fail about each write and close.
func (r *rig) runFlaky(fail func(name string, written int) error) (*layout.Completion, error) {
	j, err := newJob(r.Options)
	r.must(err)
	create := j.out.Create
	j.out.Create = func(path string) (output.File, error) {
		file, err := create(path)
		return &flakyFile{File: file, fail: func(written int) error { return fail(path, written) }}, err
	}
	return j.run(r.Context())
}

func TestWritesThatFailAtSeededPointsAreTriedAgain(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := newRig(t, control.Fault{Kind: control.Leak}).plan(leaky)
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 0))
			marker, err := r.runFlaky(func(string, int) error {
				mu.Lock()
				defer mu.Unlock()
				if random.IntN(4) == 0 {
					return syscall.EIO
				}
				return nil
			})
			if err != nil || !marker.OK() || !strings.Contains(r.said.String(), "[retry]") {
				t.Fatalf("got %+v, %v\n%s", marker, err, r.said)
			}
			r.rerun(3)
			r.wantCalls(all)
		})
	}
}

func TestAReadThatFailsIsTriedAgain(t *testing.T) {
	const unreadable = "/proc/self/mem" // its first page gives EIO
	r := newRig(t, control.Fault{Kind: control.Pause, Task: "word-count"}).plan(oracle)
	if _, err := os.Stat(unreadable); err != nil {
		clitest.Skip(t, "no file here fails with EIO")
	}
	r.env["HFPIPE_RETRY_DELAY"] = "200ms"
	outage := func(archive string, during func() (wait func() error)) {
		r.must(errors.Join(os.Rename(archive, archive+".away"), os.Symlink(unreadable, archive)))
		before, wait := strings.Count(r.said.String(), "[retry]"), during()
		r.await("a failed read", func() bool { return strings.Count(r.said.String(), "[retry]") > before })
		r.must(os.Rename(archive+".away", archive))
		r.must(wait())
	}
	_, wait := r.start()
	r.await("a batch", func() bool { return len(r.trials()) > 0 })
	archive := r.path(r.glob("batches/*.tar.zst")[0])
	outage(archive, func() func() error { r.double.Resume(t); return wait }) // for the summary
	r.nextAttempt(2)
	outage(archive, func() func() error { _, wait := r.start(); return wait }) // for the check of an earlier attempt
	r.wantCalls(all)
}

func TestTrialsThatTheOutputRefusesWaitForTheNextAttempt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		errno syscall.Errno
		kept  int
	}{"an outage": {syscall.EIO, 0}, "room for some": {syscall.ENOSPC, 2}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, control.Fault{Kind: control.Leak, Task: "primes"}).plan(judge + oracle)
			noise := make([]byte, 8000)
			_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
			r.env["LANG"] = fmt.Sprintf("%x", noise) // the leak makes that trial the large one
			marker, err := r.runFlaky(func(name string, written int) error {
				if strings.HasSuffix(name, ".tar.zst") && (c.errno == syscall.EIO || written > len(noise)) {
					return c.errno
				}
				return nil
			})
			if fault.CodeOf(err) != "output_failed" || marker.Trials.Completed != c.kept || !strings.Contains(marker.Problems[0].Hint, r.env[layout.SpoolVariable]) {
				t.Fatalf("got %+v, %v\n%s", marker, err, r.said)
			}

			// A Job with another output leaves them alone.
			own := r.Output
			r.Output += "2"
			_, err = Run(t.Context(), r.Options)
			r.must(err)
			r.Output = own
			r.said.text.Reset()
			r.rerun(3)
			r.wantTries("hello:s primes:s word-count:s")
			if !strings.Contains(r.said.String(), "[recovered]") {
				t.Errorf("nothing was recovered:\n%s", r.said)
			}
		})
	}
}

func TestFullScratchCostsNoTry(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"size=2m", "nr_inodes=100"} {
		t.Run(options, func(t *testing.T) {
			r := newRig(t, control.Fault{Kind: control.Pause, Task: "hello", Times: 1}).plan(oracle)
			d := r.newDisk(options)
			r.Scratch = filepath.Join(d.dir, "work")
			d.fill(5)
			r.expect("scratch_full", 0, 0)
			r.wantCalls("")

			d.free()
			_, wait := r.start()
			r.double.AwaitHang(t)
			d.fill(0)
			r.double.Resume(t)
			if err := wait(); fault.CodeOf(err) != "scratch_full" || fault.KindOf(err) != fault.Environment {
				t.Fatalf("got %v\n%s", err, r.said)
			}
			d.free()
			r.rerun(3)
		})
	}
}
