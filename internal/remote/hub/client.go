// Package hub is a client of the Hugging Face Hub's Buckets and Jobs.
//
// The Hub token goes to the Hub's own origin and nowhere else: not to the CAS, a redirect or a next-page link.
// No message holds a token, a signed URL or a request's body. Every call retries by itself, except the creation of a Job.
package hub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	maxRedirects   = 10
	maxAnswerBytes = 64 << 20
)

// ErrNotFound is the cause when a bucket, a file or a Job is absent, or hidden from this token.
var ErrNotFound = errors.New("not found")

// Client talks to one Hub. Its methods are safe for concurrent use.
type Client struct {
	config    Config
	transport http.RoundTripper
}

// New returns a client. It sends nothing yet.
func New(config Config) *Client {
	return &Client{config: config, transport: config.Retry.Transport(nil)}
}

var namePattern = regexp.MustCompile(`^\w([\w.-]{0,94}\w)?$`)

// ValidName reports whether name can be a namespace or a bucket on the Hub.
func ValidName(name string) bool {
	return namePattern.MatchString(name) && !strings.Contains(name, "..")
}

// request returns a request to the Hub. path is escaped already.
func (c *Client) request(ctx context.Context, method, path, contentType string, body []byte) (*http.Request, error) {
	return newRequest(ctx, method, c.config.Endpoint+path, c.config.Token, contentType, body)
}

func newRequest(ctx context.Context, method, address, token, contentType string, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, retry.WithoutURL(err)
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("User-Agent", "hfpipe")
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	return req, nil
}

// send makes one attempt, and follows redirects. net/http's client would keep the token for a subdomain or another port.
// It also returns the headers of the last answer from the origin that was asked.
func (c *Client) send(req *http.Request) (*http.Response, http.Header, error) {
	var own http.Header
	for range maxRedirects {
		resp, err := c.transport.RoundTrip(req)
		if err != nil {
			return nil, nil, err
		}
		if req.Header.Get("Authorization") != "" {
			own = resp.Header
		}
		if resp.StatusCode/100 != 3 || resp.Header.Get("Location") == "" {
			return resp, own, nil
		}
		discard(resp)
		if req, err = redirect(req, resp); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, badAnswer(req, "too many redirects")
}

func redirect(req *http.Request, resp *http.Response) (*http.Request, error) {
	to, err := req.URL.Parse(resp.Header.Get("Location"))
	if err != nil || to.Scheme != "https" && to.Scheme != req.URL.Scheme {
		return nil, badAnswer(req, "refusing a redirect to an address that is malformed or not https")
	}
	keepsBody := resp.StatusCode == http.StatusTemporaryRedirect || resp.StatusCode == http.StatusPermanentRedirect
	if req.Method != http.MethodGet && (!keepsBody || !sameOrigin(to, req.URL)) {
		return nil, badAnswer(req, "refusing a redirect that would drop the request's body or send it elsewhere")
	}
	next := req.Clone(req.Context())
	next.URL, next.Host = to, ""
	if !sameOrigin(to, req.URL) {
		next.Header.Del("Authorization")
	}
	next.Body, err = req.GetBody()
	return next, err
}

func sameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

// discard reads a short body to its end, so that the connection can be used again.
func discard(resp *http.Response) {
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10)
	resp.Body.Close()
}

func badAnswer(req *http.Request, what string) error {
	return fault.Env("hub_answer", "%s: %s", retry.Label(req), what)
}

// refusal is an answer that is neither a success nor worth repeating.
type refusal struct {
	status int
	absent bool
	text   string
}

func (r *refusal) Error() string        { return r.text }
func (r *refusal) Is(target error) bool { return r.absent && target == ErrNotFound }

func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

func refused(resp *http.Response) error {
	cause := &refusal{status: resp.StatusCode, text: retry.Label(resp.Request) + ": " + retry.Describe(resp)}
	switch resp.StatusCode {
	case http.StatusNotFound:
		cause.absent = true
		return fault.Reject("not_found", "%w", cause)
	case http.StatusUnauthorized:
		cause.absent = resp.Header.Get("X-Error-Code") == "RepoNotFound" && !strings.Contains(cause.text, "Invalid credentials")
		return fault.Env("hub_token", "%w", cause).WithHint(loginHint)
	case http.StatusForbidden:
		return fault.Env("hub_forbidden", "%w", cause).WithHint("use a token that may write to this namespace")
	case http.StatusPaymentRequired:
		return fault.Env("hub_payment", "%w", cause).WithHint("add credit to the namespace that pays")
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return fault.Reject("hub_refused", "%w", cause)
	}
	return fault.Env("hub_refused", "%w", cause)
}

// exchange makes one attempt and decodes a successful answer into answer, unless that is nil.
func (c *Client) exchange(req *http.Request, answer any) (http.Header, error) {
	resp, _, err := c.send(req)
	if err != nil {
		return nil, err
	}
	defer discard(resp)
	if resp.StatusCode/100 != 2 {
		return nil, refused(resp)
	}
	if answer == nil {
		return resp.Header, nil
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(body, answer) != nil {
		return nil, garbled(resp)
	}
	if checked, ok := answer.(interface{ complete() bool }); ok && !checked.complete() {
		return nil, garbled(resp)
	}
	return resp.Header, nil
}

func garbled(resp *http.Response) error {
	return retry.Again(badAnswer(resp.Request, "the answer is not what this route returns"+retry.RequestID(resp.Header)))
}

// attempt sends one request to the Hub, with body as JSON unless it is nil.
func (c *Client) attempt(ctx context.Context, method, path string, body, answer any) (err error) {
	var encoded []byte
	contentType := ""
	if body != nil {
		contentType = "application/json"
		if encoded, err = json.Marshal(body); err != nil {
			return err
		}
	}
	req, err := c.request(ctx, method, path, contentType, encoded)
	if err == nil {
		_, err = c.exchange(req, answer)
	}
	return err
}

// call is attempt with retries.
func (c *Client) call(ctx context.Context, method, path string, body, answer any) error {
	return c.config.Retry.Do(ctx, func() error { return c.attempt(ctx, method, path, body, answer) })
}
