package retry

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	maxErrorBody    = 64 << 10
	maxMessageChars = 400
)

// Label names a request in a message: its method and its URL without user and query.
func Label(req *http.Request) string {
	return req.Method + " " + req.URL.Scheme + "://" + req.URL.Host + req.URL.EscapedPath()
}

type secretsKey struct{}

// WithSecrets names the secret values that a request made with the returned context carries in its body.
func WithSecrets(ctx context.Context, values []string) context.Context {
	return context.WithValue(ctx, secretsKey{}, values)
}

var urlQuery = regexp.MustCompile(`(https?://[^\s?]*)\?\S*`)

// Describe reads a failed response and returns its status, the server's message and the request id.
// An HTML page is left out. So are the request's bearer token and its secrets, should the server repeat them.
func Describe(resp *http.Response) string {
	text := strings.TrimSpace(fmt.Sprintf("%d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	if message := cmp.Or(resp.Header.Get("X-Error-Message"), bodyMessage(body)); message != "" {
		var secrets []string
		if req := resp.Request; req != nil {
			carried, _ := req.Context().Value(secretsKey{}).([]string)
			secrets = append([]string{strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")}, carried...)
		}
		message = urlQuery.ReplaceAllString(redact.New(secrets...).String(message), "$1")
		text += ": " + fault.Quote(redact.Head(strings.TrimSpace(message), maxMessageChars))
	}
	return text + RequestID(resp.Header)
}

// RequestID returns " (request id ID)", to end a message with, or "" if the server gave none.
func RequestID(header http.Header) string {
	for _, name := range []string{"X-Request-Id", "X-Amz-Request-Id", "X-Amzn-Trace-Id", "X-Amz-Cf-Id"} {
		if id := header.Get(name); id != "" {
			return " (request id " + fault.Quote(redact.Head(id, maxMessageChars)) + ")"
		}
	}
	return ""
}

// bodyMessage knows the Hub's JSON shapes and the XML of S3.
func bodyMessage(body []byte) string {
	var s3 struct {
		XMLName xml.Name `xml:"Error"`
		Message string
	}
	if xml.Unmarshal(body, &s3) == nil {
		return s3.Message
	}
	var hub struct {
		Error  json.RawMessage
		Errors []struct{ Message string }
		Failed []struct{ Error string }
	}
	if json.Unmarshal(body, &hub) != nil {
		return ""
	}
	var one string
	if json.Unmarshal(hub.Error, &one) == nil {
		return one
	}
	var several []string
	_ = json.Unmarshal(hub.Error, &several)
	for _, failure := range hub.Failed {
		several = append(several, failure.Error)
	}
	for _, e := range hub.Errors {
		several = append(several, e.Message)
	}
	return strings.Join(several, "; ")
}

var exhaustedLimit = regexp.MustCompile(`;\s*r=0\s*;\s*t=(\d+)`)

// askedWait returns the pause that a server demands, through an exhausted RateLimit or through Retry-After.
func askedWait(header http.Header, now time.Time) time.Duration {
	asked := strings.TrimSpace(header.Get("Retry-After"))
	if match := exhaustedLimit.FindStringSubmatch(header.Get("RateLimit")); match != nil {
		asked = match[1]
	}
	if seconds, err := strconv.ParseUint(asked, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if when, err := http.ParseTime(asked); err == nil {
		return max(0, when.Sub(now))
	}
	return 0
}
