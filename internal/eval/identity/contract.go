package identity

import (
	"slices"

	"github.com/hfpipe/hfpipe/internal/harbor"
)

// The requirements on a trial. The first three always bind, the others if the contract lists them.
const (
	InputIntegrity      = "input_integrity"
	AgentCompleted      = "agent_completed"
	JudgeCompleted      = "judge_completed"
	IntegrationValid    = "integration_valid"
	RendererValid       = "renderer_valid"
	ArtifactSchemaValid = "artifact_schema_valid"
	// EvaluatorIdentityMatch is recorded only where an evaluator of harbor-dsh-evolution ran, or where it binds.
	EvaluatorIdentityMatch = "evaluator_identity_match"
)

// Requirements lists them in that order.
var Requirements = []string{InputIntegrity, AgentCompleted, JudgeCompleted, IntegrationValid, RendererValid, ArtifactSchemaValid, EvaluatorIdentityMatch}

// The directions in which a metric gets better.
const (
	Maximize = "maximize"
	Minimize = "minimize"
)

// MaxListed bounds a list that people or programs read through.
const MaxListed = 200

// Contract defines the metrics, and what makes a trial valid.
type Contract struct {
	ID               string   `json:"contract_id"`
	Version          string   `json:"version"`
	PrimaryMetric    string   `json:"primary_metric,omitempty" jsonschema:"default=reward"`
	Metrics          []Metric `json:"metrics,omitempty"`
	HardRequirements []string `json:"hard_requirements,omitempty"`
	// ScoredExceptions are the agent's own failures: a trial that has one is valid if the verifier gave a reward.
	// An empty list is written out, since a missing one means the default.
	ScoredExceptions []string `json:"scored_exceptions,omitzero"`
	// SourceDigest is that of the file in a job of harbor-dsh-evolution that the contract was read from.
	SourceDigest string `json:"source_digest,omitempty"`
}

// Metric is a reward that the contract knows.
type Metric struct {
	ID        string `json:"id"`
	Direction string `json:"direction" jsonschema:"enum=maximize,enum=minimize"`
	// Required makes a trial without a score for this metric invalid, as for the primary one.
	Required bool `json:"required,omitempty"`
	// MeanOf names the metrics that the verifier averages into this one. To abstain on one of them is to lack this one.
	MeanOf []string `json:"mean_of,omitempty"`
}

// DefaultContract scores Harbor's one reward.
func DefaultContract() Contract { return Contract{ID: "harbor-reward", Version: "1"}.WithDefaults() }

// earlyDefault was the default of scored_exceptions in the first release. It still stands for the default, and in its digest.
var earlyDefault = []string{"AgentTimeoutError", "NonZeroAgentExitCodeError"}

// WithDefaults returns c with its defaults filled in.
func (c Contract) WithDefaults() Contract {
	if c.PrimaryMetric == "" {
		c.PrimaryMetric = harbor.DefaultReward
	}
	if !c.Knows(c.PrimaryMetric) {
		c.Metrics = append(slices.Clip(c.Metrics), Metric{ID: c.PrimaryMetric, Direction: Maximize})
	}
	if c.FollowsHarbor() {
		c.ScoredExceptions = harbor.AgentFault.Exceptions()
	}
	return c
}

// FollowsHarbor reports whether scored_exceptions is the default, under which [harbor.Outcome] says if a reward counts.
func (c Contract) FollowsHarbor() bool {
	return c.ScoredExceptions == nil || slices.Equal(c.ScoredExceptions, harbor.AgentFault.Exceptions()) || slices.Equal(c.ScoredExceptions, earlyDefault)
}

// Validate checks a contract whose defaults are filled in.
func (c Contract) Validate() (p Problems) {
	p.Need(allSet(c.ID, c.Version), "a contract needs contract_id and version")
	p.Need(c.Knows(c.PrimaryMetric), "primary_metric must be among the metrics")
	p.Need(max(len(c.Metrics), len(c.HardRequirements), len(c.ScoredExceptions)) <= MaxListed, "a list may have at most %d entries", MaxListed)
	seen := map[string]bool{"": true}
	for i, m := range c.Metrics {
		p.Need(!seen[m.ID], "metric %d needs an id of its own", i+1)
		p.Need(m.Direction == Maximize || m.Direction == Minimize, "the direction of metric %d must be maximize or minimize", i+1)
		seen[m.ID] = true
	}
	for i, r := range c.HardRequirements {
		p.Need(slices.Contains(Requirements, r), "hard requirement %d is not one of %v", i+1, Requirements)
	}
	return p
}

// Metric returns a metric that the contract lists, or the zero value.
func (c Contract) Metric(id string) Metric {
	for _, m := range c.Metrics {
		if m.ID == id {
			return m
		}
	}
	return Metric{}
}

// Knows reports whether the contract lists a metric.
func (c Contract) Knows(metric string) bool { return c.Metric(metric).ID != "" }

// Binds reports whether a trial that fails the requirement is invalid.
func (c Contract) Binds(requirement string) bool {
	return slices.Contains(Requirements[:3], requirement) || slices.Contains(c.HardRequirements, requirement)
}

// Component returns the contract as a part of a stack.
func (c Contract) Component() Component {
	if c.FollowsHarbor() {
		c.ScoredExceptions = earlyDefault
	}
	return Component{ID: c.ID, Version: c.Version, Digest: Hash("contract/v1", c)}
}
