package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Harbor is an installed harbor command.
type Harbor struct {
	Program string // absolute
	Release catalog.Release
}

// Harbor returns the Harbor that a Job runs: the one on PATH, unless pin names another release, which is then
// installed with uv into the user's cache. environment is the type of Harbor's environment, which may need an extra.
func (m Machine) Harbor(ctx context.Context, pin catalog.Release, environment string) (Harbor, error) {
	found, needed, err := m.choose(ctx, pin, environment)
	if needed == nil || err != nil {
		return found, err
	}
	if err := m.install(ctx, needed); err != nil {
		return Harbor{}, fault.Env("harbor_install_failed", "cannot install %s: %w", needed.requirement, err).
			WithHint("uv needs Python 3.12 and the package index; or put Harbor %s on PATH", pin)
	}
	return found, nil
}

// choose returns the Harbor to run, and the installation that must come first, if any.
func (m Machine) choose(ctx context.Context, pin catalog.Release, environment string) (Harbor, *installation, error) {
	if normal, err := catalog.ParseRelease(string(pin)); err == nil {
		pin = normal
	} else if pin != "" {
		return Harbor{}, nil, fault.Reject("bad_harbor_version", "%w", err)
	}
	found, err := m.find(ctx)
	switch {
	case pin == "" || err == nil && found.Release == pin || m.Program != "" && err != nil:
		return found, nil, err
	case m.Program != "":
		return found, nil, fault.Reject("harbor_version_mismatch", "it is Harbor %s, and the run pins %s", found.Release, pin).At(m.Program).
			WithHint("leave --harbor out, and the pinned release is installed")
	}
	i := m.newInstallation(pin, environment)
	pinned := Harbor{filepath.Join(i.dir, "bin", "harbor"), pin}
	if i.complete() {
		return pinned, nil, nil
	}
	if _, noUV := m.lookPath("uv"); noUV != nil {
		has := "no Harbor"
		if err == nil {
			has = "Harbor " + string(found.Release)
		}
		return found, nil, fault.Env("harbor_version_mismatch", "the run pins Harbor %s, and PATH has %s and no uv to install it", pin, has).
			WithHint("install uv, or put that release on PATH: pip install '%s'", i.requirement)
	}
	return pinned, i, nil
}

func (m Machine) find(ctx context.Context) (Harbor, error) {
	program, err := m.lookPath(cmp.Or(m.Program, "harbor"))
	if errors.Is(err, exec.ErrNotFound) {
		return Harbor{}, fault.Env("harbor_missing", "harbor is not on PATH").
			WithHint("install it with uv tool install harbor==%s; or set execution.harbor_version, and the Job installs it with uv", catalog.Default)
	}
	version := packageVersion(program)
	if version == "" && err == nil {
		version, err = m.output(ctx, time.Minute, append(m.environ(m.EngineVariables("")), quiet...), program, "--version")
	}
	release, unknown := catalog.ParseRelease(version)
	if err = cmp.Or(err, unknown); err != nil {
		return Harbor{}, fault.Env("harbor_missing", "Harbor does not start: %w", err).WithHint("install it again: uv tool install --force harbor==%s", catalog.Default)
	}
	return Harbor{program, release}, nil
}

var quiet = []string{"HARBOR_TELEMETRY=0", "LITELLM_LOCAL_MODEL_COST_MAP=True"}

// packageVersion reads the version of the package beside a Python script, which spares starting Python.
// It returns "" for a wrapper or a shim.
func packageVersion(program string) string {
	script, err := filepath.EvalSymlinks(program)
	if err != nil {
		return ""
	}
	const prefix, suffix = "harbor-", ".dist-info"
	found, _ := fs.Glob(os.DirFS(filepath.Dir(filepath.Dir(script))), "lib/python3*/*-packages/"+prefix+"[0-9]*"+suffix)
	if len(found) != 1 {
		return ""
	}
	return strings.TrimSuffix(strings.TrimPrefix(filepath.Base(found[0]), prefix), suffix)
}

// installation is a virtual environment in the cache. It cannot be moved, so a file marks it as complete.
type installation struct{ requirement, dir string }

func (m Machine) newInstallation(pin catalog.Release, environment string) *installation {
	name, requirement := string(pin), "harbor=="+string(pin)
	if e, _ := catalog.LookupEnvironment(environment); e.Extra != "" {
		name, requirement = name+"-"+e.Extra, fmt.Sprintf("harbor[%s]==%s", e.Extra, pin)
	}
	return &installation{requirement, filepath.Join(m.CacheDir(), "hfpipe-harbor", name)}
}

func (i *installation) marker() string { return filepath.Join(i.dir, "complete") }

// complete is false again if the Python that the environment links to has been removed.
func (i *installation) complete() bool {
	return filepath.IsAbs(i.dir) && exists(i.marker()) && exists(filepath.Join(i.dir, "bin", "python"))
}

const installTime = 20 * time.Minute

func (m Machine) install(ctx context.Context, i *installation) error {
	if !filepath.IsAbs(i.dir) {
		return errors.New("neither XDG_CACHE_HOME nor HOME names an absolute path")
	}
	lock, err := waitForLock(ctx, i.dir+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if i.complete() { // another Job was quicker
		return nil
	}
	if m.Note != nil {
		m.Note(fmt.Sprintf("installing %s in %s", i.requirement, i.dir))
	}
	// Packages may run build scripts, so uv gets none of the Job's secrets.
	variables := map[string]string{"HOME": m.home()}
	for _, name := range catalog.InstallerVariables {
		if value := m.Getenv(name); value != "" {
			variables[name] = value
		}
	}
	uv := func(args ...string) error {
		_, err := m.output(ctx, installTime, m.environ(variables), "uv", args...)
		return err
	}
	if err := os.RemoveAll(i.dir); err != nil {
		return err
	}
	if err := uv("venv", "--quiet", "--no-project", "--python", cmp.Or(variables["UV_PYTHON"], ">=3.12"), i.dir); err != nil {
		return err
	}
	if err := uv("pip", "install", "--quiet", "--compile-bytecode", "--python", filepath.Join(i.dir, "bin", "python"), i.requirement); err != nil {
		return err
	}
	return os.WriteFile(i.marker(), nil, 0o600)
}

func waitForLock(ctx context.Context, path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		taken, err := fsys.TryLock(file)
		if taken {
			return file, nil
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			file.Close()
			return nil, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}
