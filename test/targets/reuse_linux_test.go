package targets

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
)

// ofOneRun are the fields in which any two runs of a plan differ: times, temporary paths, ids, and who paid.
var ofOneRun = []string{"finished_at", "summary_digest", "usage", "seconds", "message", "id", "job", "trial", "run", "runs"}

// comparableText returns a summary without them.
func comparableText(t *testing.T, summary string) string {
	var strip func(any)
	strip = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				strip(item)
			}
		case map[string]any:
			for name, field := range value {
				if slices.Contains(ofOneRun, name) {
					delete(value, name)
				}
				strip(field)
			}
		}
	}
	var fields any
	data, err := os.ReadFile(summary)
	clitest.Must(t, err)
	clitest.Must(t, json.Unmarshal(data, &fields))
	strip(fields)
	data, err = json.MarshalIndent(fields, "", " ")
	clitest.Must(t, err)
	return string(data)
}

func TestAfterAnEditOfOneTaskOnlyItsTrialRuns(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, _ harbortest.Real) {
		const letters = "abcdefghijklmnopqrst"
		stile := newTurnstile(t, "")
		o := operate(t, stile, letters)
		verifier := func(task, script string) {
			harbortest.Files{"tests/test.sh": "#!/bin/bash\n" + script + "\n"}.Write(t, filepath.Join(o.Dir, "letters", task))
		}
		verifier("s", "echo 0 >/logs/verifier/reward.txt")
		verifier("t", "echo no reward") // so every run here fails
		o.Submit("oracle.yaml", "--run-id", "old")
		o.Wait("old", launch.Failed)
		old := filepath.Join(o.Fetch("old"), "summary.json")

		verifier("a", "echo 0.5 >/logs/verifier/reward.txt")
		if dry := o.Run("hf-run", "submit", "oracle.yaml", "--reuse", "old", "--dry-run", "--get", "reused_count"); dry.Stdout != "19\n" || !strings.Contains(dry.Stderr, "the task changed: a") {
			t.Errorf("the dry run gave %+v", dry)
		}
		o.Submit("oracle.yaml", "--run-id", "new", "--reuse", "old")
		o.Must("hf-run", "delete", "old", "--results")
		o.Wait("new", launch.Failed)
		runs := stile.counts()
		for _, task := range strings.Split(letters, "") {
			if want := 1 + strings.Count("a", task); runs[task] != want {
				t.Errorf("the solution of %s ran %d times, want %d", task, runs[task], want)
			}
		}

		o.Submit("oracle.yaml", "--run-id", "full")
		o.Wait("full", launch.Failed)
		results := o.Fetch("new")
		reused, full := comparableText(t, filepath.Join(results, "summary.json")), comparableText(t, filepath.Join(o.Fetch("full"), "summary.json"))
		if reused != full || reused == comparableText(t, old) {
			t.Errorf("the summary of the run that reused is\n%s\nand that of a full run\n%s", reused, full)
		}
		for _, try := range launchtest.Tries(t, results) {
			if (try.ProducedBy == "new") != (try.TaskName == "a") {
				t.Errorf("%s is said to come from run %s", try.TaskName, try.ProducedBy)
			}
		}
	})
}
