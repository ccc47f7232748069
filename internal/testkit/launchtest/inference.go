package launchtest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// Inference stands in for the router, the Endpoints API and the endpoint acme/small. It answers only to [JobToken].
type Inference struct {
	URL string
	// Completions counts the chat completions that it has served.
	Completions atomic.Int64
}

func newInference(t testing.TB) *Inference {
	in, routes := new(Inference), http.NewServeMux()
	routes.HandleFunc("GET /v2/endpoint/acme/small", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"name":"small","status":{"state":"running","url":%q}}`, in.URL)
	})
	routes.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, _ *http.Request) {
		in.Completions.Add(1)
		fmt.Fprint(w, `{"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":"done"}}]}`)
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+JobToken {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	in.URL = server.URL
	return in
}
