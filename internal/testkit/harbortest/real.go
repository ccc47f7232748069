package harbortest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// The ends of the supported range.
const (
	Oldest = "0.22.0"
	Newest = "0.26.0"
)

// QuietEnv stops Harbor's telemetry and LiteLLM's download of its price list. [Run] puts it in the test's own
// environment; a test that builds one from nothing adds it.
var QuietEnv = []string{"HARBOR_TELEMETRY=0", "LITELLM_LOCAL_MODEL_COST_MAP=True"}

// offlineVariable holds the folder of the install, in a test process that [Run] started.
const offlineVariable = "HFPIPE_TEST_OFFLINE_HARBOR"

// Real is an installed release of Harbor.
type Real struct {
	Release string
	Dir     string // holds bin/harbor and bin/python
}

// Each calls [Run] in a parallel subtest for each end of the range.
func Each(t *testing.T, body func(*testing.T, Real)) {
	t.Helper()
	for _, release := range []string{Oldest, Newest} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			Run(t, release, body)
		})
	}
}

// Run calls body with a real Harbor, which is first on PATH, in a network namespace that has only loopback.
//
// It does so by running the test again in a new process. So call it once, as the whole of a test or subtest, and
// start servers inside body, where Harbor can reach them.
func Run(t *testing.T, release string, body func(*testing.T, Real)) {
	t.Helper()
	if testing.Short() {
		t.Skip("Harbor takes seconds to start")
	}
	if dir := os.Getenv(offlineVariable); dir != "" {
		clitest.Must(t, raiseLoopback())
		body(t, Real{release, dir})
		return
	}
	harbor, err := Installed(release)
	if err != nil {
		clitest.Skip(t, err.Error())
	}
	self, err := os.Executable()
	clitest.Must(t, err)
	cmd := exec.Command(self, "-test.v", "-test.run="+exactly(t.Name()))
	if deadline, ok := t.Deadline(); ok {
		cmd.Args = append(cmd.Args, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	direct := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasSuffix(strings.ToLower(name), "_proxy")
	})
	cmd.Env = slices.Concat(direct, QuietEnv, []string{offlineVariable + "=" + harbor.Dir, "PATH=" + harbor.Path(os.Getenv("PATH"))})
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, 5*time.Second
	if err := startOffline(cmd); err != nil {
		clitest.Skip(t, "real Harbor runs only in a network namespace: "+err.Error())
	}
	err = cmd.Wait()
	// Indented, so that go test does not take the inner lines for its own.
	report := "| " + strings.ReplaceAll(output.String(), "\n", "\n| ")
	switch {
	case cmd.ProcessState.Success() && strings.Contains(report, "--- SKIP: "+t.Name()+" "):
		t.Skip(report)
	case !cmd.ProcessState.Success() || !strings.Contains(report, "--- PASS: "+t.Name()+" "):
		t.Fatalf("in the network namespace: %v\n%s", err, report)
	}
	t.Log(report)
}

// exactly returns the pattern that selects one test or subtest.
func exactly(name string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
}

// Installed returns a release, which scripts/install-harbor installs if need be. Tests get theirs from [Run].
func Installed(release string) (Real, error) {
	script := filepath.Join(clitest.Root(), "scripts", "install-harbor")
	lock, err := os.Open(script) // test packages run side by side
	if err != nil {
		return Real{}, err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return Real{}, err
	}
	var stderr bytes.Buffer
	cmd := exec.Command(script, release)
	cmd.Stderr = &stderr
	dir, err := cmd.Output()
	if err != nil {
		return Real{}, fmt.Errorf("%w: %s", err, stderr.Bytes())
	}
	return Real{release, strings.TrimSpace(string(dir))}, nil
}

// Program returns the path of the harbor command.
func (r Real) Program() string { return filepath.Join(r.Dir, "bin", "harbor") }

// Path returns rest with this Harbor ahead of it, as a value of PATH.
func (r Real) Path(rest string) string {
	return filepath.Dir(r.Program()) + string(os.PathListSeparator) + rest
}

// Command returns a call of harbor, with an empty home that is also its working directory.
func (r Real) Command(t testing.TB, args ...string) *exec.Cmd {
	return homeless(t, r.Program(), args...)
}

// Python runs a script that may import harbor, and returns what it prints.
func (r Real) Python(t testing.TB, script string, args ...string) []byte {
	t.Helper()
	cmd := homeless(t, filepath.Join(r.Dir, "bin", "python"), append([]string{"-c", script}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("Python of Harbor %s: %v\n%s%s", r.Release, err, out, stderr.Bytes())
	}
	return out
}

func homeless(t testing.TB, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = slices.Concat(os.Environ(), QuietEnv, []string{"HOME=" + cmd.Dir})
	return cmd
}
