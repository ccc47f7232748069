// Package retry is the one layer between hfpipe and a network that fails.
//
// [Policy.Transport] makes a single attempt and sorts its outcome: a broken connection, a lack of progress and the
// statuses 408, 429, 500, 502, 503 and 504 become errors that are worth another try. [Policy.Do] repeats a whole
// operation on such an error, so the caller rewinds its own input, and a call that must not be repeated stays outside it.
// No error holds a URL's query, which may be a signature.
package retry

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// maxDelayFactor caps the backoff as a multiple of the first delay.
	maxDelayFactor = 8
	// maxAskedWait is the longest pause that a server may ask for. The Hub's rate limit resets within five minutes.
	maxAskedWait = 6 * time.Minute
	maxRetries   = 100
)

// Policy says how hard to try.
type Policy struct {
	Retries int           // attempts after the first
	Delay   time.Duration // before the first retry; it then doubles up to eight times this, with jitter
	Stall   time.Duration // an attempt fails once no byte has moved for this long
	// Notify, if set, hears of each failure that will be retried.
	Notify func(err error, wait time.Duration)
}

// Notice returns a [Policy.Notify] that words each retry as a message with the code "retrying".
func Notice(note func(code, format string, args ...any)) func(error, time.Duration) {
	return func(err error, wait time.Duration) {
		note("retrying", "%v; trying again in %v", err, wait.Round(100*time.Millisecond))
	}
}

// Reporting returns p with each retry passed to warn, worded as by [Notice].
func (p Policy) Reporting(warn func(*fault.Error)) Policy {
	p.Notify = Notice(func(code, format string, args ...any) { warn(fault.Env(code, format, args...)) })
	return p
}

// Default returns the policy of a user who has set nothing.
func Default() Policy { return Policy{Retries: 5, Delay: time.Second, Stall: time.Minute} }

// FromEnv returns the default policy as changed by HFPIPE_RETRIES, HFPIPE_RETRY_DELAY and HFPIPE_STALL_TIMEOUT.
func FromEnv(getenv func(string) string) (Policy, error) {
	p := Default()
	if text := getenv("HFPIPE_RETRIES"); text != "" {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 || n > maxRetries {
			return p, fault.Usage("HFPIPE_RETRIES is %q", text).WithHint("give a number from 0 to %d", maxRetries)
		}
		p.Retries = n
	}
	duration := func(name string, into *time.Duration) error {
		text := getenv(name)
		if text == "" {
			return nil
		}
		d, err := time.ParseDuration(text)
		if err != nil || d <= 0 || d > time.Hour {
			return fault.Usage("%s is %q", name, text).WithHint("give a duration of at most 1h, such as 500ms or 2m")
		}
		*into = d
		return nil
	}
	if err := duration("HFPIPE_RETRY_DELAY", &p.Delay); err != nil {
		return p, err
	}
	err := duration("HFPIPE_STALL_TIMEOUT", &p.Stall)
	return p, err
}

// transient marks an error that another attempt may clear.
type transient struct {
	error
	status int           // 0 if no answer came
	wait   time.Duration // what the server asked for
}

func (t *transient) Unwrap() error { return t.error }

// Again marks err as worth another attempt.
func Again(err error) error { return &transient{error: err} }

// Transient reports whether [Policy.Do] would try again after err.
func Transient(err error) bool {
	_, ok := errors.AsType[*transient](err)
	return ok
}

// Status returns the HTTP status behind a transient error, or 0 if no answer came.
func Status(err error) int {
	if t, ok := errors.AsType[*transient](err); ok {
		return t.status
	}
	return 0
}

// Do calls attempt until it returns nil or a lasting error, or the retries are spent.
// The error that it then returns is no longer transient, so nested calls do not multiply their attempts.
func (p Policy) Do(ctx context.Context, attempt func() error) error {
	pace := p.Pace()
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		if err := pace.Pause(ctx, err); err != nil {
			return err
		}
	}
}

// Pace counts the failures of one operation, for a loop that [Policy.Do] does not fit.
type Pace struct {
	policy   Policy
	failures int
	delays   backoff.ExponentialBackOff
}

// Pace starts the count.
func (p Policy) Pace() *Pace {
	return &Pace{policy: p, delays: backoff.ExponentialBackOff{
		InitialInterval: p.Delay, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: maxDelayFactor * p.Delay,
	}}
}

// Reset forgets the failures so far: the operation has made progress.
func (p *Pace) Reset() {
	p.failures = 0
	p.delays.Reset()
}

// Pause waits out a transient failure and returns nil, or returns the error to give up with.
func (p *Pace) Pause(ctx context.Context, failure error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	t, ok := errors.AsType[*transient](failure)
	if !ok {
		return WithoutURL(failure)
	}
	p.failures++
	if t.wait > maxAskedWait {
		return giveUp(t, fmt.Sprintf("the server asks for a pause of %v", t.wait))
	}
	if p.failures > p.policy.Retries {
		return giveUp(t, fmt.Sprintf("gave up after attempt %d", p.failures))
	}
	wait := t.wait + p.delays.NextBackOff()
	if p.policy.Notify != nil {
		p.policy.Notify(t.error, wait)
	}
	if Sleep(ctx, wait) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func giveUp(t *transient, why string) error {
	return fault.Env(fault.CodeOf(t.error), "%w; %s", t.error, why).WithHint("run the command again later; HFPIPE_RETRIES sets how often to try")
}

// WithoutURL strips the [url.Error] that an [net/http.Client] wraps around a failure, since it prints the whole URL.
func WithoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}
