// Package process is Harbor as a child process: the config and the environment of a call, its start and its end.
//
// A task can read all that Harbor has, so the environment is built from nothing and the home is empty.
package process

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// Setup is what all calls of a Job share.
type Setup struct {
	Run         *plan.Run
	Environment manifest.Environment
	Source      string // absolute; empty for a package
	Mirror      string
	Getenv      func(string) string
	Program     string // absolute, like WorkDir: Harbor runs in another directory
	WorkDir     string
}

func (s *Setup) jobsDir() string { return filepath.Join(s.WorkDir, "jobs") }

// JobDir returns where Harbor writes the trials of a call.
func (s *Setup) JobDir(c *ledger.Call) string { return filepath.Join(s.jobsDir(), c.Name) }

// CallDir returns the directory of all else that a call needs.
func (s *Setup) CallDir(c *ledger.Call) string { return filepath.Join(s.WorkDir, c.Name) }

// Prepare lays out the call's directory. Its home is empty, so that Harbor finds no login, .netrc or Git configuration
// and shares no cache with another call. It is also the working directory, from which Harbor would load a .env.
func (s *Setup) Prepare(c *ledger.Call, config []byte, model inference.Access) (*exec.Cmd, error) {
	home, configPath := filepath.Join(s.CallDir(c), "home"), filepath.Join(s.CallDir(c), layout.ConfigName)
	cmd := exec.Command(s.Program, "run", "--config", configPath, "--yes")
	cmd.Dir, cmd.Env = home, s.environ(c, model, home)
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	return cmd, os.WriteFile(configPath, config, 0o600)
}
