package harbor

import "github.com/hfpipe/hfpipe/internal/run/catalog"

// Scanner finds and digests tasks as one release of Harbor does.
type Scanner struct {
	Release catalog.Release
	// Want, if set, picks the children to look at.
	Want func(name string) bool
	// CacheDir, if set, is a usercache in which [Scanner.Bundle] remembers the tasks that it has seen.
	CacheDir string
}

func (s Scanner) wants(name string) bool { return s.Want == nil || s.Want(name) }

// Dataset is what Harbor finds in a directory: it tries the direct children, and no others. Lists are sorted by name.
type Dataset struct {
	// Release is the one whose rules were applied.
	Release catalog.Release `json:"harbor_version,omitempty"`
	Tasks   []Task          `json:"tasks"`
	Skipped []Skipped       `json:"skipped"`
	// RootIsTask says that the directory holds a task.toml itself. Harbor wants its parent.
	RootIsTask bool `json:"root_is_task"`
	// Nested names the skipped children that hold tasks one level down.
	Nested []string `json:"nested,omitempty"`
}

// Task is a directory that Harbor takes for a task.
type Task struct {
	Name   string `json:"name"` // the directory's, which filters and locks use
	Digest string `json:"digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	// FilesDigest covers every entry of the directory and its mode, which Harbor's digest does not.
	// It is empty if part of the task cannot be read, or lies behind a symlink that leaves it.
	FilesDigest string `json:"files_digest,omitempty" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	DockerImage string `json:"docker_image,omitempty"`
	// Needs are what it asks of its environment, sorted.
	Needs []catalog.Need `json:"needs,omitempty"`
	// Variables are those that task.toml takes from Harbor's environment, by name.
	Variables []Variable `json:"variables,omitempty"`
	// Defect says why Harbor fails on it in any environment.
	Defect string `json:"defect,omitempty"`
	// Differences are the other supported releases that skip it or fail on it.
	Differences []Difference `json:"differences,omitempty"`
	// Warnings say where the task's author may expect another digest.
	Warnings []string `json:"warnings,omitempty"`
}

// Variable is a value that is wholly ${NAME} or ${NAME:-default}. Harbor fails on one with neither a value nor a default.
type Variable struct {
	Name       string `json:"name"`
	HasDefault bool   `json:"has_default,omitempty"`
	// OracleOnly says that it is needed only for the task's own solution.
	OracleOnly bool `json:"oracle_only,omitempty"`
}

// Difference is why another release does not run a task.
type Difference struct {
	Release catalog.Release `json:"harbor_version"`
	Reason  string          `json:"reason"`
}

// Skipped is a directory that Harbor would pass over in silence.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// verdict is what became of a child: a task, or the reason why it is none. Its fields are exported for the cache.
type verdict struct {
	Task       Task
	Reason     string
	HoldsTasks bool
}

// newDataset takes the verdicts in order of name. One without a name stands for a child that is no directory.
func (s Scanner) newDataset(verdicts []verdict, rootIsTask bool) *Dataset {
	d := &Dataset{Release: s.Release.Nearest(), Tasks: make([]Task, 0, len(verdicts)), Skipped: []Skipped{}, RootIsTask: rootIsTask}
	for _, v := range verdicts {
		switch {
		case v.Task.Name == "":
		case v.Reason == "":
			d.Tasks = append(d.Tasks, v.Task)
		default:
			d.Skipped = append(d.Skipped, Skipped{v.Task.Name, v.Reason})
			if v.HoldsTasks {
				d.Nested = append(d.Nested, v.Task.Name)
			}
		}
	}
	return d
}
