package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
)

func TestKilledCheckoutIsWholeOrAbsent(t *testing.T) {
	t.Parallel()
	server, place := gittest.NewServer(t), t.TempDir()
	commit := server.Repository("acme/bench").Commit("main", gittest.Files{"tasks/a/1": gittest.Text("1"), "tasks/z": gittest.Text("last")})
	program, out := filepath.Join(clitest.Bin(t, "hf-gitpin"), "hf-gitpin"), filepath.Join(place, "out")
	checkout := func() *exec.Cmd {
		cmd := exec.Command(program, "acme/bench", commit, "tasks", "--checkout", out, "--mirror", server.URL)
		cmd.Env = append(os.Environ(), "TMPDIR="+place)
		return cmd
	}
	clitest.KillAtSeededPoints(t, checkout, func(killed bool) {
		if _, err := os.Stat(out); err != nil && killed {
			return
		}
		first, _ := os.ReadFile(filepath.Join(out, "a", "1"))
		if last, _ := os.ReadFile(filepath.Join(out, "z")); string(first) != "1" || string(last) != "last" {
			t.Fatalf("the checkout has %q and %q", first, last)
		}
		clitest.Must(t, os.RemoveAll(out))
	})
	// A git that outlives its killed parent can still be writing, and then it takes another rerun to clear its folder.
	for deadline := time.Now().Add(time.Minute); ; {
		left, _ := os.ReadDir(place)
		if len(left) == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("reruns leave %v", left)
		}
		clitest.Must(t, checkout().Run())
		clitest.Must(t, os.RemoveAll(out))
	}
}
