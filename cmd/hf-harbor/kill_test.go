package main

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/job/process"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const victimSecret = "made-up-value-0123456789"

// victim is a run of three trials that print a secret, one of which needs a second try, over as many attempts as it takes.
type victim struct {
	*testing.T
	dir, bin, digest string

	out     fs.FS
	double  *harbortest.Double
	attempt int
	calls   int               // of Harbor, that were checked
	kept    map[string]string // the digest of the try that counts, by task
	alive   [2]*os.File       // a pipe that hf-harbor and its Harbor inherit
}

func (v *victim) begin() {
	clitest.Must(v, os.RemoveAll(filepath.Join(v.dir, "out")))
	v.double = harbortest.New(v, control.Settings{Keep: true, Faults: []control.Fault{{Kind: control.Leak}, {Kind: control.Exception, Task: "primes", Times: 1}}})
	v.attempt, v.calls, v.kept = 0, 0, map[string]string{}
}

func (v *victim) command() *exec.Cmd {
	var err error
	v.alive[0], v.alive[1], err = os.Pipe()
	clitest.Must(v, err)
	v.attempt++
	cmd := exec.Command(filepath.Join(v.bin, "hf-harbor"), "--input", "input", "--input-digest", v.digest, "--source", "tasks", "--output", "out", "--work", "work")
	cmd.Dir, cmd.ExtraFiles = v.dir, []*os.File{nil, v.alive[1]} // Harbor gets another descriptor 3
	cmd.Env = []string{"PATH=" + v.double.Dir, "HFPIPE_RETRY_DELAY=1ms", layout.SpoolVariable + "=spool", fmt.Sprint("HFPIPE_ATTEMPT=", v.attempt), "OPENAI_API_KEY=" + victimSecret}
	return cmd
}

func (v *victim) read(name string) []byte {
	data, _ := fs.ReadFile(v.out, name)
	return data
}

func (v *victim) check(killed bool) {
	v.alive[1].Close()
	_, _ = io.Copy(io.Discard, v.alive[0]) // until Harbor has ended too
	v.alive[0].Close()
	v.checkTrials()
	marker, _ := layout.ParseCompletion(v.read(layout.Job{RunID: "r"}.Completion(v.attempt)))
	if marker.OK() || !killed {
		v.checkFinished(marker)
		v.begin()
	}
}

func (v *victim) checkTrials() {
	calls := v.double.Calls(v)
	for _, call := range calls[v.calls:] {
		var config process.Config
		clitest.Must(v, json.Unmarshal(call.Config, &config))
		for _, task := range config.Datasets[0].TaskNames {
			if _, kept := v.kept[task]; kept {
				v.Fatalf("%s ran again", task)
			}
		}
	}
	v.calls = len(calls)
	output := results.Folder{Dir: filepath.Join(v.dir, "out/runs/r"), RunID: "r"}
	recorded, err := output.Read(v.Context(), "")
	clitest.Must(v, err)
	trials, fetched := results.Trials(recorded), results.Folder{Dir: v.TempDir(), RunID: "r"}
	clitest.Must(v, (&results.Unpacker{Open: output.Open, Dest: fetched, Warn: func(*fault.Error) {}}).Unpack(v.Context(), trials))
	now := map[string]string{}
	for _, trial := range trials {
		for _, try := range trial.Tries {
			if try.Verdict == layout.Retryable && try.Problem.Code != "trial_exception" {
				v.Fatalf("a kill cost a try: %+v", try.Problem)
			}
		}
		if trial.Scored() {
			now[trial.Counted.TaskName] = trial.Counted.Files.SHA256
		}
	}
	whole, _ := filepath.Glob(filepath.Join(fetched.Dir, "controller/results/*/*__*"))
	if len(whole) != len(now) {
		v.Fatalf("%v have a score, and the results are %v", now, whole)
	}
	for _, dir := range whole {
		v.double.AssertWrote(v, dir, victimSecret)
	}
	for task, digest := range v.kept {
		if now[task] != digest {
			v.Fatalf("the try of %s that counts has changed", task)
		}
	}
	v.kept = now
}

func (v *victim) checkFinished(marker layout.Completion) {
	if !marker.OK() || len(v.kept) != 3 {
		v.Fatalf("the marker is %+v, with the results %v", marker, v.kept)
	}
	if s, err := evidence.Parse(v.read(marker.Summaries[0]), "summary"); err != nil || s.Discovered != 3 || s.Valid != 3 {
		v.Fatalf("the summary is %+v, %v", s, err)
	}
	if left, _ := os.ReadDir(filepath.Join(v.dir, "work")); len(left) > 0 {
		v.Fatalf("%s is left in the scratch directory", left[0].Name())
	}
}

func TestKillAtSeededPoints(t *testing.T) {
	t.Parallel()
	v := &victim{T: t, dir: t.TempDir(), bin: clitest.Bin(t, programs...)}
	v.out = os.DirFS(filepath.Join(v.dir, "out"))
	clitest.Must(t, layOut(t, v.dir))
	harbortest.Files{"run.yaml": manifest + "execution: {secrets: [OPENAI_API_KEY]}\n"}.Write(t, v.dir)
	cmd := exec.Command("sh", "pack.sh")
	cmd.Dir, cmd.Env = v.dir, []string{"PATH=" + v.bin}
	digest, err := cmd.Output()
	clitest.Must(t, err)
	v.digest = strings.TrimSpace(string(digest))
	v.begin()
	clitest.KillAtSeededPoints(t, v.command, v.check)
}
