package main

import (
	"context"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/cli/jsonfield"
	"github.com/hfpipe/hfpipe/internal/text/table"
	"github.com/hfpipe/hfpipe/pkg/bundle"
)

// taskFile marks a folder as a Harbor task.
const taskFile = "task.toml"

type diff struct {
	Old string `arg:"" nonempty:"" help:"The content digest of the earlier bundle, or a unique prefix of it."`
	New string `arg:"" nonempty:"" help:"That of the later one."`
	storeFlag
	getFlag
	Files bool `help:"Name each file that differs, in place of its task."`
}

// difference is a task, or a file or empty directory outside any task, that two bundles do not share.
type difference struct {
	Path   string `json:"path"`
	Kind   string `json:"kind" jsonschema:"enum=task,enum=path"`
	Change string `json:"change" jsonschema:"enum=added,enum=missing,enum=changed"`
	Paths  int    `json:"paths" jsonschema:"minimum=1,description=How many files and empty directories differ there."`
}

func (c *diff) Run(ctx context.Context, env *cli.Env) error {
	if err := jsonfield.Check[difference](c.Get); err != nil {
		return err
	}
	s, err := openStore(ctx, env, c.Store)
	if err != nil {
		return err
	}
	var sides [2][]bundle.Entry
	for i, name := range []string{c.Old, c.New} {
		digest, err := s.Expand(ctx, name)
		if err == nil {
			sides[i], err = s.Entries(ctx, digest, nil)
		}
		if err != nil {
			return err
		}
	}
	differences := compare(sides[0], sides[1], !c.Files)
	if c.forPerson(env) {
		return showDifferences(env, differences)
	}
	for _, d := range differences {
		if err := c.print(env, d); err != nil {
			return err
		}
	}
	return nil
}

func showDifferences(env *cli.Env, differences []difference) error {
	if len(differences) == 0 {
		env.Note("no_difference", "the bundles have the same content")
		return nil
	}
	var t table.Table
	t.Row("CHANGE", "KIND", "PATH", "PATHS")
	for _, d := range differences {
		t.Row(d.Change, d.Kind, d.Path, strconv.Itoa(d.Paths))
	}
	return env.Print([]byte(t.String()))
}

// compare returns the differences, sorted by path.
func compare(before, after []bundle.Entry, byTask bool) []difference {
	var wasTask, isTask map[string]bool
	if byTask {
		wasTask, isTask = tasksOf(before), tasksOf(after)
	}
	changes := (&bundle.Manifest{Entries: before}).Diff(after)
	isParent := map[string]bool{}
	for _, c := range changes {
		isParent[path.Dir(c.Path)] = true
	}
	found := map[string]difference{}
	for _, c := range changes {
		if isParent[c.Path] && c.Change != "changed" { // what is in it says so already
			continue
		}
		d := difference{Path: c.Path, Kind: "path", Change: c.Change}
		// The outermost task counts: one inside it is a fixture.
		for folder := c.Path; ; folder = path.Dir(folder) {
			if wasTask[folder] || isTask[folder] {
				d = difference{Path: folder, Kind: "task", Change: changeOf(wasTask[folder], isTask[folder])}
			}
			if folder == "." {
				break
			}
		}
		d.Paths = found[d.Path].Paths + 1
		found[d.Path] = d
	}
	return slices.SortedFunc(maps.Values(found), func(a, b difference) int { return strings.Compare(a.Path, b.Path) })
}

func tasksOf(entries []bundle.Entry) map[string]bool {
	tasks := map[string]bool{}
	for _, e := range entries {
		if !e.Dir && path.Base(e.Path) == taskFile {
			tasks[path.Dir(e.Path)] = true
		}
	}
	return tasks
}

func changeOf(before, after bool) string {
	switch {
	case !before:
		return "added"
	case !after:
		return "missing"
	}
	return "changed"
}
