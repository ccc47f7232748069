package sshtarget

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/dirstore"
	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/internal/testkit/sshtest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

const (
	runID         = "run-1"
	prepareSecret = "prepare-canary 'it' $(is)"
	shortSecret   = "q7z"
	jobSecret     = "job-canary-90c1e4"
)

// controller stands in for hf-job. It runs the text in $CONTROLLER, where beat writes the heartbeat.
const controller = `#!/usr/bin/env bash
beat() {
	dir=$HFPIPE_OUTPUT/runs/run-1/controller/attempt-$HFPIPE_ATTEMPT
	mkdir -p "$dir" && echo '{"schema_version":"hfpipe/heartbeat/v1"}' >"$dir/heartbeat.json"
}
eval "$CONTROLLER"
`

var shared string // a directory that outlives each test

func TestMain(m *testing.M) {
	var err error
	if shared, err = os.MkdirTemp("", "hfpipe-ssh-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(shared)
	for name, value := range map[string]string{
		"SETUP_KEY": prepareSecret, "SETUP_PIN": shortSecret, "AMBIENT": "ambient-canary", "GH_TOKEN": "git-canary-1", "ALIAS": "git-canary-1",
		"HFPIPE_CACHE": shared + "/cache", "HFPIPE_RETRY_DELAY": "20ms",
	} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

// kit is a toolkit of the real hf-launch and the stand-in controller, built once.
var kit struct {
	sync.Once
	err       error
	dir, hash string
}

func buildKit(bin string) error {
	kit.dir = filepath.Join(shared, "kit")
	if err := errors.Join(os.Mkdir(kit.dir, 0o700), os.WriteFile(kit.dir+"/hf-job", []byte(controller), 0o755)); err != nil {
		return err
	}
	agent, err := os.ReadFile(bin + "/hf-launch")
	if err != nil {
		return err
	}
	for _, name := range toolpack.Filters {
		program := emptyProgram(agent)
		if name == "hf-launch" {
			program = agent
		}
		if err := os.WriteFile(filepath.Join(kit.dir, name), program, 0o755); err != nil {
			return err
		}
	}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		cmd := exec.Command("go", "build", "-race", "-tags=netgo,osusergo", "-ldflags=-s -w -linkmode=external -extldflags=-static", "-o", kit.dir+"/hf-launch", "./cmd/hf-launch")
		cmd.Dir = clitest.Root()
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("the far side does not build with the race detector: %w\n%s", err, out)
		}
	}
	kit.hash, err = toolpack.ID(kit.dir)
	return err
}

// emptyProgram keeps only the ELF header of a program, with no segment and no section.
func emptyProgram(program []byte) []byte {
	header := slices.Clone(program[:64])
	clear(header[32:48])
	clear(header[56:58])
	clear(header[60:64])
	return header
}

// fixture is one run on one host. At the end of a test, no process or connection may be left, and no secret on a disk.
type fixture struct {
	*testing.T
	server  *sshtest.Server
	root    string
	store   objects.Store
	options Options
	request plan.Job

	mu   sync.Mutex
	told []string
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, server: sshtest.Start(t)}
	bin := clitest.Bin(t, "hf-launch")
	kit.Do(func() { kit.err = buildKit(bin) })
	f.must(kit.err)
	f.root = filepath.Join(f.server.Home, `-r $(touch ran) 'o' "o";t`)
	var err error
	f.store, err = dirstore.New(filepath.Join(t.TempDir(), "store"))
	f.must(errors.Join(err, f.store.ProvePrivate(t.Context(), true), os.MkdirAll(f.kitDir(), 0o700)))
	for _, name := range append([]string{"hf-job"}, toolpack.Filters...) { // spares most tests the upload
		f.must(os.Link(filepath.Join(kit.dir, name), filepath.Join(f.kitDir(), name)))
	}
	f.write(f.server.Home+"/.profile", "echo a noisy profile; read -r _; export HOST_ONLY=1 DOCKER_HOST=from-the-profile; sleep 600 >/dev/null 2>&1 &\n")
	f.write(f.server.Home+"/.bashrc", "printf 'a noisy rc'\n")
	f.must(f.server.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+f.server.Home+"/race"))
	f.options = Options{SchemaVersion: optionsSchema, SSHConfig: f.server.Config, PrepareEnv: []string{"SETUP_KEY", "SETUP_PIN"}, Cleanup: "echo >>~/cleaned"}
	f.request = plan.Job{
		RunID: runID, InputDigest: "sha256:0", Command: []string{"hf-job"}, Labels: map[string]string{"attempt": "1"},
		Environment: map[string]string{"HFPIPE_ATTEMPT": "1", "CONTROLLER": "beat; exec sleep 600"},
		Volumes:     []plan.Volume{{Variable: "HFPIPE_OUTPUT"}},
	}
	f.request.Volumes = append(f.request.Volumes, plan.Volume{Variable: "HFPIPE_INPUT", Prefix: runstore.InputFolder(f.request)})
	f.must(runstore.WriteInput(t.Context(), f.store, f.request, plan.Package{"manifest.yaml": []byte("a stand-in")}))
	t.Cleanup(f.audit)
	return f
}

func (f *fixture) kitDir() string    { return filepath.Join(f.root, "toolkits", kit.hash) }
func (f *fixture) workspace() string { return filepath.Join(f.root, "tasks", runID) }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) write(path, text string) {
	f.Helper()
	f.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)))
}

// home returns a file of the host's home, or "".
func (f *fixture) home(name string) string {
	data, _ := os.ReadFile(filepath.Join(f.server.Home, name))
	return string(data)
}

func (f *fixture) Note(_, format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.told = append(f.told, fmt.Sprintf(format, args...))
}
func (f *fixture) Warn(w *fault.Error)                     { f.Note("", "%v", w) }
func (f *fixture) Progress(string) func(done, total int64) { return func(_, _ int64) {} }

func (f *fixture) wasTold(text string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Contains(strings.Join(f.told, "\n"), text)
}

// open returns the target as a new command would have it.
func (f *fixture) open() *target {
	f.Helper()
	options, err := json.Marshal(f.options)
	f.must(err)
	address := "ssh://" + sshtest.Host + "/~/" + filepath.Base(f.root)
	opened, err := Open(f.Context(), &launch.Run{
		Record: runstore.Record{RunID: runID, Target: address, Options: options, Requests: []plan.Job{f.request}},
		Store:  f.store, Reporter: f,
	})
	f.must(err)
	f.Cleanup(func() { opened.Close() })
	opened.(*target).session.Programs = kit.dir
	return opened.(*target)
}

// submit checks and starts on a connection of its own.
func (f *fixture) submit(ctx context.Context) (job launch.Job, err error) {
	t := f.open()
	defer t.Close()
	if err = t.Check(ctx); err == nil {
		err = t.Stage(ctx, []plan.Job{f.request})
	}
	if err == nil {
		job, err = t.Start(ctx, f.request, launch.Secrets{"JOB_KEY": jobSecret})
	}
	f.Note("", "%v", err)
	return job, err
}

// submitAside returns the function that waits for the submit's error.
func (f *fixture) submitAside(ctx context.Context) func() error {
	done := make(chan error, 1)
	go func() { _, err := f.submit(ctx); done <- err }()
	return func() error { return <-done }
}

func (f *fixture) started() launch.Job {
	f.Helper()
	job, err := f.submit(f.Context())
	f.must(err)
	return job
}

func (f *fixture) cancel(job launch.Job) {
	f.Helper()
	t := f.open()
	defer t.Close()
	f.must(t.Cancel(f.Context(), job.ID))
}

// failedClosed demands the code and the texts of a failed start, and that it left nothing and ran no cleanup.
func (f *fixture) failedClosed(err error, code string, texts ...string) {
	f.Helper()
	if fault.CodeOf(err) != code {
		f.Fatalf("got %v, want %s", err, code)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			f.Errorf("%q is not in: %v", text, err)
		}
	}
	f.awaitQuiet()
	if jobs, _ := os.ReadDir(filepath.Join(f.root, "store/local/jobs", runID)); len(jobs) > 0 || f.home("cleaned") != "" {
		f.Errorf("the failed start left the Jobs %v, or ran the cleanup", jobs)
	}
}

func (f *fixture) await(what string, done func() bool) {
	f.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("never: %s; processes: %v", what, f.processes())
		}
	}
}

func (f *fixture) awaitFile(path string) {
	f.Helper()
	f.await(path+" exists", func() bool { _, err := os.Stat(path); return err == nil })
}

func (f *fixture) awaitQuiet() {
	f.Helper()
	f.await("no process and no connection", func() bool { return len(f.processes()) == 0 && f.server.Open() == 0 })
}

// processes returns the command lines of this test's processes, on either side, by pid. They are those that
// name the server's directory in their program, working directory or arguments.
func (f *fixture) processes() map[int]string {
	found := map[int]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		dir := "/proc/" + entry.Name()
		exe, _ := os.Readlink(dir + "/exe")
		cwd, _ := os.Readlink(dir + "/cwd")
		args, _ := os.ReadFile(dir + "/cmdline")
		if strings.Contains(exe+"/"+cwd+"/"+string(args), f.server.Dir+"/") {
			found[pid] = strings.ReplaceAll(string(args), "\x00", " ")
		}
	}
	return found
}

func (f *fixture) auditArguments() {
	f.Helper()
	for _, args := range f.processes() {
		if strings.Contains(args, "-canary") {
			f.Errorf("a secret is in the arguments %s", args)
		}
	}
}

func (f *fixture) audit() {
	defer func() {
		for pid := range f.processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}()
	if f.Failed() {
		return
	}
	f.awaitQuiet()
	os.RemoveAll(filepath.Join(f.root, "toolkits"))
	texts := launchtest.Files(f, f.server.Home)
	texts["what the user was told"] = []byte(strings.Join(f.told, "\n"))
	for name, text := range texts {
		if bytes.Contains(text, []byte("-canary")) || bytes.Contains(text, []byte(shortSecret)) || filepath.Base(name) == "ran" || strings.HasPrefix(name, "race.") {
			f.Errorf("%s: %s", name, cmp.Or(string(text), "exists"))
		}
	}
}
