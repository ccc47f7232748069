package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/pkg/canonical"
)

func init() {
	topics["plan"] = benchPlan
	topics["tasks"] = benchTasks
}

// fourCells is a manifest of 5 attempts in 4 cells. Its task digests follow it.
const fourCells = `api_version: harbor-hf/v1alpha1
kind: Experiment
metadata: {name: bench}
execution: {attempts: 5}
matrix:
  models: [{id: m, repo: acme/model, revision: main, weights: {format: safetensors}}]
  deployments:
    - &small {id: small, hardware: small, region: here, engine: {name: vllm, image: vllm},
       endpoint: {namespace: acme, name: small, served_model_name: m}}
    - {<<: *small, id: large, hardware: large, endpoint: {namespace: acme, name: large, served_model_name: m}}
  agents:
    - {id: a, name: aider, revision: "1.0", revision_kind: package}
    - {id: b, name: goose, revision: "1.0", revision_kind: package}
benchmark:
  source: {type: git, repository: acme/tasks, revision: 0123456789abcdef0123456789abcdef01234567, path: tasks}
  task_digests:
`

// benchPlan shows that time grows no faster than the trials do, in bounded memory.
func benchPlan(b *bench) error {
	for name, tasks := range map[string]int{"tenth": 1_000, "whole": 10_000} {
		text := []byte(fourCells)
		for task := range tasks {
			text = fmt.Appendf(text, "    task-%05d: %s\n", task, canonical.Digest([]byte(strconv.Itoa(task))))
		}
		if err := writeFile(filepath.Join(b.work, name+".yaml"), text, 0o644); err != nil {
			return err
		}
		if _, err := b.shell(`hf-plan pack $N.yaml -o $N --get input_digest > $N.digest; [ "$(hf-plan $N.yaml --get trial_count)" = $TRIALS ]`,
			"N="+name, fmt.Sprint("TRIALS=", tasks*20)); err != nil {
			return err
		}
	}
	b.row("hf-plan, 5 attempts × 4 cells\t1,000 tasks\t10,000 tasks\tCPU\tratio\t\tpeak MiB\t")
	for _, step := range []struct{ name, command string }{
		{"plan", "hf-plan plan $N.yaml"},
		{"pack", "hf-plan pack $N.yaml -o out"},
		{"check", `hf-plan check $N --input-digest "$(<$N.digest)"`},
		{"job", "hf-plan job $N"},
	} {
		t, err := b.race("rm -rf out", []string{"N=tenth; " + step.command, "N=whole; " + step.command})
		if err != nil {
			return err
		}
		ratio := t[1].over(t[0])
		b.row("%s\t%.3f s\t%.3f s\t%.3f s\t%.1f\t%s\t%.0f\t%s", step.name, t[0].wall.Seconds(), t[1].wall.Seconds(), t[1].cpu.Seconds(),
			ratio, verdict(ratio, 12), t[1].peakMiB, verdict(t[1].peakMiB, 512))
	}
	return nil
}

// benchTasks sets the task digests of the corpus "many" beside bundling it.
func benchTasks(b *bench) error {
	corpus, err := b.corpus("many")
	if err != nil {
		return err
	}
	env := "TASKS=" + filepath.Join(corpus, "tasks")
	if _, err := b.shell(`hf-bundle "$TASKS" -o bundle; hf-plan tasks bundle --get tasks.name > names`, env); err != nil {
		return err
	}
	// A directory that Harbor would skip costs less than a task.
	if names, _ := os.ReadFile(filepath.Join(b.work, "names")); strings.Count(string(names), "\n") != 10_000 {
		return fmt.Errorf("%s does not hold 10,000 valid tasks: remove it, and it is generated again", corpus)
	}
	commands := []string{`hf-bundle "$TASKS"`, `hf-plan tasks "$TASKS"`, "hf-plan tasks bundle"}
	t, err := b.race(":", commands, env)
	if err != nil {
		return err
	}
	b.row("10,000 tasks\ttime\tCPU\tpeak MiB\t× hf-bundle\t")
	for i, name := range []string{"hf-bundle DIR", "hf-plan tasks DIR", "hf-plan tasks BUNDLE"} {
		met := ""
		if i > 0 {
			met = verdict(t[i].over(t[0]), 1)
		}
		b.row("%s\t%.2f s\t%.2f s\t%.0f\t%.2f\t%s", name, t[i].wall.Seconds(), t[i].cpu.Seconds(), t[i].peakMiB, t[i].over(t[0]), met)
	}
	return nil
}
