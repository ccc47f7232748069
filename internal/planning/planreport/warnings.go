package planreport

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// maxWarnings bounds the warnings of one kind.
const maxWarnings = 20

func bounded(warnings []Warning) []Warning {
	if len(warnings) <= maxWarnings {
		return warnings
	}
	more := Warning{warnings[0].Code, fmt.Sprintf("and %d more of this kind", len(warnings)-maxWarnings), ""}
	return append(warnings[:maxWarnings], more)
}

func (p *Plan) manifestWarnings(m *plan.Manifest, onHub bool) []Warning {
	warnings := []Warning{}
	if request := m.Request(); request.Type == source.Directory && path.IsAbs(request.Path) {
		warnings = append(warnings, Warning{
			"absolute_path", "benchmark.source.path is absolute, and the manifest is stored with the run and shown to its Job",
			"a path relative to the manifest says less about this machine",
		})
	}
	warnings = append(warnings, textParameters(m)...)
	var limits []string
	for _, unused := range p.UnusedFields {
		if unused.Limit {
			limits = append(limits, unused.Field)
		}
	}
	if len(limits) > 0 {
		warnings = append(warnings, Warning{"limit_not_enforced", "these limits are not enforced: " + some(limits), "the plan's unused_fields gives the reasons"})
	}
	if lacks, ok := errors.AsType[*fault.List](m.Launchable(onHub)); ok {
		for _, f := range lacks.Faults {
			warnings = append(warnings, Warning{"not_launchable", f.Err.Error(), f.Hint})
		}
	}
	return warnings
}

var numeral = regexp.MustCompile(`^[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$`)

// textParameters finds "4096" and 1e-3, which a provider would be sent as strings.
func textParameters(m *plan.Manifest) []Warning {
	var warnings []Warning
	for _, d := range m.Matrix.Deployments {
		if d.Provider == nil {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(d.Provider.Parameters)) {
			if text, ok := d.Provider.Parameters[name].(string); ok && numeral.MatchString(text) {
				warnings = append(warnings, Warning{
					"parameter_is_text", fmt.Sprintf("parameter %s of deployment %s is a string that looks like a number", fault.Quote(name), d.ID()),
					"for a number drop the quotes, and write 1e-3 as 0.001",
				})
			}
		}
	}
	return bounded(warnings)
}

func (t *Tasks) skipped() []Warning {
	var warnings []Warning
	for _, child := range t.Skipped {
		warnings = append(warnings, Warning{Code: "task_skipped", Message: "Harbor skips " + fault.Quote(child.Name) + ": " + child.Reason})
	}
	return bounded(warnings)
}

// unpinned speaks of the tasks that a reader of task_names would expect to run, and that do not.
func (t *Tasks) unpinned(m *plan.Manifest) []Warning {
	if len(m.Benchmark.TaskDigests) == 0 {
		return nil
	}
	found := make(map[string]string, len(t.Tasks))
	for _, task := range t.Tasks {
		found[task.Name] = task.Digest
	}
	selection, _ := m.Select(found) // planning has passed
	if len(selection.Unpinned) == 0 {
		return nil
	}
	return []Warning{{
		"task_unpinned", "task_digests lacks these tasks, so they do not run although task_names matches them: " + some(selection.Unpinned),
		"add their digests, leave out task_digests, or drop them with exclude_task_names",
	}}
}

// warnings speaks of what does not run, and of the tasks that p runs.
func (t *Tasks) warnings(p *Plan, m *plan.Manifest) []Warning {
	if t == nil {
		return nil
	}
	selected := make(map[string]bool, len(p.RunLock.Tasks))
	for _, task := range p.RunLock.Tasks {
		selected[task.Name] = true
	}
	var imageless []string
	var drift []Warning
	readers := map[harbor.Variable][]string{}
	for _, task := range t.Tasks {
		if !selected[task.Name] {
			continue
		}
		if task.DockerImage == "" {
			imageless = append(imageless, task.Name)
		}
		for _, variable := range task.Variables {
			readers[variable] = append(readers[variable], task.Name)
		}
		for _, text := range task.Warnings {
			drift = append(drift, Warning{Code: "task_digest_uncertain", Message: "task " + fault.Quote(task.Name) + ": " + text})
		}
	}
	warnings := append(t.skipped(), t.unpinned(m)...)
	if p.Environment == manifest.Sandbox && len(imageless) > 0 {
		warnings = append(warnings, Warning{
			"task_without_image", "hf-sandbox builds no Dockerfile, so a task with no docker_image fails: " + some(imageless),
			"set docker_image under [environment] in task.toml, or drop the task with exclude_task_names",
		})
	}
	return slices.Concat(warnings, p.variableWarnings(readers), bounded(drift))
}

func (p *Plan) variableWarnings(readers map[harbor.Variable][]string) []Warning {
	spell := func(v harbor.Variable) string {
		if v.HasDefault {
			return "${" + v.Name + ":-…}"
		}
		return "${" + v.Name + "}"
	}
	bySpelling := map[string]harbor.Variable{}
	for variable := range readers {
		bySpelling[spell(variable)] = variable
	}
	secrets := append([]string{"OPENAI_API_KEY", "AGENT_JUDGE_API_KEY"}, p.SecretNames...)
	var warnings []Warning
	for _, spelt := range slices.Sorted(maps.Keys(bySpelling)) {
		variable := bySpelling[spelt]
		w := Warning{Code: "task_reads_variable", Message: spelt + " is read from Harbor's environment by " + some(readers[variable])}
		switch {
		case slices.Contains(secrets, variable.Name):
			w.Hint = "that may hand a secret of the Job to the task: run only tasks that you trust with it"
		case !variable.HasDefault:
			w.Hint = "Harbor's environment is an allowlist, and Harbor fails on a variable that is not set; ${NAME:-default} gives it a default"
		}
		warnings = append(warnings, w)
	}
	return bounded(warnings)
}
