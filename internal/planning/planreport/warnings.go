package planreport

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// maxWarnings bounds the warnings of one kind in a plan.
const maxWarnings = 20

func bounded(warnings []Warning) []Warning {
	if len(warnings) <= maxWarnings {
		return warnings
	}
	more := warnings[0]
	more.Message, more.stands = fmt.Sprintf("and %d more of this kind", len(warnings)-maxWarnings), len(warnings)-maxWarnings
	return append(warnings[:maxWarnings], more)
}

// Condense returns one warning for each code and hint, with the first few messages and a count of the rest.
func Condense(warnings []Warning) (condensed []Warning) {
	const shown = 3
	var counts []int
	for _, w := range warnings {
		i := slices.IndexFunc(condensed, func(other Warning) bool { return other.Code == w.Code && other.Hint == w.Hint })
		if i < 0 {
			condensed, counts = append(condensed, w), append(counts, 1)
		} else if counts[i] += max(w.stands, 1); counts[i] <= shown {
			condensed[i].Message += "; " + w.Message
		}
	}
	for i, count := range counts {
		if count > shown {
			condensed[i].Message += fmt.Sprintf("; and %d more", count-shown)
		}
	}
	return condensed
}

// Purpose is what a run is planned for.
type Purpose int

// The purposes.
const (
	// Trying refuses nothing that can be planned.
	Trying Purpose = iota
	// Planning refuses a task that the host environment would run without its image.
	Planning
	// Launching refuses whatever is known to make trials fail.
	Launching
)

// Refusal returns the warnings that stand against a purpose, as an error. A run that only loads starts no trial, so it has none.
func (p *Plan) Refusal(purpose Purpose) error {
	var faults fault.List
	for _, w := range Condense(p.Warnings) {
		if w.BlocksLaunch && !p.LoadOnly && (purpose == Launching || purpose == Planning && w.Code == "needs_image") {
			faults.Add(w.Fault())
		}
	}
	return faults.Err()
}

// checker finds what is odd about a plan.
type checker struct {
	plan  *Plan
	m     *plan.Manifest
	cells []plan.Cell
	onHub bool
}

func (c checker) bind(cell plan.Cell) plan.Binding { return c.m.Bind(cell, c.plan.Environment) }

func (c checker) release() catalog.Release { return catalog.Release(c.plan.HarborVersion) }

func warningsOf(faults ...*fault.Error) (warnings []Warning) {
	for _, f := range faults {
		warnings = append(warnings, warning(f.Code, f.Hint, "%v", f.Err))
	}
	return warnings
}

func (c checker) manifestWarnings() (warnings []Warning) {
	if request := c.m.Request(); request.Type == source.Directory && path.IsAbs(request.Path) {
		warnings = append(warnings, warning("absolute_path", "a path relative to the manifest says less about this machine",
			"benchmark.source.path is absolute, and the manifest is stored with the run and shown to its Job"))
	}
	warnings = append(warnings, textParameters(c.m)...)
	var limits []string
	for _, unused := range c.plan.UnusedFields {
		if unused.Limit {
			limits = append(limits, unused.Field)
		}
	}
	if len(limits) > 0 {
		warnings = append(warnings, warning("limit_not_enforced", "the plan's unused_fields gives the reasons", "these limits are not enforced: %s", some(limits)))
	}
	if lacks, ok := errors.AsType[*fault.List](c.m.Launchable(c.onHub)); ok {
		for _, f := range lacks.Faults {
			warnings = append(warnings, warning("not_launchable", f.Hint, "%v", f.Err).blocking())
		}
	}
	doubts, err := c.m.CheckNames()
	if misspelt, ok := errors.AsType[*fault.List](err); ok {
		for _, w := range warningsOf(misspelt.Faults...) {
			warnings = append(warnings, w.blocking())
		}
	}
	for _, finding := range c.maskingFindings(c.release()) {
		warnings = append(warnings, blockedBy(finding))
	}
	return slices.Concat(warnings, warningsOf(doubts...), c.harborWarnings(), c.modelWarnings())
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
				warnings = append(warnings, warning("parameter_is_text", "for a number drop the quotes, and write 1e-3 as 0.001",
					"parameter %s of deployment %s is a string that looks like a number", fault.Quote(name), d.ID()))
			}
		}
	}
	return bounded(warnings)
}

// harborWarnings speaks of the pinned release and of the environment.
func (c checker) harborWarnings() (warnings []Warning) {
	release := c.release()
	if text := release.RangeWarning(); text != "" {
		warnings = append(warnings, warning("harbor_unsupported", "", "%s", text))
	}
	const newer = "set execution.harbor_version: " + manifest.DefaultHarbor
	if c.plan.Environment == manifest.Sandbox && !release.Since(26) && c.m.SandboxNamespace() != "" {
		warnings = append(warnings, warning("sandbox_payer", newer, "before Harbor 0.26 the owner of the token pays for sandboxes, and not %s", fault.Quote(c.m.SandboxNamespace())))
	}
	if c.plan.Environment == manifest.Sandbox && !release.Since(23) && slices.ContainsFunc(c.cells, func(cell plan.Cell) bool { return !cell.Agent.InProcess() }) {
		warnings = append(warnings, warning("sandbox_shell", newer, "on Harbor 0.22 hf-sandbox cannot install an agent in an image whose sh lacks pipefail, such as Debian 12"))
	}
	for _, class := range []string{c.m.Environment(c.onHub).ImportPath, c.m.Execution.Verifier.ImportPath} {
		if class != "" && c.plan.ReusedCount > 0 {
			warnings = append(warnings, warning("class_unpinned", "if its code has changed, submit without --reuse",
				"%s is imported from the Job's machine, so the reused trials may have run other code", fault.Quote(class)))
		}
	}
	environment, _ := catalog.LookupEnvironment(c.plan.Environment)
	if len(environment.Variables) > 0 && !slices.ContainsFunc(environment.Variables, c.supplies) {
		first := environment.Variables[0]
		warnings = append(warnings, warning("environment_variable_unset", manifest.SupplyHint(first),
			"the environment %s reads %s, and the run supplies none of them", environment.Name, strings.Join(environment.Variables, ", ")))
	}
	return warnings
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback() || address.IsUnspecified()
}

// modelWarnings speaks once of each thing that is odd about how agents reach models.
func (c checker) modelWarnings() (warnings []Warning) {
	add := func(applies bool, code, hint, format string, args ...any) {
		if w := warning(code, hint, format, args...); applies && len(warnings) < maxWarnings && !slices.Contains(warnings, w) {
			warnings = append(warnings, w)
		}
	}
	for _, cell := range c.cells {
		b, agent := c.bind(cell), cell.Agent
		if b.HarborModel == "" {
			continue
		}
		installed := !b.InProcess && agent.ImportPath == ""
		add(isLoopback(b.Host) && installed && c.plan.Environment != manifest.Host, "model_unreachable",
			"give an address that the sandbox can reach, or use terminus-2 or environment: host",
			"agent %s runs inside the sandbox, where %s is not the Job's machine", agent.ID, b.Host)
		add(b.Secret != "" && strings.HasPrefix(b.BaseURL, "http:") && !isLoopback(b.Host), "key_unencrypted", "use an https address",
			"%s goes to %s unencrypted", b.Secret, b.Host)
		add(cell.Provider() != nil && b.MaxConcurrent < c.m.Execution.ConcurrentTrials && !c.m.LimitsRequests(cell), "concurrency_limited",
			"set limits.max_concurrent_requests, whose default is 1", "concurrent_trials is %d, and the trials of model %s run one at a time", c.m.Execution.ConcurrentTrials, cell.Model.ID)
		add(c.plan.ReusedCount > 0 && installed && agent.Revision == "", "agent_unpinned", "pin it with revision; with flags, --ak version=VERSION",
			"Harbor installs the newest %s, so the reused trials may have run another version", agent.Name)
		if e := b.Endpoint; e != nil && !c.plan.LoadOnly {
			add(true, "endpoint_billing", "pause it afterwards, or let it scale to zero", "endpoint %s keeps billing after the run", fault.Quote(e.Namespace+"/"+e.Name))
		}
	}
	return warnings
}
