package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestScripts(t *testing.T) {
	const key = "real-key-0123456789"
	clitest.Need(t, "curl")
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("Authorization") != "Bearer "+key {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write(append(body, " for "+r.Header.Get("Authorization")+"\n"...))
	}))
	t.Cleanup(upstream.Close)
	clitest.Scripts(t, testscript.Params{Setup: func(env *testscript.Env) error {
		env.Setenv("UPSTREAM", upstream.URL+"/v1")
		env.Setenv("MODEL_KEY", key)
		return nil
	}}, "hf-broker")
}
