package planreport

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/checkup"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

func blockedBy(f checkup.Finding) Warning { return warning(f.Code, f.Hint, "%s", f.Message).blocking() }

func (t *Tasks) skipped() []Warning {
	var warnings []Warning
	for _, child := range t.Skipped {
		warnings = append(warnings, warning("task_skipped", "", "Harbor skips %s: %s", fault.Quote(child.Name), child.Reason))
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
	return []Warning{warning("task_unpinned", "add their digests, leave out task_digests, or drop them with exclude_task_names",
		"task_digests lacks these tasks, so they do not run although task_names matches them: %s", some(selection.Unpinned))}
}

// sandbox describes how Harbor starts the tasks. Variables are left to [checker.variableWarnings].
func (c checker) sandbox() harbor.Sandbox {
	e := c.m.Environment(c.onHub)
	s := harbor.Sandbox{Type: e.Type, Custom: e.ImportPath != "", IgnoreBuild: e.IgnoreBuild}
	s.Oracle = slices.ContainsFunc(c.cells, func(cell plan.Cell) bool { return cell.Agent.Name == "oracle" })
	if e.OverrideGPUs != nil && *e.OverrideGPUs == 0 {
		s.Met = append(s.Met, catalog.NeedGPU)
	}
	if e.OverrideCPUs != 0 {
		s.Met = append(s.Met, catalog.NeedFractionalCPUs)
	}
	return s
}

func (p *Plan) taskNames() []string {
	names := make([]string, len(p.RunLock.Tasks))
	for i, task := range p.RunLock.Tasks {
		names[i] = task.Name
	}
	return names
}

// taskWarnings speaks of what does not run, and of the tasks that do.
func (c checker) taskWarnings(t *Tasks) []Warning {
	if t == nil {
		return nil
	}
	selected, sandbox := c.plan.taskNames(), c.sandbox()
	kinds, readers := map[string][]Warning{}, map[harbor.Variable][]string{}
	for _, task := range t.Tasks {
		if _, runs := slices.BinarySearch(selected, task.Name); !runs {
			continue
		}
		for _, finding := range task.Obstacles(sandbox, c.release()) {
			if finding.Code == "no_docker_image" {
				finding.Code = "task_without_image" // as plans have always called it
			}
			kinds[finding.Code] = append(kinds[finding.Code], blockedBy(finding))
		}
		for _, text := range task.Warnings {
			const code = "task_digest_uncertain"
			kinds[code] = append(kinds[code], warning(code, "", "task %s: %s", fault.Quote(task.Name), text))
		}
		for _, v := range task.Variables {
			if sandbox.Oracle || !v.OracleOnly {
				v.OracleOnly = false
				readers[v] = append(readers[v], task.Name)
			}
		}
	}
	warnings := append(t.skipped(), t.unpinned(c.m)...)
	for _, code := range slices.Sorted(maps.Keys(kinds)) {
		warnings = append(warnings, bounded(kinds[code])...)
	}
	return append(warnings, c.variableWarnings(readers)...)
}

// supplies reports whether the manifest gives Harbor's process the variable in every cell.
func (c checker) supplies(name string) bool {
	return !slices.ContainsFunc(c.cells, func(cell plan.Cell) bool {
		plain, secrets := c.m.ProcessEnv(cell, c.plan.Environment)
		_, set := plain[name]
		return !set && !slices.Contains(secrets, name)
	})
}

// variableWarnings speaks of each variable that tasks read, unless the manifest supplies it by name.
func (c checker) variableWarnings(readers map[harbor.Variable][]string) []Warning {
	byFailure := map[bool][]Warning{}
	for v, tasks := range readers {
		spelt := "${" + v.Name + "}"
		if v.HasDefault {
			spelt = "${" + v.Name + ":-…}"
		}
		w := warning("task_reads_variable", "", "%s is read from Harbor's environment by %s", fault.Quote(spelt), some(tasks))
		if w.Hint, w.BlocksLaunch = c.variableAdvice(v); w.Hint != "" {
			byFailure[w.BlocksLaunch] = append(byFailure[w.BlocksLaunch], w)
		}
	}
	for _, warnings := range byFailure {
		slices.SortFunc(warnings, func(a, b Warning) int { return cmp.Compare(a.Message, b.Message) })
	}
	return append(bounded(byFailure[true]), bounded(byFailure[false])...)
}

// variableAdvice says what a task would find under a name, or "" if that is what the manifest asked for.
func (c checker) variableAdvice(v harbor.Variable) (hint string, fails bool) {
	const mayLeak = "that may hand a secret of the Job to the task: run only tasks that you trust with it"
	fromModel := func(cell plan.Cell) bool {
		b := c.bind(cell)
		return slices.Contains(b.KeyVariables, v.Name) || slices.Contains(b.URLVariables, v.Name)
	}
	_, overridden := c.m.Execution.Verifier.Env[v.Name]
	switch {
	case v.Name == manifest.HubToken && c.plan.Environment == manifest.Sandbox:
		return mayLeak, false
	case c.supplies(v.Name) || overridden || v.Name == "HOME" || slices.Contains(layout.HostVariables, v.Name):
		return "", false
	case strings.HasPrefix(v.Name, "AGENT_JUDGE_") && c.m.Benchmark.Judge != nil:
		return mayLeak, false
	case slices.ContainsFunc(c.cells, func(cell plan.Cell) bool { return !fromModel(cell) }):
		if manifest.IsGitCredential(v.Name) {
			return "no Git credential ever leaves this machine: give it a default in task.toml, or leave the task out", !v.HasDefault
		}
		return manifest.SupplyHint(v.Name), !v.HasDefault
	case c.plan.Broker && secretscan.MayHoldSecret(v.Name):
		// A sandbox cannot reach the broker. A deployment's key has another name, so its tasks never had the real one.
		useless := !v.HasDefault && c.plan.Environment != manifest.Host && c.cells[0].Deployment == nil
		return fmt.Sprintf("it would get the broker's stand-in; for the real value list %s under execution.verifier.secrets; with flags, --ve '%[1]s=${%[1]s}'", v.Name), useless
	}
	return mayLeak, false
}

// maskingFindings names the manifest's variables whose values a release would mask inside its own JSON.
func (c checker) maskingFindings(release catalog.Release) (found []checkup.Finding) {
	variables := []map[string]string{c.m.Execution.Verifier.Env}
	for _, agent := range c.m.Matrix.Agents {
		variables = append(variables, agent.Env)
	}
	for _, env := range variables {
		for _, name := range slices.Sorted(maps.Keys(env)) {
			if catalog.MaskingBreaksResults(release, name, env[name]) {
				found = append(found, checkup.Finding{
					Code:    "variable_breaks_results",
					Message: fmt.Sprintf("Harbor %s takes %s for a secret, and masking its value would break every result", release.Series(), name),
					Hint:    "rename the variable, or give it a longer value",
				})
			}
		}
	}
	return found
}

// otherReleases returns what would fail if an unpinned run met another Harbor than the default one.
func (c checker) otherReleases(t *Tasks) map[catalog.Release][]checkup.Finding {
	if c.plan.HarborVersion != "" {
		return nil
	}
	found := map[catalog.Release][]checkup.Finding{}
	if t != nil {
		maps.Copy(found, t.Checkup(c.plan.taskNames(), c.sandbox(), "").Tasks)
	}
	for _, release := range catalog.Supported() {
		if masked := c.maskingFindings(release); masked != nil {
			found[release] = append(found[release], masked...)
		}
	}
	return found
}
