package process

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/text/fnmatch"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// smallSource is the most entries of a source from which Harbor selects a call's tasks itself. At each start it loads
// every task of a folder and resolves its path once for each name, which takes minutes for some thousand tasks.
const smallSource = 64

// DatasetConfig says where the tasks are, and which of them run.
type DatasetConfig struct {
	Path      string   `json:"path,omitempty"`
	Repo      string   `json:"repo,omitempty"`
	Name      string   `json:"name,omitempty"`
	Ref       string   `json:"ref,omitempty"`
	TaskNames []string `json:"task_names"`
}

// LinkIfLarge has each call get folders of symlinks to just its own tasks, if the source is a large bundle.
func (s *Setup) LinkIfLarge() error {
	if s.Run.Lock.SourceLock.Source.Type != source.Bundle {
		return nil
	}
	entries, err := os.ReadDir(s.Source)
	s.linked = len(entries) > smallSource
	return err
}

// layers has each task of a call run as often as it is to. Harbor knows only one number of attempts for all its tasks,
// so where they differ, a task is in as many lists.
func layers(c *ledger.Call) (each int, lists [][]string) {
	attempts := c.Attempts()
	tasks, counts := slices.Sorted(maps.Keys(attempts)), slices.Collect(maps.Values(attempts))
	most := slices.Max(counts)
	if slices.Min(counts) == most {
		return most, [][]string{tasks}
	}
	for layer := range most {
		lists = append(lists, slices.DeleteFunc(slices.Clone(tasks), func(task string) bool { return attempts[task] <= layer }))
	}
	return 1, lists
}

func (s *Setup) datasets(c *ledger.Call) (each int, datasets []DatasetConfig) {
	each, lists := layers(c)
	for layer, tasks := range lists {
		if s.linked {
			datasets = append(datasets, DatasetConfig{Path: s.linksDir(c, layer), TaskNames: []string{"*"}})
		} else {
			datasets = append(datasets, s.dataset(tasks))
		}
	}
	return each, datasets
}

// dataset selects exactly the named tasks. There must be one: to Harbor, no name means all.
func (s *Setup) dataset(tasks []string) (d DatasetConfig) {
	for _, name := range tasks {
		d.TaskNames = append(d.TaskNames, fnmatch.Escape(name))
	}
	switch locked := s.Run.Lock.SourceLock.Source; locked.Type {
	case source.Git:
		d.Repo, d.Path = locked.Repository+"@"+locked.Revision, locked.Path
	case source.Package:
		d.Name, d.Ref, _ = strings.Cut(locked.Reference, "@")
	default:
		d.Path = s.Source
	}
	return d
}

// linksDir has the source's name, which Harbor records as the dataset's.
func (s *Setup) linksDir(c *ledger.Call, layer int) string {
	return filepath.Join(s.CallDir(c), "tasks", strconv.Itoa(layer), filepath.Base(s.Source))
}

func (s *Setup) writeLinks(c *ledger.Call) error {
	if !s.linked {
		return nil
	}
	_, lists := layers(c)
	for layer, tasks := range lists {
		dir := s.linksDir(c, layer)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		for _, task := range tasks {
			if err := os.Symlink(filepath.Join(s.Source, task), filepath.Join(dir, task)); err != nil {
				return err
			}
		}
	}
	return nil
}
