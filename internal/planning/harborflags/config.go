package harborflags

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/text/fnmatch"
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// harborDefaults are values that Harbor writes into a saved config although nobody set them.
var harborDefaults = map[string][]string{
	"schema_version": {"1"}, "timeout_multiplier": {"1", "1.0"}, "delete": {"true"}, "jobs_dir": {"jobs"},
	"cpu_enforcement_policy": {"auto"}, "memory_enforcement_policy": {"auto"},
}

// harmless are the keys that are not carried and cannot change a reward, each with what happens instead.
var harmless = map[string]string{
	"jobs_dir": "results go to the run's output", "debug": "Harbor's log is kept as it is", "quiet": "Harbor's log is kept as it is",
	"stream": "Harbor's log is kept as it is", "suppress_override_warnings": "it has no effect in Harbor",
	"n_concurrent": "only concurrent_trials bounds the trials at once", "concurrency_group": "only concurrent_trials bounds the trials at once",
	"skip_credential_checks": "a missing secret fails before launch", "retry": "hfpipe retries a trial by whose fault it was",
	"overwrite": "nothing is downloaded", "download_dir": "nothing is downloaded", "delete": "sandboxes are always deleted",
}

// configReader moves what a job config says into a draft, and names every key that is left.
type configReader struct {
	*draft
	file   string
	faults fault.List
}

func (d *draft) readConfig(files []string, read ReadFile) error {
	if len(files) == 0 {
		return nil
	} else if len(files) > 1 {
		return fault.Usage("--config takes one file").WithHint("harbor run -c FIRST -c SECOND --print-config merges several into one")
	}
	root, err := readMapping(files[0], "a Harbor job config", read)
	if err != nil {
		return err
	}
	if !root.get("api_version").empty() {
		return fault.Reject("config_key", "is a run manifest, and no Harbor job config").At(files[0]).WithHint("give it without -c")
	}
	r := &configReader{draft: d, file: files[0]}
	if old := root.take("orchestrator"); !old.empty() { // older releases kept these here
		old.take("type")
		r.move(old, d.execution, "n_concurrent_trials", "concurrent_trials")
		r.readRetry(old)
		r.rest("orchestrator.", old)
	}
	d.name = root.scalar("job_name")
	root.take("job_name")
	r.move(root, d.execution, "n_attempts", "attempts")
	r.move(root, d.execution, "n_concurrent_trials", "concurrent_trials")
	r.pass(root, d.execution, manifest.JobSettings{})
	r.readRetry(root)
	r.readBlock(root, "environment", manifest.EnvironmentSettings{}, "type", "import_path", "kwargs", "env")
	r.readBlock(root, "verifier", manifest.VerifierSettings{}, "env")
	for i, agent := range r.list(root, "agents") {
		r.readAgent(fmt.Sprintf("agents[%d].", i), agent)
	}
	r.readDatasets(r.list(root, "datasets"), r.list(root, "tasks"))
	r.rest("", root)
	return r.faults.Err()
}

// readMapping reads a file of JSON or YAML.
func readMapping(name, what string, read ReadFile) (node, error) {
	data, err := read(name, what, manifest.MaxBytes)
	if err != nil {
		return node{}, err
	}
	if bare := bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))); json.Valid(bare) && bare[0] == '{' {
		return fromJSON(bare), nil
	}
	return parseYAML(name, data)
}

// parseYAML reads one mapping, within the limits and with the messages of a manifest.
func parseYAML(name string, data []byte) (node, error) {
	checked, err := strictyaml.Parse(name, data)
	if err == nil {
		err = checked.Err()
	}
	if err != nil {
		return node{}, err
	}
	var doc yaml.Node
	if err := yaml.Unmarshal(data, &doc); err != nil || len(doc.Content) == 0 {
		return node{}, fault.Reject("yaml_syntax", "not YAML: %v", err).At(name)
	}
	return expanded(node{doc.Content[0]}), nil
}

// expanded returns a copy without aliases, merges and comments, whose parts can be moved.
func expanded(n node) node {
	copied := node{&yaml.Node{Kind: n.Kind, Style: n.Style, Tag: n.Tag, Value: n.Value, Line: n.Line}}
	for _, item := range n.items() {
		copied.Content = append(copied.Content, expanded(item).Node)
	}
	seen := map[string]bool{"<<": true}
	for i, from := range slices.Concat([]node{n}, n.get("<<").items(), []node{n.get("<<")}) {
		if i > 0 && from.Node != nil {
			from = expanded(from)
		}
		for key, value := range from.members() {
			if !seen[key] {
				seen[key], copied.Content = true, append(copied.Content, text(key).Node, expanded(value).Node)
			}
		}
	}
	return copied
}

func (r *configReader) refuse(at node, key, why string) {
	r.faults.Add(fault.Reject("config_key", "%s cannot be carried: %s", fault.Quote(key), why).AtLine(r.file, at.Line).
		WithHint("remove it from the config"))
}

// list takes a list of mappings.
func (r *configReader) list(from node, key string) []node {
	value := from.take(key)
	if !value.empty() && (value.Kind != yaml.SequenceNode || slices.ContainsFunc(value.items(), func(n node) bool { return n.Kind != yaml.MappingNode })) {
		r.refuse(value, key, "it must be a list of mappings")
		return nil
	}
	return value.items()
}

func isDefault(key string, value node) bool {
	return value.empty() && (key != "delete" || value.Node == nil) || slices.Contains(harborDefaults[key], value.Value)
}

func (*configReader) move(from, to node, key, as string) {
	if value := from.take(key); !isDefault(key, value) {
		to.put(as, value)
	}
}

// pass moves the keys that a struct of settings has.
func (r *configReader) pass(from, to node, settings any) {
	for _, rule := range strictyaml.Rules(reflect.TypeOf(settings)) {
		for _, item := range from.get(rule.Key).items() {
			for key, value := range item.members() {
				if value.empty() {
					item.take(key)
				}
			}
		}
		r.move(from, to, rule.Key, rule.Key)
	}
}

// rest names each key that was not taken.
func (r *configReader) rest(prefix string, block node) {
	for key, value := range block.members() {
		warn := func(why string) {
			r.warnings = append(r.warnings, fault.Reject("config_key", "%s is not carried: %s", fault.Quote(prefix+key), why).AtLine(r.file, value.Line))
		}
		switch {
		case value.Tag == "!!bool" && isDefault(key, value) && harmless[key] == "" && manifest.Refused(key) == "":
			warn("it is not known, and false is taken for its default")
		case isDefault(key, value):
		case harmless[key] != "":
			warn(harmless[key])
		default:
			r.refuse(value, prefix+key, cmp.Or(manifest.Refused(key), "a manifest has no such setting"))
		}
	}
}

// readRetry drops a retry block that retries nothing.
func (*configReader) readRetry(from node) {
	if retries := from.scalar("retry.max_retries"); retries == "" || retries == "0" {
		from.take("retry")
	}
}

func (r *configReader) readBlock(root node, name string, settings any, keys ...string) {
	from, to := root.take(name), mapping()
	if !from.empty() && from.Kind != yaml.MappingNode {
		r.refuse(from, name, "it must be a mapping")
	}
	if !from.get("import_path").empty() {
		from.take("type") // Harbor prefers the class
	}
	for _, key := range keys {
		r.move(from, to, key, key)
	}
	if r.pass(from, to, settings); !to.empty() {
		r.execution.put(name, to)
	}
	r.rest(name+".", from)
}

func (r *configReader) readAgent(prefix string, from node) {
	agent, model := mapping(), mapping()
	for _, key := range []string{"name", "import_path", "env", "skills"} {
		r.move(from, agent, key, key)
	}
	r.move(from, agent, "kwargs", "parameters")
	r.pass(from, agent, manifest.AgentSettings{})
	for _, pair := range [][2]string{{"model_name", "name"}, {"base_url", "base_url"}, {"model_api_key_name", "api_key_name"}, {"model_api_format", "api_format"}} {
		r.move(from, model, pair[0], pair[1])
	}
	r.cells = append(r.cells, cell{agent, model})
	r.rest(prefix, from)
}

func (r *configReader) readDatasets(datasets, tasks []node) {
	switch {
	case len(datasets) > 1 || len(datasets) == 1 && len(tasks) > 0:
		r.refuse(datasets[len(datasets)-1], "datasets", "a run has one source of tasks, so make a run of each")
	case len(datasets) == 1:
		r.readDataset(datasets[0])
	}
	for i, task := range tasks {
		prefix, folder := fmt.Sprintf("tasks[%d].", i), path.Clean(task.scalar("path"))
		if task.take("path").empty() || i > 0 && path.Dir(folder) != r.path {
			r.refuse(task, prefix+"path", "the tasks of a run are folders with one parent")
		}
		r.path = path.Dir(folder)
		r.benchmark.add("task_names", fnmatch.Escape(path.Base(folder)))
		task.take("source") // Harbor's label for the dataset
		r.rest(prefix, task)
	}
}

func (r *configReader) readDataset(from node) {
	const prefix = "datasets[0]."
	r.path = from.scalar("path")
	from.take("path")
	if repo := from.take("repo"); !repo.empty() {
		r.useRepository(repo.Value)
	}
	if name := from.get("name"); !name.empty() {
		r.faults.Add(fault.Reject("config_key", "%sname cannot be carried: a registry's tasks are not pinned here", prefix).AtLine(r.file, name.Line).
			WithHint("fetch them with harbor download, and give that folder as the dataset's path"))
		return
	}
	r.move(from, r.benchmark, "task_names", "task_names")
	r.move(from, r.benchmark, "exclude_task_names", "exclude_task_names")
	r.move(from, r.benchmark, "n_tasks", "max_tasks")
	r.rest(prefix, from)
}
