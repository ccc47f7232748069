package inference

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestTheLimitOnAnAnswer(t *testing.T) {
	t.Parallel()
	getenv := func(string) string { return "" }
	policy, err := retry.FromEnv(getenv)
	clitest.Must(t, err)
	u := Upstreams{Getenv: getenv, Retry: policy}
	for size, code := range map[int]string{1 << 20: "", 1<<20 + 1: "endpoint_lookup"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			const answer = `{"status":{"state":"running"}}`
			_, _ = w.Write(append(bytes.Repeat([]byte(" "), size-len(answer)), answer...))
		}))
		if status, err := u.askEndpoint(t.Context(), server.URL, "acme/small"); fault.CodeOf(err) != code || (status.State == "running") != (code == "") {
			t.Errorf("%d bytes: %+v, %v", size, status, err)
		}
		server.Close()
	}
}

func TestAnEndpointIsWaitedForAndWoken(t *testing.T) {
	t.Parallel()
	states := []string{"pending", "initializing", "updating", "scaledToZero"}
	var lookups, calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer the-token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/v2/endpoint/acme/small":
			fmt.Fprintf(w, `{"status":{"state":%q,"url":"http://%s"}}`, states[lookups.Add(1)-1], r.Host)
		case calls.Add(1) < 20: // more than any retry would allow
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	variables, warnings := map[string]string{"HF_TOKEN": "the-token", "HFPIPE_ENDPOINTS_URL": server.URL}, 0
	u := Upstreams{
		Getenv: func(name string) string { return variables[name] }, Warn: func(*fault.Error) { warnings++ },
		Retry: retry.Policy{Delay: time.Microsecond, Stall: time.Minute},
	}
	b := manifest.Binding{HarborModel: "openai/m", Model: "m", Secret: "HF_TOKEN", Endpoint: &manifest.Endpoint{Namespace: "acme", Name: "small"}}
	access, err := u.Open(t.Context(), b, 1)
	if err != nil || access.BaseURL != server.URL+"/v1" || lookups.Load() != 4 || calls.Load() != 20 || warnings != 2 {
		t.Errorf("%+v, %v after %d lookups, %d calls and %d warnings", access, err, lookups.Load(), calls.Load(), warnings)
	}
}
