package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// script is how to start scripts/hf-run again.
type script struct{ bash, path string }

// wiring is what the script is told. It is written as shell assignments.
type wiring struct {
	command                                                  string
	reading, bundling, pinning, staging, planning, launching []string
	reusing                                                  []string
}

// option returns a flag with its value, or nothing if that is empty.
func option(name, value string) []string {
	if value == "" {
		return nil
	}
	return []string{name + "=" + value}
}

func (c *runInit) Run(env *cli.Env) error {
	return become("hf-plan", []string{"init"}, c.Harbor.Args(), env.SharedArgs(), operand(c.Manifest))
}

func (c *runValidate) Run(env *cli.Env) error {
	if err := checkIsFile(c.Manifest); err != nil {
		return err
	}
	return become("hf-plan", []string{"validate", "--check-path"}, option("--target", c.Target), option("--get", c.Get), env.SharedArgs(), operand(c.Manifest))
}

func (c *runPlan) Run(ctx context.Context, env *cli.Env, s script) error {
	w := c.wiring("plan")
	w.planning = append(w.planning, option("--get", c.Get)...)
	return c.resume(ctx, env, s, w)
}

func (c *runPlan) wiring(command string) wiring {
	w := wiring{command: command, planning: append(cli.Args(&c.Planning), option("--approved", c.Plan)...)}
	if len(c.Reuse) > 0 {
		w.reusing = append([]string{"--"}, c.Reuse...)
	}
	return w
}

func (c *runSubmit) Run(ctx context.Context, env *cli.Env, s script) error {
	w := c.wiring("submit")
	w.launching = slices.Concat(cli.Args(&c.Start), cli.Args(c.Plugins...), option("--mirror", c.Mirror), option("--get", c.Get))
	if c.Start.DryRun {
		w.planning = append(w.planning, "--dry-run")
	}
	if w.reusing != nil {
		w.reusing = append(option("--approve", c.Start.Approve), w.reusing...)
	}
	return c.resume(ctx, env, s, w)
}

func (c *runDoctor) Run(ctx context.Context, env *cli.Env, s script) error {
	w := wiring{command: "doctor", launching: append(cli.Args(c.Plugins...), option("--get", c.Get)...)}
	if c.Manifest == "" && !c.Harbor.Given() {
		return become("hf-launch", []string{"doctor"}, w.launching, c.takeLaunchFlags(), option("--target", c.Target), option("--store", c.Store), env.SharedArgs())
	}
	return c.resume(ctx, env, s, w)
}

// takeLaunchFlags returns the secrets, and moves the variables that set up the Job's machine out of Harbor's flags.
// Beside a manifest every variable is moved, and hf-launch says where one that a task is to read belongs.
func (c *runSource) takeLaunchFlags() (flags []string) {
	for _, name := range c.Harbor.Secrets {
		flags = append(flags, "--secret="+name)
	}
	var kept []string
	for _, value := range c.Harbor.Env {
		if name, _, isVariable := strings.Cut(value, "="); isVariable && (c.Manifest != "" || runstore.ReachesJob(name)) {
			flags = append(flags, "--env="+value)
		} else {
			kept = append(kept, value)
		}
	}
	c.Harbor.Env = kept
	return flags
}

// resume completes w, and replaces this process by the script.
func (c *runSource) resume(ctx context.Context, env *cli.Env, s script, w wiring) error {
	w.launching = append(w.launching, c.takeLaunchFlags()...)
	text, m, err := c.readManifest(ctx, env)
	if err != nil {
		return err
	}
	if c.Store = cmp.Or(c.Store, os.Getenv("HFPIPE_STORE")); c.Store == "" && c.Target == string(targetkind.Hub) {
		if err := m.Launchable(true); err != nil {
			return err
		}
		c.Store = "hf://buckets/" + m.Remote.Job.Namespace + "/jobs-artifacts"
	}
	target := "--target=" + cmp.Or(c.Target, targetkind.Default(c.Store))
	w.staging, w.pinning = option("--store", c.Store), option("--mirror", c.Mirror)
	w.planning, w.launching = append(w.planning, target), slices.Concat(w.launching, w.staging, []string{target})
	for _, name := range c.Harbor.Secrets {
		if os.Getenv(name) != "" { // hf-launch reports one that is missing
			w.bundling = append(w.bundling, "--secret-env="+name)
		}
	}

	// A kill leaves the folder behind. The next run clears it, once the script and its lock are gone.
	tmp, err := stagedir.NewScratch(os.TempDir(), "hf-run.")
	if err != nil {
		return err
	}
	defer tmp.Close()
	path, hint := c.Manifest, ""
	if c.Harbor.Given() {
		path, w.reading = filepath.Join(tmp.Path(), "run.yaml"), []string{"--base=" + cmp.Or(dirOf(c.Manifest), ".")}
		if c.Manifest == "" && !env.LogsJSON() {
			hint = "hf-run: hint: hf-run init with the same flags prints the manifest, to save and edit\n"
		}
		err = os.WriteFile(path, text, 0o600)
	} else if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	variables := w.assignments(env.SharedArgs(), map[string]string{
		"tmp": tmp.Path(), "manifest": path, "manifest_hint": hint, "type": string(m.Request().Type), "agents": strings.Join(m.AgentSources(), " "),
	})
	if c.NoCache {
		variables += "export HFPIPE_CACHE=off\n"
	}
	file := filepath.Join(tmp.Path(), "flags")
	_, inherit := unix.FcntlInt(tmp.Lock().Fd(), unix.F_SETFD, 0)
	if err := cmp.Or(err, inherit, os.WriteFile(file, []byte(variables), 0o600), os.Setenv("HFPIPE_RUN_FLAGS", file)); err != nil {
		return err
	}
	return become(s.bash, []string{"--", s.path})
}

func (c *runSource) readManifest(ctx context.Context, env *cli.Env) ([]byte, *manifest.Manifest, error) {
	if c.Manifest == "" && !c.Harbor.Given() {
		return nil, nil, fault.Usage("a MANIFEST is needed, or Harbor's flags such as -p DIR").WithHint("see hf-run --help")
	}
	if err := checkIsFile(c.Manifest); err != nil {
		return nil, nil, err
	}
	text, warnings, err := c.Harbor.YAML(ctx, c.Manifest, env.ReadFile)
	if err != nil {
		return nil, nil, err
	}
	for _, warning := range warnings {
		env.Warn(warning)
	}
	m, err := manifest.Parse(cmp.Or(c.Manifest, "run.yaml"), text)
	return text, m, err
}

// assignments returns the script's variables. Every list has the shared flags, so none is empty, which bash 3.2 takes for unset.
func (w wiring) assignments(shared []string, values map[string]string) string {
	values["command"], values["reuse"] = w.command, strings.Join(w.reusing, " ")
	var text strings.Builder
	for name, value := range values {
		fmt.Fprintf(&text, "%s=%s\n", name, shell.Quote(value))
	}
	for name, flags := range map[string][]string{
		"reading": w.reading, "bundling": w.bundling, "pinning": w.pinning, "staging": w.staging,
		"planning": w.planning, "launching": w.launching, "reusing": slices.Concat(w.staging, w.reusing),
	} {
		fmt.Fprintf(&text, "%s=(%s)\n", name, shell.Quote(slices.Concat(shared, flags)...))
	}
	return text.String()
}

func checkIsFile(manifest string) error {
	if info, err := os.Stat(manifest); manifest == "-" || err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return fault.Usage("the MANIFEST must be a file: its paths start at its directory")
	}
	return nil
}

// dirOf leaves ".." as it is, since after a symlink only the kernel knows where that leads.
func dirOf(path string) string {
	dir, _ := filepath.Split(path)
	return dir
}

func operand(value string) []string {
	if value == "" {
		return nil
	}
	return []string{"--", value}
}

// become replaces this process, and returns only if that fails.
func become(program string, args ...[]string) error {
	path, err := exec.LookPath(program)
	if err == nil || errors.Is(err, exec.ErrDot) { // bin/hf-run puts bin on PATH
		err = syscall.Exec(path, append([]string{program}, slices.Concat(args...)...), os.Environ())
	}
	return fault.Env("program_missing", "cannot run %s: %w", program, err).WithHint("hf-run needs the filters beside it, or on PATH")
}
