package toolkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

func TestBootstrapRunsOnlyTheToolkitThatItWasPromised(t *testing.T) {
	t.Parallel()
	clitest.Need(t, "sha256sum")
	programs := t.TempDir()
	clitest.Must(t, os.WriteFile(filepath.Join(programs, "hf-job"), []byte("#!/bin/sh\nprintf '[%s]' \"$@\"\n"), 0o700))
	for _, mode := range []string{"-cf", "-czf"} { // runs recorded by the first release have a plain tar
		data, err := exec.Command("tar", mode, "-", "-C", programs, "hf-job").Output()
		clitest.Must(t, err)
		path := filepath.Join(t.TempDir(), `it's a "$toolkit".tar`)
		command := Bootstrap(path, canonical.SHA256(data), []string{"hf-job", "a b", "$HOME", ""})
		run := func() (string, error) {
			clitest.Must(t, os.WriteFile(path, data, 0o600))
			cmd := exec.Command(command[0], command[1:]...)
			cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + t.TempDir()}
			out, err := cmd.CombinedOutput()
			return string(out), err
		}
		if out, err := run(); err != nil || out != "[a b][$HOME][]" {
			t.Errorf("tar %s: got %q, %v", mode, out, err)
		}
		data[len(data)-1] ^= 1
		if out, err := run(); err == nil || !strings.HasPrefix(out, "hfpipe: the toolkit has the hash") || strings.Contains(out, "[a b]") {
			t.Errorf("tar %s, after a changed byte: %q, %v", mode, out, err)
		}
	}
}
