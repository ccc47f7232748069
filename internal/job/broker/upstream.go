package broker

import (
	"bytes"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
)

const (
	firstRetryDelay = 250 * time.Millisecond
	maxRetryDelay   = time.Minute
	maxWakeDelay    = 5 * time.Second
)

// protocolHeaders say how to read a request. No other header of the caller's is sent: it could choose an account or a provider.
var protocolHeaders = []string{"Anthropic-Version", "Anthropic-Beta"}

func (l *Lease) upstreamHeader(caller http.Header) http.Header {
	header := http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Accept-Encoding": {"identity"}, "User-Agent": {"hf-broker"},
	}
	switch key := l.options.Key; {
	case key == "":
	case caller.Get(apiKeyHeader) != "": // the key goes where the client would have put it
		header.Set(apiKeyHeader, key)
	default:
		header.Set("Authorization", "Bearer "+key)
	}
	if l.options.BillTo != "" {
		header.Set("X-HF-Bill-To", l.options.BillTo)
	}
	for _, name := range protocolHeaders {
		for _, value := range caller.Values(name) {
			header.Add(name, value)
		}
	}
	return header
}

// call sends a request upstream, as often as the lease allows.
func (l *Lease) call(ctx context.Context, api api, header http.Header, body []byte) (*http.Response, error) {
	awake := time.Now().Add(l.options.WakeTime)
	for attempt, delay := 1, firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.upstream.JoinPath(string(api)).String(), bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		request.Header = header
		if err := l.pace.turn(ctx); err != nil {
			return nil, err
		}
		response, err := l.transport.RoundTrip(request)
		wait := delay
		switch {
		case err == nil && IsWaking(response.StatusCode) && time.Now().Before(awake):
			wait = min(wait, maxWakeDelay)
		case attempt == l.options.MaxAttempts || err == nil && !isTransient(response.StatusCode):
			return response, err
		default:
			attempt++
		}
		if err == nil {
			seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
			wait = max(wait, time.Duration(seconds)*time.Second)
			response.Body.Close()
		}
		if err := retry.Sleep(ctx, min(wait, maxRetryDelay)); err != nil {
			return nil, err
		}
	}
}

// IsWaking reports whether status is how an endpoint answers while it scales up from zero.
func IsWaking(status int) bool {
	return status == http.StatusServiceUnavailable || status == http.StatusBadGateway
}

func isTransient(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status >= http.StatusInternalServerError
}
