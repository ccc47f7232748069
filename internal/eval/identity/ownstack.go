package identity

import (
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/text/strictjson"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// OwnStack is what a user knows of a stack beyond the job's files. A stack of harbor-dsh-evolution, and its manifest, fit.
type OwnStack struct {
	ID         string                  `json:"stack_id"`
	Version    string                  `json:"version"`
	Components map[string]OwnComponent `json:"components,omitempty"`
	// Judge needs provider, model and version. Any other key counts as one of its parameters.
	Judge    map[string]any `json:"judge,omitempty"`
	Contract *ContractFile  `json:"evaluation_contract,omitempty"`
	// Labels decide nothing, but for diagnostic_only.
	Labels map[string]any `json:"labels,omitempty"`

	// These decide nothing.
	SchemaVersion    int            `json:"schema_version,omitempty"`
	JobKind          string         `json:"job_kind,omitempty"`
	Contracts        map[string]any `json:"contracts,omitempty"`
	CreatedAt        string         `json:"created_at,omitempty"`
	Source           string         `json:"source,omitempty"`
	Digest           string         `json:"digest,omitempty"`
	ComparisonDigest string         `json:"comparison_digest,omitempty"`
}

// OwnComponent has a digest, or an entry: the file or folder that it consists of.
type OwnComponent struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	Digest  string `json:"digest,omitempty"`
	Entry   string `json:"entry,omitempty"`
	// Semantic or RewardAffecting says of a runner that it can change a reward.
	Semantic        bool           `json:"semantic,omitempty"`
	RewardAffecting bool           `json:"reward_affecting,omitempty"`
	Interface       map[string]any `json:"interface,omitempty"`
}

// The roles that only harbor-dsh-evolution has.
const (
	roleRubric    = "rubric"
	roleRunner    = "runner"
	roleDiagnoser = "diagnoser"
)

// ParseStack reads a stack from JSON or YAML. path names it in faults.
func ParseStack(data []byte, path string) (*OwnStack, error) {
	own := new(OwnStack)
	return own, strictjson.DecodeYAML(data, own, "stack_invalid", path)
}

// Adopt adds a user's stack to c. Every component must have its digest by now.
// What the job recorded of a role stays a term of the evaluation, even if the stack names another component for it.
func (c *Context) Adopt(own *OwnStack) (p Problems) {
	recorded := *c
	c.Stack.ID, c.Stack.Version = own.ID, own.Version
	if own.Judge != nil {
		c.Stack.Judge = ownJudge(own.Judge)
	}
	for _, role := range slices.Sorted(maps.Keys(own.Components)) {
		part := own.Components[role]
		switch {
		case role == roleRubric, role == roleRunner && (part.Semantic || part.RewardAffecting):
			p.Need(allSet(part.ID, part.Version) && canonical.IsDigest(part.Digest), "the %s needs id, version and digest", role)
			c.AddSetting(declaredPrefix+role, []string{part.ID, part.Version, part.Digest})
		case role == roleRunner, role == roleDiagnoser:
		case role != RoleContract && slices.Contains(roles, role):
			c.Use(role, Component{ID: part.ID, Version: part.Version, Digest: part.Digest})
		default:
			return Problems{"a component's key must be generator, integration, renderer, evaluator, rubric, runner, diagnoser, reporter, optimizer or gate"}
		}
	}
	if own.Contract != nil {
		contract := own.Contract.Contract()
		p = append(p, contract.Validate()...)
		c.Use(RoleContract, contract.Component())
	}
	if only := own.Labels["diagnostic_only"]; only == true || only == "true" {
		c.Mode = Diagnostic
	}
	c.keepDisplaced(&recorded)
	c.Seal()
	c.Stack.validate(&p)
	return p
}

func ownJudge(fields map[string]any) (j Judge) {
	j.Parameters = map[string]any{}
	for name, value := range fields {
		text, _ := value.(string)
		parameters, isObject := value.(map[string]any)
		switch {
		case name == "provider":
			j.Provider = text
		case name == "model":
			j.Model = text
		case name == "version":
			j.Version = text
		case name == "parameters" && isObject:
			maps.Copy(j.Parameters, parameters)
		default:
			j.Parameters["judge."+name] = value
		}
	}
	if len(j.Parameters) == 0 {
		j.Parameters = nil
	}
	return j
}

// The prefixes of settings that no key of Harbor's stands behind.
const (
	declaredPrefix = "stack."
	recordedPrefix = "recorded."
)

// keepDisplaced turns each reward-affecting part of recorded that c has replaced into a setting, unless it was the default.
func (c *Context) keepDisplaced(recorded *Context) {
	keep := func(name, digest string) {
		for name = recordedPrefix + name; c.Settings[name] != "" && c.Settings[name] != settingOf(digest); {
			name += "+"
		}
		c.AddSetting(name, digest)
	}
	for _, role := range rewardAffecting {
		if was := recorded.Stack.Components[role]; was != c.Stack.Components[role] && !isPreset(was, recorded.Runtime) {
			keep(role, was.Digest)
		}
	}
	if was := recorded.Stack.Judge; was.Digest() != c.Stack.Judge.Digest() && was.Digest() != (Judge{}).orNone().Digest() {
		keep("judge", was.Digest())
	}
}
