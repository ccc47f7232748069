package retry

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Transport returns a round tripper that makes one attempt through base (nil: a pool of its own that honours the proxy
// variables) and reports what is worth retrying as a transient error. The response body fails in the same way.
func (p Policy) Transport(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		// HTTP/1.1 gives each parallel upload a connection of its own; HTTP/2 would put them all behind one window.
		base = &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second}
	}
	return &transport{base: base, stall: p.Stall}
}

type stallKey struct{}

// WithStall replaces the policy's Stall for requests made with the returned context.
func WithStall(ctx context.Context, stall time.Duration) context.Context {
	return context.WithValue(ctx, stallKey{}, stall)
}

type transport struct {
	base  http.RoundTripper
	stall time.Duration
	// slowUploads counts the requests with a body that stalled. Each makes the later ones more patient.
	slowUploads atomic.Int32
}

// A proxy or the kernel takes a body faster than the link carries it, and is then silent while it passes it on.
// So a request also gets one stall timeout for each bytesPerStall that it has sent, up to a bound that grows with every stall.
const (
	bytesPerStall  = 512 << 10
	patienceShift  = 2 // the bound is 4, then 16, then 64 timeouts
	maxSlowUploads = 2
)

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	w := &watch{caller: req.Context(), label: Label(req), stall: t.stall, began: time.Now()}
	w.maxExtraStalls = 1 << (patienceShift * (1 + min(t.slowUploads.Load(), maxSlowUploads)))
	if stall, ok := w.caller.Value(stallKey{}).(time.Duration); ok {
		w.stall = stall
	}
	ctx, cancel := context.WithCancel(w.caller)
	w.cancel = cancel
	w.timer = time.AfterFunc(w.stall, func() {
		w.stalled.Store(true)
		cancel()
	})
	req = req.WithContext(ctx)
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = &sentBody{ReadCloser: req.Body, watch: w}
		if rewind := req.GetBody; rewind != nil { // net/http starts over when a pooled connection turns out to be closed
			req.GetBody = func() (io.ReadCloser, error) {
				body, err := rewind()
				return &sentBody{ReadCloser: body, watch: w}, err
			}
		}
	}
	resp, err := t.base.RoundTrip(req)
	w.answered.Store(true)
	w.timer.Stop()
	if err != nil {
		cancel()
		if w.stalled.Load() && w.sent.Load() > 0 {
			t.slowUploads.Add(1)
		}
		return nil, w.explain(err)
	}
	resp.Body = &receivedBody{ReadCloser: resp.Body, watch: w}
	code, again := transientStatuses[resp.StatusCode]
	if !again {
		return resp, nil
	}
	defer resp.Body.Close()
	cause := fault.Env(code, "%s: %s", w.label, Describe(resp))
	return nil, &transient{error: cause, status: resp.StatusCode, wait: askedWait(resp.Header, time.Now())}
}

var transientStatuses = map[int]string{
	http.StatusRequestTimeout:      "service_unavailable",
	http.StatusTooManyRequests:     "rate_limited",
	http.StatusInternalServerError: "service_unavailable",
	http.StatusBadGateway:          "service_unavailable",
	http.StatusServiceUnavailable:  "service_unavailable",
	http.StatusGatewayTimeout:      "service_unavailable",
}

// watch cancels one attempt when the server keeps it waiting. Time spent on our own side does not count.
type watch struct {
	caller            context.Context
	cancel            func()
	label             string
	stall             time.Duration
	timer             *time.Timer
	began             time.Time
	sent              atomic.Int64
	maxExtraStalls    int64
	stalled, answered atomic.Bool
	inputErr          atomic.Pointer[error]
}

// patience returns how long to wait for the next byte of progress, or for the answer, after sent bytes of the body.
func (w *watch) patience(sent int64) time.Duration {
	onTheWay := time.Duration(float64(w.stall) * float64(sent) / bytesPerStall)
	bound := w.stall * time.Duration(w.maxExtraStalls)
	return w.stall + min(max(0, onTheWay-time.Since(w.began)), bound)
}

func (w *watch) explain(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	lookup, _ := errors.AsType[*net.DNSError](err)
	switch {
	case w.caller.Err() != nil:
		return context.Cause(w.caller)
	case w.inputErr.Load() != nil:
		return *w.inputErr.Load()
	case w.stalled.Load():
		return Again(fault.Env("stalled", "%s: no progress for at least %v", w.label, w.stall))
	case untrusted:
		return fault.Env("tls", "%s: %w", w.label, err).WithHint("name the authority's certificate in SSL_CERT_FILE")
	case lookup != nil && lookup.IsNotFound:
		return fault.Env("network", "%s: %w", w.label, err).WithHint("check the address and the network")
	}
	// The cause is not wrapped: a reader must not take a cut connection's io.ErrUnexpectedEOF for cut data.
	return Again(fault.Env("network", "%s: %s", w.label, err.Error()))
}

type sentBody struct {
	io.ReadCloser
	*watch
}

func (b *sentBody) Read(p []byte) (int, error) {
	if b.answered.Load() {
		return b.ReadCloser.Read(p)
	}
	b.timer.Stop()
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		b.inputErr.Store(&err)
	}
	if !b.answered.Load() {
		b.timer.Reset(b.patience(b.sent.Add(int64(n))))
	}
	return n, err
}

type receivedBody struct {
	io.ReadCloser
	*watch
}

func (b *receivedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.stall)
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.explain(err)
	}
	return n, err
}

func (b *receivedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
