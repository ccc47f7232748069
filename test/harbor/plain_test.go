package harbor

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hfpipe/hfpipe/internal/harbor/hostenv"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

// object is JSON that is only ever written.
type object = map[string]any

// plainRun is `harbor run` on the host environment, with nothing else of hfpipe.
type plainRun struct {
	*exec.Cmd
	tasks string
}

// newPlainRun prepares a run in a directory that any user may write to. config adds to the defaults, or replaces them.
func newPlainRun(t *testing.T, h harbortest.Real, config object) plainRun {
	t.Helper()
	cmd := h.Command(t, "run", "--config", "config.json", "--yes", "--quiet")
	clitest.Must(t, os.Chmod(filepath.Dir(cmd.Dir), 0o755))
	clitest.Must(t, os.Chmod(cmd.Dir, 0o777))
	run := plainRun{cmd, filepath.Join(cmd.Dir, "tasks")}
	all := object{
		"jobs_dir": filepath.Join(cmd.Dir, "jobs"), "n_concurrent_trials": 8,
		"datasets": []object{{"path": run.tasks}}, "environment": object{"import_path": hostenv.ImportPath},
	}
	maps.Copy(all, config)
	text, err := json.Marshal(all)
	clitest.Must(t, err)
	files{"config.json": string(text), "tmp/": ""}.Write(t, cmd.Dir)
	clitest.Must(t, os.Chmod(filepath.Join(cmd.Dir, "tmp"), 0o777))
	clitest.Must(t, hostenv.Write(filepath.Join(cmd.Dir, "python")))
	cmd.Env = append(cmd.Env, "PYTHONPATH="+filepath.Join(cmd.Dir, "python"), "TMPDIR="+filepath.Join(cmd.Dir, "tmp"))
	return run
}

// finish runs Harbor to its end, and returns the trials by task.
func (r plainRun) finish(t *testing.T) map[string]trial {
	t.Helper()
	if out, err := r.CombinedOutput(); err != nil {
		t.Fatalf("harbor run: %v\n%s", err, out)
	}
	trials := map[string]trial{}
	results, _ := filepath.Glob(filepath.Join(r.Dir, "jobs", "*", "*", "result.json"))
	for _, name := range results {
		found := readTrial(t, name)
		trials[found.task()] = found
	}
	return trials
}

// trial is a result.json, read without the product's code.
type trial struct {
	dir       string
	TaskID    struct{ Path string }                `json:"task_id"`
	Verifier  struct{ Rewards map[string]float64 } `json:"verifier_result"`
	Exception struct {
		Type    string `json:"exception_type"`
		Message string `json:"exception_message"`
	} `json:"exception_info"`
	Steps       []trial `json:"step_results"`
	RewardValid *bool   `json:"reward_valid"` // from 0.26
}

func readTrial(t *testing.T, name string) trial {
	t.Helper()
	found := trial{dir: filepath.Dir(name)}
	data, err := os.ReadFile(name)
	clitest.Must(t, err)
	clitest.Must(t, json.Unmarshal(data, &found))
	return found
}

func (r trial) task() string { return filepath.Base(r.TaskID.Path) }

// task returns a task with a solution and a test, both bash.
func task(config, solution, test string) files {
	return files{
		"task.toml": config, "instruction.md": "Do it.\n", "environment/Dockerfile": "FROM debian:bookworm-slim\nWORKDIR /app\n",
		"solution/solve.sh": "#!/bin/bash\n" + solution + "\n", "tests/test.sh": "#!/bin/bash\n" + test + "\n",
	}
}

// rewardIf returns a test that gives 1 if a command succeeds, and else 0.
func rewardIf(command string) string {
	return "if " + command + "; then echo 1; else echo 0; fi >/logs/verifier/reward.txt"
}
