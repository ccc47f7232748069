// Package sshtest runs the real OpenSSH server on loopback, with throwaway keys and a home of its own.
//
// Each connection gets an `sshd -i` of the current user, so no port is guessed and nothing of the machine's own
// SSH setup is read. The server allows forwarding and accepts every variable: what a client sends shows.
package sshtest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hfpipe/hfpipe/internal/sys/meter"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// Host is the server's alias in [Server.Config].
const Host = "box"

// Server is a host to log in to.
type Server struct {
	Dir    string // holds the keys: host, user, and stranger, which neither side knows
	Home   string // $HOME of a session
	Config string // for ssh -F
	Port   int

	program                     string
	listener                    net.Listener
	connections, received, sent atomic.Int64
	cutReceived, cutSent        atomic.Int64 // the counts at which to cut, or 0
	away                        atomic.Bool
	sessions                    sync.WaitGroup
	mu                          sync.Mutex
	open                        map[net.Conn]bool
}

// Start returns a server that ends with the test.
func Start(t testing.TB) *Server {
	t.Helper()
	account, _ := exec.Command("getent", "passwd", strconv.Itoa(os.Geteuid())).Output()
	if shell := filepath.Base(strings.TrimSpace(string(account))); shell == "nologin" || shell == "false" {
		clitest.Skip(t, "this user has no login shell, so sshd runs no command")
	}
	s, err := New(t.TempDir())
	if errors.Is(err, exec.ErrNotFound) {
		clitest.Skip(t, "OpenSSH's client or server is not installed")
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// New starts a server that keeps its files in the empty directory dir.
func New(dir string) (s *Server, err error) {
	s = &Server{Dir: dir, Home: filepath.Join(dir, "home"), Config: filepath.Join(dir, "ssh_config"), open: map[net.Conn]bool{}}
	if s.program, err = exec.LookPath("/usr/sbin/sshd"); err != nil {
		if s.program, err = exec.LookPath("sshd"); err != nil {
			return nil, err
		}
	}
	if os.Geteuid() == 0 { // root's sshd insists on this empty directory, which the package's service would have made
		_ = os.MkdirAll("/run/sshd", 0o755)
	}
	if s.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	s.Port = s.listener.Addr().(*net.TCPAddr).Port
	if err := s.writeFiles(); err != nil {
		s.listener.Close()
		return nil, err
	}
	s.sessions.Go(s.accept)
	return s, nil
}

func (s *Server) writeFiles() error {
	for _, name := range []string{"host", "user", "stranger"} {
		if out, err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", filepath.Join(s.Dir, name)).CombinedOutput(); err != nil {
			return fmt.Errorf("ssh-keygen: %w\n%s", err, out)
		}
	}
	me, err := user.Current()
	if err != nil {
		return err
	}
	server := fmt.Sprintf(`HostKey "%[1]s/host"
AuthorizedKeysFile "%[1]s/user.pub"
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
PermitOpen 127.0.0.1:*
AcceptEnv *
SetEnv "HOME=%[2]s"
`, s.Dir, s.Home)
	client := fmt.Sprintf(`Host *
HostName 127.0.0.1
Port %[2]d
User %[3]s
HostKeyAlias %[4]s
IdentityFile "%[1]s/user"
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile "%[1]s/known_hosts"
GlobalKnownHostsFile /dev/null
KexAlgorithms curve25519-sha256
Ciphers aes128-gcm@openssh.com
`, s.Dir, s.Port, me.Username, Host)
	return errors.Join(
		os.Mkdir(s.Home, 0o700),
		os.WriteFile(filepath.Join(s.Dir, "sshd_config"), []byte(server), 0o600),
		os.WriteFile(s.Config, []byte(client), 0o600),
		s.Trust("host"))
}

// Trust makes the named key the one that the client knows for the host.
func (s *Server) Trust(key string) error {
	public, err := os.ReadFile(filepath.Join(s.Dir, key+".pub"))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.Dir, "known_hosts"), append([]byte(Host+" "), public...), 0o600)
}

// Configure puts lines at the top of the client's configuration, where they win.
func (s *Server) Configure(lines string) error {
	old, err := os.ReadFile(s.Config)
	if err != nil {
		return err
	}
	return os.WriteFile(s.Config, append([]byte(lines+"\n"), old...), 0o600)
}

// Setenv gives later sessions a variable. Its value holds no double quote.
func (s *Server) Setenv(name, value string) error {
	path := filepath.Join(s.Dir, "sshd_config")
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(strings.Replace(string(old), "SetEnv ", `SetEnv "`+name+"="+value+`" `, 1)), 0o600)
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		if s.away.Load() {
			conn.Close()
			continue
		}
		s.connections.Add(1)
		s.mu.Lock()
		s.open[conn] = true
		s.mu.Unlock()
		s.sessions.Go(func() { s.serve(conn) })
	}
}

func (s *Server) serve(conn net.Conn) {
	defer func() {
		conn.Close()
		s.mu.Lock()
		delete(s.open, conn)
		s.mu.Unlock()
	}()
	cmd := exec.Command(s.program, "-i", "-f", filepath.Join(s.Dir, "sshd_config"), "-E", filepath.Join(s.Dir, "sshd.log"))
	cmd.Env, cmd.Stdout = []string{}, io.MultiWriter(conn, tally(conn, &s.sent, &s.cutSent))
	stdin, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return
	}
	s.sessions.Go(func() {
		_, _ = io.Copy(stdin, io.TeeReader(conn, tally(conn, &s.received, &s.cutReceived)))
		stdin.Close()
	})
	_ = cmd.Wait()
}

// tally counts bytes, and closes conn when the count passes cut.
func tally(conn net.Conn, count, cut *atomic.Int64) meter.Func {
	return func(n int64) {
		if now, limit := count.Add(n), cut.Load(); limit > 0 && now >= limit && cut.CompareAndSwap(limit, 0) {
			conn.Close()
		}
	}
}

// CutAfter cuts a connection once, when so many more bytes have been received or sent. 0 sets no limit.
func (s *Server) CutAfter(received, sent int64) {
	if received > 0 {
		s.cutReceived.Store(s.received.Load() + received)
	}
	if sent > 0 {
		s.cutSent.Store(s.sent.Load() + sent)
	}
}

// SetAway begins or ends an outage: connections are cut, and new ones are closed at once.
func (s *Server) SetAway(away bool) {
	if s.away.Store(away); away {
		s.Drop()
	}
}

// Sent returns how many bytes the server has sent so far.
func (s *Server) Sent() int64 { return s.sent.Load() }

// Connections returns how many connections were made so far.
func (s *Server) Connections() int { return int(s.connections.Load()) }

// Received returns how many bytes clients have sent so far.
func (s *Server) Received() int64 { return s.received.Load() }

// Open returns how many connections there are now.
func (s *Server) Open() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open)
}

// Drop cuts every connection, as a network would.
func (s *Server) Drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.open {
		conn.Close()
	}
}

// Close stops the server. What a session has detached goes on.
func (s *Server) Close() {
	s.listener.Close()
	s.Drop()
	s.sessions.Wait()
}
