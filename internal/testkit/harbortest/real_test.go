package harbortest_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

func TestRealHarborReachesOnlyLoopback(t *testing.T) {
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		interfaces, err := net.Interfaces()
		clitest.Must(t, err)
		for _, i := range interfaces {
			if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
				t.Fatalf("the interface %s is up", i.Name)
			}
		}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("reached")) }))
		defer server.Close()
		got := h.Python(t, `import importlib.metadata as m, sys, urllib.request as r; print(m.version("harbor"), r.urlopen(sys.argv[1]).read().decode())`, server.URL)
		if want := h.Release + " reached"; strings.TrimSpace(string(got)) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
