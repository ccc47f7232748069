// Package folders finds the local directories that a manifest names, and says what hf-bundle is to take of each.
package folders

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// Base is where a manifest's relative paths start: a directory with its final slash, or "" for the working directory.
type Base string

// locate returns a path as it opens from here. Nothing is cleaned: after a symbolic link, .. is not the lexical parent.
func (b Base) locate(path string) string {
	if !filepath.IsAbs(path) {
		path = string(b) + path
	}
	if strings.HasPrefix(path, "-") {
		return "./" + path
	}
	return path
}

func (b Base) request(options *manifest.Bundling, path string) (source.Request, error) {
	request := options.Request(b.locate(path))
	if !utf8.ValidString(request.Path) {
		return request, fault.Reject("bad_name", "the manifest's directory has a name that is not UTF-8").At(string(b)).WithHint("run this from inside that directory")
	}
	return request, nil
}

func isTask(dir string) bool {
	_, err := os.Lstat(dir + "/task.toml")
	return err == nil
}

// Tasks returns the request for a directory source. What does not open is left for hf-bundle to report.
func (b Base) Tasks(m *manifest.Manifest) (source.Request, error) {
	directory := m.Benchmark.Source.Directory
	request, err := b.request(&directory.Bundling, directory.Path)
	if err != nil || !isTask(request.Path) && !m.SelectedOnly() {
		return request, err
	}
	entries, _ := os.ReadDir(request.Path)
	var names []string
	for _, entry := range entries {
		if isTask(request.Path + "/" + entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	switch {
	case len(names) == 0 && isTask(request.Path):
		if request.Under, err = folderName(request.Path); err == nil && m.SelectedOnly() {
			_, err = m.Folders([]string{request.Under})
		}
	case len(names) > 0 && m.SelectedOnly():
		request.Only, err = m.Folders(names)
	}
	return request, err
}

// folderName returns the name that Harbor gives the task in dir, which is that of the real directory.
func folderName(dir string) (string, error) {
	resolved, err := fsys.Resolve(dir)
	return filepath.Base(resolved), err
}

// Agent returns the request for the folder of an agent.
func (b Base) Agent(m *manifest.Manifest, id string) (source.Request, error) {
	i := slices.IndexFunc(m.Matrix.Agents, func(a manifest.Agent) bool { return a.ID == id && a.Source != nil })
	if i < 0 {
		return source.Request{}, fault.Usage("the manifest has no agent %s with a source", fault.Quote(id)).WithHint("hf-plan validate --get agent_sources lists them")
	}
	folder := m.Matrix.Agents[i].Source
	request, err := b.request(&folder.Bundling, folder.Path)
	request.Field = fmt.Sprintf("matrix.agents[%d].source", i)
	return request, err
}

// Check returns a fault for each directory of the manifest that does not open.
func (b Base) Check(m *manifest.Manifest) *fault.List {
	var faults fault.List
	check := func(field, path string) {
		path = b.locate(path)
		dir, err := os.Open(path + "/.") // fails on anything but a directory, and cannot wait on a FIFO
		if err == nil {
			dir.Close()
			return
		}
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err
		}
		faults.Add(m.Fault(field, "not_found", "leads to %s, which does not open: %v", fault.Quote(path), err).
			WithHint("a relative path starts at the manifest's directory, and ~ and $NAME are not expanded"))
	}
	if request := m.Request(); request.Type == source.Directory {
		check("benchmark.source.path", request.Path)
	}
	for _, agent := range m.Matrix.Agents {
		if agent.Source == nil {
			continue
		}
		for _, path := range append([]string{agent.Source.Path}, agent.SkillPaths(agent.Source.Path)...) {
			if !strings.HasPrefix(path, "https://") {
				check("matrix.agents", path)
			}
		}
	}
	return &faults
}
