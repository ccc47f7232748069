package harbor

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/harbor/hostenv"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

//go:embed testdata/slow.py
var slowModule string

// The cleanup meets all that a kill brings: a further SIGTERM, and a pipe that nobody reads.
func TestHarborStopsItsSandboxesWhenTheJobIsKilled(t *testing.T) {
	t.Parallel()
	harbortest.Each(t, func(t *testing.T, _ harbortest.Real) {
		notes := t.TempDir()
		u := newUser(t, "{import_path: 'slow:Agent', source: code}", fmt.Sprintf("{environment: {import_path: 'slow:Sandbox'}, env: {NOTES: %q}}", notes))
		files{"code/slow.py": slowModule}.Write(t, u.home)
		clitest.Must(t, hostenv.Write(filepath.Join(u.home, "code")))
		task("", "", rewardIf("true")).Write(t, filepath.Join(u.tasks(), "a"))
		read := func(name string) string {
			for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
				if text, err := os.ReadFile(filepath.Join(notes, name)); err == nil {
					return string(text)
				} else if time.Now().After(deadline) {
					t.Fatal(err)
				}
			}
		}

		u.start()
		var job, harbor int
		_, err := fmt.Sscan(read("pids"), &job, &harbor)
		clitest.Must(t, err)
		clitest.Must(t, syscall.Kill(job, syscall.SIGKILL))
		read("stopping")
		clitest.Must(t, syscall.Kill(harbor, syscall.SIGTERM))
		files{"signalled": ""}.Write(t, notes)
		if out, ok := u.run("hf-run", "wait", "latest"); ok {
			t.Fatalf("the killed Job succeeded: %s", out)
		}
		if _, err := os.Stat(filepath.Join(notes, "stopped")); err != nil {
			t.Fatal("the Job has ended, and its sandbox was not stopped")
		}

		u.must("hf-run", "retry", "latest")
		if got := u.finish()["a"]; got.ending() != "map[reward:1]" || got.Try.Try != 1 {
			t.Errorf("got %+v", got)
		}
	})
}
