package harbor

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
)

// The double may leave things out, but each file and key that it writes is also in Harbor's output, with that type.
// The run also shows that an agent which does nothing fails the example tasks.
func TestTheDoubleWritesWhatHarborDoes(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Oldest, func(t *testing.T, h harbortest.Real) {
		config := object{"job_name": "job", "agents": []object{{"name": "nop"}}}
		runs := []plainRun{newPlainRun(t, h, config), newPlainRun(t, h, config)}
		double := harbortest.New(t, control.Settings{Faults: []control.Fault{{Kind: control.Exception, Task: "unhealthy"}}})
		runs[1].Path = filepath.Join(double.Dir, "harbor")
		var shapes []map[string]bool
		for _, run := range runs {
			clitest.Must(t, os.CopyFS(run.tasks, os.DirFS(filepath.Join(clitest.Root(), "examples", "tasks"))))
			endings["steps-mean"].task.Write(t, filepath.Join(run.tasks, "steps"))
			task("environment.healthcheck = {command='false', retries=1}", "", "").Write(t, filepath.Join(run.tasks, "unhealthy"))
			trials := run.finish(t)
			for _, name := range []string{"hello", "primes", "word-count"} {
				if got := trials[name].ending(); got != "map[reward:0]" {
					t.Errorf("%s ends with %s", name, got)
				}
			}
			shapes = append(shapes, shapeOf(t, filepath.Join(run.Dir, "jobs", "job")))
		}
		for line := range shapes[1] {
			if !shapes[0][line] {
				t.Errorf("only the double has %s", line)
			}
		}
		if len(shapes[1]) < 100 {
			t.Errorf("the double wrote only %v", shapes[1])
		}
	})
}

var (
	trialSuffix = regexp.MustCompile(`__\w{7}/`)
	// These have data as their keys or names: agents, rewards, exceptions.
	variableParts = regexp.MustCompile(`/agent/|^config\.json\.|\.(reward_stats|exception_stats)\.`)
)

// shapeOf lists the files of a job, and the keys and types of their JSON.
func shapeOf(t *testing.T, job string) map[string]bool {
	shape := map[string]bool{}
	var add func(place string, value any)
	add = func(place string, value any) {
		if value == nil || variableParts.MatchString(place) {
			return
		}
		shape[fmt.Sprintf("%s as %T", place, value)] = true
		switch value := value.(type) {
		case map[string]any:
			for key, item := range value {
				add(place+"."+key, item)
			}
		case []any:
			for _, item := range value {
				add(place+"[]", item)
			}
		}
	}
	for name, data := range launchtest.Files(t, job) {
		var value any = "text"
		if filepath.Ext(name) == ".json" {
			clitest.Must(t, json.Unmarshal(data, &value))
		}
		add(trialSuffix.ReplaceAllString(name, "/"), value)
	}
	return shape
}
