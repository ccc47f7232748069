package sshlink

import (
	"bufio"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestAnUploadClearsThoseThatWereKilled(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	// upload returns the folders of all uploads, once a new one waits for its tar.
	upload := func() (kill func(), folders []string) {
		cmd := exec.Command("bash", "-c", `. ./bootstrap.bash && main "$0"`, root)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		stdin, err := cmd.StdinPipe()
		clitest.Must(t, err)
		stdout, err := cmd.StdoutPipe()
		clitest.Must(t, errors.Join(err, cmd.Start()))
		_, err = stdin.Write([]byte("hash true\n"))
		clitest.Must(t, err)
		for lines := bufio.NewScanner(stdout); lines.Scan() && lines.Text() != "hfpipe: send 0"; {
			t.Log(lines.Text())
		}
		folders, _ = filepath.Glob(filepath.Join(root, "toolkits", ".new.*"))
		return func() {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			_ = cmd.Wait()
		}, folders
	}
	kill, live := upload()
	defer kill()
	kill, before := upload()
	kill()
	kill, after := upload()
	defer kill()
	if len(live) != 1 || len(before) != 2 || len(after) != 2 || !slices.Contains(after, live[0]) {
		t.Errorf("the folders went from %q to %q, of which %q is in use", before, after, live)
	}
}
