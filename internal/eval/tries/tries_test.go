package tries

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestRejudge(t *testing.T) {
	t.Parallel()
	const zero = `"verifier_result":{"rewards":{"reward":0}}`
	for _, c := range []struct {
		problem, result string
		want            layout.Verdict
	}{
		{"", zero, layout.Scored},
		{"", `"truncated`, layout.Retryable},
		{"trial_exception", zero + `,"exception_info":{"exception_type":"ContextWindowExceededError"}`, layout.Scored},
		{"trial_exception", `"exception_info":{"exception_type":"VerifierTimeoutError"}`, layout.Unscored},
		{"trial_exception", `"exception_info":{"exception_type":"AuthenticationError"}`, layout.Void},
		{"trial_exception", zero + `,"exception_info":{"exception_type":"BadGatewayError"}`, layout.Retryable},
		{"model_mismatch", zero, layout.Retryable},
	} {
		folder, old := results.Folder{Dir: t.TempDir(), RunID: "r"}, []layout.Try{{Dir: layout.RunDir("r")}}
		if c.problem != "" {
			old[0].Problem = &layout.Problem{Code: c.problem}
		}
		clitest.Must(t, os.WriteFile(filepath.Join(folder.Dir, harbor.ResultName), []byte(`{"agent_info":{},`+c.result+"}"), 0o600))
		clitest.Must(t, Rejudge(folder, old))
		if got := results.VerdictOf(&old[0]); got != c.want || (old[0].Problem == nil) != (got == layout.Scored) {
			t.Errorf("%s with %s: got %s and %v, want %s", c.problem, c.result, got, old[0].Problem, c.want)
		}
	}
}

func TestTheLimitOnAFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	clitest.Must(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	for size, want := range map[int64]int{harbor.MaxResultBytes: 64 << 20, harbor.MaxResultBytes + 1: 0} {
		clitest.Must(t, os.Truncate(filepath.Join(dir, "file"), size))
		if got, err := ReadFile(dir, "file", func(data []byte) (int, error) { return len(data), nil }); got != want || (err != nil) != (want == 0) {
			t.Errorf("of %d bytes it took %d: %v", size, got, err)
		}
	}
}
