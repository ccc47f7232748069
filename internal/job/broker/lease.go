// Package broker lends out the use of one model without its key.
//
// A lease is an OpenAI- or Anthropic-style API on loopback, behind a random route and a random token. It pins the model,
// counts every POST before it reads it, relays answers as they come with the key masked, and counts the tokens that they report.
// It is no isolation: a process of the same user can still read the key where it came from.
package broker

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	tokenBytes = 32
	routeBytes = 18

	apiKeyHeader = "X-Api-Key" // where Anthropic's clients put the key
)

// Lease is a running broker.
type Lease struct {
	options      Options
	upstream     *url.URL
	route, token string
	address      string
	expires      time.Time
	end          context.CancelFunc
	ended        chan struct{}
	transport    *http.Transport
	redactor     *redact.Redactor
	pace         *pace
	history      history
	firstSilence sync.Once
}

// Status is the answer to a GET.
type Status struct {
	SchemaVersion string  `json:"schema_version" jsonschema:"enum=hfpipe/broker-lease/v1"`
	Binding       Binding `json:"binding"`
	Limits        Limits  `json:"limits"`
	Usage         Usage   `json:"usage"`
	ExpiresAt     string  `json:"expires_at" jsonschema:"format=date-time"`
	// Object and Data make the answer a list of models as well, which some clients ask for first.
	Object string        `json:"object" jsonschema:"enum=list"`
	Data   []ListedModel `json:"data"`
}

// Binding is what every request is pinned to.
type Binding struct {
	Provider        string `json:"provider"`
	Model           string `json:"model"`
	ReasoningEffort string `json:"reasoning_effort,omitempty"`
}

// Limits are those of one lease.
type Limits struct {
	MaxRequests      int64 `json:"max_requests"`
	MaxRequestBytes  int64 `json:"max_request_bytes"`
	MaxResponseBytes int64 `json:"max_response_bytes"`
	MaxTokens        int64 `json:"max_tokens,omitempty"`
}

// ListedModel is an entry of OpenAI's list of models.
type ListedModel struct {
	ID     string `json:"id"`
	Object string `json:"object"`
}

// Start opens a lease. It ends with ctx, at its TTL or at [Lease.Close], and aborts the calls that are open then.
func Start(ctx context.Context, options Options) (*Lease, error) {
	upstream, err := options.settle()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, fault.Env("broker_listen", "cannot listen on loopback: %w", err)
	}
	l := &Lease{
		options: options, upstream: upstream, address: listener.Addr().String(),
		route: randomText(routeBytes), token: randomText(tokenBytes),
		expires: time.Now().Add(options.TTL), ended: make(chan struct{}),
		// A bare transport follows no redirect, so the key goes to one address only.
		transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSHandshakeTimeout: 30 * time.Second, ResponseHeaderTimeout: options.Timeout,
			WriteBufferSize: 128 << 10, MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second,
		},
		redactor: redact.New(options.Key),
		pace:     newPace(options.MaxConcurrent, options.MinInterval),
		history:  history{unanswered: map[int64]time.Time{}},
	}
	ctx, l.end = context.WithDeadline(ctx, l.expires)
	server := &http.Server{
		Handler: http.HandlerFunc(l.serve), ReadHeaderTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    log.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(listener) }() // it returns when the lease ends
	context.AfterFunc(ctx, func() {
		server.Close()
		listener.Close() // Serve may not have taken it over yet
		l.transport.CloseIdleConnections()
		close(l.ended)
	})
	return l, nil
}

func randomText(bytes int) string {
	secret := make([]byte, bytes)
	_, _ = rand.Read(secret) // documented never to fail
	return base64.RawURLEncoding.EncodeToString(secret)
}

// RootURL is the base URL for Anthropic's clients, which add the version themselves.
func (l *Lease) RootURL() string { return "http://" + l.address + "/" + l.route }

// BaseURL is the base URL for OpenAI's clients.
func (l *Lease) BaseURL() string { return l.RootURL() + "/v1" }

// Token is what a client sends as its key.
func (l *Lease) Token() string { return l.token }

// Ended is closed once the lease answers no more.
func (l *Lease) Ended() <-chan struct{} { return l.ended }

// Close ends the lease.
func (l *Lease) Close() error {
	l.end()
	<-l.ended
	return nil
}

func (l *Lease) status() Status {
	o := l.options
	limits := Limits{MaxRequests: o.MaxRequests, MaxRequestBytes: o.MaxRequestBytes, MaxResponseBytes: o.MaxResponseBytes}
	if o.Budget != nil {
		limits.MaxTokens = o.Budget.MaxTokens
	}
	return Status{
		SchemaVersion: "hfpipe/broker-lease/v1",
		Binding:       Binding{l.upstream.Host, o.Model, o.ReasoningEffort},
		Limits:        limits,
		Usage:         l.Usage(),
		ExpiresAt:     l.expires.UTC().Format(time.RFC3339),
		Object:        "list",
		Data:          []ListedModel{{o.Model, "model"}},
	}
}

// presentedToken returns what the caller sent as its key, in either API's way.
func presentedToken(header http.Header) string {
	if scheme, token, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return header.Get(apiKeyHeader)
}

func (l *Lease) serve(w http.ResponseWriter, r *http.Request) {
	route, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	holdsLease := subtle.ConstantTimeCompare([]byte(route), []byte(l.route))&subtle.ConstantTimeCompare([]byte(presentedToken(r.Header)), []byte(l.token)) == 1
	name, versioned := strings.CutPrefix(path, "v1/")
	_, isAPI := apis[api(name)]
	isAPI = isAPI && versioned
	isStatus := path == "" || path == "v1" || path == "v1/" || path == "v1/models"
	switch {
	case !holdsLease || !isAPI && !isStatus:
		refuse(w, http.StatusNotFound, "not_found", "not found")
	case r.Method == http.MethodGet:
		answer(w, http.StatusOK, l.status())
	case r.Method != http.MethodPost || !isAPI:
		w.Header().Set("Allow", "GET, POST")
		refuse(w, http.StatusMethodNotAllowed, "method_not_allowed", "POST to an API such as chat/completions, or GET the lease")
	default:
		if number, ok := l.history.admit(l.options.MaxRequests); ok {
			l.post(w, r, api(name), number)
			return
		}
		w.Header().Set("X-Should-Retry", "false") // the official clients would otherwise wait and ask again
		refuse(w, http.StatusTooManyRequests, "request_limit", "this lease has used all of its requests")
	}
}

// refuse answers in a shape that both OpenAI's and Anthropic's clients know how to show.
func refuse(w http.ResponseWriter, status int, code, message string) {
	type detail struct {
		Code    string `json:"code"`
		Message string `json:"message"`
		Type    string `json:"type"`
	}
	answer(w, status, struct {
		Type  string `json:"type"`
		Error detail `json:"error"`
	}{"error", detail{code, message, "hf_broker"}})
}

func answer(w http.ResponseWriter, status int, v any) {
	body, _ := canonical.MarshalLine(v) // strings and integers always encode
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller that left needs no answer
}
