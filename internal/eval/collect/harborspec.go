package collect

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/harbor/trialconfig"
)

// The keys that have places of their own in a context.
const (
	agentName        = "agent.name"
	agentClass       = "agent.import_path"
	agentKwargs      = "agent.kwargs"
	modelName        = "agent.model_name"
	environmentType  = "environment.type"
	environmentClass = "environment.import_path"
	judgeVariable    = "AGENT_JUDGE_MODEL"
)

// label masks by patterns and by the secrets that the user named, so that no identity depends on the rest of the shell.
func (p *harborPlan) label(s string) string { return evidence.Label(p.named, s) }

// agentKey tells the agents of one job apart.
func agentKey(record *trialconfig.Record) string {
	a := record.Agent
	key := a.String(agentName) + "\x00" + a.String(agentClass) + "\x00" + a.String(modelName)
	if a[agentKwargs] != "" {
		key += identity.Hash("kwargs/v1", a.Decode(agentKwargs))
	}
	for _, name := range slices.Sorted(maps.Keys(a)) {
		if name != agentName && name != agentClass && name != modelName && name != agentKwargs {
			key += name + a[name]
		}
	}
	return key
}

// setups counts how the trials of one agent were set up.
type setups struct {
	trials   int
	values   map[string]map[string]int // by key and then by value
	versions map[string]bool
}

func newSetups() *setups {
	return &setups{values: map[string]map[string]int{}, versions: map[string]bool{}}
}

func (s *setups) add(record *trialconfig.Record, agentVersion string) {
	s.trials++
	s.versions[agentVersion] = true
	for name, value := range record.Values {
		if s.values[name] == nil {
			s.values[name] = map[string]int{}
		}
		s.values[name][value]++
	}
}

// joint returns each key's value. Where the trials differ it is the count of each value, which no uniform job has.
func (s *setups) joint() trialconfig.Values {
	joint := trialconfig.Values{}
	for name, counts := range s.values {
		for value, count := range counts {
			joint[name] = value
			if count < s.trials {
				mixed, _ := json.Marshal(counts) // strings and numbers always encode
				joint[name] = string(mixed)
				break
			}
		}
	}
	return joint
}

// oneOf names the values of a key that should have one. A mixed job gets a name that no other has.
func (s *setups) oneOf(name string) string {
	names := map[string]bool{}
	for value := range s.values[name] {
		names[trialconfig.Values{name: value}.String(name)] = true
	}
	return oneOf(names)
}

func oneOf(set map[string]bool) string {
	return strings.Join(slices.DeleteFunc(slices.Sorted(maps.Keys(set)), func(s string) bool { return s == "" }), "+")
}

// spec describes the trials of one of the job's agents. Until some have been seen, its first planned one stands for them.
func (p *harborPlan) spec(agent *agentPlan, seen *setups) identity.Spec {
	if seen == nil || seen.trials == 0 {
		seen = newSetups()
		seen.add(agent.record, "")
	}
	s := p.dataset(agent)
	s.Runtime = identity.Runtime{HarborVersion: p.label(p.version), IntegrationVersion: identity.NoIntegration}
	// A class of one's own overrides the type beside it, and nothing is known of its isolation.
	if s.Environment.Type, s.Environment.ImportPath = p.label(seen.oneOf(environmentType)), p.label(seen.oneOf(environmentClass)); s.Environment.ImportPath != "" {
		s.Environment.Type = identity.Host
	}
	values := seen.joint()
	for _, placed := range []string{agentName, agentClass, agentKwargs, modelName, environmentType, environmentClass} {
		delete(values, placed)
	}
	s.Settings = identity.Settings{}
	if p.config != nil {
		p.takeConfig(&s, values)
	}
	byRole := map[trialconfig.Role]map[string]any{trialconfig.Candidate: {}, trialconfig.Model: {}}
	for name := range values {
		if role, _ := trialconfig.RoleOf(name); role == trialconfig.Terms {
			s.Settings.Set(p.label(name), values.Decode(name))
		} else {
			byRole[role][name] = values.Decode(name)
		}
	}
	s.Agent, s.Model = p.describeAgent(agent.record.Agent)
	s.Agent.Version, s.Agent.Extras = p.label(oneOf(seen.versions)), byRole[trialconfig.Candidate]
	if deployment := byRole[trialconfig.Model]; len(deployment) > 0 {
		s.Model.Profile = deployment
	}
	return s
}

func (p *harborPlan) dataset(agent *agentPlan) identity.Spec {
	s, datasets := identity.Spec{Attempts: 1}, map[string]bool{}
	for task, trials := range agent.trials {
		s.Tasks = append(s.Tasks, identity.Task{Name: p.label(p.nameOf(task)), Digest: p.label(p.digests[task])})
		s.Attempts, datasets[task.dataset] = max(s.Attempts, trials), true
	}
	if p.config != nil {
		s.Attempts = min(cmp.Or(max(p.config.Attempts, 0), s.Attempts), identity.MaxTrials+1)
	}
	perTask := s.Attempts * max(1, len(p.agents))
	s.DatasetID, s.TaskCount = p.label(oneOf(datasets)), max(1, (p.planned+perTask-1)/perTask)
	return s
}

func (p *harborPlan) describeAgent(a trialconfig.Values) (agent identity.Agent, model identity.Model) {
	agent = identity.Agent{Name: p.label(cmp.Or(a.String(agentName), a.String(agentClass))), Profile: a.String(agentClass)}
	if a[agentKwargs] != "" {
		agent.Profile = []any{a.String(agentClass), a.Decode(agentKwargs)}
	}
	model.Model = p.label(a.String(modelName))
	if provider, name, has := strings.Cut(a.String(modelName), "/"); has && name != "" {
		model.Provider, model.Model = p.label(provider), p.label(name)
	}
	return agent, model
}

// takeConfig puts the timeout multipliers and the judge where a context has them, and drops them from values.
// A trial that says otherwise than its job keeps its own among the settings.
func (p *harborPlan) takeConfig(s *identity.Spec, values trialconfig.Values) {
	c := p.config
	s.Limits = []any{cmp.Or(c.Multiplier, 1), c.AgentMultiplier, c.SetupMultiplier, c.VerifierMultiplier}
	for name, ofJob := range map[string]float64{
		"timeout_multiplier": c.Multiplier, "agent_timeout_multiplier": c.AgentMultiplier,
		"agent_setup_timeout_multiplier": c.SetupMultiplier, "verifier_timeout_multiplier": c.VerifierMultiplier,
	} {
		if values.Decode(name) == ofJob {
			delete(values, name)
		}
	}
	judge := c.Verifier.Env[judgeVariable]
	s.Judge.Model = p.label(judge)
	if variables, _ := values.Decode("verifier.env").(map[string]any); len(variables) == 1 && variables[judgeVariable] == judge {
		delete(values, "verifier.env")
	}
	for _, retry := range []harbor.RetryPolicy{c.Retry, c.Orchestrator.Retry} {
		if retry.Max > 0 {
			s.Settings.Set("retry.max_retries", retry.Max)
			s.Settings.Set("retry.exceptions", [][]string{slices.Sorted(slices.Values(retry.Include)), slices.Sorted(slices.Values(retry.Exclude))})
		}
	}
}
