package manifest

import (
	"cmp"
	"maps"
	"slices"

	"golang.org/x/text/unicode/norm"

	"github.com/hfpipe/hfpipe/internal/text/fnmatch"
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// maxGlobs bounds the selectors of one list that are not plain names, since each is tried on every task.
const maxGlobs = 1000

// Task is a selected task. Its name is its directory's, or its package's.
type Task struct {
	Name   string `json:"name"`
	Digest string `json:"digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	// Judged says that its verifier is given the judge.
	Judged bool `json:"judged,omitempty"`
	// FilesDigest covers every file of its folder, with the modes, where the source was read.
	FilesDigest string `json:"files_digest,omitempty" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	// PinnedImage is its docker_image, if that names a digest. A Job that loads only some tasks learns the others' from here.
	PinnedImage string `json:"pinned_image,omitempty"`
}

type rejecter func(f *strictyaml.Field, code, format string, args ...any) strictyaml.Finding

// selector applies a manifest's selectors to a set of tasks.
type selector struct {
	suggester // its names are sorted
	digests   map[string]string
	reject    rejecter
}

func newSelector(digests map[string]string, reject rejecter) *selector {
	return &selector{suggester{names: slices.Sorted(maps.Keys(digests))}, digests, reject}
}

// checkPinnedTasks checks the selectors at once if the manifest lists its tasks, as a package must.
func (m *Manifest) checkPinnedTasks() {
	at := m.at("benchmark")
	if !at.Sound() {
		return
	}
	if pinned := m.Benchmark.TaskDigests; len(pinned) > 0 {
		newSelector(pinned, (*strictyaml.Field).Record).apply(m, true)
	} else if m.Benchmark.Source == nil && m.Remote != nil {
		at.Key("task_digests").Record("missing_field", "is required for a package, whose tasks cannot be read here")
	}
}

// Selection is the outcome of a manifest's selectors. Selecting again from Tasks and Excluded gives the same.
type Selection struct {
	Tasks    []Task   // what runs, by name
	Excluded []string // what the other selectors than task_names matched or dropped
	// Unpinned are tasks of the source that the selectors match, and that do not run because task_digests lacks them.
	Unpinned []string
}

// Select picks the tasks that run: among task_digests if there are any, else among found, the digests of the
// source's tasks. If found is nil, task_digests is trusted.
func (m *Manifest) Select(found map[string]string) (Selection, error) {
	pinned := m.Benchmark.TaskDigests
	if found == nil && len(pinned) == 0 {
		hint := "compute them with hf-plan tasks, and pass its output as --tasks"
		if m.Benchmark.Source == nil {
			hint = "list each task of the package with its digest"
		}
		return Selection{}, m.Fault("benchmark.task_digests", "no_tasks", "is empty, and no tasks were given").WithHint("%s", hint)
	}
	var faults fault.List
	gather := into(&faults)
	if len(pinned) == 0 {
		result := newSelector(found, gather).apply(m, false)
		return result, faults.Err()
	}
	result := newSelector(pinned, gather).apply(m, true)
	if found != nil {
		result.Unpinned = newSelector(found, gather).comparePins(m, result.Tasks)
	}
	return result, faults.Err()
}

// apply selects. If partial, s holds only the pinned tasks, and an exclusion may name one that it lacks.
func (s *selector) apply(m *Manifest, partial bool) Selection {
	at, among := m.at("benchmark"), "of the source"
	if partial {
		among = "in task_digests"
	} else if m.SelectedOnly() { // Folders has checked the selectors, and what they dropped is not in the bundle
		among = ""
	}
	chosen, kept, dropped := s.choose(m, among, partial)
	for _, name := range s.names {
		if partial && !chosen[name] {
			s.reject(at.Key("task_digests").Key(name), "task_unselected", "is matched by none of task_names").
				WithHint("remove it, or select it")
		}
	}
	tasks := make([]Task, len(kept))
	for i, name := range kept {
		tasks[i] = Task{Name: name, Digest: s.digests[name]}
	}
	if len(tasks) > 0 {
		s.markJudged(m, tasks)
		s.checkSamples(m, tasks)
	}
	return Selection{Tasks: tasks, Excluded: slices.Sorted(maps.Keys(dropped))}
}

// choose returns what task_names matches, those of them that run, and what the other selectors drop.
func (s *selector) choose(m *Manifest, among string, partial bool) (chosen map[string]bool, kept []string, dropped map[string]bool) {
	b, at := &m.Benchmark, m.at("benchmark")
	chosen = s.match(at.Key("task_names"), b.TaskNames, among)
	included := s.match(at.Key("include_task_names"), b.IncludeTaskNames, among)
	strict := among != ""
	if partial {
		among = ""
	}
	dropped = s.match(at.Key("exclude_task_names"), b.ExcludeTaskNames, among)
	for _, name := range s.names {
		narrowed := len(b.IncludeTaskNames) > 0 && !included[name]
		switch {
		case chosen[name] && !dropped[name] && !narrowed && len(kept) < cmp.Or(b.MaxTasks, len(s.names)):
			kept = append(kept, name)
		case chosen[name] || included[name]:
			dropped[name] = true
		}
	}
	switch {
	case len(kept) > 0:
	case len(included) > 0:
		s.reject(at.Key("include_task_names"), "no_tasks", "matches none of the tasks that the manifest selects")
	case len(chosen) > 0 && len(b.IncludeTaskNames) == 0:
		s.reject(at.Key("exclude_task_names"), "no_tasks", "drops every selected task")
	case !strict:
		s.reject(at.Key("task_names"), "no_tasks", "selects no task of the source")
	}
	return chosen, kept, dropped
}

// Folders returns those of a directory's task folders that the selectors pick, for a source that bundles only these.
func (m *Manifest) Folders(names []string) ([]string, error) {
	all, pinned := map[string]string{}, m.Benchmark.TaskDigests
	for _, name := range names {
		all[name] = ""
	}
	var faults fault.List
	among := "of the source"
	if len(pinned) > 0 {
		all, among = pinned, "in task_digests"
	}
	_, kept, _ := newSelector(all, into(&faults)).choose(m, among, len(pinned) > 0)
	return kept, faults.Err()
}

// into gathers faults in a list, and leaves the manifest as it is.
func into(faults *fault.List) rejecter {
	return func(f *strictyaml.Field, code, format string, args ...any) strictyaml.Finding {
		return f.RecordIn(faults, code, format, args...)
	}
}

// match returns the tasks that selectors name. Unless among is "", each selector must name one.
func (s *selector) match(at *strictyaml.Field, selectors []string, among string) map[string]bool {
	matched, globs := map[string]bool{}, 0
	composed := !slices.ContainsFunc(s.names, func(name string) bool { return !norm.NFC.IsNormalString(name) }) // as in any bundle
	for i, text := range selectors {
		if composed {
			text = norm.NFC.String(text) // macOS completes a name with its accents apart
		}
		_, hit := s.digests[text]
		if hit && text != "*" { // a task of that name must not capture the default
			matched[text] = true
		} else if !fnmatch.IsLiteral(text) {
			if globs++; globs > maxGlobs {
				s.reject(at, "too_large", "may have at most %d globs; names are not limited", maxGlobs)
				break
			}
			pattern := fnmatch.Compile(text)
			for _, name := range s.names {
				if pattern.Match(name) {
					matched[name], hit = true, true
				}
			}
		}
		if !hit && among != "" {
			s.suggest(s.reject(at.Index(i), "selector_unmatched", "is %q, which matches no task %s", text, among).WithHint(listHint), text)
		}
	}
	return matched
}

const listHint = "hf-plan tasks lists the tasks of a source"

func (s *selector) markJudged(m *Manifest, tasks []Task) {
	judge, at := m.Benchmark.Judge, m.at("benchmark.judge")
	if judge == nil {
		return
	}
	selected := selector{digests: make(map[string]string, len(tasks)), reject: s.reject}
	for _, task := range tasks {
		selected.digests[task.Name], selected.names = task.Digest, append(selected.names, task.Name)
	}
	among := "that is selected"
	if m.SelectedOnly() || m.Benchmark.MaxTasks > 0 || len(m.Benchmark.IncludeTaskNames) > 0 {
		among = "" // a narrowed run may have none of the judge's tasks
	}
	judged := selected.match(at.Key("task_names"), judge.TaskNames, among)
	spared := selected.match(at.Key("exclude_task_names"), judge.ExcludeTaskNames, among)
	for i, task := range tasks {
		if spared[task.Name] && !judged[task.Name] {
			s.reject(at.Key("exclude_task_names"), "invalid_field", "matches %s, which the judge's task_names does not", fault.Quote(task.Name))
		}
		tasks[i].Judged = judged[task.Name] && !spared[task.Name]
	}
}

func (s *selector) checkSamples(m *Manifest, tasks []Task) {
	if m.Execution.ServingProfile == nil {
		return
	}
	selected := make(map[string]bool, len(tasks))
	for _, task := range tasks {
		selected[task.Name] = true
	}
	for sample := range m.at("execution.serving_profile.sample_task_names").Children() {
		if !selected[sample.Text()] {
			s.reject(sample, "selector_unmatched", "is not a selected task")
		}
	}
}

// comparePins demands that task_digests agrees with the source, and returns the matching tasks that it lacks.
func (s *selector) comparePins(m *Manifest, selected []Task) (unpinned []string) {
	b, at, runs := &m.Benchmark, m.at("benchmark"), map[string]bool{}
	for _, task := range selected {
		runs[task.Name] = true
	}
	for pin := range at.Key("task_digests").Children() {
		if digest, ok := s.digests[pin.Name()]; !ok && (!m.SelectedOnly() || runs[pin.Name()]) {
			s.suggest(s.reject(pin, "task_missing", "is not a task of the source").WithHint(listHint), pin.Name())
		} else if ok && digest != pin.Text() {
			s.reject(pin, "task_digest_mismatch", "differs from the source, where the task has %s", digest).
				WithHint("if the task was meant to change, put in this digest, or leave out task_digests")
		}
	}
	if m.SelectedOnly() {
		return nil
	}
	chosen, dropped := s.match(at.Key("task_names"), b.TaskNames, ""), s.match(at.Key("exclude_task_names"), b.ExcludeTaskNames, "of the source")
	for _, name := range s.names {
		if chosen[name] && !dropped[name] && b.TaskDigests[name] == "" {
			unpinned = append(unpinned, name)
		}
	}
	return unpinned
}

// SelectedOnly reports whether only the folders of the selected tasks are bundled.
func (m *Manifest) SelectedOnly() bool {
	s := m.Benchmark.Source
	return s != nil && s.Directory != nil && s.Directory.SelectedOnly
}
