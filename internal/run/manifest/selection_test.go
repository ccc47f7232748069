package manifest

import (
	"fmt"
	"strings"
	"testing"

	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

func found(names string) map[string]string {
	digests := map[string]string{}
	for name := range strings.FieldsSeq(names) {
		digests[name] = canonical.Digest([]byte(name))
	}
	return digests
}

func TestSelect(t *testing.T) {
	const judge = "benchmark.judge: {api_url: 'https://router.huggingface.co/v1/chat/completions', model: m, task_names: ['a*'], exclude_task_names: [a1]}"
	pin := func(name string) string {
		return "benchmark.task_digests." + name + ": " + canonical.Digest([]byte(name))
	}
	for _, c := range []struct {
		edits, faults []string
		want          string
	}{
		{want: "B a/b a1 a[1] b"},
		{edits: []string{"benchmark.task_names: ['a*']"}, want: "a/b a1 a[1]"},
		{edits: []string{"benchmark.task_names: ['a[1]']"}, want: "a[1]"},
		{edits: []string{"benchmark.task_names: [b, '[!a]']"}, want: "B b"},
		{edits: []string{"benchmark.exclude_task_names: ['a?*', B]"}, want: "b"},
		{edits: []string{judge}, want: "B a/b! a1 a[1]! b"},
		{edits: []string{"benchmark.task_names: [b]", pin("b")}, want: "b"},
		{edits: []string{"benchmark.task_names: [b, 'c*']"}, faults: []string{`selector_unmatched: benchmark.task_names[1] is "c*", which matches no task of the source`}},
		{edits: []string{"benchmark.exclude_task_names: [a11]"}, faults: []string{"selector_unmatched: benchmark.exclude_task_names[0]"}},
		{edits: []string{"benchmark.exclude_task_names: ['*']"}, faults: []string{"no_tasks"}},
		{edits: []string{"benchmark.task_names: ['[bB]']", pin("b")}, want: "b (B)"},
		{edits: []string{"benchmark.exclude_task_names: ['a*']", pin("b")}, want: "b (B)"},
		{edits: []string{"benchmark.exclude_task_names: [c]", pin("b")}, faults: []string{"selector_unmatched"}},
		{edits: []string{"benchmark.task_names: ['b*']", pin("b"), pin("bb")}, faults: []string{"task_missing: benchmark.task_digests.bb"}},
		{
			edits:  []string{"benchmark.task_names: [b]", "benchmark.task_digests.b: " + canonical.Digest(nil)},
			faults: []string{"task_digest_mismatch: benchmark.task_digests.b differs from the source, where the task has " + canonical.Digest([]byte("b"))},
		},
	} {
		selection, err := parse(t, sample.Oracle, c.edits...).Select(found("b B a1 a[1] a/b"))
		if expect(t, err, c.faults...); err != nil {
			continue
		}
		var names []string
		for _, task := range selection.Tasks {
			equal(t, "digest", task.Digest, canonical.Digest([]byte(task.Name)))
			names = append(names, task.Name+map[bool]string{true: "!"}[task.Judged])
		}
		for _, name := range selection.Unpinned {
			names = append(names, "("+name+")")
		}
		equal(t, fmt.Sprint(c.edits), strings.Join(names, " "), c.want)
	}
}

func TestSelectWithoutDigests(t *testing.T) {
	_, err := parse(t, sample.Oracle).Select(nil)
	expect(t, err, "hf-plan tasks")
	_, err = parse(t, sample.Package, "remote", "benchmark.task_digests").Select(nil)
	expect(t, err, "list each task of the package")
}

func TestGlobLimit(t *testing.T) {
	_, err := parse(t, sample.Oracle, "benchmark.task_names: "+listOf(maxGlobs, "'[a%d]'")).Select(found("a"))
	expect(t, err)
	_, err = parse(t, sample.Oracle, "benchmark.task_names: "+listOf(maxGlobs+1, "'[a%d]'")).Select(found("a"))
	expect(t, err, "too_large")
}

func TestNarrowedSelection(t *testing.T) {
	all := []string{"*", "a1", "a2", "b"}
	for edits, want := range map[string]string{
		"benchmark.dataset: x": "* a1 a2 b",
		"benchmark.max_tasks: 2 & benchmark.task_names: [b, 'a*']":             "a1 a2",
		"benchmark.task_names: ['a*'] & benchmark.include_task_names: [a2, b]": "a2",
		"benchmark.exclude_task_names: [a1, '[*]'] & benchmark.max_tasks: 1":   "a2",
	} {
		for _, only := range []string{"false", "true"} {
			m := parse(t, sample.Oracle, append(strings.Split(edits, " & "), "benchmark.source.selected_only: "+only)...)
			visible, err := all, error(nil)
			if m.SelectedOnly() {
				visible, err = m.Folders(all)
				expect(t, err)
			}
			for range 2 { // the second time from what a run lock records
				found := map[string]string{}
				for _, name := range visible {
					found[name] = "digest"
				}
				selection, err := m.Select(found)
				expect(t, err)
				visible = nil
				for _, task := range selection.Tasks {
					visible = append(visible, task.Name)
				}
				equal(t, edits, strings.Join(visible, " "), want)
				visible = append(visible, selection.Excluded...)
			}
		}
	}
	_, err := parse(t, sample.Oracle, "benchmark.task_names: [b]", "benchmark.include_task_names: [a1]").Folders(all)
	expect(t, err, "matches none of the tasks that the manifest selects")
	_, err = parse(t, sample.Oracle, "benchmark.task_names: [c]", "benchmark.source.selected_only: true").Select(map[string]string{"b": "digest"})
	expect(t, err, "selects no task")

	pinned := parse(t, sample.Provider, "benchmark.include_task_names: [count-lines]", "benchmark.source.selected_only: true")
	selection, err := pinned.Select(map[string]string{"count-lines": pinned.Benchmark.TaskDigests["count-lines"]})
	expect(t, err)
	equal(t, "tasks", len(selection.Tasks), 1)
}

func TestASelectorMatchesWhicheverWayItsAccentsAreSpelt(t *testing.T) {
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	for _, task := range []string{composed, decomposed} { // a Git source may have either
		selection, err := parse(t, sample.Oracle, "benchmark.exclude_task_names: ['"+decomposed+"*']").Select(found("b " + task))
		expect(t, err)
		equal(t, "excluded", strings.Join(selection.Excluded, " "), task)
	}
}
