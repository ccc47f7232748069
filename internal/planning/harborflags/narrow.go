package harborflags

import (
	"slices"
	"strconv"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// narrow returns a manifest that runs only those of its tasks that -i, -x and -l select. Messages call it name.
func (f *Flags) narrow(name string, data []byte) ([]byte, error) {
	for _, flag := range f.shaping() {
		if !slices.Contains([]string{"include-task-name", "exclude-task-name", "n-tasks"}, flag) {
			return nil, fault.Usage("--%s makes a manifest, so it cannot go with one", flag).WithHint("put it into the manifest; only -i, -x and -l narrow one")
		}
	}
	m, err := manifest.Parse(name, data)
	if err != nil {
		return nil, err
	}
	root, err := parseYAML(name, data)
	if err != nil {
		return nil, err
	}
	benchmark := root.block("benchmark")
	if len(f.Include) > 0 && len(m.Benchmark.IncludeTaskNames) > 0 {
		return nil, m.Fault("benchmark.include_task_names", "invalid_field", "is what -i sets").WithHint("move its names to task_names")
	}
	benchmark.add("include_task_names", f.Include...)
	benchmark.add("exclude_task_names", f.Exclude...)
	if n, _ := strconv.Atoi(f.MaxTasks); f.MaxTasks != "" && (m.Benchmark.MaxTasks == 0 || n < m.Benchmark.MaxTasks) {
		benchmark.put("max_tasks", literal(f.MaxTasks))
	}
	if benchmark.scalar("source.type") == "directory" {
		benchmark.put("source.selected_only", plain("true"))
	}
	written, err := root.bytes()
	if err == nil {
		err = validate(written)
	}
	return written, err
}
