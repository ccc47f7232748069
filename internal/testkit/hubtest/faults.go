package hubtest

import (
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
)

// Failure is what a client gets in place of its answer.
type Failure string

// The failures.
const (
	InternalError Failure = "500"
	Unavailable   Failure = "503"           // with an HTML page
	RateLimited   Failure = "429"           // with a limit that resets at once
	Reset         Failure = "reset"         // of the connection
	Stall         Failure = "stall"         // nothing more is read or written
	Unsuccessful  Failure = "success-false" // a 200 whose body says that nothing was done
	Cut           Failure = "cut"           // the real answer, up to the middle of its body
)

// Fault is what happens to one request. The zero value is nothing.
type Fault struct {
	Failure Failure
	// Applied lets the request take effect first, so that only its answer is lost.
	Applied bool
	// Then, if set, runs just before the failure: the place to kill the client.
	Then func()
}

// Inject has decide choose the fault of each request from now on; nil ends that. It is called concurrently, and may block.
func (s *Server) Inject(decide func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inject = decide
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, routes http.Handler, fault Fault) {
	if fault.Failure == "" {
		routes.ServeHTTP(w, r)
		return
	}
	lost := httptest.NewRecorder()
	if fault.Applied || fault.Failure == Cut {
		routes.ServeHTTP(lost, r)
	}
	if fault.Then != nil {
		fault.Then()
	}
	switch fault.Failure {
	case Reset, Stall:
		s.hangUp(w, fault.Failure)
		return
	case Cut:
		maps.Copy(w.Header(), lost.Header())
		w.Header().Set("Content-Length", strconv.Itoa(lost.Body.Len()+1))
		if length := lost.Header().Get("Content-Length"); length != "" {
			w.Header().Set("Content-Length", length)
		}
		w.WriteHeader(lost.Code)
		_, _ = w.Write(lost.Body.Bytes()[:lost.Body.Len()/2])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	_, _ = io.Copy(io.Discard, r.Body)
	switch fault.Failure {
	case InternalError:
		fail(w, http.StatusInternalServerError, "Internal Error")
	case Unavailable:
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, "<html><body><h1>We will be back soon</h1></body></html>")
	case RateLimited:
		w.Header().Set("RateLimit", `"api";r=0;t=0`)
		fail(w, http.StatusTooManyRequests, "too many requests")
	case Unsuccessful:
		answer(w, batchAnswer{Processed: 1, Failed: []batchFailure{{Error: "try again"}}})
	}
}

func (s *Server) hangUp(w http.ResponseWriter, failure Failure) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	tcp := conn.(*net.TCPConn)
	_ = tcp.SetLinger(0)
	if failure == Reset {
		tcp.Close()
		return
	}
	go func() {
		<-s.life.Done()
		tcp.Close()
	}()
}
