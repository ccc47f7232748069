package manifest

import (
	"slices"
	"strings"
)

// Cell is one combination of the matrix. Model and Deployment are nil in a run without inference.
type Cell struct {
	Model      *Model
	Deployment *Deployment
	Agent      *Agent
}

// IDs returns the ids of the cell's profiles, and "" for those it lacks.
func (c Cell) IDs() (model, deployment, agent string) {
	if c.Model != nil {
		model, deployment = c.Model.ID, c.Deployment.ID()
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

// inProcessAgents ask the model from Harbor's own process. All others are installed in the task's environment.
var inProcessAgents = []string{"terminus", "terminus-1", "terminus-2"}

// Brokered reports whether the agent gets a capability for the loopback broker in place of the model key.
// It does when it can reach loopback: from a host environment, or from inside Harbor.
func (c Cell) Brokered(environment string) bool {
	if c.Deployment == nil || !c.Agent.NeedsInference() {
		return false
	}
	return environment == Host || c.Agent.ImportPath == "" && slices.Contains(inProcessAgents, c.Agent.Name)
}

// Cells returns the combinations that the rules keep, by model, deployment and agent id.
func (m *Matrix) Cells() []Cell {
	models := sortedByID(m.Models, func(p *Model) string { return p.ID })
	deployments := sortedByID(m.Deployments, (*Deployment).ID)
	agents := sortedByID(m.Agents, func(p *Agent) string { return p.ID })
	if len(deployments) == 0 {
		models, deployments = []*Model{nil}, []*Deployment{nil}
	}
	var cells []Cell
	for _, model := range models {
		for _, deployment := range deployments {
			for _, agent := range agents {
				cell := Cell{model, deployment, agent}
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
	switch {
	case m.Execution.Environment != nil:
		return *m.Execution.Environment
	case onHub:
		return Environment{Type: Sandbox}
	default:
		return Environment{Type: Docker}
	}
}

// Concurrency returns how many of the cell's trials run at once.
func (m *Manifest) Concurrency(c Cell) int {
	if provider := c.Provider(); provider != nil {
		return min(m.Execution.ConcurrentTrials, provider.Limits.MaxConcurrentRequests)
	}
	return m.Execution.ConcurrentTrials
}

// DeploymentDigest identifies what is served and how, whatever it is called. A cell without inference has none.
func (c Cell) DeploymentDigest() string {
	if c.Deployment == nil {
		return ""
	}
	model, deployment := *c.Model, Deployment{}
	model.ID = ""
	if p := c.Provider(); p != nil {
		deployment.Provider = new(*p)
		deployment.Provider.ID = ""
	} else {
		deployment.Endpoint = new(*c.Endpoint())
		deployment.Endpoint.ID, deployment.Endpoint.Endpoint = "", nil
	}
	return Digest(struct {
		Model      Model      `json:"model"`
		Deployment Deployment `json:"deployment"`
	}{model, deployment})
}

// Digest identifies the cell's profiles together with a source.
func (c Cell) Digest(sourceLockDigest string) string {
	return Digest(struct {
		Model            *Model      `json:"model,omitempty"`
		Deployment       *Deployment `json:"deployment,omitempty"`
		Agent            *Agent      `json:"agent"`
		SourceLockDigest string      `json:"source_lock_digest"`
	}{c.Model, c.Deployment, c.Agent, sourceLockDigest})
}
