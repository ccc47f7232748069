// Package clitest runs the real commands from tests, as a user would type them.
package clitest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// Root returns the top of the checkout.
var Root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	panic("clitest: the test does not run inside the checkout")
})

// No program that inherits a test's environment may touch the user's own cache.
func init() { _ = os.Setenv("HFPIPE_CACHE", "off") }

var (
	builtMu sync.Mutex
	built   = map[string]error{}
)

// Bin builds programs and returns the directory that holds them, for PATH.
// A name is a folder of cmd ("hf-bundle"), a file of scripts ("hf-run"), or a package path ("./internal/x/y").
func Bin(t testing.TB, names ...string) string {
	t.Helper()
	dir := filepath.Join(Root(), "build", "test", runtime.GOOS+"-"+runtime.GOARCH)
	builtMu.Lock()
	defer builtMu.Unlock()
	var missing []string
	for _, name := range names {
		if _, done := built[name]; !done {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		err := build(dir, missing)
		for _, name := range missing {
			built[name] = err
		}
	}
	for _, name := range names {
		if err := built[name]; err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// build leaves a program that is up to date alone, so test packages share one copy.
func build(dir string, names []string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	var packages []string
	for _, name := range names {
		script := filepath.Join(Root(), "scripts", name)
		if strings.HasPrefix(name, "./") {
			packages = append(packages, name)
		} else if _, err := os.Stat(script); err != nil {
			packages = append(packages, "./cmd/"+name)
		} else if err := os.Symlink(filepath.Join("..", "..", "..", "scripts", name), filepath.Join(dir, name)); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	if len(packages) == 0 {
		return nil
	}
	cmd := exec.Command("go", append([]string{"build", "-ldflags=-s -w", "-o", dir + "/"}, packages...)...)
	cmd.Dir = Root()
	cmd.Env = append(startEnv, "CGO_ENABLED=0") //nolint:gocritic // startEnv is clipped
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build %s: %w\n%s", strings.Join(packages, " "), err, out)
	}
	return nil
}

// startEnv is the environment from before any test moved HOME, and with it Go's caches.
var startEnv = slices.Clip(os.Environ())

// Need returns the path of an outside program. Without it the test is skipped, except in CI, where it fails.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Skip(t, program+" is not installed")
	}
	return path
}

// Skip skips a test that this machine cannot run, aloud. In CI it fails instead.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s, and CI skips nothing", reason)
	}
	// go test hides the output of a package that passes, so `make test` prints this file at the end.
	if log, err := os.OpenFile(os.Getenv("HFPIPE_TEST_SKIPS"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
		fmt.Fprintf(log, "SKIPPED %s: %s\n", t.Name(), reason)
		log.Close()
	}
	t.Skip(reason)
}
