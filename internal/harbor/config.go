package harbor

import (
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/fnmatch"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// Config is the file that `harbor run --config` takes.
type Config struct {
	JobsDir                     string            `json:"jobs_dir"`
	JobName                     string            `json:"job_name,omitempty"`
	Attempts                    int               `json:"n_attempts"`
	ConcurrentTrials            int               `json:"n_concurrent_trials"`
	Retry                       RetryConfig       `json:"retry"`
	AgentSetupTimeoutMultiplier canonical.Float   `json:"agent_setup_timeout_multiplier,omitempty"`
	Agents                      []AgentConfig     `json:"agents"`
	Environment                 EnvironmentConfig `json:"environment"`
	Verifier                    *VerifierConfig   `json:"verifier,omitempty"`
	Artifacts                   []ArtifactConfig  `json:"artifacts,omitempty"`
	Datasets                    []DatasetConfig   `json:"datasets"`
}

// RetryConfig stays zero: Harbor's own retries would replace a failed try without a record.
type RetryConfig struct {
	MaxRetries int `json:"max_retries"`
}

// AgentConfig has a Name or an ImportPath. Given both, Harbor prefers a built-in agent of that name.
type AgentConfig struct {
	Name         string         `json:"name,omitempty"`
	ImportPath   string         `json:"import_path,omitempty"`
	ModelName    string         `json:"model_name,omitempty"`
	Kwargs       map[string]any `json:"kwargs,omitempty"`
	AllowedHosts []string       `json:"extra_allowed_hosts,omitempty"`
	Concurrent   int            `json:"n_concurrent,omitempty"`
}

// EnvironmentConfig has a Type or an ImportPath.
type EnvironmentConfig struct {
	Type       string         `json:"type,omitempty"`
	ImportPath string         `json:"import_path,omitempty"`
	Kwargs     map[string]any `json:"kwargs,omitempty"`
}

// VerifierConfig gives variables to a task's tests. A secret goes in as ${NAME}.
type VerifierConfig struct {
	Env map[string]string `json:"env"`
}

// ArtifactConfig copies a path of the container into the trial's artifacts.
type ArtifactConfig struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

// DatasetConfig says where the tasks are, and which of them run.
type DatasetConfig struct {
	Path      string   `json:"path,omitempty"`
	Repo      string   `json:"repo,omitempty"`
	Name      string   `json:"name,omitempty"`
	Ref       string   `json:"ref,omitempty"`
	TaskNames []string `json:"task_names"`
}

// NewDatasetConfig selects exactly the named tasks of a locked source. dir is where a bundle was extracted.
// There must be a name: to Harbor, none means all.
func NewDatasetConfig(s source.Source, dir string, tasks []string) DatasetConfig {
	var d DatasetConfig
	for _, name := range tasks {
		d.TaskNames = append(d.TaskNames, fnmatch.Escape(name))
	}
	switch s.Type {
	case source.Git:
		d.Repo, d.Path = s.Repository+"@"+s.Revision, s.Path
	case source.Package:
		d.Name, d.Ref, _ = strings.Cut(s.Reference, "@")
	default:
		d.Path = dir
	}
	return d
}

// Bytes returns the file: sorted keys, no spaces, ASCII, and one LF.
func (c Config) Bytes() ([]byte, error) {
	data, err := canonical.MarshalASCII(c)
	return append(data, '\n'), err
}
