// Package launchtest is an operator's machine for end-to-end tests of any target.
//
// The machine has the real programs, the example tasks, a Harbor double, and servers on loopback for Git and inference.
// Its home is full of credentials that no Job may get, and its paths of characters that a shell would act on.
package launchtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
)

// Programs are all that a run needs.
var Programs = append([]string{"hf-run", "hf-job", "hf-bundle"}, toolpack.Filters...)

// Operator is one machine, for one test. A test for another target sets Store, and adds to Env and Flags.
type Operator struct {
	t testing.TB
	// Dir is the working directory, with the manifests. Tasks, inside it, is a copy of examples/tasks.
	Dir, Tasks    string
	Home, TempDir string
	Store         string   // becomes $HFPIPE_STORE; a directory unless changed
	Env           []string // the whole environment of a command; of two entries with one name the later counts
	Flags         []string // added to each Submit: at first the overrides that keep a Job on loopback
	Harbor        *harbortest.Double
	Git           *gittest.Server
	Inference     *Inference

	bin     string
	printed *transcript
	commit  string
}

// New returns a machine whose Jobs are cancelled at the end of the test.
func New(t testing.TB) *Operator {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	clitest.Must(t, err)
	o := &Operator{
		t: t, bin: clitest.Bin(t, Programs...), printed: new(transcript), Git: gittest.NewServer(t), Inference: newInference(t),
		Dir: filepath.Join(root, PathCanary+` it's "$HOME" $(false) *`), Home: filepath.Join(root, "home"), Store: filepath.Join(root, `a 'store' $x "y"`),
	}
	o.Tasks = filepath.Join(o.Dir, "tasks")
	clitest.Must(t, os.CopyFS(o.Tasks, os.DirFS(exampleTasks())))
	o.Harbor = harbortest.New(t, control.Settings{})
	o.SetFaults()
	o.TempDir = filepath.Join(root, "t m'p")
	clitest.Must(t, os.Mkdir(o.TempDir, 0o700))
	o.Env = append(o.plant(), "PATH="+o.bin+":"+o.Harbor.Path(os.Getenv("PATH")), "TMPDIR="+o.TempDir, "HFPIPE_RETRY_DELAY=5ms",
		"DOCKER_HOST=unix://"+filepath.Join(root, "no-engine"), // or a test without the double would ask this machine's
		"HARBOR_HF_JOB_TOKEN="+JobToken, "HARBOR_HF_JOB_OPENAI_API_KEY="+JudgeKey)
	o.Flags = []string{
		"--mirror", o.Git.URL, "--env", "HFPIPE_ROUTER_URL=" + o.Inference.URL + "/v1", "--env", "HFPIPE_ENDPOINTS_URL=" + o.Inference.URL,
		"--env", "HFPIPE_JUDGE_URL=" + o.Inference.URL + "/v1/chat/completions",
	}
	t.Cleanup(o.cancelLocalJobs)
	return o
}

func exampleTasks() string { return filepath.Join(clitest.Root(), "examples", "tasks") }

// SetFaults replaces the Harbor double's faults, and keeps its other settings.
func (o *Operator) SetFaults(faults ...control.Fault) {
	o.Harbor.Set(o.t, control.Settings{Faults: faults, Packages: map[string]string{packageName: exampleTasks()}, AskModel: true})
}

func (o *Operator) cancelLocalJobs() {
	runs, _ := os.ReadDir(filepath.Join(o.Store, "local", "jobs"))
	for _, run := range runs {
		_ = o.Command("hf-launch", "cancel", run.Name()).Run() // a deleted run has nothing to cancel
	}
}

// Command returns a command of the operator's: one of [Programs], or a program of the system.
func (o *Operator) Command(program string, args ...string) *exec.Cmd {
	if slices.Contains(Programs, program) {
		program = filepath.Join(o.bin, program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = o.Dir, slices.Concat(o.Env, []string{"HFPIPE_STORE=" + o.Store})
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 after a signal
}

// Run runs a command to its end. It is safe for concurrent use.
func (o *Operator) Run(program string, args ...string) Result {
	o.t.Helper()
	cmd := o.Command(program, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		o.t.Error(err)
	}
	o.printed.add(stdout.String() + stderr.String())
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Must returns the stdout of a command that must succeed.
func (o *Operator) Must(program string, args ...string) string {
	o.t.Helper()
	result := o.Run(program, args...)
	if result.Code != 0 {
		o.t.Fatalf("%s %q: exit %d\n%s%s", program, args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Decode parses a command's output, which must fit the named schema.
func Decode[T any](t testing.TB, schema, output string) (v T) {
	t.Helper()
	if err := errors.Join(clitest.Conforms(schema, []byte(output)), json.Unmarshal([]byte(output), &v)); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return v
}

// SubmitArgs returns the arguments of hf-run for a submit with the operator's Flags.
func (o *Operator) SubmitArgs(manifest string, flags ...string) []string {
	return slices.Concat([]string{"submit", manifest}, o.Flags, flags)
}

// Submit runs a submit that must succeed.
func (o *Operator) Submit(manifest string, flags ...string) runreport.Launch {
	o.t.Helper()
	return Decode[runreport.Launch](o.t, "launch", o.Must("hf-run", o.SubmitArgs(manifest, flags...)...))
}

// Status returns how a run stands.
func (o *Operator) Status(runID string) runreport.Status {
	o.t.Helper()
	return Decode[runreport.Status](o.t, "run-status", o.Must("hf-run", "status", runID))
}

// Wait waits for a run, and demands the state, and the exit code that goes with it.
func (o *Operator) Wait(runID string, want launch.State) runreport.Status {
	o.t.Helper()
	result := o.Run("hf-run", "wait", runID, "--timeout", "5m")
	var status runreport.Status
	_ = json.Unmarshal([]byte(result.Stdout), &status) // no status is not the wanted one
	if wantCode := map[bool]int{false: 1}[want == launch.Succeeded]; status.State != want || result.Code != wantCode {
		o.t.Fatalf("wait: exit %d, want %d and %s\n%s%s\n%s", result.Code, wantCode, want, result.Stdout, result.Stderr, o.Run("hf-run", "logs", runID).Stdout)
	}
	return Decode[runreport.Status](o.t, "run-status", result.Stdout)
}

// Fetch fetches a run's results into a new directory.
func (o *Operator) Fetch(runID string) string {
	o.t.Helper()
	return Decode[runreport.Fetched](o.t, "run-fetched", o.Must("hf-run", "fetch", runID, o.t.TempDir())).Dir
}

// Tries returns every try of a trial that fetched results record.
func Tries(t testing.TB, results string) (tries []layout.Try) {
	t.Helper()
	for name, data := range Files(t, results) {
		if filepath.Base(filepath.Dir(name)) == "trials" {
			try, err := layout.ParseTry(data)
			clitest.Must(t, err)
			tries = append(tries, try)
		}
	}
	slices.SortFunc(tries, func(a, b layout.Try) int { return strings.Compare(a.TrialDigest, b.TrialDigest)*10 + a.Try - b.Try })
	return tries
}

// Files returns the regular files below dir by their relative names. dir need not exist.
func Files(t testing.TB, dir string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	clitest.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	return files
}
