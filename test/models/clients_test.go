package models

import (
	"cmp"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/job/broker"
	"github.com/hfpipe/hfpipe/internal/job/budget"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

// python returns an interpreter that has the modules.
func python(t *testing.T, modules string) string {
	t.Helper()
	program := cmp.Or(os.Getenv("HFPIPE_TEST_PYTHON"), "python3")
	if exec.Command(program, "-c", "import "+modules).Run() != nil {
		clitest.Skip(t, "$HFPIPE_TEST_PYTHON or python3 lacks "+modules)
	}
	return program
}

func TestTheOfficialClientsSeeNoDifference(t *testing.T) {
	t.Parallel()
	program, model := python(t, "anthropic, openai"), newScriptedModel(t, modelKey)
	// With a budget, the broker also asks for the usage of a stream whose caller did not.
	lease, err := broker.Start(t.Context(), broker.Options{
		Upstream: model.URL + "/v1", Key: modelKey, Model: "scripted", Budget: &budget.Budget{MaxTokens: 1e6},
	})
	clitest.Must(t, err)
	defer lease.Close()
	calls := func(root, key string) []string {
		cmd := exec.Command(program, append([]string{"testdata/clients.py", root, key}, slices.Sorted(maps.Keys(providerFaults))...)...)
		cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir()}, os.Stderr
		out, err := cmd.Output()
		clitest.Must(t, err)
		return strings.Split(string(out), "\n")
	}
	direct, brokered := calls(model.URL, modelKey), calls(lease.RootURL(), lease.Token())
	for i := range direct {
		if direct[i] != brokered[i] {
			t.Errorf("directly: %s\nbrokered: %s", direct[i], brokered[i])
		}
	}
	for _, want := range []string{"chat stream ['h', 'i']", "openai key 'AuthenticationError 401'", "anthropic rate 'RateLimitError 429'", "openai drop 'APIConnectionError '"} {
		if !slices.Contains(brokered, want) {
			t.Errorf("no line is %s:\n%s", want, strings.Join(brokered, "\n"))
		}
	}
	const answersWithUsage = 8
	if u := lease.Usage(); u.Input != answersWithUsage*inputTokens || u.Output != answersWithUsage*outputTokens || u.Uncounted != 0 {
		t.Errorf("the broker counted %+v", u)
	}
}
