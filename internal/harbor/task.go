package harbor

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/text/ignore"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// Dataset is what Harbor finds in a directory: it tries the direct children, and no others. Lists are sorted by name.
type Dataset struct {
	Tasks   []Task    `json:"tasks"`
	Skipped []Skipped `json:"skipped"`
	// RootIsTask says that the directory holds a task.toml itself. Harbor wants its parent.
	RootIsTask bool `json:"root_is_task"`
	// Nested names the skipped children that hold tasks one level down.
	Nested []string `json:"nested,omitempty"`
}

// Task is a directory that Harbor would run.
type Task struct {
	Name        string `json:"name"` // the directory's, which filters and locks use
	Digest      string `json:"digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	DockerImage string `json:"docker_image,omitempty"`
	// Variables are those that task.toml takes from Harbor's environment, by name.
	Variables []Variable `json:"variables,omitempty"`
	// Warnings say where another release of Harbor, or the task's author, may expect another digest.
	Warnings []string `json:"warnings,omitempty"`
}

// Variable is a ${NAME} or ${NAME:-default}. Harbor fails on one that has neither a value nor a default.
type Variable struct {
	Name       string `json:"name"`
	HasDefault bool   `json:"has_default,omitempty"`
}

// Skipped is a directory that Harbor would pass over in silence.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// maxSettingsBytes is the most that a task.toml or a task's .gitignore may hold.
const maxSettingsBytes = 4 << 20

const (
	configName = "task.toml"
	ignoreName = ".gitignore"
)

// What a digest covers. All else in a task has no effect on it.
var (
	digestedFiles = []string{"README.md", "instruction.md", configName, "trajectory.json"}
	digestedDirs  = []string{"environment", "solution", "steps", "tests"}
	defaultRules  = ignore.ParseHarbor("__pycache__/\n*.pyc\n.DS_Store\n*.swp\n*.swo\n*~")
)

// candidate is one child of a dataset, as a directory or a bundle shows it.
type candidate struct {
	name           string
	config         *taskConfig // nil without a task.toml
	rules          *ignore.HarborRules
	rulesWarning   string
	unreadable     string // why task.toml or .gitignore is of no use
	hasEnvironment bool
	holdsTasks     bool
	files          []taskFile // those at the digested places, ignored ones included
}

type taskFile struct {
	path   string
	sum    [sha256.Size]byte
	hashed bool // false if the rules leave it out
}

func newCandidate(name string) candidate { return candidate{name: name, rules: defaultRules} }

// admits reports whether a settings file of that size is read.
func (c *candidate) admits(name string, size int64) bool {
	if size > maxSettingsBytes {
		c.unreadable = fmt.Sprintf("%s is larger than %d MiB", name, maxSettingsBytes>>20)
	}
	return size <= maxSettingsBytes
}

func (c *candidate) setRules(text []byte) {
	c.rules = ignore.ParseHarbor(string(text))
	if first, marked := strings.CutPrefix(string(text), byteOrderMark); marked && strings.IndexAny(first, "#\r\n") != 0 {
		c.rulesWarning = ".gitignore begins with a byte order mark, so Harbor's digest does not obey its first line"
	}
}

func (c *candidate) has(name string) bool {
	_, found := slices.BinarySearchFunc(c.files, path.Clean(name), func(f taskFile, name string) int { return strings.Compare(f.path, name) })
	return found
}

// verdict is what became of a candidate: a task, or the reason why it is none.
type verdict struct {
	task       Task
	reason     string
	holdsTasks bool
}

func (c *candidate) judge() verdict {
	slices.SortFunc(c.files, func(a, b taskFile) int { return strings.Compare(a.path, b.path) })
	if reason := c.whyNoTask(); reason != "" {
		return verdict{task: Task{Name: c.name}, reason: reason, holdsTasks: c.config == nil && c.holdsTasks}
	}
	return verdict{task: Task{
		Name:        c.name,
		Digest:      c.digest(),
		DockerImage: c.config.dockerImage,
		Variables:   c.config.variables,
		Warnings:    c.warnings(),
	}}
}

func (c *candidate) whyNoTask() string {
	switch {
	case c.unreadable != "":
		return c.unreadable
	case c.config == nil && c.holdsTasks:
		return "it has no task.toml; the tasks inside it lie one level too deep"
	case c.config == nil:
		return "it has no task.toml"
	case c.config.problem != "":
		return c.config.problem
	case !utf8.ValidString(c.name):
		return "its name is not UTF-8"
	}
	var missing []string
	need := func(name string, found bool) {
		if !found {
			missing = append(missing, name)
		}
	}
	need("environment/ (it may be empty, but Git keeps no empty directory)", c.hasEnvironment)
	script := "tests/" + c.config.testScript
	if len(c.config.steps) == 0 {
		need("instruction.md", c.has("instruction.md"))
		need(script, c.config.ownVerifier || c.has(script))
	}
	for _, step := range c.config.steps {
		dir := "steps/" + step.name + "/"
		need(dir+"instruction.md", c.has(dir+"instruction.md"))
		need(dir+script, c.config.ownVerifier || step.ownVerifier || c.has(dir+script) || c.has(script))
	}
	if len(missing) > maxNamed {
		missing = append(missing[:maxNamed], fmt.Sprintf("%d more", len(missing)-maxNamed))
	}
	if len(missing) > 0 {
		return "it lacks " + strings.Join(missing, ", ")
	}
	return ""
}

// maxNamed keeps a reason to one line.
const maxNamed = 5

func (c *candidate) digest() string {
	hash := sha256.New()
	line := make([]byte, 0, 256)
	for _, f := range c.files {
		if f.hashed {
			line = hex.AppendEncode(append(append(line[:0], f.path...), 0), f.sum[:])
			hash.Write(append(line, '\n'))
		}
	}
	return canonical.DigestPrefix + hex.EncodeToString(hash.Sum(line[:0]))
}

func (c *candidate) warnings() (warnings []string) {
	if c.has("trajectory.json") {
		warnings = append(warnings, "releases of Harbor before 0.21 leave trajectory.json out of the digest")
	}
	if c.has("tests/.harborignore") || c.has("solution/.harborignore") {
		warnings = append(warnings, "later releases of Harbor obey .harborignore, and then compute another digest")
	}
	if c.rulesWarning != "" {
		warnings = append(warnings, c.rulesWarning)
	}
	return warnings
}

// newDataset takes the verdicts in order of name. One without a name stands for a child that is no directory.
func newDataset(verdicts []verdict, rootIsTask bool) *Dataset {
	d := &Dataset{Tasks: make([]Task, 0, len(verdicts)), Skipped: []Skipped{}, RootIsTask: rootIsTask}
	for _, v := range verdicts {
		switch {
		case v.task.Name == "":
		case v.reason == "":
			d.Tasks = append(d.Tasks, v.task)
		default:
			d.Skipped = append(d.Skipped, Skipped{v.task.Name, v.reason})
			if v.holdsTasks {
				d.Nested = append(d.Nested, v.task.Name)
			}
		}
	}
	return d
}
