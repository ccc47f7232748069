package harbortest

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
)

const goodConfig = `{"jobs_dir":"jobs","job_name":"j","n_attempts":1,"agents":[{"name":"oracle"}],"environment":{"type":"docker"},` +
	`"datasets":[{"path":"tasks","task_names":["*"]}]}`

// command prepares a call of the double on one task, in a directory of its own.
func command(t *testing.T, d *Double, task Files, config string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(filepath.Join(d.Dir, "harbor"), "run", "--config", "c.json", "--yes")
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"HOME=" + cmd.Dir, "PATH=" + os.Getenv("PATH")}
	task.Write(t, filepath.Join(cmd.Dir, "tasks", "hello"))
	Files{"c.json": config}.Write(t, cmd.Dir)
	return cmd
}

func readOnly(t *testing.T, pattern string, v any) string {
	t.Helper()
	names, _ := filepath.Glob(pattern)
	if len(names) != 1 {
		t.Fatalf("%s matches %v", pattern, names)
	}
	data, err := os.ReadFile(names[0])
	if err == nil {
		err = json.Unmarshal(data, v)
	}
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Base(filepath.Dir(names[0]))
}

func TestDigestVectors(t *testing.T) {
	t.Parallel()
	d := New(t, control.Settings{})
	for want, task := range Vectors() {
		cmd := command(t, d, task, goodConfig)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		var lock struct{ Task struct{ Digest string } }
		if readOnly(t, cmd.Dir+"/jobs/j/*/lock.json", &lock); lock.Task.Digest != want {
			t.Errorf("got %s, want %s", lock.Task.Digest, want)
		}
	}
	if calls := d.Calls(t); len(calls) != 3 || calls[2].Args[0] != "run" {
		t.Errorf("got %+v", calls)
	}
}

func TestATaskHasTwoNames(t *testing.T) {
	t.Parallel()
	task := MinimalTask().With(Files{"task.toml": "[task]\nname='acme/other'\n[[steps]]\nname='s'", "steps/s/instruction.md": ""})
	cmd := command(t, New(t, control.Settings{}), task, goodConfig)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	var lock struct{ Task struct{ Name string } }
	var result struct {
		TaskName string `json:"task_name"`
		Steps    []any  `json:"step_results"`
	}
	readOnly(t, cmd.Dir+"/jobs/j/*/lock.json", &lock)
	trial := readOnly(t, cmd.Dir+"/jobs/j/*/result.json", &result)
	readOnly(t, cmd.Dir+"/jobs/j/*/steps/s/verifier/reward.txt", new(float64))
	if lock.Task.Name != "hello" || result.TaskName != "acme/other" || len(result.Steps) != 1 || !regexp.MustCompile(`^hello__\w{7}$`).MatchString(trial) {
		t.Errorf("got %+v and %+v in %s", lock, result, trial)
	}
}

func TestWhatItRefuses(t *testing.T) {
	t.Parallel()
	d := New(t, control.Settings{})
	commit := strings.Repeat("a", 40)
	for _, c := range []struct{ old, with, want string }{
		{`"n_attempts"`, `"attempts"`, "unknown field"},
		{`"name":"oracle"`, `"name":"oracle","model":"m"`, "unknown field"},
		{`"n_attempts":1`, `"n_attempts":"1"`, "cannot unmarshal"},
		{`"n_attempts":1`, `"n_attempts":0`, "at least 1"},
		{`"name":"oracle"`, `"name":"oracle","n_concurrent":5`, "n_concurrent must"},
		{`"name":"oracle"`, `"name":"oracle","model_name":"openai/m"`, "takes no model"},
		{`"name":"oracle"`, `"name":"a","import_path":"m:C"`, "not by both"},
		{`"name":"oracle"`, `"name":"a","model_name":"openai/m"`, "OPENAI_API_KEY"},
		{`"docker"`, `"docker","extra_allowed_hosts":["localhost:80"]`, "bare name"},
		{`"docker"`, `"docker","env":{"A":"${UNSET}"}`, "UNSET is not set"},
		{`"docker"`, `"hf-sandbox"`, "needs HF_TOKEN"},
		{`["*"]`, `[]`, "task_names is empty"},
		{`["*"]`, `["hello","Hello"]`, `filter "Hello"`},
		{`"path":"tasks"`, `"path":"tasks/hello"`, "datasets or tasks must be provided"},
		{`"path":"tasks"`, `"path":"tasks","name":"a/b"`, "not both"},
		{`"path":"tasks"`, `"name":"a/b","ref":"latest"`, "does not pin"},
		{`"path":"tasks"`, `"path":"tasks","repo":"a/b@main"`, "not pinned"},
		{`"path":"tasks"`, `"path":".","repo":"a/b@` + commit + `"`, "not inside"},
	} {
		cmd := command(t, d, MinimalTask(), strings.Replace(goodConfig, c.old, c.with, 1))
		out, _ := cmd.CombinedOutput()
		if _, absent := os.Stat(filepath.Join(cmd.Dir, "jobs")); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), c.want) || absent == nil {
			t.Errorf("%s: %s: %s", c.with, cmd.ProcessState, out)
		}
	}

	cmd := command(t, d, MinimalTask(), strings.Replace(goodConfig, "docker", "hf-sandbox", 1))
	cmd.Env = append(cmd.Env, "HF_TOKEN=x")
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "no docker_image") {
		t.Errorf("a sandbox without an image: %v: %s", err, out)
	}
	cmd = command(t, d, MinimalTask(), goodConfig)
	cmd.Args = cmd.Args[:len(cmd.Args)-1]
	if _ = cmd.Run(); cmd.ProcessState.ExitCode() != 2 {
		t.Errorf("without --yes: %s", cmd.ProcessState)
	}
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	for kind, want := range map[control.Kind]int{control.Exception: 0, control.MissingTrial: 0, control.Crash: 1, control.Hang: 130} {
		d := New(t, control.Settings{Faults: []control.Fault{{Kind: kind}}})
		cmd := command(t, d, MinimalTask(), goodConfig)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		if kind == control.Hang {
			d.AwaitHang(t)
			_ = cmd.Process.Signal(syscall.SIGTERM)
		}
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("%s: %s", kind, cmd.ProcessState)
		}
	}
}
