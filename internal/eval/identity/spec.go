package identity

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/strictjson"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const none = "none"

// Spec is what a run knows of one matrix cell. Values of type any enter a digest and are not recorded.
type Spec struct {
	DatasetID  string
	SourceLock *source.Lock // nil for a job that hfpipe did not pin, which makes the context diagnostic
	Tasks      []Task
	TaskCount  int // if more were planned than Tasks names
	Attempts   int

	Agent Agent
	Model Model
	Judge Judge

	Limits      any      // Harbor's timeouts, which are part of the integration
	Settings    Settings // whatever else of the harness can change a reward
	Environment Place
	Runtime     Runtime
}

// Agent is an agent profile.
type Agent struct {
	ID, Name, Version string
	Profile           any // all of it but the id
}

// Model is a model and its deployment.
type Model struct {
	Provider, Model, Transport, Protocol, ReasoningEffort string
	Profile                                               any
}

// Context returns the sealed Candidate context of s, under the default contract.
func (s Spec) Context() *Context {
	candidate := Candidate{ID: cmp.Or(s.Agent.ID, known(s.Agent.Name)), Version: known(s.Agent.Version),
		Digest: Hash("agent/v1", []any{s.Agent.Name, s.Agent.Version, s.Agent.Profile})}
	runtime := Runtime{known(s.Runtime.HarborVersion), known(s.Runtime.IntegrationVersion)}
	c := &Context{
		SchemaVersion: candidateVersion, Mode: Diagnostic,
		Candidate: &candidate, Model: s.Model.binding(), Dataset: s.dataset(),
		Environment: s.Environment.environment(), Runtime: runtime, Settings: s.Settings,
		Stack: Stack{
			ID: "hfpipe-harbor", Version: "1",
			Judge: Judge{cmp.Or(s.Judge.Provider, none), cmp.Or(s.Judge.Model, none), cmp.Or(s.Judge.Version, none), s.Judge.Parameters},
			Components: map[string]Component{
				RoleGenerator:   {ID: known(s.Agent.Name), Version: candidate.Version, Digest: candidate.Digest},
				RoleIntegration: component(RoleIntegration, "harbor", runtime.HarborVersion, runtime, s.Limits),
				RoleRenderer:    component(RoleRenderer, "harbor-artifacts", "1"),
				RoleEvaluator:   component(RoleEvaluator, "harbor-verifier", "1"), // the tests themselves are in the task digests
				RoleContract:    DefaultContract().Component(),
				RoleReporter:    component(RoleReporter, "hf-evidence", "1"),
				RoleOptimizer:   component(RoleOptimizer, none, none),
				RoleGate:        component(RoleGate, "hf-gate", "1"),
			},
		},
	}
	if s.SourceLock != nil {
		c.Mode = PromotionEligible
	}
	c.Seal()
	return c
}

func component(role, id, version string, settings ...any) Component {
	return Component{id, version, Hash("component/v1", append([]any{role, id, version}, settings...)), slices.Contains(rewardAffecting, role)}
}

func (m Model) binding() *ModelBinding {
	if m.Model == "" {
		return &ModelBinding{Provider: none, Model: none, Transport: none, Protocol: none}
	}
	b := &ModelBinding{known(m.Provider), m.Model, known(m.Transport), known(m.Protocol), m.ReasoningEffort, ""}
	if m.Profile != nil {
		b.DeploymentDigest = Hash("deployment/v1", m.Profile)
	}
	return b
}

func (s Spec) dataset() Dataset {
	d := Dataset{
		ID: known(s.DatasetID), Version: "unpinned", TaskCount: max(s.TaskCount, len(s.Tasks)), Attempts: s.Attempts, SourceLock: s.SourceLock,
		Tasks: slices.SortedFunc(slices.Values(s.Tasks), func(a, b Task) int { return strings.Compare(a.Name, b.Name) }),
	}
	if s.SourceLock != nil {
		pinned := s.SourceLock.Source
		_, packageDigest, _ := strings.Cut(pinned.Reference, "@")
		d.Version = cmp.Or(pinned.ContentDigest, pinned.Revision, packageDigest)
	}
	return d
}

// Use puts a component in its role and seals c again.
func (c *Context) Use(role string, component Component) {
	c.Stack.Components = maps.Clone(c.Stack.Components)
	component.RewardAffecting = slices.Contains(rewardAffecting, role)
	c.Stack.Components[role] = component
	c.Seal()
}

// Observe turns c into the Historical context of a batch.
func (c *Context) Observe(batch Target, from GenerationSource) {
	batch.Kind = recordBatch
	c.SchemaVersion, c.Mode, c.Candidate, c.Model = historicalVersion, Diagnostic, nil, nil
	c.Protocol, c.JobKind, c.ExecutionMode = new(historicalProtocol), new(historicalJobKind), new(observeExisting)
	c.PromotionEligible, c.Target, c.GenerationSource = new(false), &batch, &from
	c.Seal()
}

// OwnStack is what a user knows of a stack beyond the job's files.
type OwnStack struct {
	ID         string                  `json:"stack_id"`
	Version    string                  `json:"version"`
	Components map[string]OwnComponent `json:"components,omitempty"`
	Judge      *Judge                  `json:"judge,omitempty"`
}

// OwnComponent is a [Component] less what follows from its role.
type OwnComponent struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	Digest  string `json:"digest"`
}

// Adopt lays the [OwnStack] in data over that of c. path names it in faults.
func (c *Context) Adopt(data []byte, path string) error {
	var own OwnStack
	if err := strictjson.Decode(data, &own, "stack_invalid", path); err != nil {
		return err
	}
	c.Stack.ID, c.Stack.Version = own.ID, own.Version
	if own.Judge != nil {
		c.Stack.Judge = *own.Judge
	}
	var p Problems
	for role, part := range own.Components {
		if role == RoleContract || !slices.Contains(roles, role) {
			return Problems{"a component's key must be generator, integration, renderer, evaluator, reporter, optimizer or gate"}.Err("stack_invalid", path)
		}
		c.Use(role, Component{ID: part.ID, Version: part.Version, Digest: part.Digest})
	}
	c.Seal()
	c.Stack.validate(&p)
	return p.Err("stack_invalid", path)
}
