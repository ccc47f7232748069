package hubtest

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/hfpipe/hfpipe/internal/sys/meter"
)

// Counts is the traffic of a server.
type Counts struct {
	// API and Resolves are the requests to the Hub itself, each under a rate limit of its own.
	// A download is one resolve, and then one request to the CDN.
	API, Resolves int
	CAS, CDN      int
	// Received and Sent are the bytes of the bodies, over all hosts.
	Received, Sent int64
}

// Hub returns the requests that count against the Hub's rate limits.
func (c Counts) Hub() int { return c.API + c.Resolves }

// Count returns the traffic since the start, or since its last call.
func (s *Server) Count() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := Counts{Received: s.received.Swap(0), Sent: s.sent.Swap(0)}
	for _, r := range s.requests[s.counted:] {
		switch {
		case r.Host == CAS:
			c.CAS++
		case r.Host == CDN:
			c.CDN++
		case strings.HasPrefix(r.Path, "/buckets/"):
			c.Resolves++
		default:
			c.API++
		}
	}
	s.counted = len(s.requests)
	return c
}

func countedBody(body io.ReadCloser, total *atomic.Int64) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{meter.Reader(body, func(n int64) { total.Add(n) }), body}
}

type countedResponse struct {
	http.ResponseWriter
	total *atomic.Int64
}

// Write counts first, so that a client that has its answer finds it counted.
func (w countedResponse) Write(p []byte) (int, error) {
	w.total.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

// Unwrap lets an [http.ResponseController] flush and hijack.
func (w countedResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }
