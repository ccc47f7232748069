package sshlink

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// jobSecretPrefix marks the variables that hold Jobs' secrets. ssh, and a ProxyCommand, get none of them.
const jobSecretPrefix = "HARBOR_HF_JOB_"

var architectures = map[string]string{"Linux x86_64": "amd64", "Linux aarch64": "arm64", "Linux arm64": "arm64"}

// Progress starts a stage of a transfer, and returns the function that counts its bytes.
type Progress func(label string) func(done, total int64)

// Session is a [Link] with its agent running, made at the first call and made again after a loss.
// It is safe for concurrent use once its fields are set.
type Session struct {
	Address
	Config   string // for ssh -F; "" means $HFPIPE_SSH_CONFIG, or else ssh's own files
	Retry    retry.Policy
	Progress Progress // may be nil
	// Programs is the folder of the install whose toolkit becomes the agent; "" means the running one.
	Programs string
	// LeaveNothing has a toolkit that must be sent removed again.
	LeaveNothing bool

	mu      sync.Mutex // guards the rest
	client  *Client
	link    *Link
	reached bool // a login has succeeded, so a later failure is an outage and not a wrong address
}

// Configure checks ssh's configuration. It makes no connection.
func (s *Session) Configure(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.configure(ctx)
}

func (s *Session) configure(ctx context.Context) (err error) {
	if s.client == nil {
		environ := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, jobSecretPrefix) })
		s.client, err = NewClient(ctx, s.Address, cmp.Or(s.Config, os.Getenv("HFPIPE_SSH_CONFIG")), environ)
	}
	return err
}

func (s *Session) connect(ctx context.Context) (*Link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.configure(ctx); err != nil || s.link != nil && !s.link.ended() {
		return s.link, err
	}
	if s.link != nil {
		s.link.Close()
		s.link = nil
	}
	link, err := s.client.Dial(ctx)
	if err != nil {
		if s.reached && IsOutage(err) {
			err = retry.Again(err)
		}
		return nil, err
	}
	s.reached = true
	if err := s.startAgent(ctx, link); err != nil {
		link.Close()
		if IsOutage(err) {
			err = retry.Again(err)
		}
		return nil, err
	}
	s.link = link
	return link, nil
}

func (s *Session) startAgent(ctx context.Context, link *Link) (err error) {
	arch, programs := architectures[link.Platform], s.Programs
	if arch == "" {
		return fault.Reject("platform_unsupported", "the host is %q", link.Platform).At(s.Host).WithHint("it must run Linux, on amd64 or arm64")
	}
	if programs == "" {
		if programs, err = toolpack.ProgramDir(); err != nil {
			return err
		}
	}
	kit, err := toolpack.OpenBeside(ctx, programs, arch)
	if err != nil {
		return err
	}
	defer kit.Close()
	return link.startAgent(ctx, kit, !s.LeaveNothing, func(label string) func(done, total int64) {
		if s.Progress == nil {
			return func(_, _ int64) {}
		}
		return s.Progress(label)
	})
}

// IsOutage reports whether err says that the host cannot be reached just now.
func IsOutage(err error) bool {
	return err != nil && slices.Contains([]string{CodeLost, codeTimeout, codeUnreachable}, fault.CodeOf(err))
}

// Once calls use at most once, for what must not be done twice. Only the connecting is retried.
func (s *Session) Once(ctx context.Context, use func(*Link) error) error {
	var link *Link
	err := s.Retry.Do(ctx, func() (err error) {
		link, err = s.connect(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return use(link)
}

// Resume calls use again on a new link whenever one is lost. done tells how far the work has got:
// only the losses without progress in between count against the retries.
func (s *Session) Resume(ctx context.Context, done func() int64, use func(*Link) error) error {
	for pace, furthest := s.Retry.Pace(), done(); ; {
		link, err := s.connect(ctx)
		if err == nil {
			if err = use(link); !IsOutage(err) {
				return err
			}
			err = retry.Again(err)
		}
		if now := done(); now > furthest {
			furthest = now
			pace.Reset()
		}
		if err := pace.Pause(ctx, err); err != nil {
			return err
		}
	}
}

// Ask makes a call that has no streams, and does no harm when it is made twice.
func (m Method[In, Out]) Ask(ctx context.Context, s *Session, in In) (out Out, err error) {
	err = s.Resume(ctx, func() int64 { return 0 }, func(link *Link) (err error) {
		out, err = m.Call(ctx, link, in, nil, nil)
		return err
	})
	return out, err
}

// Close ends the connection, if there is one. A later call makes another.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link != nil {
		s.link.Close()
		s.link = nil
	}
}
