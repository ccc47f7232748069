package identity

import (
	"slices"

	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// The eight roles. Nothing both changes a system and grades it.
const (
	RoleGenerator   = "generator"   // the candidate: produces output
	RoleIntegration = "integration" // runs it
	RoleRenderer    = "renderer"    // makes its output observable
	RoleEvaluator   = "evaluator"   // scores it
	RoleContract    = "contract"    // defines metrics and validity
	RoleReporter    = "reporter"    // aggregates
	RoleOptimizer   = "optimizer"   // proposes changes
	RoleGate        = "gate"        // decides
)

var (
	roles           = []string{RoleGenerator, RoleIntegration, RoleRenderer, RoleEvaluator, RoleContract, RoleReporter, RoleOptimizer, RoleGate}
	rewardAffecting = []string{RoleIntegration, RoleRenderer, RoleEvaluator}
)

// Stack names who plays each role.
type Stack struct {
	ID               string               `json:"stack_id"`
	Version          string               `json:"version"`
	Components       map[string]Component `json:"components"`
	Judge            Judge                `json:"judge"`
	Digest           string               `json:"digest"`
	ComparisonDigest string               `json:"comparison_digest"`
}

// Component plays one role.
type Component struct {
	ID              string `json:"id"`
	Version         string `json:"version"`
	Digest          string `json:"digest"`
	RewardAffecting bool   `json:"reward_affecting"`
}

// Judge is the model that verifiers ask. Without one it has "none" throughout.
type Judge struct {
	Provider   string         `json:"provider"`
	Model      string         `json:"model"`
	Version    string         `json:"version"`
	Parameters map[string]any `json:"parameters,omitempty"`
}

// Digest identifies j.
func (j Judge) Digest() string { return Hash("judge/v1", j) }

func (s Stack) digests() (whole, comparison string) {
	affecting := map[string]Component{}
	for _, role := range rewardAffecting {
		affecting[role] = s.Components[role]
	}
	s.Digest, s.ComparisonDigest = "", ""
	return Hash("stack/v1", s), Hash("stack-comparison/v1", struct {
		Components map[string]Component `json:"components"`
		Judge      Judge                `json:"judge"`
	}{affecting, s.Judge})
}

func (s Stack) validate(p *Problems) {
	p.Need(allSet(s.ID, s.Version), "evaluation_stack needs stack_id and version")
	p.Need(len(s.Components) <= len(roles), "evaluation_stack has a component beyond the eight roles")
	for _, role := range roles {
		c, affects := s.Components[role], slices.Contains(rewardAffecting, role)
		p.Need(allSet(c.ID, c.Version) && canonical.IsDigest(c.Digest) && c.RewardAffecting == affects,
			"the %s of evaluation_stack needs id, version, digest and reward_affecting %t", role, affects)
	}
	for _, changer := range []string{RoleGenerator, RoleOptimizer} {
		for _, grader := range []string{RoleEvaluator, RoleGate} {
			digest := s.Components[changer].Digest
			p.Need(digest == "" || digest != s.Components[grader].Digest, "one component is both the %s and the %s", changer, grader)
		}
	}
	p.Need(allSet(s.Judge.Provider, s.Judge.Model, s.Judge.Version), "the judge of evaluation_stack needs provider, model and version")
	whole, comparison := s.digests()
	p.Need(s.Digest == whole && s.ComparisonDigest == comparison, "the digests of evaluation_stack are not those of its fields")
}
