// Package gittest serves repositories with the real git http-backend on loopback, and records what clients send.
//
// Like GitHub, the server answers 401 for a repository that is private or missing, which is what makes git look for a credential.
package gittest

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// Server stands in for https://github.com.
type Server struct {
	URL string // the value for --mirror

	t         testing.TB
	root      string
	backend   http.Handler
	mu        sync.Mutex
	requests  []Request
	intercept func(http.ResponseWriter, *http.Request) bool
}

// Request is one request that the server got.
type Request struct {
	Method, URL string
	Header      http.Header
}

// NewServer starts a server that ends with the test.
func NewServer(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, root: t.TempDir()}
	s.backend = &cgi.Handler{
		Path:   clitest.Need(t, "git"),
		Args:   []string{"http-backend"},
		Dir:    s.root,
		Env:    append(isolated(), "GIT_PROJECT_ROOT="+s.root, "GIT_HTTP_EXPORT_ALL=1"),
		Stderr: io.Discard,
	}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body) // CGI cannot take a chunked body
	if err != nil {
		return
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	s.mu.Lock()
	s.requests = append(s.requests, Request{Method: r.Method, URL: r.RequestURI, Header: r.Header.Clone()})
	intercept := s.intercept
	s.mu.Unlock()
	if intercept != nil && intercept(w, r) {
		return
	}
	parts := strings.SplitN(r.URL.Path, "/", 4)
	if len(parts) == 4 {
		if _, err := os.Stat(s.dir(parts[1] + "/" + strings.TrimSuffix(parts[2], ".git"))); err == nil {
			s.backend.ServeHTTP(w, r)
			return
		}
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
	http.Error(w, "Repository not found.", http.StatusUnauthorized)
}

func (s *Server) dir(name string) string { return filepath.Join(s.root, name+".git") }

// Intercept gives f each later request first. It returns whether it has answered. Nil restores the server.
func (s *Server) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

// Stall is for [Server.Intercept]: it never answers.
func Stall(_ http.ResponseWriter, r *http.Request) bool {
	<-r.Context().Done()
	return true
}

// Requests returns the requests so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Leaks returns the requests that carried a credential, or anything that [Plant] planted.
func (s *Server) Leaks() []Request {
	return slices.DeleteFunc(s.Requests(), func(r Request) bool {
		var text strings.Builder
		_ = r.Header.Write(&text)
		return r.Header.Get("Authorization") == "" && r.Header.Get("Cookie") == "" && !strings.Contains(r.URL+text.String(), Canary)
	})
}

// AssertAnonymous fails unless the server got requests and none carried a credential.
func (s *Server) AssertAnonymous(t testing.TB) {
	t.Helper()
	if len(s.Requests()) == 0 {
		t.Error("the Git server got no request")
	}
	for _, r := range s.Leaks() {
		t.Errorf("%s %s carried a credential: %v", r.Method, r.URL, r.Header)
	}
}
