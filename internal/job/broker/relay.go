package broker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	maxErrorBytes = 64 << 10
	failureCode   = "upstream_failed"
)

var errResponseTooLarge = errors.New("the answer is past the limit")

// relayedHeaders are those by which clients parse an answer, name it and decide on a retry.
var relayedHeaders = []string{"Content-Type", "X-Request-Id", "Request-Id", "Retry-After", "Retry-After-Ms", "X-Should-Retry"}

// dropConnection is net/http's way to end an answer so that a part cannot pass for the whole.
func dropConnection() { panic(http.ErrAbortHandler) }

func (l *Lease) post(w http.ResponseWriter, r *http.Request, api api, number int64) {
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
	counter := &tokenCounter{spend: l.spend}
	if err == nil {
		pinned, counter.hideUsage, err = l.options.pin(api, body.Bytes())
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, "invalid_request", err.Error())
		return
	}
	leave, err := l.pace.enter(r.Context())
	if err != nil {
		dropConnection()
	}
	defer leave()
	if l.options.Budget.Exhausted() { // checked after the wait, so that queued calls add nothing to the overshoot
		l.history.update(func(u *Usage) { u.OverBudget++ })
		w.Header().Set("X-Should-Retry", "false")
		refuse(w, http.StatusPaymentRequired, "budget_exhausted", "the budget is used up")
		return
	}
	l.history.began(number)
	response, err := l.call(r.Context(), api, l.upstreamHeader(r.Header), pinned)
	if err != nil {
		l.relaySilence(w, r, err)
		return
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		if !isTransient(response.StatusCode) {
			l.history.answered(number)
		}
		l.relayFailure(w, response)
		return
	}
	err = l.relay(w, response, counter, func() { l.history.answered(number) })
	l.history.update(func(u *Usage) {
		if errors.Is(err, errResponseTooLarge) {
			u.CutResponses++
		}
		if !counter.reported && api != countTokens {
			u.Uncounted++
		}
	})
	if err != nil {
		dropConnection()
	}
}

// relaySilence gives the client what it would have met itself: a timeout, or a connection that fails.
func (l *Lease) relaySilence(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		dropConnection()
	}
	l.history.update(func(u *Usage) { u.UpstreamFailures++ })
	message := "the upstream did not answer: " + redact.Patterns(l.mask(err.Error()))
	l.firstSilence.Do(func() { l.options.Warn(fault.Env(failureCode, "%s", message)) })
	if cause, ok := errors.AsType[net.Error](err); !ok || !cause.Timeout() {
		dropConnection()
	}
	refuse(w, http.StatusGatewayTimeout, failureCode, message)
}

// relayFailure keeps the upstream's status and words, since clients choose their exception by both.
func (l *Lease) relayFailure(w http.ResponseWriter, response *http.Response) {
	status := response.StatusCode
	keyRefused := status == http.StatusUnauthorized || status == http.StatusForbidden
	l.history.update(func(u *Usage) {
		u.UpstreamFailures++
		if keyRefused || status == http.StatusPaymentRequired {
			u.Denied++
		}
	})
	l.copyHeaders(w, response)
	w.Header().Set("X-Upstream-Status", strconv.Itoa(status))
	message := fmt.Sprintf("the upstream answered %d", status)
	body, err := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes+1))
	switch {
	case status < http.StatusBadRequest: // a redirect, which the key must not follow
		refuse(w, http.StatusBadGateway, failureCode, message)
	case keyRefused || err != nil || len(body) > maxErrorBytes:
		// A refusal of the key often quotes a part of it, and a cut may leave one. No search for the whole would find either.
		refuse(w, status, failureCode, message)
	default:
		text := l.mask(string(body))
		if stricter := redact.Patterns(text); !json.Valid(body) || json.Valid([]byte(stricter)) {
			text = stricter
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text) // a caller that left needs no answer
	}
}

// mask also hides a key that is too short for the Redactor.
func (l *Lease) mask(text string) string {
	if l.options.Key == "" {
		return text
	}
	return strings.ReplaceAll(l.redactor.String(text), l.options.Key, redact.Mask)
}

func (l *Lease) copyHeaders(w http.ResponseWriter, response *http.Response) {
	for _, name := range relayedHeaders {
		if value := response.Header.Get(name); value != "" {
			w.Header().Set(name, l.redactor.String(value))
		}
	}
}

// relay passes each piece of the answer on as it comes, and calls arrived for it. The limit counts the upstream's bytes.
func (l *Lease) relay(w http.ResponseWriter, response *http.Response, counter *tokenCounter, arrived func()) error {
	l.copyHeaders(w, response)
	w.WriteHeader(response.StatusCode)
	masked, connection := l.redactor.Writer(w), http.NewResponseController(w)
	counter.out, counter.streamed = masked, strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
	piece := make([]byte, 16<<10)
	for left := l.options.MaxResponseBytes; ; {
		n, readErr := response.Body.Read(piece)
		if n > 0 {
			arrived()
		}
		if _, err := counter.Write(piece[:min(int64(n), left)]); err != nil {
			return err
		}
		if left -= int64(n); left >= 0 && errors.Is(readErr, io.EOF) {
			return errors.Join(counter.finish(), masked.Close())
		}
		if err := connection.Flush(); left < 0 {
			return errResponseTooLarge
		} else if err != nil || readErr != nil {
			return errors.Join(err, readErr)
		}
	}
}
