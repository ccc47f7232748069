package planreport

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

const tasksVersion = "hfpipe/tasks/v1"

// Tasks is what `hf-plan tasks` prints.
type Tasks struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/tasks/v1"`
	harbor.Dataset
	// Bundle is there if the tasks were read from one.
	Bundle *bundle.Summary `json:"bundle,omitempty"`
}

// NewTasks returns the document of a scan. from is nil for a directory.
func NewTasks(dataset *harbor.Dataset, from *bundle.Summary) *Tasks {
	return &Tasks{tasksVersion, *dataset, from}
}

// ParseTasks reads what [NewTasks] made. Messages call it name.
func ParseTasks(name string, data []byte) (*Tasks, error) {
	var t Tasks
	if err := parse(data, &t, &t.SchemaVersion, tasksVersion); err != nil {
		return nil, fault.Reject("tasks_invalid", "not a list of tasks: %w", err).At(name).WithHint("hf-plan tasks writes one")
	}
	return &t, nil
}

// parse decodes data into v, in which version must then be want.
func parse(data []byte, v any, version *string, want string) error {
	if len(data) == 0 {
		return errors.New("it is empty")
	}
	if err := json.Unmarshal(data, v); err != nil {
		return err
	}
	if *version != want {
		return fmt.Errorf("schema_version is %.60q, want %q", *version, want)
	}
	return nil
}

// Empty explains why Harbor would find no task, and returns nil if it would find one.
func (t *Tasks) Empty() *Warning {
	const wanted = "Harbor wants the parent of the task directories"
	switch {
	case len(t.Tasks) > 0:
		return nil
	case t.RootIsTask:
		return &Warning{Code: "no_tasks", Message: "has no tasks: its root is itself a task, and " + wanted, Hint: "name the directory above it, and pick the task with task_names"}
	case len(t.Nested) > 0:
		return &Warning{Code: "no_tasks", Message: "has no tasks: they lie one level down, in " + some(t.Nested) + ", and " + wanted, Hint: "add that folder to the path"}
	case len(t.Skipped) > 0:
		return &Warning{Code: "no_tasks", Message: "has no tasks: Harbor would skip every directory in it", Hint: ""}
	}
	return &Warning{Code: "no_tasks", Message: "has no tasks: it holds no directory", Hint: "a task is a directory with task.toml, instruction.md, environment/ and tests/test.sh"}
}

func (t *Tasks) forPlanning(m *plan.Manifest) ([]plan.Task, error) {
	if pin := catalog.Release(m.Execution.HarborVersion); pin != "" && pin.Nearest() != t.Release.Nearest() {
		return nil, m.Fault("execution.harbor_version", "tasks_invalid", "is %s, and the tasks were read as Harbor %s reads them", pin, t.Release.Nearest().Series()).
			WithHint("read them with hf-plan tasks --harbor-version %s, or plan with --from", pin)
	}
	if empty := t.Empty(); empty != nil {
		var faults fault.List
		faults.Add(m.Fault("benchmark.source", empty.Code, "%s", empty.Message).WithHint("%s", empty.Hint))
		if t.RootIsTask || len(t.Nested) > 0 {
			return nil, faults.Err()
		}
		return nil, t.explain(faults.Err())
	}
	tasks := make([]plan.Task, len(t.Tasks))
	for i, task := range t.Tasks {
		tasks[i] = plan.Task{Name: task.Name, Digest: task.Digest, FilesDigest: task.FilesDigest, PinnedImage: task.DockerImage}
	}
	return tasks, nil
}

// explain adds the skipped directories to a complaint about a task that is not there, of which they are the usual cause.
func (t *Tasks) explain(err error) error {
	faults, ok := errors.AsType[*fault.List](err)
	absence := func(f *fault.Error) bool {
		return slices.Contains([]string{"no_tasks", "selector_unmatched", "task_missing"}, f.Code)
	}
	if t == nil || !ok || !slices.ContainsFunc(faults.Faults, absence) {
		return err
	}
	last := faults.Faults[len(faults.Faults)-1]
	for _, w := range t.skipped() {
		faults.Add(w.Fault().AtLine(last.Path, last.Line))
	}
	return faults
}

// some names the first few of names, and counts the rest.
func some(names []string) string {
	const most = 5
	shown := make([]string, min(most, len(names)))
	for i := range shown {
		shown[i] = fault.Quote(names[i])
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-most)
	}
	return cmp.Or(strings.Join(shown, ", "), "none")
}
