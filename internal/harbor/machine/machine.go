// Package machine looks at the machine on which a Job runs: its Harbor, its container engine and its kernel.
package machine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/proc"
)

// Machine is the machine as a Job's environment shows it.
type Machine struct {
	Getenv func(name string) string
	// Program, if set, is the only Harbor that may run.
	Program string
	// Note, if set, is told of work that takes a while.
	Note func(message string)
}

// home returns the user's own home. A Job's HOME is empty.
func (m Machine) home() string { return cmp.Or(m.Getenv(layout.HomeVariable), m.Getenv("HOME")) }

// inHome returns the value of a variable, or else its default below the user's home.
func (m Machine) inHome(variable, fallback string) string {
	if value := m.Getenv(variable); value != "" || m.home() == "" {
		return value
	}
	return filepath.Join(m.home(), fallback)
}

// CacheDir returns the user's cache directory, or "" if there is none.
func (m Machine) CacheDir() string { return m.inHome("XDG_CACHE_HOME", ".cache") }

// EngineVariables returns what Harbor's environment needs so that, with an empty HOME, it still finds what the user
// has set up for an environment type: Docker's contexts and plugins, and rootless podman's settings and images.
func (m Machine) EngineVariables(environment string) map[string]string {
	variables := map[string]string{}
	point := func(variable, fallback, at string) {
		if dir := m.inHome(variable, fallback); dir != "" && exists(filepath.Join(dir, at)) {
			variables[variable] = dir
		}
	}
	point("PYTHONUSERBASE", ".local", "bin/harbor") // pip install --user
	if environment != catalog.Docker && environment != catalog.Podman && environment != "kata" && environment != "custom" {
		return variables
	}
	// The docker command may be podman's, and podman may call Docker's compose plugin.
	point("DOCKER_CONFIG", ".docker", "")
	point("XDG_CONFIG_HOME", ".config", "containers")
	if _, err := m.lookPath("podman"); err == nil && m.inHome("XDG_DATA_HOME", ".local/share") != "" {
		variables["XDG_DATA_HOME"] = m.inHome("XDG_DATA_HOME", ".local/share")
	}
	for _, name := range catalog.EngineVariables {
		if value := m.Getenv(name); value != "" {
			variables[name] = value
		}
	}
	return variables
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// lookPath is [exec.LookPath] on the Job's PATH.
func (m Machine) lookPath(program string) (string, error) {
	if strings.Contains(program, "/") {
		path, err := exec.LookPath(program)
		if err != nil {
			return "", err
		}
		return filepath.Abs(path)
	}
	for _, dir := range filepath.SplitList(m.Getenv("PATH")) {
		if path, err := exec.LookPath(dir + "/" + program); err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	return "", &exec.Error{Name: program, Err: exec.ErrNotFound}
}

// environ returns the machine's plain variables, which hold no secret, and more.
func (m Machine) environ(more map[string]string) (environ []string) {
	for _, name := range layout.HostVariables {
		if value := m.Getenv(name); value != "" {
			environ = append(environ, name+"="+value)
		}
	}
	for name, value := range more {
		environ = append(environ, name+"="+value)
	}
	return environ
}

// output runs a program, and returns what it printed. The error ends with its last complaints.
func (m Machine) output(ctx context.Context, limit time.Duration, environ []string, program string, args ...string) (string, error) {
	path, err := m.lookPath(program)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %s", limit))
	defer cancel()
	var stderr strings.Builder
	cmd := proc.Command(ctx, time.Second, path, args...)
	cmd.Env, cmd.Dir, cmd.Stderr = environ, "/", &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", filepath.Base(program), args[0], withComplaint(cmp.Or(context.Cause(ctx), err), stderr.String()))
	}
	return strings.TrimSpace(string(out)), nil
}

func withComplaint(err error, stderr string) error {
	const most = 400
	words := strings.Join(strings.Fields(stderr), " ")
	if words == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, strings.ToValidUTF8(words[max(len(words)-most, 0):], ""))
}
