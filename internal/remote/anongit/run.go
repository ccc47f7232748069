package anongit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/sys/proc"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// stopGrace is how long git may take to remove its lock files after SIGTERM.
const stopGrace = 5 * time.Second

// Call is one run of git in a repository.
type Call struct {
	GitDir string // never discovered, so that an enclosing repository has no say
	Dir    string // the work tree, if there is one
	Args   []string
	// Protocol, if set, lists the transports that git may use, in place of those that GitHub or the mirror needs.
	Protocol string
	Stdin    io.Reader
	Timeout  time.Duration         // zero is none
	Read     func(io.Reader) error // gets stdout; its error ends git and is returned
}

// Failure is a git that ran and did not exit 0.
type Failure struct {
	Verb   string
	Stderr string // its end, redacted
}

func (f *Failure) Error() string {
	return fmt.Sprintf("git %s failed: %s", f.Verb, strings.Join(strings.Fields(f.Stderr), " "))
}

// Says reports whether err is a [*Failure] that holds one of the phrases. Git has one exit code for all of them.
func Says(err error, phrases ...string) bool {
	failure, ok := errors.AsType[*Failure](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(failure.Stderr, phrase) })
}

// NotPublic reports whether err is git's answer to a repository that is private or missing.
func NotPublic(err error) bool {
	return Says(err, "could not read Username", "Authentication failed", "' not found", "Repository not found",
		"returned error: 401", "returned error: 403", "returned error: 404")
}

// Transient reports whether err is git's answer to a server that is overloaded or dropped the connection.
func Transient(err error) bool {
	return !NotPublic(err) && !Says(err, "Operation too slow", "not our ref", "No space left", "Disk quota exceeded", "File too large") &&
		Says(err, "returned error: 408", "returned error: 429", "returned error: 5", "RPC failed; curl",
			"Connection reset", "Empty reply from server", "transfer closed", "unexpected disconnect", "early EOF")
}

// Run runs git and leaves none of its children behind. The error is the context's, a fault, that of Read, or a [*Failure].
func (s *Session) Run(ctx context.Context, call Call) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	if call.Timeout > 0 {
		running, stop = context.WithTimeout(running, call.Timeout)
		defer stop()
	}
	stderr := &redact.Tail{Bytes: 1 << 20}
	cmd := s.command(running, call)
	cmd.Stderr = stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		if errors.Is(err, exec.ErrNotFound) {
			return fault.Env("git_missing", "git is not on PATH").WithHint("install git, or use a source of type: directory")
		}
		return err
	}
	var readErr error
	if call.Read != nil {
		readErr = call.Read(stdout)
	}
	cutShort := errors.Is(readErr, io.EOF) || errors.Is(readErr, io.ErrUnexpectedEOF)
	if readErr != nil && !cutShort {
		stop()
	}
	_, _ = io.Copy(io.Discard, stdout)
	err = cmd.Wait()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && errors.Is(running.Err(), context.DeadlineExceeded):
		return fault.Env("git_timeout", "git %s did not finish in %s", call.Args[0], call.Timeout)
	case err == nil || readErr != nil && !cutShort:
		return readErr
	}
	if err := blameProxy(stderr.String()); err != nil {
		return err
	}
	return &Failure{Verb: call.Args[0], Stderr: redact.Last(redact.Patterns(stderr.String()), 8, 2<<10)}
}

func (s *Session) command(ctx context.Context, call Call) proc.Cmd {
	args := []string{"--literal-pathspecs", "--git-dir=" + call.GitDir}
	for _, setting := range settings { // git before 2.31 does not read them from the environment
		args = append(args, "-c", setting[0]+"="+setting[1])
	}
	cmd := proc.Command(ctx, stopGrace, "git", append(args, call.Args...)...)
	cmd.Dir = cmp.Or(call.Dir, s.Home())
	cmd.Env = append(s.Environ(), "LC_ALL=C")
	if call.Protocol != "" {
		cmd.Env = append(cmd.Env, "GIT_ALLOW_PROTOCOL="+call.Protocol)
	}
	cmd.Stdin = call.Stdin
	return cmd
}

// Output is [Session.Run] for a short answer, which it returns without the final newline.
func (s *Session) Output(ctx context.Context, call Call) (string, error) {
	var out []byte
	call.Read = func(r io.Reader) (err error) {
		out, err = io.ReadAll(r)
		return err
	}
	err := s.Run(ctx, call)
	return strings.TrimSuffix(string(out), "\n"), err
}
