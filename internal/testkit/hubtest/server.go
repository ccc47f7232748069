// Package hubtest is a Hugging Face Hub on loopback: Buckets, the Xet CAS, a CDN and Jobs.
//
// It is strict. It recomputes every chunk, xorb and file hash, rejects what the service rejects, and pages its lists.
// The Hub, the CAS and the CDN have an origin each, and a token that reaches the wrong one is a violation.
// It models the protocol as the official clients use it; it has not been compared with the live service.
package hubtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/xet"
)

// The accounts. User may write to every namespace but Stranger's.
const (
	User      = "acme"
	Stranger  = "stranger"
	Token     = "hf_test_server_write_token"
	ReadToken = "hf_test_server_read_token"
)

// Host names one of the three origins.
type Host string

// The hosts.
const (
	Hub Host = "hub"
	CAS Host = "cas"
	CDN Host = "cdn"
)

// Request is the record of one request.
type Request struct {
	Number int // counted from 1, over all hosts
	Host   Host
	Method string
	Path   string // unescaped
	Header http.Header
	Body   []byte // only of requests to the Hub
}

func (r Request) String() string {
	return fmt.Sprintf("%d %s %s %s", r.Number, r.Host, r.Method, r.Path)
}

// Server is a running Hub. Set its exported fields before the first request.
type Server struct {
	URL string // of the Hub, for HF_ENDPOINT
	// PageSize is the length of a page of any list.
	PageSize int
	// GrantLife is how long a CAS token and a signed URL last.
	GrantLife time.Duration
	// KeepAlive is the pause between two keep-alives in a log.
	KeepAlive time.Duration
	// Image is the environment that every image brings. It starts as a PATH of the system's programs.
	// Beside it a Job has only a HOME and a TMPDIR of its own, the Hub's built-in variables, and what its request gives.
	Image []string

	origins map[Host]*httptest.Server
	life    context.Context
	stop    func()
	running sync.WaitGroup

	received, sent atomic.Int64

	mu         sync.Mutex
	requests   []Request
	counted    int // how many of them Count has reported
	violations []string
	inject     func(Request) Fault
	buckets    map[string]*bucket
	xorbs      map[xet.Hash]*xorb
	files      map[xet.Hash]*content
	grants     map[string]grant
	jobs       []*job
	gate       chan struct{}
	scratch    string // holds the directories of Jobs and volumes
}

// New starts a server. The caller closes it.
func New() *Server {
	s := &Server{
		PageSize: 1000, GrantLife: time.Hour, KeepAlive: 30 * time.Second, Image: []string{"PATH=/usr/local/bin:/usr/bin:/bin:/sbin"},
		origins: map[Host]*httptest.Server{},
		buckets: map[string]*bucket{}, xorbs: map[xet.Hash]*xorb{}, files: map[xet.Hash]*content{}, grants: map[string]grant{},
	}
	s.life, s.stop = context.WithCancel(context.Background())
	for host, routes := range map[Host]http.Handler{Hub: s.hubRoutes(), CAS: s.casRoutes(), CDN: s.cdnRoutes()} {
		s.origins[host] = httptest.NewUnstartedServer(s.front(host, routes))
	}
	for _, origin := range s.origins {
		origin.Start()
	}
	s.URL = s.origins[Hub].URL
	return s
}

// Start returns a server that ends with the test, and fails the test on any violation.
func Start(t testing.TB) *Server {
	s := New()
	t.Cleanup(func() {
		s.Close()
		for _, violation := range s.Violations() {
			t.Error(violation)
		}
	})
	return s
}

// Close stops the server and its Jobs.
func (s *Server) Close() {
	s.stop()
	for _, origin := range s.origins {
		origin.CloseClientConnections()
		origin.Close()
	}
	s.running.Wait()
	s.removeScratch()
}

// Env returns the variables that point a client at the server, and keep it from pausing between retries.
func (s *Server) Env() []string {
	return []string{"HF_ENDPOINT=" + s.URL, "HF_TOKEN=" + Token, "HFPIPE_RETRY_DELAY=1ms"}
}

// Getenv looks a variable up in [Server.Env].
func (s *Server) Getenv(name string) string {
	for _, variable := range s.Env() {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// Requests returns every request so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Violations lists the requests that took a credential where it does not belong, and what Jobs wrote to a volume
// that hf-mount would have refused or lost.
func (s *Server) Violations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.buckets {
		s.find(id)
	}
	return slices.Clone(s.violations)
}

const maxHubBody = 8 << 20

// front records a request and applies its fault, if any.
func (s *Server) front(host Host, routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w, r = countedResponse{w, &s.sent}, r.WithContext(r.Context()) // net/http must keep its own body
		r.Body = countedBody(r.Body, &s.received)
		record := Request{Host: host, Method: r.Method, Path: r.URL.Path, Header: r.Header}
		if host == Hub {
			var err error
			if record.Body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxHubBody)); err != nil {
				fail(w, http.StatusRequestEntityTooLarge, "the body is cut short or too large")
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(record.Body))
		}
		s.mu.Lock()
		record.Number = len(s.requests) + 1
		s.requests = append(s.requests, record)
		if token := bearer(r); host == CAS && (token == Token || token == ReadToken) || host == CDN && r.Header.Get("Authorization") != "" {
			s.violations = append(s.violations, fmt.Sprintf("request %v carries a token that is not for this host", record))
		}
		inject := s.inject
		s.mu.Unlock()
		w.Header().Set("X-Request-Id", "request-"+strconv.Itoa(record.Number))
		var fault Fault
		if inject != nil {
			fault = inject(record)
		}
		s.serve(w, r, routes, fault)
	})
}

func bearer(r *http.Request) string {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return token
}

// authorized answers the request itself unless its token may read, or write to, the namespace in its path.
func authorized(w http.ResponseWriter, r *http.Request, write bool) bool {
	switch token := bearer(r); {
	case token != Token && token != ReadToken:
		fail(w, http.StatusUnauthorized, "Invalid credentials in Authorization header")
	case write && (token == ReadToken || r.PathValue("namespace") == Stranger):
		fail(w, http.StatusForbidden, "this token may not write here")
	default:
		return true
	}
	return false
}

// handleLocked adds a route that authorized requests take with the server's state locked.
func (s *Server) handleLocked(mux *http.ServeMux, pattern string, write bool, handle http.HandlerFunc) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if authorized(w, r, write) {
			s.mu.Lock()
			defer s.mu.Unlock()
			handle(w, r)
		}
	})
}

func (s *Server) hubRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/whoami-v2", func(w http.ResponseWriter, r *http.Request) {
		if authorized(w, r, false) {
			answer(w, json.RawMessage(`{"type":"user","name":"`+User+`","orgs":[],"auth":{"type":"access_token","accessToken":{"role":"write"}}}`))
		}
	})
	s.bucketRoutes(mux)
	s.jobRoutes(mux)
	return mux
}

func answer(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

func fail(w http.ResponseWriter, status int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": fmt.Sprintf(format, args...)})
}

// decode reads a JSON body that has no field unknown to value, or answers the request itself.
func decode(w http.ResponseWriter, r *http.Request, value any) bool {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if r.Header.Get("Content-Type") != "application/json" {
		fail(w, http.StatusBadRequest, "the body must be application/json")
	} else if err := decoder.Decode(value); err != nil {
		fail(w, http.StatusBadRequest, "%v", err)
	} else {
		return true
	}
	return false
}

// page answers with the items that follow the request's cursor. They are sorted by key.
func page[T any](s *Server, w http.ResponseWriter, r *http.Request, items []T, key func(T) string) {
	query := r.URL.Query()
	items = slices.DeleteFunc(append([]T{}, items...), func(item T) bool { return key(item) <= query.Get("cursor") })
	if len(items) > s.PageSize {
		items = items[:s.PageSize]
		query.Set("cursor", key(items[len(items)-1]))
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?%s>; rel="next"`, s.URL, r.URL.EscapedPath(), query.Encode()))
	}
	answer(w, items)
}

// grant is what a CAS token or a URL's signature allows.
type grant struct {
	write   bool
	expires time.Time
}

func (s *Server) newGrant(write bool) (string, grant) {
	secret := "grant-" + rand.Text()
	s.grants[secret] = grant{write: write, expires: time.Now().Add(s.GrantLife)}
	return secret, s.grants[secret]
}

// ExpireGrants ends every CAS token and signed URL that has been handed out.
func (s *Server) ExpireGrants() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.grants)
}
