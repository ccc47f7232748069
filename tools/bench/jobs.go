package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
)

func init() { topics["jobs"] = benchJobs }

// benchJobs runs trials that only sleep, one at a time in each Job, from the submit to the end of the wait.
// It then submits them again with --reuse. The runs mostly sleep, so each is made once.
func benchJobs(b *bench) error {
	const trials, seconds = 64, 1
	double, err := newDouble(control.Settings{TrialSeconds: seconds})
	if err != nil {
		return err
	}
	defer os.RemoveAll(double.Dir)
	if err := b.writeTasks("tasks", trials); err != nil {
		return err
	}
	env := []string{"PATH=" + double.Path(os.Getenv("PATH")), "XDG_DATA_HOME=" + b.work, "HFPIPE_STORE=" + filepath.Join(b.work, "store")}
	// run also returns how often Harbor was started with trials to run.
	run := func(flags string) (timing, int, error) {
		t, err := b.shell(fmt.Sprintf(`[ "$(hf-run submit -p tasks -a oracle -n 1 --wait --get trials.completed %s)" = %d ]`, flags, trials), env...)
		calls, _ := filepath.Glob(filepath.Join(double.Dir, control.CallsName, "*.json"))
		starts := 0
		for _, path := range calls {
			var call control.Call
			if data, _ := os.ReadFile(path); json.Unmarshal(data, &call) != nil || call.Config != nil {
				starts++
			}
			os.Remove(path)
		}
		return t, starts, err
	}
	one, starts, err := run("--run-id one")
	if err != nil {
		return err
	}
	b.row("%d trials of %d s\twall s\t× one Job\tstarts of Harbor\tgoal", trials, seconds)
	b.row("one Job\t%.1f\t\t%d\t", one.wall.Seconds(), starts)
	eight, starts, err := run("--run-id eight --jobs 8")
	if err != nil {
		return err
	}
	b.row("8 Jobs\t%.1f\t%.3f\t%d\ttime %s", eight.wall.Seconds(), eight.over(one), starts, verdict(eight.over(one), 0.2))
	reused, starts, err := run("--run-id reused --reuse eight")
	if err != nil {
		return err
	}
	b.row("all reused\t%.1f\t%.3f\t%d\tstarts %s", reused.wall.Seconds(), reused.over(one), starts, verdict(float64(starts), 0))
	return nil
}
