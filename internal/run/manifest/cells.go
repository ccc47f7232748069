package manifest

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
)

// Cell is one combination of the matrix. Model is nil in a run without one, and Deployment also for a model with a name.
type Cell struct {
	Model      *Model
	Deployment *Deployment
	Agent      *Agent
	// AgentCode is the content digest of the agent's folder, if it has one. Planning fills it in.
	AgentCode string
}

// IDs returns the ids of the cell's profiles, and "" for those it lacks.
func (c Cell) IDs() (model, deployment, agent string) {
	if c.Model != nil {
		model = c.Model.ID
	}
	if c.Deployment != nil {
		deployment = c.Deployment.ID()
	}
	return model, deployment, c.Agent.ID
}

// Provider returns the cell's provider deployment, or nil.
func (c Cell) Provider() *ProviderDeployment {
	if c.Deployment == nil {
		return nil
	}
	return c.Deployment.Provider
}

// Endpoint returns the cell's endpoint deployment, or nil.
func (c Cell) Endpoint() *EndpointDeployment {
	if c.Deployment == nil {
		return nil
	}
	return c.Deployment.Endpoint
}

// Cells returns the combinations that the rules keep, by model, deployment and agent id.
func (m *Matrix) Cells() []Cell {
	models := sortedByID(m.Models, func(p *Model) string { return p.ID })
	deployments := sortedByID(m.Deployments, (*Deployment).ID)
	agents := sortedByID(m.Agents, func(p *Agent) string { return p.ID })
	if len(models) == 0 {
		models = []*Model{nil}
	}
	if len(deployments) == 0 {
		deployments = []*Deployment{nil}
	}
	var cells []Cell
	for _, model := range models {
		for _, deployment := range deployments {
			for _, agent := range agents {
				cell := Cell{Model: model, Deployment: deployment, Agent: agent}
				if (len(m.Include) == 0 || cell.matchesAny(m.Include)) && !cell.matchesAny(m.Exclude) {
					cells = append(cells, cell)
				}
			}
		}
	}
	return cells
}

func (c Cell) matchesAny(rules []CellRule) bool {
	model, deployment, agent := c.IDs()
	admits := func(ids []string, id string) bool { return len(ids) == 0 || slices.Contains(ids, id) }
	return slices.ContainsFunc(rules, func(r CellRule) bool {
		return admits(r.Models, model) && admits(r.Deployments, deployment) && admits(r.Agents, agent)
	})
}

func sortedByID[P any](profiles []P, id func(*P) string) []*P {
	sorted := make([]*P, len(profiles))
	for i := range profiles {
		sorted[i] = &profiles[i]
	}
	slices.SortFunc(sorted, func(a, b *P) int { return strings.Compare(id(a), id(b)) })
	return sorted
}

// Environment returns Harbor's environment. onHub says whether the target is Hugging Face Jobs.
func (m *Manifest) Environment(onHub bool) Environment {
	environment := *cmp.Or(m.Execution.Environment, &Environment{Kwargs: strictyaml.Object{}})
	if onHub {
		environment.Type = cmp.Or(environment.Type, Sandbox)
	}
	environment.Type = cmp.Or(environment.Type, Docker)
	if environment.Type == Sandbox && m.Remote != nil {
		given := environment.Kwargs
		environment.Kwargs = strictyaml.Object{"flavor": m.Remote.Harbor.SandboxFlavor, "job_timeout": m.Remote.Harbor.SandboxIdleTimeoutSeconds}
		maps.Copy(environment.Kwargs, given)
	}
	return environment
}

// SandboxNamespace returns who should pay for the sandboxes of hf-sandbox, or "". Harbor takes it from 0.26.
func (m *Manifest) SandboxNamespace() string {
	if m.Remote == nil {
		return ""
	}
	return m.Remote.Job.Namespace
}

// Concurrency returns how many of the cell's trials run at once.
func (m *Manifest) Concurrency(c Cell) int {
	return min(m.Execution.ConcurrentTrials, cmp.Or(c.limits().MaxConcurrentRequests, math.MaxInt))
}

// DeploymentDigest identifies what is served and how, whatever it is called. A cell without a model has none.
func (c Cell) DeploymentDigest() string {
	if c.Model == nil {
		return ""
	}
	model := *c.Model
	model.ID = ""
	return Digest(struct {
		Model      Model       `json:"model"`
		Deployment *Deployment `json:"deployment,omitempty"`
	}{model, c.unnamedDeployment()})
}

// unnamedDeployment returns a copy of the deployment without its id and its endpoint's address, or nil.
func (c Cell) unnamedDeployment() *Deployment {
	switch {
	case c.Provider() != nil:
		provider := *c.Provider()
		provider.ID = ""
		return &Deployment{Provider: &provider}
	case c.Endpoint() != nil:
		endpoint := *c.Endpoint()
		endpoint.ID, endpoint.Endpoint = "", nil
		return &Deployment{Endpoint: &endpoint}
	}
	return nil
}

// Digest identifies the cell's profiles together with a source. The agent's folder counts by its content, not its path.
func (c Cell) Digest(sourceLockDigest string) string {
	agent := *c.Agent
	agent.Source = nil
	return Digest(struct {
		Model            *Model      `json:"model,omitempty"`
		Deployment       *Deployment `json:"deployment,omitempty"`
		Agent            Agent       `json:"agent"`
		AgentCode        string      `json:"agent_code,omitempty"`
		SourceLockDigest string      `json:"source_lock_digest"`
	}{c.Model, c.Deployment, agent, c.AgentCode, sourceLockDigest})
}
