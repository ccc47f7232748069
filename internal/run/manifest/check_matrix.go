package manifest

import (
	"cmp"
	"maps"
	"path"
	"regexp"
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
	ids := map[string][]string{}
	for i := range x.Agents {
		x.Agents[i].check(at.Key("agents").Index(i))
		ids["agents"] = append(ids["agents"], x.Agents[i].ID)
	}
	for i := range x.Models {
		x.Models[i].check(at.Key("models").Index(i), len(x.Deployments) > 0)
		ids["models"] = append(ids["models"], x.Models[i].ID)
	}
	for i, d := range x.Deployments {
		f := at.Key("deployments").Index(i)
		if d.Provider != nil {
			d.Provider.check(f)
		} else if d.Endpoint != nil {
			d.Endpoint.check(f)
		}
		ids["deployments"] = append(ids["deployments"], f.Key("id").Text())
	}
	for _, list := range profileLists {
		checkIDs(at, list, ids[list])
	}
	for _, list := range []string{"include", "exclude"} {
		for rule := range at.Key(list).Children() {
			names := func(key string) bool { return rule.Key(key).Index(0).Given() }
			if !slices.ContainsFunc(profileLists, names) && rule.Sound() {
				rule.Reject("must name at least one model, deployment or agent")
			}
		}
	}
	m.checkLists()
	if at.Sound() {
		m.checkCells()
	}
}

// checkLists demands the models that the agents need, and the deployments that the models need.
func (m *Manifest) checkLists() {
	x, at := &m.Matrix, m.at("matrix")
	asking := slices.IndexFunc(x.Agents, func(a Agent) bool { return a.Name != "" && a.NeedsInference() && a.ImportPath == "" })
	if !at.Key("models").Index(0).Given() && (len(x.Deployments) > 0 || asking >= 0) {
		problem := at.Key("models").Record("missing_field", "needs at least one entry").
			WithHint("add `models: [PROVIDER/NAME]`; with flags, -m PROVIDER/NAME. Only oracle, nop and an agent with import_path need none")
		if asking >= 0 {
			if meant := strictyaml.Nearest(x.Agents[asking].Name, []string{"oracle", "nop"}); meant != "" {
				problem.WithHint("did you mean the agent %s, which needs none?", meant)
			}
		}
	}
	if !at.Key("deployments").Index(0).Given() && slices.ContainsFunc(x.Models, func(p Model) bool { return p.Name == "" && p.Repo != "" }) {
		at.Key("deployments").Record("missing_field", "needs at least one entry").WithHint("a model with a repo is served by a deployment; one with a name needs none")
	}
	if count := max(1, len(x.Models)) * max(1, len(x.Deployments)) * len(x.Agents); count > MaxCombinations {
		at.Record("too_large", "has %d combinations, and may have %d", count, MaxCombinations)
	}
}

// checkIDs demands that the ids of a list differ, and that the rules name only those.
func checkIDs(matrix *strictyaml.Field, list string, ids []string) {
	for i, id := range ids {
		if earlier := slices.Index(ids, id); earlier < i && id != "" {
			matrix.Key(list).Index(i).Key("id").Reject("is also the id of %s", matrix.Key(list).Index(earlier)).WithHint("give each an id of its own")
		}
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

var notInID = regexp.MustCompile(`[^a-z0-9]+`)

// IDFor returns a valid id that resembles name.
func IDFor(name string) string {
	const longest = 63
	id := strings.Trim(notInID.ReplaceAllString(strings.ToLower(name), "-"), "-")
	return cmp.Or(id[:min(len(id), longest)], "x")
}

func (p *Model) check(at *strictyaml.Field, deployed bool) {
	named := p.Name != ""
	if !named && !at.Key("repo").Given() && !deployed {
		at.Key("name").Record("missing_field", "is required: Harbor's provider/name")
		return
	}
	for _, key := range []string{"repo", "revision", "weights"} {
		presentExactly(at.Key(key), !named, "the model has no name")
	}
	if name := cmp.Or(p.Name, p.Repo); p.ID == "" && name != "" {
		p.ID = IDFor(path.Base(name))
	}
	switch {
	case !named:
		for _, key := range []string{"base_url", "api_key_name", "api_format", "limits"} {
			presentExactly(at.Key(key), false, "the model has a name")
		}
	case deployed:
		at.Reject("has a name, so no deployment serves it").WithHint("remove matrix.deployments, or make a run of each kind")
	default:
		p.checkAccess(at)
	}
}

// checkAccess demands that it is known where the model's requests go, and with which key.
func (p *Model) checkAccess(at *strictyaml.Field) {
	p.BaseURL = strings.TrimRight(p.BaseURL, "/")
	if at.Key("base_url").Given() && HostOf(p.BaseURL) == "" {
		at.Key("base_url").Reject("must be an http or https address with no user, query or fragment").WithHint("for example http://localhost:8000/v1")
	}
	rejectGitCredential(at.Key("api_key_name"), p.APIKeyName)
	prefix, rest, _ := strings.Cut(p.Name, "/")
	provider, known := providers[prefix]
	if p.BaseURL != "" && (len(provider.urls) == 0 || rest == "") {
		at.Reject("has a base_url, and no provider that hfpipe can point there").
			WithHint("for a server with OpenAI's API write openai/%s", strings.TrimPrefix(p.Name, "huggingface/"))
	} else if (!known || rest == "") && p.APIKeyName == "" {
		problem := at.Reject("does not start with a well-known provider, so its key is not known").
			WithHint("write provider/name, as in openai/gpt-5; for another provider add api_key_name (--api-key-name)")
		(&suggester{names: slices.Sorted(maps.Keys(providers))}).suggest(problem, prefix)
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
	if !provider {
		presentExactly(controller, false, "the deployments are inference providers")
	}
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
