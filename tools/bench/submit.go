package main

import (
	"fmt"
	"os"
	"path/filepath"
)

func init() { topics["submit"] = submit }

// submit times hf-run on the local target, each time into an empty store.
func submit(b *bench) error {
	example, err := filepath.Abs(filepath.Join("examples", "demo.yaml"))
	if err != nil {
		return err
	}
	many, err := b.corpus("many")
	if err != nil {
		return err
	}
	manifest := fmt.Sprintf("api_version: harbor-hf/v1alpha1\nkind: Experiment\nmetadata: {name: many}\n"+
		"benchmark: {dataset: many, source: {type: directory, path: %q}}\nmatrix: {agents: [{id: oracle, name: oracle}]}\n", filepath.Join(many, "tasks"))
	if err := os.WriteFile(filepath.Join(b.work, "many.yaml"), []byte(manifest), 0o644); err != nil {
		return err
	}
	env := []string{"EXAMPLE=" + example, "MANY=" + many, "HFPIPE_STORE=" + filepath.Join(b.work, "store"), "XDG_DATA_HOME=" + b.work}
	// The Job of a submit must not run on into the next timing.
	const reset = `for run in $(hf-run ls --get run_id); do hf-run cancel "$run"; done; rm -rf store bundle`

	small, err := b.race(reset, []string{`hf-run wait "$(hf-run submit "$EXAMPLE" --load-only --get run_id)"`}, env...)
	if err != nil {
		return err
	}
	large, err := b.race(reset, []string{`hf-run submit many.yaml --load-only`, `hf-bundle "$MANY/tasks" -o bundle`}, env...)
	if err != nil {
		return err
	}
	ratio := large[0].over(large[1])
	b.row("what\twall s\tCPU s\tpeak MiB\t× hf-bundle\tgoal")
	b.row("the example, to the finished Job\t%.2f\t\t\t\t%s", small[0].wall.Seconds(), verdict(small[0].wall.Seconds(), 1))
	b.row("many, to the launch\t%.2f\t%.2f\t%.0f\t%.2f\t%s", large[0].wall.Seconds(), large[0].cpu.Seconds(), large[0].peakMiB, ratio, verdict(ratio, 2.5))
	b.row("many, hf-bundle alone\t%.2f\t%.2f\t%.0f\t\t", large[1].wall.Seconds(), large[1].cpu.Seconds(), large[1].peakMiB)
	_, err = b.shell(reset, env...)
	return err
}
