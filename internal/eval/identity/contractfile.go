package identity

import (
	"cmp"
	"encoding/json"

	"github.com/hfpipe/hfpipe/internal/text/strictjson"
)

// MaxTypedBytes bounds a contract or a stack.
const MaxTypedBytes = 1 << 20

// ContractFile is a contract as people, and harbor-dsh-evolution, write it. Labels, descriptions and groups decide nothing.
type ContractFile struct {
	SchemaVersion int          `json:"schema_version,omitempty" jsonschema:"enum=1"`
	ID            string       `json:"contract_id"`
	Version       string       `json:"version"`
	PrimaryMetric string       `json:"primary_metric,omitempty" jsonschema:"default=reward"`
	Metrics       []MetricFile `json:"metrics,omitempty"`
	Groups        []any        `json:"groups,omitempty"`
	// HardRequirements are names, or objects that have one under id.
	HardRequirements []any    `json:"hard_requirements,omitempty"`
	ScoredExceptions []string `json:"scored_exceptions,omitzero"`
	SourceDigest     string   `json:"source_digest,omitempty"`
}

// MetricFile is a [Metric] with words for people.
type MetricFile struct {
	Metric
	Label       string `json:"label,omitempty"`
	Description string `json:"description,omitempty"`
}

// historicalNames are what harbor-dsh-evolution calls two of the requirements in a Historical contract.
var historicalNames = map[string]string{"observation_integrity": InputIntegrity, "adapter_completed": AgentCompleted}

// Contract returns the contract, with its defaults filled in. It may not be valid.
func (f ContractFile) Contract() Contract {
	c := Contract{ID: f.ID, Version: f.Version, PrimaryMetric: f.PrimaryMetric, ScoredExceptions: f.ScoredExceptions, SourceDigest: f.SourceDigest}
	for _, m := range f.Metrics {
		c.Metrics = append(c.Metrics, m.Metric)
	}
	for _, requirement := range f.HardRequirements {
		if object, ok := requirement.(map[string]any); ok {
			if requirement = object["id"]; requirement == nil {
				requirement = object["requirement"]
			}
		}
		name, _ := requirement.(string)
		c.HardRequirements = append(c.HardRequirements, cmp.Or(historicalNames[name], name))
	}
	return c.WithDefaults()
}

// ParseContract reads a contract, or the one inside a stack, from JSON or YAML. path names it in faults.
func ParseContract(data []byte, path string) (Contract, error) {
	const code = "contract_invalid"
	data, err := strictjson.FromYAML(data, code, path)
	if err != nil {
		return Contract{}, err
	}
	var stack OwnStack
	if _ = json.Unmarshal(data, &stack); stack.Contract != nil { // Decode reports what is wrong
		err = strictjson.Decode(data, &stack, code, path)
	} else {
		stack.Contract = new(ContractFile)
		err = strictjson.Decode(data, stack.Contract, code, path)
	}
	if err != nil {
		return Contract{}, err
	}
	c := stack.Contract.Contract()
	return c, c.Validate().Err(code, path)
}
