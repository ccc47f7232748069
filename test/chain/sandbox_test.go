package chain

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// sandbox is a working directory with a tree of several frames in "tree", and its bundle stream in "stream".
type sandbox struct {
	*testing.T
	dir, bin string
}

func newSandbox(t *testing.T) sandbox {
	t.Parallel()
	s := sandbox{t, t.TempDir(), clitest.Bin(t, "hf-bundle", "hf-verify", "hf-extract")}
	noise := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	s.write("tree/large", noise)
	for i := range 100 {
		s.write(fmt.Sprintf("tree/%d/%d", i%7, i), noise[:i*50])
	}
	s.sh("mkdir tmp place && hf-bundle tree > stream")
	return s
}

func (s sandbox) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s sandbox) write(name string, data []byte) {
	s.must(os.MkdirAll(filepath.Dir(filepath.Join(s.dir, name)), 0o755))
	s.must(os.WriteFile(filepath.Join(s.dir, name), data, 0o644))
}

func (s sandbox) command(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + s.bin + ":" + os.Getenv("PATH"), "TMPDIR=" + s.dir + "/tmp"}
	return cmd
}

// try returns the exit code of a script and all that it printed.
func (s sandbox) try(script string) (int, string) {
	cmd := s.command(script)
	out, _ := cmd.CombinedOutput()
	return cmd.ProcessState.ExitCode(), string(out)
}

func (s sandbox) sh(script string) string {
	s.Helper()
	return s.expect(0, "", script)
}

func (s sandbox) expect(code int, message, script string) string {
	s.Helper()
	got, out := s.try(script)
	if got != code || !strings.Contains(out, message) {
		s.Fatalf("%s\nexit %d, want %d and %q:\n%.2000s", script, got, code, message, out)
	}
	return out
}

// expectOnly demands that "place" holds just these names, and "tmp" nothing.
func (s sandbox) expectOnly(names ...string) {
	s.Helper()
	var got []string
	for _, dir := range []string{"place", "tmp"} {
		entries, err := os.ReadDir(filepath.Join(s.dir, dir))
		s.must(err)
		for _, e := range entries {
			got = append(got, e.Name())
		}
	}
	if !slices.Equal(got, names) {
		s.Fatalf("found %q, want %q", got, names)
	}
}
