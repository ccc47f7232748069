package identity

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/pkg/canonical"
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
	Profile           any            // all of it but the id
	Extras            map[string]any // what the first release left out of the profile; most agents have none
}

// Digest identifies the agent.
func (a Agent) Digest() string {
	fields := []any{a.Name, a.Version, a.Profile}
	if len(a.Extras) > 0 {
		fields = append(fields, a.Extras)
	}
	return Hash("agent/v1", fields)
}

// Model is a model and its deployment.
type Model struct {
	Provider, Model, Transport, Protocol, ReasoningEffort string
	Profile                                               any
}

// Context returns the sealed Candidate context of s, under the default contract.
func (s Spec) Context() *Context {
	candidate := Candidate{ID: cmp.Or(s.Agent.ID, known(s.Agent.Name)), Version: known(s.Agent.Version), Digest: s.Agent.Digest()}
	runtime := Runtime{known(s.Runtime.HarborVersion), known(s.Runtime.IntegrationVersion)}
	c := &Context{
		SchemaVersion: candidateVersion, Mode: Diagnostic,
		Candidate: &candidate, Model: s.Model.binding(), Dataset: s.dataset(),
		Environment: s.Environment.environment(), Runtime: runtime, Settings: s.Settings,
		Stack: Stack{
			ID: "hfpipe-harbor", Version: "1",
			Judge: s.Judge.orNone(),
			Components: map[string]Component{
				RoleGenerator:   {ID: known(s.Agent.Name), Version: candidate.Version, Digest: candidate.Digest},
				RoleIntegration: integration(runtime, s.Limits),
				RoleRenderer:    harborRenderer,
				RoleEvaluator:   harborEvaluator,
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

var (
	harborRenderer  = component(RoleRenderer, "harbor-artifacts", "1")
	harborEvaluator = component(RoleEvaluator, "harbor-verifier", "1") // the tests themselves are in the task digests
)

func integration(runtime Runtime, limits any) Component {
	return component(RoleIntegration, "harbor", runtime.HarborVersion, runtime, limits)
}

// presetLimits is how Harbor's default timeouts are spelt: for a job without a config, for one with, and for a run of ours.
var presetLimits = []any{nil, []any{1, 0, 0, 0}, []any{canonical.Float(0), nil}, []any{canonical.Float(0), map[string]any{}}}

// isPreset reports whether a reward-affecting component says no more than that Harbor ran with its defaults.
func isPreset(c Component, runtime Runtime) bool {
	return c == harborRenderer || c == harborEvaluator ||
		slices.ContainsFunc(presetLimits, func(limits any) bool { return c == integration(runtime, limits) })
}

func (j Judge) orNone() Judge {
	return Judge{cmp.Or(j.Provider, none), cmp.Or(j.Model, none), cmp.Or(j.Version, none), j.Parameters}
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
