package sshlink

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

//go:embed bootstrap.bash
var bootstrap string

const (
	turnPrefix = "hfpipe: "
	// agentTurn names the version of the calls, which differs only in an install that mixes releases.
	agentTurn = "agent 2"

	// agentTimeout bounds a start of the agent, and each pause in the toolkit's upload.
	agentTimeout = 2 * time.Minute
	// sshFailure is the exit code of ssh when the failure is its own.
	sshFailure = 255
	// teardownTimeout is how long the far side may take to end what it started.
	teardownTimeout = 20 * time.Second
)

// Link is one connection. Once its agent runs it is safe for concurrent use.
type Link struct {
	Platform string // as uname -sm says it

	host          string
	stdin, stdout *os.File
	turns         *bufio.Reader
	stderr        string // this and the next are read once exited is closed
	dropped       bool   // ssh itself failed, not the far command
	kill          context.CancelFunc
	exited        chan struct{}
	calls         *http.ClientConn
}

// Dial connects. It writes nothing on the host.
func (c *Client) Dial(ctx context.Context) (*Link, error) {
	l, err := c.start(ctx)
	if err != nil {
		return nil, err
	}
	err = l.converse(ctx, func() (err error) {
		l.allow(c.Timeout)
		_, _ = fmt.Fprintf(l.stdin, "%smain %s\n", bootstrap, shell.Quote(c.Root)) // a failure shows in the answer
		l.Platform, err = l.nextTurn()
		return err
	})
	if err != nil {
		return nil, l.refusal(err, c.Timeout)
	}
	return l, nil
}

func (c *Client) start(ctx context.Context) (*Link, error) {
	farIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer farIn.Close()
	stdout, farOut, err := os.Pipe()
	if err != nil {
		stdin.Close()
		return nil, err
	}
	defer farOut.Close()
	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	l := &Link{host: c.Host, stdin: stdin, stdout: stdout, turns: bufio.NewReader(stdout), kill: kill, exited: make(chan struct{})}
	stderr := &redact.Tail{Bytes: 64 << 10}
	cmd := c.command(life, "--", c.Host, "bash -s")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = farIn, farOut, stderr
	if err := cmd.Start(); err != nil {
		close(l.exited)
		l.Close()
		return nil, fault.Env("ssh_missing", "cannot run ssh: %w", err)
	}
	go func() {
		defer close(l.exited)
		_ = cmd.Wait() // which also ends a proxy command
		code := cmd.ProcessState.ExitCode()
		l.stderr, l.dropped = stderr.String(), code == sshFailure || code < 0
	}()
	return l, nil
}

func (l *Link) allow(d time.Duration) {
	deadline := time.Now().Add(d)
	_, _ = l.stdin.SetWriteDeadline(deadline), l.stdout.SetReadDeadline(deadline)
}

// converse runs a part of the dialogue with the bootstrap. If that fails, the link is closed.
func (l *Link) converse(ctx context.Context, talk func() error) error {
	defer context.AfterFunc(ctx, l.kill)()
	err := talk()
	if err == nil {
		_, _ = l.stdin.SetWriteDeadline(time.Time{}), l.stdout.SetReadDeadline(time.Time{})
		return nil
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		l.kill()
	}
	l.Close()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// nextTurn skips what a profile prints.
func (l *Link) nextTurn() (string, error) {
	for {
		line, err := l.turns.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", err
		}
		if turn, ok := strings.CutPrefix(string(line), turnPrefix); ok {
			return strings.TrimSpace(turn), nil
		}
	}
}

func (l *Link) refusal(err error, limit time.Duration) error {
	stderr := l.stderr // ssh has one exit code for all of these, so only its words tell them apart
	switch {
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fault.Env(codeTimeout, "no login within %s%s", limit, said(stderr)).At(l.host)
	case strings.Contains(stderr, "Host key verification failed"):
		return fault.Reject("ssh_host_key", "the host key is unknown or has changed%s", said(stderr)).At(l.host).
			WithHint("connect once with ssh yourself, and check the fingerprint")
	case strings.Contains(stderr, "Permission denied ("), strings.Contains(stderr, "Too many authentication failures"):
		return fault.Reject("ssh_login", "the login was refused%s", said(stderr)).At(l.host).
			WithHint("it needs a key without a prompt: load it with ssh-add, or name it as IdentityFile")
	}
	return fault.Env(codeUnreachable, "cannot reach the host and run bash there%s", said(stderr)).At(l.host)
}

func (l *Link) ended() bool {
	select {
	case <-l.exited:
		return true
	default:
		return false
	}
}

// Close ends the connection once the far side has ended what it was doing. It may be called again.
func (l *Link) Close() {
	l.stdin.Close()
	select {
	case <-l.exited:
	case <-time.After(teardownTimeout):
	}
	l.kill()
	<-l.exited
	l.stdout.Close()
}
