package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/text/redact"
)

const (
	maxErrorBytes      = 64 << 10
	maxErrorCharacters = 2000
	firstRetryDelay    = 250 * time.Millisecond
	maxRetryDelay      = time.Minute
)

var errResponseTooLarge = errors.New("the answer is past the limit")

func (l *Lease) post(w http.ResponseWriter, r *http.Request, api api) {
	limit := l.options.MaxRequestBytes
	var body bytes.Buffer
	var err error
	if r.ContentLength <= limit {
		body.Grow(int(r.ContentLength) + bytes.MinRead)
		_, err = body.ReadFrom(io.LimitReader(r.Body, limit+1))
	}
	if max(r.ContentLength, int64(body.Len())) > limit {
		// Most clients read no answer until they have sent everything, and would see a reset in place of the status.
		_, _ = io.CopyN(io.Discard, r.Body, 2*MaxRequestBytes)
		refuse(w, http.StatusRequestEntityTooLarge, "request_too_large", fmt.Sprintf("a request may have at most %d bytes", limit))
		return
	}
	var pinned []byte
	if err == nil {
		pinned, err = l.options.pin(api, body.Bytes())
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, "invalid_request", err.Error())
		return
	}
	leave, err := l.pace.enter(r.Context())
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer leave()
	response, err := l.call(r.Context(), api, pinned)
	if err != nil && r.Context().Err() != nil {
		panic(http.ErrAbortHandler)
	}
	if err != nil {
		l.fail(w, "the upstream did not answer: "+err.Error())
		return
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		l.relayFailure(w, response)
	} else if err := l.relay(w, response); err != nil {
		if errors.Is(err, errResponseTooLarge) {
			l.cuts.Add(1)
		}
		panic(http.ErrAbortHandler) // net/http's way to drop a connection, so that a part cannot pass for the whole
	}
}

// call sends none of the caller's headers: they could choose an account, a project or a provider.
func (l *Lease) call(ctx context.Context, api api, body []byte) (*http.Response, error) {
	for attempt, delay := 1, firstRetryDelay; ; attempt, delay = attempt+1, 2*delay {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.upstream.JoinPath(string(api)).String(), bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		request.Header = http.Header{
			"Authorization": {"Bearer " + l.options.Key}, "Content-Type": {"application/json"},
			"Accept": {"application/json, text/event-stream"}, "Accept-Encoding": {"identity"}, "User-Agent": {"hf-broker"},
		}
		if err := l.pace.turn(ctx); err != nil {
			return nil, err
		}
		response, err := l.transport.RoundTrip(request)
		if attempt == l.options.MaxAttempts || err == nil && !isTransient(response.StatusCode) {
			return response, err
		}
		wait := delay
		if err == nil {
			wait = max(wait, time.Duration(retryAfter(response))*time.Second)
			response.Body.Close()
		}
		if err := retry.Sleep(ctx, min(wait, maxRetryDelay)); err != nil {
			return nil, err
		}
	}
}

func isTransient(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status >= http.StatusInternalServerError
}

// retryAfter returns the seconds that the upstream asks for, or 0.
func retryAfter(response *http.Response) uint64 {
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return seconds
}

// relayFailure keeps the upstream's words, since agents look in them for an overlong context.
func (l *Lease) relayFailure(w http.ResponseWriter, response *http.Response) {
	w.Header().Set("X-Upstream-Status", strconv.Itoa(response.StatusCode))
	w.Header().Set("X-Should-Retry", strconv.FormatBool(isTransient(response.StatusCode)))
	if seconds := retryAfter(response); seconds > 0 {
		w.Header().Set("Retry-After", strconv.FormatUint(seconds, 10))
	}
	message := fmt.Sprintf("the upstream answered %d", response.StatusCode)
	// A refusal of the key often quotes a part of it, which no search for the whole would find.
	if response.StatusCode != http.StatusUnauthorized && response.StatusCode != http.StatusForbidden {
		if text, err := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)); err == nil && len(text) > 0 && len(text) < maxErrorBytes {
			message += ": " + string(bytes.TrimSpace(text))
		}
	}
	l.fail(w, message)
}

func (l *Lease) fail(w http.ResponseWriter, message string) {
	l.failures.Add(1)
	message = redact.Patterns(strings.ReplaceAll(l.redactor.String(message), l.options.Key, redact.Mask)) // the Redactor skips a short key
	refuse(w, http.StatusBadGateway, "upstream_failed", redact.Head(message, maxErrorCharacters))
}

// relay passes each piece of the answer on as it comes. The limit counts the upstream's bytes.
func (l *Lease) relay(w http.ResponseWriter, response *http.Response) error {
	for _, name := range []string{"Content-Type", "X-Request-Id"} {
		if value := response.Header.Get(name); value != "" {
			w.Header().Set(name, l.redactor.String(value))
		}
	}
	w.WriteHeader(response.StatusCode)
	masked, connection := l.redactor.Writer(w), http.NewResponseController(w)
	piece := make([]byte, 16<<10)
	for left := l.options.MaxResponseBytes; ; {
		n, readErr := response.Body.Read(piece)
		if _, err := masked.Write(piece[:min(int64(n), left)]); err != nil {
			return err
		}
		if left -= int64(n); left >= 0 && errors.Is(readErr, io.EOF) {
			return masked.Close()
		}
		if err := connection.Flush(); left < 0 {
			return errResponseTooLarge
		} else if err != nil || readErr != nil {
			return errors.Join(err, readErr)
		}
	}
}
