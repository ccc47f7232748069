package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

const manifest = `api_version: harbor-hf/v1alpha1
kind: Experiment
metadata: {name: demo}
benchmark:
  source: {type: directory, path: tasks}
matrix:
  agents: [{id: oracle, name: oracle}]
`

const pack = `set -e
hf-bundle tasks --emit lock >lock.json
hf-plan tasks tasks >tasks.json
hf-plan pack run.yaml --source-lock lock.json --tasks tasks.json --run-id r -o input --get input_digest
`

var programs = []string{"hf-harbor", "hf-plan", "hf-bundle", "hf-evidence", "hf-verify", "hf-extract", "hf-job"}

func layOut(t *testing.T, dir string) error {
	harbortest.Files{"run.yaml": manifest, "pack.sh": pack}.Write(t, dir)
	return os.CopyFS(filepath.Join(dir, "tasks"), os.DirFS(filepath.Join(clitest.Root(), "examples", "tasks")))
}

// Each script finds the example tasks, a manifest for them, pack.sh, and the Harbor double in double/.
func TestScripts(t *testing.T) {
	t.Parallel()
	clitest.Need(t, "ps")
	double := harbortest.Program(t)
	clitest.Scripts(t, testscript.Params{Setup: func(env *testscript.Env) error {
		d, err := harbortest.Install(double, filepath.Join(env.WorkDir, "double"))
		if err != nil {
			return err
		}
		env.Setenv("PATH", d.Path(env.Getenv("PATH")))
		env.Setenv("HFPIPE_RETRY_DELAY", "1ms")
		return layOut(t, env.WorkDir)
	}}, programs...)
}
