package harbortest

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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
