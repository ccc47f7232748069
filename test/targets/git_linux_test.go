package targets

import (
	"os"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// Harbor fetches a Git source itself, and must find the planned tasks there.
func TestAGitSourceRunsOnRealHarbor(t *testing.T) {
	t.Parallel()
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		o := launchtest.New(t)
		o.Env = append(o.Env, "PATH="+os.Getenv("PATH")) // which has the real Harbor in place of the double
		o.Env = append(o.Env, harbortest.QuietEnv...)
		manifest := o.Manifest(source.Git, plan.NoInference, "matrix:", "execution: {environment: host, concurrent_trials: 3}\nmatrix:")
		if result := o.Run("hf-run", o.SubmitArgs(manifest, "--wait", "--min-reward", "1")...); result.Code != 0 {
			t.Errorf("%+v\n%s", result, o.Run("hf-run", "logs", "latest").Stdout)
		}
		tries := launchtest.Tries(t, o.Fetch("latest"))
		if len(tries) != 3 || tries[0].HarborVersion != h.Release || len(o.Harbor.Calls(t)) > 0 {
			t.Errorf("got %+v", tries)
		}
	})
}
