package main

import (
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

func init() { topics["reuse-plan"] = benchReusePlan }

// writeReuse writes NAME.jsonl, the finished trials of a run of so many tasks, and NAME.yaml, that run with one task edited.
func writeReuse(b *bench, name string, tasks int) error {
	manifest := func(edit string) []byte {
		text := fmt.Appendf([]byte(fourCells), "    edited: %s\n", canonical.Digest([]byte(edit)))
		for task := range tasks - 1 {
			text = fmt.Appendf(text, "    task-%05d: %s\n", task, canonical.Digest([]byte(strconv.Itoa(task))))
		}
		return text
	}
	m, err := plan.ParseManifest(name, manifest("before"))
	if err != nil {
		return err
	}
	lock, _ := m.Lock()
	old, err := plan.New(m, lock, plan.Options{})
	if err != nil {
		return err
	}
	var lines []byte
	for _, trial := range old.Reusables("docker", "0.26.0") {
		line, _ := canonical.MarshalLine(trial)
		lines = append(lines, line...)
	}
	if err := writeFile(filepath.Join(b.work, name+".jsonl"), lines, 0o644); err != nil {
		return err
	}
	return writeFile(filepath.Join(b.work, name+".yaml"), manifest("after"), 0o644)
}

// benchReusePlan shows that planning a reuse grows no faster than the trials do.
func benchReusePlan(b *bench) error {
	const trialsOfATask = 20
	for name, trials := range map[string]int{"tenth": 3_500, "whole": 35_000} {
		if err := writeReuse(b, name, trials/trialsOfATask); err != nil {
			return err
		}
		if _, err := b.shell(`hf-plan pack $N.yaml --reuse $N.jsonl -o $N --get input_digest > $N.digest; [ "$(hf-plan check $N --get reused_count)" = $REUSED ]`,
			"N="+name, fmt.Sprint("REUSED=", trials-trialsOfATask)); err != nil {
			return err
		}
	}
	b.row("hf-plan --reuse, one task edited\t3,500 trials\t35,000 trials\tCPU\tratio\t\tpeak MiB\t")
	for _, step := range []struct{ name, command string }{
		{"plan", "hf-plan plan $N.yaml --reuse $N.jsonl"},
		{"pack, with 8 Jobs", "hf-plan pack $N.yaml --reuse $N.jsonl --jobs 8 -o out --requests jobs"},
		{"check", `hf-plan check $N --input-digest "$(<$N.digest)"`},
	} {
		t, err := b.race("rm -rf out", []string{"N=tenth; " + step.command, "N=whole; " + step.command})
		if err != nil {
			return err
		}
		ratio := t[1].over(t[0])
		b.row("%s\t%.3f s\t%.3f s\t%.3f s\t%.1f\t%s\t%.0f\t", step.name, t[0].wall.Seconds(), t[1].wall.Seconds(), t[1].cpu.Seconds(), ratio, verdict(ratio, 12), t[1].peakMiB)
	}
	return nil
}
