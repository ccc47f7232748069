package sshlink

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/sshtest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func dial(t *testing.T, s *sshtest.Server, limit time.Duration, environ ...string) (*Link, error) {
	c, err := NewClient(t.Context(), Address{Host: sshtest.Host, Root: "~/root"}, s.Config, append(environ, "PATH="+os.Getenv("PATH")))
	if err != nil {
		return nil, err
	}
	c.Timeout = cmp.Or(limit, 2*time.Minute)
	l, err := c.Dial(t.Context())
	if err == nil {
		t.Cleanup(l.Close)
	}
	return l, err
}

func TestNothingRunsOnAHostThatIsNotPinnedOrRefusesTheLogin(t *testing.T) {
	const lax = "StrictHostKeyChecking no\nNoHostAuthenticationForLocalhost yes\nBatchMode no"
	for name, c := range map[string]struct {
		damage func(*sshtest.Server) error
		code   string
	}{
		"bad config":       {func(s *sshtest.Server) error { return s.Configure("NoSuchOption yes") }, "ssh_config"},
		"missing config":   {func(s *sshtest.Server) error { return os.Remove(s.Config) }, "ssh_config"},
		"unknown host key": {func(s *sshtest.Server) error { return os.Remove(s.Dir + "/known_hosts") }, "ssh_host_key"},
		"changed host key": {func(s *sshtest.Server) error { return s.Trust("stranger") }, "ssh_host_key"},
		"another user key": {func(s *sshtest.Server) error { return os.Rename(s.Dir+"/stranger.pub", s.Dir+"/user.pub") }, "ssh_login"},
		"proxy fails":      {func(s *sshtest.Server) error { return s.Configure("ProxyCommand false") }, "ssh_failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := sshtest.Start(t)
			clitest.Must(t, s.Configure(lax))
			clitest.Must(t, c.damage(s))
			if _, err := dial(t, s, 0); fault.CodeOf(err) != c.code {
				t.Errorf("got %v, want %s", err, c.code)
			}
			if log, _ := os.ReadFile(s.Dir + "/sshd.log"); strings.Contains(string(log), "Accepted") {
				t.Errorf("there was a login:\n%s", log)
			}
		})
	}
}

func TestAHostThatSaysNothingTimesOutAndIsHungUpOn(t *testing.T) {
	t.Parallel()
	s := sshtest.Start(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	clitest.Must(t, err)
	defer silent.Close()
	clitest.Must(t, s.Configure(fmt.Sprintf("Port %d", silent.Addr().(*net.TCPAddr).Port)))
	if _, err := dial(t, s, time.Second); fault.CodeOf(err) != "ssh_timeout" {
		t.Fatal(err)
	}
	clitest.Must(t, silent.(*net.TCPListener).SetDeadline(time.Now().Add(time.Second)))
	if conn, err := silent.Accept(); err == nil { // a busy machine may not have got that far
		defer conn.Close()
		clitest.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, err = io.Copy(io.Discard, conn)
		clitest.Must(t, err)
	}
}

func TestAJumpHostAppliesAndAsksNothing(t *testing.T) {
	t.Parallel()
	s := sshtest.Start(t)
	clitest.Must(t, s.Configure("Host box\nProxyJump jump\nSendEnv *"))
	l, err := dial(t, s, 0)
	clitest.Must(t, err)
	if !strings.HasPrefix(strings.ToLower(l.Platform), runtime.GOOS+" ") || s.Connections() != 2 {
		t.Errorf("reached %q with %d connections", l.Platform, s.Connections())
	}
	l.Close()
	if entries, _ := os.ReadDir(s.Home); len(entries) > 0 {
		t.Errorf("a bare connection wrote %v", entries)
	}

	askpass := filepath.Join(s.Dir, "askpass")
	clitest.Must(t, os.WriteFile(askpass, []byte("#!/bin/sh\n: >\"$0.ran\"\n"), 0o700))
	clitest.Must(t, os.Remove(s.Dir+"/known_hosts"))
	config, err := os.ReadFile(s.Config)
	clitest.Must(t, err)
	clitest.Must(t, os.WriteFile(s.Config, []byte(strings.Replace(string(config), "SendEnv *", "", 1)), 0o600))
	if _, err := dial(t, s, 0, "SSH_ASKPASS="+askpass, "SSH_ASKPASS_REQUIRE=force", "DISPLAY=:9"); fault.CodeOf(err) != "ssh_host_key" {
		t.Error(err)
	}
	if _, err := os.Stat(askpass + ".ran"); err == nil {
		t.Error("the jump host's ssh asked")
	}
}
