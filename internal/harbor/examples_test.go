package harbor

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// TestExampleTasks runs each task's own scripts, with the container's paths moved into a temporary directory.
func TestExampleTasks(t *testing.T) {
	t.Parallel()
	examples := filepath.Join(clitest.Root(), "examples", "tasks")
	dataset := scanBoth(t, examples)
	if len(dataset.Tasks) != 3 || len(dataset.Skipped) != 0 {
		t.Fatalf("got %+v", dataset)
	}
	for _, task := range dataset.Tasks {
		if task.DockerImage == "" || task.Warnings != nil || task.Variables != nil {
			t.Errorf("got %+v", task)
		}
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(filepath.Join(examples, task.Name))); err != nil {
			t.Fatal(err)
		}
		run := func(script string) {
			text, err := os.ReadFile(filepath.Join(dir, script))
			if err != nil {
				t.Fatal(err)
			}
			cmd := exec.Command("bash", "-c", strings.NewReplacer("/app", "./app", "/logs", "./logs", "/tests", "./tests").Replace(string(text)))
			cmd.Dir = dir
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s/%s: %v\n%s", task.Name, script, err, out)
			}
		}
		reward := func() string {
			run("tests/test.sh")
			text, _ := os.ReadFile(filepath.Join(dir, "logs/verifier/reward.txt"))
			return string(text)
		}
		before := reward()
		run("solution/solve.sh")
		if after := reward(); before != "0\n" || after != "1\n" {
			t.Errorf("%s has the reward %q before its solution and %q after", task.Name, before, after)
		}
	}
}
