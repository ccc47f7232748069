package run

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// A CI runner or `timeout --foreground` signals only the script. A filter that went on could start a Job after that.
func TestTERMToHFRunEndsTheFilterThatIsRunning(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ command, filter, args string }{
		"the bundler":         {"submit", "hf-bundle", "*"},
		"a look at the store": {"plan", "hf-stage", "*stored*"},
		"the launcher":        {"submit", "hf-launch", "start*"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o, dir, bin := launchtest.New(t), t.TempDir(), clitest.Bin(t, launchtest.Programs...)
			for _, program := range launchtest.Programs {
				if program != c.filter {
					clitest.Must(t, os.Symlink(filepath.Join(bin, program), filepath.Join(dir, program)))
				}
			}
			writeProgram(t, filepath.Join(dir, c.filter), fmt.Sprintf(`#!/bin/sh
case "$*" in %s) echo $$ >"$HOME/pid"; exec sleep 600 ;; esac
exec %q "$@"
`, c.args, filepath.Join(bin, c.filter)))
			cmd := o.Command(filepath.Join(dir, "hf-run"), c.command, o.Manifest(source.Directory, plan.NoInference))
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			clitest.Must(t, cmd.Start())
			defer syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) //nolint:errcheck // the group is empty if the test passes
			clitest.Await(t, c.filter+" runs", func() bool { return strings.HasSuffix(textOf(filepath.Join(o.Home, "pid")), "\n") })
			pid := strings.TrimSpace(textOf(filepath.Join(o.Home, "pid")))
			clitest.Must(t, cmd.Process.Signal(syscall.SIGTERM))
			clitest.Await(t, c.filter+" has ended", func() bool {
				stat := textOf("/proc/" + pid + "/stat")
				return stat == "" || strings.Contains(stat, ") Z ")
			})
			if err := cmd.Wait(); err == nil || len(names(t, o.TempDir)) > 0 {
				t.Errorf("got %v, and the temporary files %q", err, names(t, o.TempDir))
			}
		})
	}
}

// textOf returns "" for a file that is not there.
func textOf(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}
