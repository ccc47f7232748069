package identity

import (
	"slices"

	"github.com/hfpipe/hfpipe/internal/text/strictjson"
)

// The requirements on a trial. The first three always bind, the others if the contract lists them.
const (
	InputIntegrity      = "input_integrity"
	AgentCompleted      = "agent_completed"
	JudgeCompleted      = "judge_completed"
	IntegrationValid    = "integration_valid"
	RendererValid       = "renderer_valid"
	ArtifactSchemaValid = "artifact_schema_valid"
)

// Requirements lists them in that order.
var Requirements = []string{InputIntegrity, AgentCompleted, JudgeCompleted, IntegrationValid, RendererValid, ArtifactSchemaValid}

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
}

// Metric is a reward that the contract knows.
type Metric struct {
	ID        string `json:"id"`
	Direction string `json:"direction" jsonschema:"enum=maximize,enum=minimize"`
	// Required makes a trial without a score for this metric invalid, as for the primary one.
	Required bool `json:"required,omitempty"`
}

// DefaultContract scores Harbor's one reward.
func DefaultContract() Contract { return Contract{ID: "harbor-reward", Version: "1"}.withDefaults() }

func (c Contract) withDefaults() Contract {
	if c.PrimaryMetric == "" {
		c.PrimaryMetric = "reward"
	}
	if !c.Knows(c.PrimaryMetric) {
		c.Metrics = append(slices.Clip(c.Metrics), Metric{ID: c.PrimaryMetric, Direction: Maximize})
	}
	if c.ScoredExceptions == nil {
		c.ScoredExceptions = []string{"AgentTimeoutError", "NonZeroAgentExitCodeError"}
	}
	return c
}

// ParseContract reads a contract and fills in its defaults. path names it in faults.
func ParseContract(data []byte, path string) (Contract, error) {
	var c Contract
	if err := strictjson.Decode(data, &c, "contract_invalid", path); err != nil {
		return c, err
	}
	c = c.withDefaults()
	return c, c.Validate().Err("contract_invalid", path)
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

// Knows reports whether the contract lists a metric.
func (c Contract) Knows(metric string) bool {
	return slices.ContainsFunc(c.Metrics, func(m Metric) bool { return m.ID == metric })
}

// Direction returns the way in which a metric gets better, or "" if the contract does not list it.
func (c Contract) Direction(metric string) string {
	for _, m := range c.Metrics {
		if m.ID == metric {
			return m.Direction
		}
	}
	return ""
}

// Binds reports whether a trial that fails the requirement is invalid.
func (c Contract) Binds(requirement string) bool {
	return slices.Contains(Requirements[:3], requirement) || slices.Contains(c.HardRequirements, requirement)
}

// Component returns the contract as a part of a stack.
func (c Contract) Component() Component {
	return Component{ID: c.ID, Version: c.Version, Digest: Hash("contract/v1", c)}
}
