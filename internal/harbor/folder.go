package harbor

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/hfpipe/hfpipe/internal/text/pathspec"
)

const (
	configName     = "task.toml"
	gitignoreName  = ".gitignore"
	layerName      = ".harborignore"
	dockerfileName = "Dockerfile"
	composeName    = "docker-compose.yaml"

	// maxSettingsBytes is the most that a file may hold whose content decides about a task.
	maxSettingsBytes = 4 << 20
)

// folder is one child of a dataset, as a directory or a bundle shows it.
type folder struct {
	name    string
	entries []entry // all below it, sorted by path
	// holdsTasks says that a child of its own has a task.toml.
	holdsTasks bool
	// incomplete says that entries lacks something: it was unreadable, or behind a symlink that leaves the task.
	incomplete bool

	mu         sync.Mutex // a bundle delivers settings concurrently
	unreadable string     // why a settings file is of no use
	config     *taskConfig
	gitignore  *gitignore
	layers     map[string]layer // .harborignore files, by directory
	builds     map[string]bool  // by directory: its Dockerfile has build steps
}

type entryKind byte

const (
	fileEntry       entryKind = 'f'
	executableEntry entryKind = 'x'
	dirEntry        entryKind = 'd'
	specialEntry    entryKind = 's' // a FIFO, socket or device
	danglingEntry   entryKind = 'l'
)

// entry is a file or directory. A symlink has the kind and the content of its target.
type entry struct {
	path string
	kind entryKind
	sum  [sha256.Size]byte
	link *link // nil unless it is a symlink or lies behind one
}

type link struct {
	target  string // relative to the task; empty if it lies outside
	cycle   bool   // it is a directory that contains this path
	aliased bool   // it lies behind a symlink that Harbor's digest does not enter
}

func (e *entry) isFile() bool { return e.kind == fileEntry || e.kind == executableEntry }

// find returns the entry at a path, or nil.
func (f *folder) find(name string) *entry {
	i, found := slices.BinarySearchFunc(f.entries, name, func(e entry, name string) int { return strings.Compare(e.path, name) })
	if !found || f.entries[i].kind == danglingEntry {
		return nil
	}
	return &f.entries[i]
}

func (f *folder) has(name string) bool { return f.find(name) != nil }

func (f *folder) hasFile(name string) bool {
	e := f.find(name)
	return e != nil && e.isFile()
}

func (f *folder) hasDir(name string) bool {
	e := f.find(name)
	return e != nil && e.kind == dirEntry
}

// isSettings reports whether the content of the file at name decides about the task.
func isSettings(name string) bool {
	switch dir, base := path.Split(name); base {
	case configName, gitignoreName:
		return dir == ""
	case layerName:
		return scopeLength(dir) > 0
	case dockerfileName:
		return dir == "environment/" || strings.HasSuffix(dir, "tests/") && scopeLength(dir) == len(dir)
	}
	return false
}

// admits reports whether a settings file of that size is read.
func (f *folder) admits(name string, size int64) bool {
	switch dir, base := path.Split(name); {
	case size <= maxSettingsBytes:
		return true
	case base == dockerfileName:
		f.setBuild(dir, true)
	default:
		f.unreadable = fmt.Sprintf("%s is larger than %d MiB", name, maxSettingsBytes>>20)
	}
	return false
}

// take parses a settings file. It keeps no reference to text.
func (f *folder) take(name string, text []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch dir, base := path.Split(name); base {
	case configName:
		f.config = parseTaskConfig(text)
	case gitignoreName:
		f.gitignore = parseGitignore(string(text))
	case dockerfileName:
		f.setBuild(dir, hasBuildSteps(string(text), dir != "environment/"))
	case layerName:
		if f.layers == nil {
			f.layers = map[string]layer{}
		}
		rules, err := pathspec.ParseLayered(string(text))
		f.layers[dir] = layer{rules, err}
	}
}

func (f *folder) setBuild(dir string, steps bool) {
	if f.builds == nil {
		f.builds = map[string]bool{}
	}
	f.builds[strings.TrimSuffix(dir, "/")] = steps
}
