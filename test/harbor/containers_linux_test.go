package harbor

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

// Only the user's home says where the engine and compose are, and Harbor's own home is empty.
func TestTrialsRunInContainers(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"podman", "crun", "docker", "unshare"} {
		clitest.Need(t, program)
	}
	compose := clitest.Need(t, "docker-compose")
	if os.Getuid() != 0 {
		clitest.Skip(t, "a private podman needs root")
	}
	harbortest.Each(t, func(t *testing.T, _ harbortest.Real) {
		u := newUser(t, "oracle", "{concurrent_trials: 3}")
		files{".docker/cli-plugins/": ""}.Write(t, u.home)
		clitest.Must(t, os.Symlink(compose, filepath.Join(u.home, ".docker/cli-plugins/docker-compose")))
		u.must("docker", "context", "create", "private", "--docker", "host=unix://"+servePodman(t))
		u.must("docker", "context", "use", "private")

		const image = "environment.docker_image = 'localhost/small'\n"
		want := map[string]string{"contained": "map[reward:1]", "agent-timeout": "map[reward:0]AgentTimeoutError", "steps-mean": "map[reward:0.5]; map[reward:0]; map[reward:1]"}
		for name, task := range map[string]files{
			"contained":     task("", solved, rewardIf("grep -q done /app/answer && [ ! -e /usr/bin ]")),
			"agent-timeout": endings["agent-timeout"].task,
			"steps-mean":    endings["steps-mean"].task,
		} {
			task.With(files{"task.toml": task["task.toml"] + image}).Write(t, filepath.Join(u.tasks(), name))
		}
		u.start()
		got := u.finish()
		for name, ending := range want {
			if got[name].ending() != ending || got[name].Reward == nil {
				t.Errorf("%s: got %+v, want %s", name, got[name], ending)
			}
		}
		if left, ok := u.run("docker", "ps", "--all", "--quiet"); !ok || left != "" {
			t.Errorf("containers are left: %s", left)
		}
	})
}

// servePodman returns the socket of an engine that ends with the test.
func servePodman(t *testing.T) string {
	dir, err := os.MkdirTemp("", "podman") //nolint:usetesting // a socket's path must be short
	clitest.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	var log strings.Builder
	cmd := exec.Command("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "testdata/serve-podman", dir)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &log, &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	clitest.Must(t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait(); close(ended) }()
	t.Cleanup(func() { _ = cmd.Process.Kill(); <-ended })
	for socket := filepath.Join(dir, "socket"); ; {
		if _, err := os.Stat(socket); err == nil {
			return socket
		}
		select {
		case err := <-ended:
			t.Fatalf("podman: %v\n%s", err, log.String())
		case <-time.After(100 * time.Millisecond):
		}
	}
}
