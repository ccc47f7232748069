package inference

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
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
