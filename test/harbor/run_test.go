package harbor

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
)

// user has a home, which is also the working directory, and the real programs.
type user struct {
	*testing.T
	home, bin string
}

// newUser writes a manifest that runs an agent on the folder tasks. That is a large source, whose tasks Harbor gets as symlinks.
func newUser(t *testing.T, agent, execution string) user {
	u := user{t, t.TempDir(), clitest.Bin(t, launchtest.Programs...)}
	files{"run.yaml": "api_version: harbor-hf/v1alpha1\nkind: Experiment\nmetadata: {name: real}\n" +
		"benchmark: {source: {type: directory, path: tasks}, exclude_task_names: [unselected*]}\nmatrix: {agents: [" + agent + "]}\nexecution: " + execution + "\n"}.Write(t, u.home)
	for i := range 70 {
		harbortest.MinimalTask().Write(t, filepath.Join(u.tasks(), fmt.Sprint("unselected", i)))
	}
	return u
}

func (u user) tasks() string { return filepath.Join(u.home, "tasks") }

// run returns what a command printed, and whether it succeeded.
func (u user) run(command ...string) (string, bool) {
	cmd := exec.Command("env", command...)
	cmd.Dir = u.home
	cmd.Env = append([]string{"HOME=" + u.home, "PATH=" + u.bin + ":" + os.Getenv("PATH"), "HFPIPE_RETRY_DELAY=5ms"}, harbortest.QuietEnv...)
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	ok := cmd.Run() == nil
	return out.String(), ok
}

func (u user) must(command ...string) {
	u.Helper()
	if out, ok := u.run(command...); !ok {
		u.Fatalf("%q failed:\n%s", command, out)
	}
}

// outcome is the last try of a trial.
type outcome struct {
	layout.Try
	trial
}

// start submits the manifest.
func (u user) start() {
	u.Helper()
	u.must("hf-run", "submit", "run.yaml")
	u.Cleanup(func() {
		if u.run("hf-run", "cancel", "latest"); u.Failed() {
			logs, _ := u.run("hf-run", "logs", "latest")
			u.Log(logs)
		}
	})
}

// finish waits for the run, and returns the trials by task.
func (u user) finish() map[string]outcome {
	u.Helper()
	u.run("hf-run", "wait", "latest", "--timeout", "8m") // it fails if a trial has no score
	u.must("hf-run", "fetch", "latest", "results")
	outcomes := map[string]outcome{}
	for _, try := range launchtest.Tries(u, filepath.Join(u.home, "results")) { // in order
		below := strings.SplitN(try.Dir, "/", 3) // runs, the run's id, and the rest
		outcomes[try.TaskName] = outcome{try, readTrial(u.T, filepath.Join(u.home, "results", below[len(below)-1], "result.json"))}
	}
	return outcomes
}
