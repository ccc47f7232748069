package manifest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// MaxCombinations bounds models × deployments × agents, before include and exclude.
const MaxCombinations = 10_000

var profileLists = []string{"models", "deployments", "agents"}

// Choose implements [strictyaml.Union]. A deployment has no tag: its fields tell its kind.
func (d *Deployment) Choose(f *strictyaml.Field) any {
	has := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return f.Key(key).Given() })
	}
	switch {
	case has("engine") || !has("model") && has("hardware", "region", "endpoint"):
		d.Endpoint = new(EndpointDeployment)
		return d.Endpoint
	case has("model", "kind", "routing", "limits"):
		d.Provider = new(ProviderDeployment)
		return d.Provider
	}
	f.Record("missing_field", "needs model (for an inference provider) or engine (for an endpoint)")
	return nil
}

func (m *Manifest) checkMatrix() {
	x, at := &m.Matrix, m.at("matrix")
	for i := range x.Agents {
		x.Agents[i].check(at.Key("agents").Index(i))
	}
	for i, d := range x.Deployments {
		if f := at.Key("deployments").Index(i); d.Provider != nil {
			d.Provider.check(f)
		} else if d.Endpoint != nil {
			d.Endpoint.check(f)
		}
	}
	for _, list := range profileLists {
		checkIDs(at, list)
	}
	for _, list := range []string{"include", "exclude"} {
		for rule := range at.Key(list).Children() {
			names := func(key string) bool { return rule.Key(key).Index(0).Given() }
			if !slices.ContainsFunc(profileLists, names) && rule.Sound() {
				rule.Reject("must name at least one model, deployment or agent")
			}
		}
	}
	if len(x.Models)+len(x.Deployments) > 0 || slices.ContainsFunc(x.Agents, func(a Agent) bool { return a.Name != "" && a.NeedsInference() }) {
		for _, list := range []string{"models", "deployments"} {
			if !at.Key(list).Index(0).Given() {
				at.Key(list).Record("missing_field", "needs at least one entry").
					WithHint("only the agents oracle and nop run with neither models nor deployments")
			}
		}
	}
	if count := max(1, len(x.Models)*len(x.Deployments)) * len(x.Agents); count > MaxCombinations {
		at.Record("too_large", "has %d combinations, and may have %d", count, MaxCombinations)
	}
	if at.Sound() {
		m.checkCells()
	}
}

// checkIDs demands that the ids of a list differ, and that the rules name only those.
func checkIDs(matrix *strictyaml.Field, list string) {
	var ids []string
	for profile := range matrix.Key(list).Children() {
		id := profile.Key("id")
		if earlier := slices.Index(ids, id.Text()); earlier >= 0 {
			id.Reject("is also the id of %s", matrix.Key(list).Index(earlier))
		}
		ids = append(ids, id.Text())
	}
	known := suggester{names: ids}
	for _, rules := range []string{"include", "exclude"} {
		for rule := range matrix.Key(rules).Children() {
			for id := range rule.Key(list).Children() {
				if !slices.Contains(ids, id.Text()) {
					known.suggest(id.Reject("is not the id of any of matrix.%s", list), id.Text())
				}
			}
		}
	}
}

// suggester offers the name that was probably meant. Each search reads every name, so it makes only a few.
type suggester struct {
	names    []string
	searches int
}

func (s *suggester) suggest(problem strictyaml.Finding, word string) {
	const most = 10
	if s.searches++; s.searches > most {
		return
	}
	if meant := strictyaml.Nearest(word, s.names); meant != "" {
		problem.WithHint("did you mean %s?", fault.Quote(meant))
	}
}

func (a *Agent) check(at *strictyaml.Field) {
	if a.Name != "" && a.NeedsInference() {
		presentExactly(at.Key("revision"), true, "the agent is neither oracle nor nop")
		presentExactly(at.Key("revision_kind"), true, "the agent is neither oracle nor nop")
	} else {
		bothOrNeither(at, "revision", "revision_kind")
	}
	if at.Key("revision_kind").Sound() {
		builtIn := a.RevisionKind == "harbor-source"
		presentExactly(at.Key("reported_version"), builtIn, "revision_kind is harbor-source")
		if builtIn && a.ImportPath != "" {
			at.Key("import_path").Reject("is not allowed when revision_kind is harbor-source: that agent is Harbor's own")
		}
	}
	for parameter := range at.Key("parameters").Children() {
		if key := parameter.Name(); key == "" || key != strings.TrimSpace(key) || strings.Contains(key, "=") {
			parameter.Reject("cannot be a parameter's name: it is empty, has white space around it, or holds =")
		}
	}
	rejectSecretKeys(at.Key("parameters"))
}

func (p *ProviderDeployment) check(at *strictyaml.Field) {
	routing := at.Key("routing")
	if p.Routing.Kind = cmp.Or(p.Routing.Kind, "policy"); routing.Key("kind").Sound() {
		presentExactly(routing.Key("provider"), p.Routing.Kind == "provider", "kind is provider")
		if p.Routing.Kind == "policy" {
			p.Routing.Policy = cmp.Or(p.Routing.Policy, "fastest")
		} else {
			presentExactly(routing.Key("policy"), false, "kind is policy")
		}
	}
	limits := at.Key("limits")
	bothOrNeither(limits, "max_spend_usd", "estimated_wave_cost_usd")
	if limits.Sound() && p.Limits.MaxSpendUSD.Value().LessThan(p.Limits.EstimatedWaveCostUSD.Value()) {
		limits.Key("max_spend_usd").Reject("must be at least estimated_wave_cost_usd")
	}
	for parameter := range at.Key("parameters").Children() {
		if slices.Contains([]string{"input", "messages", "model", "stream", "stream_options", "tools"}, parameter.Name()) {
			parameter.Reject("is set by each request, and cannot be a parameter")
		}
	}
	rejectSecretKeys(at.Key("parameters"))
}

func (e *EndpointDeployment) check(at *strictyaml.Field) {
	environment := at.At("engine.environment")
	rejectSecretKeys(environment)
	for _, name := range e.Engine.SecretNames {
		if environment.Key(name).Given() {
			environment.Key(name).Record("secret_in_manifest", "is also in secret_names, and a secret has no value in a manifest")
		}
	}
	rejectSecretKeys(at.Key("parameters"))
}

// checkCells holds the rules about the combinations that are kept.
func (m *Manifest) checkCells() {
	cells, controller := m.Matrix.Cells(), m.at("execution.controller")
	if len(cells) == 0 {
		m.at("matrix").Reject("has no cell left after include and exclude")
		return
	}
	provider := cells[0].Provider() != nil
	if slices.ContainsFunc(cells, func(c Cell) bool { return provider != (c.Provider() != nil) }) {
		m.at("matrix.deployments").Reject("mixes inference providers and endpoints").WithHint("make a run of each kind")
		return
	}
	if cells[0].Deployment == nil {
		return
	}
	presentExactly(controller, provider, "the deployments are inference providers")
	byDigest := map[string]Cell{}
	for i, cell := range cells {
		if i > 0 && cell.Model == cells[i-1].Model && cell.Deployment == cells[i-1].Deployment {
			continue
		}
		at := m.deploymentAt(cell.Deployment)
		if provider && cell.Provider().Model != cell.Model.Repo {
			at.Key("model").Reject("must equal the repo of model %s, which it shares a cell with", cell.Model.ID).
				WithHint("pair each model with its deployment in matrix.include")
		}
		digest := cell.DeploymentDigest()
		if twin, ok := byDigest[digest]; ok {
			at.Key("id").Reject("with model %s is the same setup as deployment %s with model %s", cell.Model.ID, twin.Deployment.ID(), twin.Model.ID).
				WithHint("remove one; execution.attempts repeats a setup")
		}
		byDigest[digest] = cell
	}
}

func (m *Manifest) deploymentAt(d *Deployment) *strictyaml.Field {
	return m.at("matrix.deployments").Index(slices.Index(m.Matrix.Deployments, *d))
}
