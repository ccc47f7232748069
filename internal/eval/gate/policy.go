package gate

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/text/strictjson"
)

// The strategies by which a policy admits an environment.
const (
	dockerRequired    = "docker-required"
	containerRequired = "container-required"
	allowHost         = "allow-unrestricted-host"
)

const (
	policyVersion = 2
	minRationale  = 20
	// MaxPolicyBytes bounds a policy file.
	MaxPolicyBytes = 1 << 20
)

// Policy says what a candidate must show.
type Policy struct {
	SchemaVersion    int                `json:"schema_version" jsonschema:"enum=2"`
	ID               string             `json:"policy_id" jsonschema:"minLength=1"`
	Version          string             `json:"version" jsonschema:"minLength=1"`
	PrimaryMetric    string             `json:"primary_metric" jsonschema:"minLength=1"`
	PrimaryDirection string             `json:"primary_direction" jsonschema:"enum=maximize,enum=minimize"`
	MinImprovement   float64            `json:"min_improvement" jsonschema:"minimum=0"`
	Minimums         map[string]float64 `json:"minimums"`
	Maximums         map[string]float64 `json:"maximums"`
	NonRegression    []string           `json:"non_regression" jsonschema:"uniqueItems=true"`
	Environment      Admission          `json:"execution_environment,omitzero"` // any container, if it is left out

	// MinLowerBound is the least improvement that the worse end of the 95% interval must show.
	MinLowerBound    *float64          `json:"min_lower_bound,omitempty"`
	Tolerance        float64           `json:"non_regression_tolerance,omitempty" jsonschema:"minimum=0"`
	MetricDirections map[string]string `json:"metric_directions,omitempty"`
	DiagnosticOnly   bool              `json:"diagnostic_only,omitempty"`
	// HardRequirements must hold for every trial of both runs.
	HardRequirements []string `json:"hard_requirements,omitempty"`

	// MaxExceptionRate bounds the share of a run's trials that ended in an exception, and MaxExceptions their number by type.
	MaxExceptionRate *float64       `json:"max_exception_rate,omitempty" jsonschema:"minimum=0,maximum=1"`
	MaxExceptions    map[string]int `json:"max_exceptions,omitempty"`
	// MaxCostUSD bounds what all the candidate's tries cost, and MaxCostRatio that as a multiple of the baseline's.
	MaxCostUSD   *float64 `json:"max_cost_usd,omitempty" jsonschema:"minimum=0"`
	MaxCostRatio *float64 `json:"max_cost_ratio,omitempty" jsonschema:"minimum=0"`
}

// Admission says in which environments a result counts.
type Admission struct {
	Strategy             string `json:"strategy" jsonschema:"enum=docker-required,enum=container-required,enum=allow-unrestricted-host"`
	RequireImageIdentity *bool  `json:"require_image_identity,omitempty"`
	HostRiskAccepted     bool   `json:"host_risk_accepted,omitempty"`
	Rationale            string `json:"acceptance_rationale,omitempty" jsonschema:"minLength=20"`
}

// ParsePolicy reads and validates a policy in JSON or YAML. path names it in faults.
func ParsePolicy(data []byte, path string) (*Policy, error) {
	p := new(Policy)
	if err := strictjson.DecodeYAML(data, p, "policy_invalid", path); err != nil {
		return nil, err
	}
	return p, p.validate().Err("policy_invalid", path)
}

func isDirection(s string) bool { return s == identity.Maximize || s == identity.Minimize }

func (p *Policy) validate() (problems identity.Problems) {
	need := problems.Need
	need(p.SchemaVersion == policyVersion, "schema_version is %d, want %d", p.SchemaVersion, policyVersion)
	need(p.ID != "" && p.Version != "" && p.PrimaryMetric != "", "policy_id, version and primary_metric cannot be empty")
	need(isDirection(p.PrimaryDirection), "primary_direction must be maximize or minimize")
	need(p.MinImprovement >= 0, "min_improvement cannot be negative")
	need(p.Tolerance >= 0, "non_regression_tolerance cannot be negative")
	need(len(slices.Compact(slices.Sorted(slices.Values(p.NonRegression)))) == len(p.NonRegression) && !slices.Contains(p.NonRegression, ""),
		"non_regression must name each metric once")
	for _, metric := range slices.Sorted(maps.Keys(p.MetricDirections)) {
		need(isDirection(p.MetricDirections[metric]), "metric_directions: %q must be maximize or minimize", metric)
	}
	need(cmp.Or(p.MetricDirections[p.PrimaryMetric], p.PrimaryDirection) == p.PrimaryDirection, "metric_directions contradicts primary_direction")
	for _, metric := range slices.Sorted(maps.Keys(p.Minimums)) {
		most, capped := p.Maximums[metric]
		need(!capped || p.Minimums[metric] <= most, "the minimum of %q is above its maximum", metric)
	}
	return slices.Concat(problems, p.validateLimits(), p.Environment.validate())
}

func (p *Policy) validateLimits() (problems identity.Problems) {
	known := append([]string{exceptionFree, doctorErrorFree}, identity.Requirements...)
	for i, name := range p.HardRequirements {
		problems.Need(slices.Contains(known, name), "hard requirement %d is not one of %v", i+1, known)
	}
	within := func(v *float64, most float64) bool { return v == nil || *v >= 0 && *v <= most }
	problems.Need(within(p.MaxExceptionRate, 1), "max_exception_rate must be from 0 to 1")
	problems.Need(within(p.MaxCostUSD, math.MaxFloat64) && within(p.MaxCostRatio, math.MaxFloat64), "max_cost_usd and max_cost_ratio cannot be negative")
	for _, name := range slices.Sorted(maps.Keys(p.MaxExceptions)) {
		problems.Need(p.MaxExceptions[name] >= 0, "max_exceptions: %q cannot be negative", name)
	}
	return problems
}

func (e Admission) validate() (problems identity.Problems) {
	need := problems.Need
	switch e.Strategy {
	case dockerRequired, containerRequired:
		need(e.RequireImageIdentity != nil && !e.HostRiskAccepted && e.Rationale == "",
			"the strategy %s takes require_image_identity, true or false, and no other field", e.Strategy)
	case allowHost:
		need(e.HostRiskAccepted && e.RequireImageIdentity == nil, "the strategy %s takes host_risk_accepted true, and no require_image_identity", allowHost)
		need(utf8.RuneCountInString(strings.TrimSpace(e.Rationale)) >= minRationale, "acceptance_rationale must say why, in %d characters or more", minRationale)
	default:
		need(e == Admission{}, "execution_environment.strategy must be %s, %s or %s", dockerRequired, containerRequired, allowHost)
	}
	return problems
}
