package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/hfpipe/hfpipe/internal/harbor/hostenv"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

func init() { topics["overhead"] = overhead }

// The two ways to run the tasks, each in a network namespace of its own. The first fails unless every trial has a score.
const (
	throughHfpipe = `unshare -rn bash -ec 'id=$(hf-run submit run.yaml -q --get run_id); hf-run wait "$id" -q; hf-run fetch "$id" results -q'`
	plainHarbor   = `PYTHONPATH=$PWD/python unshare -rn harbor run -p tasks --env ` + hostenv.ImportPath + ` -o jobs -y -q -n 4 -k "$ATTEMPTS"`
)

// overhead times submit, wait and fetch beside plain `harbor run`, on real Harbor with the host environment and four
// slots.
func overhead(b *bench) error {
	if runtime.GOOS != "linux" {
		b.row("not measured: the host environment needs Linux")
		return nil
	}
	installed, err := harbortest.Installed(harbortest.Newest)
	if err == nil {
		err = hostenv.Write(filepath.Join(b.work, "python"))
	}
	if err != nil {
		return err
	}
	b.runs = min(b.runs, 3)
	b.row("case\thf-run s\tharbor run s\tratio\tstarts of Harbor\tgoal")
	for _, c := range []struct {
		name                  string
		tasks, slow, attempts int
	}{{"one slow task of four, 4 attempts", 4, 1, 4}, {"130 tasks, 2 attempts", 130, 0, 2}} {
		if err := b.writeOracleRun(c.tasks, c.slow, c.attempts); err != nil {
			return err
		}
		env := append([]string{
			"PATH=" + installed.Path(os.Getenv("PATH")), "HOME=" + b.work, "XDG_DATA_HOME=" + b.work,
			"HFPIPE_STORE=" + filepath.Join(b.work, "store"), fmt.Sprint("ATTEMPTS=", c.attempts),
		}, harbortest.QuietEnv...)
		// Each run starts with a warm page cache and nothing stored. The output of the last ones is kept for the check below.
		times, err := b.race(`harbor --version && rm -rf store && if [ -e results ] && [ -e jobs ]; then rm -rf results jobs; fi`,
			[]string{throughHfpipe, plainHarbor}, env...)
		if err != nil {
			return err
		}
		calls, _ := filepath.Glob(filepath.Join(b.work, "results/*/attempt-*/calls/*"))
		ratio := times[0].over(times[1])
		b.row("%s\t%.1f\t%.1f\t%.2f\t%d\t%s", c.name, times[0].wall.Seconds(), times[1].wall.Seconds(), ratio, len(calls), verdict(ratio, 1.15))
		// Both must have done the same work.
		const passed = `for dir in results jobs; do [ "$(find $dir -name reward.txt -exec cat {} + | grep -c 1)" = %d ]; done; rm -rf tasks store results jobs`
		if _, err := b.shell(fmt.Sprintf(passed, c.tasks*c.attempts)); err != nil {
			return err
		}
	}
	return nil
}

// writeOracleRun writes run.yaml and tasks that pass, of which the first slow ones take 12 seconds.
func (b *bench) writeOracleRun(tasks, slow, attempts int) error {
	files := map[string]string{"run.yaml": fmt.Sprintf("api_version: harbor-hf/v1alpha1\nkind: Experiment\nmetadata: {name: overhead}\n"+
		"benchmark: {source: {type: directory, path: tasks}}\nmatrix: {agents: [oracle]}\n"+
		"execution: {environment: host, concurrent_trials: 4, attempts: %d}\n", attempts)}
	for i := range tasks {
		solution := ":"
		if i < slow {
			solution = "sleep 12"
		}
		for name, text := range harbortest.MinimalTask().With(harbortest.Files{
			"solution/solve.sh": "#!/bin/bash\n" + solution + "\n", "tests/test.sh": "#!/bin/bash\necho 1 >/logs/verifier/reward.txt\n",
		}) {
			files[fmt.Sprintf("tasks/t%03d/%s", i, name)] = text
		}
	}
	for name, text := range files {
		path := filepath.Join(b.work, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
