// Package process is Harbor as a child process: the config and the environment of a call, its start and its end.
//
// A task can read all that Harbor has, so the environment is built from nothing and the home is empty.
package process

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/harbor/hostenv"
	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// Setup is what all calls of a Job share. Its paths are absolute, since Harbor runs in another directory.
type Setup struct {
	Run         *plan.Run
	Wave        string
	Environment manifest.Environment
	Source      string // empty for a package
	Agents      string // holds the folder of each agent that has one, under its id
	Mirror      string
	Getenv      func(string) string

	Program string
	Release catalog.Release
	// EngineVariables lead Harbor to the user's container engine, which its empty home would hide.
	EngineVariables map[string]string
	// Private names the folders that a task on the host must not see.
	Private []string
	WorkDir string

	linked bool // see LinkIfLarge
}

// Bind returns the binding of a cell, with this Job's share of its limits.
func (s *Setup) Bind(cell manifest.Cell) manifest.Binding {
	return s.Run.Bind(cell, s.Environment.Type, s.Wave)
}

// AgentDir returns the folder of an agent's code, or "" if it has none.
func (s *Setup) AgentDir(agent *manifest.Agent) string {
	if agent.Source == nil {
		return ""
	}
	return filepath.Join(s.Agents, agent.ID)
}

func (s *Setup) onOurHost() bool {
	return s.Environment.Type == manifest.Host && s.Environment.ImportPath == ""
}

func (s *Setup) jobsDir() string    { return filepath.Join(s.WorkDir, "jobs") }
func (s *Setup) modulesDir() string { return filepath.Join(s.WorkDir, "python") }

// JobDir returns where Harbor writes the trials of a call.
func (s *Setup) JobDir(c *ledger.Call) string { return filepath.Join(s.jobsDir(), c.Name) }

// CallDir returns the directory of all else that a call needs.
func (s *Setup) CallDir(c *ledger.Call) string { return filepath.Join(s.WorkDir, c.Name) }

// WriteModules writes the Python that every call imports.
func (s *Setup) WriteModules() error {
	if err := os.MkdirAll(s.modulesDir(), 0o700); err != nil {
		return err
	}
	if s.onOurHost() {
		if err := hostenv.Write(s.modulesDir()); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(s.modulesDir(), gateFile), gatePlugin, 0o600)
}

// Prepare lays out the call's directory. Its home is empty, so that Harbor finds no login, .netrc or Git configuration
// and shares no cache with another call. It is also the working directory, from which Harbor would load a .env.
func (s *Setup) Prepare(c *ledger.Call, config []byte, model inference.Access) (*exec.Cmd, error) {
	home, configPath := filepath.Join(s.CallDir(c), "home"), filepath.Join(s.CallDir(c), layout.ConfigName)
	cmd := exec.Command(s.Program, "run", "--config", configPath, "--yes", "--plugin", gateClass)
	cmd.Dir, cmd.Env = home, s.environ(c, model, home)
	if err := cmp.Or(os.MkdirAll(home, 0o700), s.writeLinks(c)); err != nil {
		return nil, err
	}
	return cmd, os.WriteFile(configPath, config, 0o600)
}
