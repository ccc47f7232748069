package miniotest

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
)

// Middleware handles a request in the server's place, and may pass it on.
type Middleware func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Proxy returns the URL of a front for the server that ends with the test. The Host header is kept, so signatures hold.
func (s *Server) Proxy(t testing.TB, handle Middleware) string {
	target, _ := url.Parse(s.URL)
	server := httputil.NewSingleHostReverseProxy(target)
	server.ErrorLog = log.New(io.Discard, "", 0)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) }))
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	return front.URL
}

// Refuse answers with an S3 error document.
func Refuse(w http.ResponseWriter, r *http.Request, status int, code string) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("X-Amz-Request-Id", "REQUEST7")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, "<Error><Code>"+code+"</Code><Message>Refused by the test.</Message></Error>")
}
