package main

import (
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

const (
	// entryWeight is what an entry costs to load beside its content, in bytes.
	entryWeight = 1 << 10
	// minWeight is a few frames. A lighter bundle is read about as fast in full, which checks more.
	minWeight = 16 << 20
)

// pathsToLoad returns the children of the source that the Job of a wave needs, or none if it should load everything.
// bundlePath may be empty. What is wrong with that bundle is left for hf-verify to report.
func pathsToLoad(run *plan.Run, wave, bundlePath string) []string {
	paths := run.TaskNames(wave)
	if len(paths) == 0 {
		return []string{}
	}
	partial := wave != "" && len(paths) < len(run.Lock.Tasks)
	if r, err := bundle.Open(bundlePath); err == nil {
		defer r.Close()
		if r.Manifest.Summary.Answers(run.Lock.SourceLock) != nil {
			return []string{}
		}
		var small bool
		paths, small = withoutOtherTasks(r.Manifest.Entries, paths)
		partial = partial || small
	}
	fitsNoLine := func(name string) bool {
		return strings.ContainsAny(name, "\r\n\uFEFF") || strings.TrimSpace(name) == ""
	}
	if !partial || len(paths) == 0 || slices.ContainsFunc(paths, fitsNoLine) {
		return []string{}
	}
	return paths
}

// withoutOtherTasks returns the children of a bundle's root but for the tasks that are not in own, which is sorted.
// What is no task stays, since a task may refer to it. small says that they are at most half of a large bundle.
func withoutOtherTasks(entries []bundle.Entry, own []string) (kept []string, small bool) {
	others := map[string]bool{}
	for _, e := range entries {
		if child, below, _ := strings.Cut(e.Path, "/"); below == "task.toml" {
			_, isOwn := slices.BinarySearch(own, child)
			others[child] = !isOwn
		}
	}
	var keptWeight, weight int64
	for _, e := range entries {
		weight += entryWeight + e.Bytes
		if child, _, nested := strings.Cut(e.Path, "/"); !others[child] {
			keptWeight += entryWeight + e.Bytes
			if !nested {
				kept = append(kept, child)
			}
		}
	}
	return kept, weight >= minWeight && 2*keptWeight <= weight
}
