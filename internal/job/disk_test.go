package job

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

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

// recorded returns the tasks that have a reward on record, and checks that the results hold just those.
func (r *rig) recorded() (tasks []string) {
	r.Helper()
	for _, name := range r.glob("trials/*") {
		try, err := layout.ParseTry(r.read(name))
		if err != nil || try.Problem != nil || string(r.read(try.Dir+"/verifier/reward.txt")) != "1\n" {
			r.Fatalf("%s: %+v, %v\n%s", name, try.Problem, err, r.said)
		}
		tasks = append(tasks, try.TaskName)
	}
	if results := r.glob("results/*/*__*"); len(results) != len(tasks) {
		r.Fatalf("the results are %v, and the records %v", results, tasks)
	}
	return tasks
}

// rerun checks that the next attempt ends the run, and gives Harbor no task that was kept.
func (r *rig) rerun(planned int) {
	r.Helper()
	kept, before := r.recorded(), len(r.configs())
	r.nextAttempt(2)
	if s := r.summary(r.expect("", planned, 0).Summaries[0]); s.Discovered != planned || s.Valid != planned {
		r.Errorf("got %+v", s)
	}
	for _, config := range r.configs()[before:] {
		if tasks := config.Datasets[0].TaskNames; slices.ContainsFunc(kept, func(task string) bool { return slices.Contains(tasks, task) }) {
			r.Errorf("%v ran, though %v were kept", tasks, kept)
		}
	}
	r.must(fs.WalkDir(os.DirFS(r.Output), ".", func(name string, _ fs.DirEntry, err error) error {
		// In job/ lie true copies of what Harbor could not finish.
		if strings.HasSuffix(name, ".json") && !strings.Contains(name, "/job/") && !json.Valid(r.read(name)) {
			r.Errorf("%s is cut", name)
		}
		return err
	}))
}

func TestFullOutput(t *testing.T) {
	t.Parallel()
	for options, step := range map[string]int{fmt.Sprint("size=", 100*os.Getpagesize()): 4, "nr_inodes=120": 7} {
		t.Run(options, func(t *testing.T) {
			r := newRig(t).plan("  task_names: [hello, primes]\n" + oracle)
			d := r.newDisk(options)
			r.Output = filepath.Join(d.dir, "out")
			for spare := 0; ; spare += step {
				d.fill(spare)
				r.nextAttempt(1)
				_, err := Run(t.Context(), r.Options)
				if err == nil {
					if spare < 5*step {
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
				r.must(os.RemoveAll(r.Output))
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
