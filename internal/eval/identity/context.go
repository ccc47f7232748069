// Package identity says what was evaluated and how, so that two results are compared only when that is fair.
//
// A context follows one of two protocols. A Candidate context (version 3) describes a run of an agent, and may promote it.
// A Historical context (version 2) describes the diagnosis of a frozen batch of records, and never can.
// Each is held to its own rules, and every digest is computed again on reading.
package identity

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"slices"

	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// The modes of a context.
const (
	Diagnostic        = "diagnostic"
	PromotionEligible = "promotion-eligible"
)

const (
	candidateVersion   = 3
	historicalVersion  = 2
	historicalProtocol = "historical-generation-evaluation-context/v2"
	historicalJobKind  = "historical-generation-evaluation"
	observeExisting    = "observe-existing"
	recordBatch        = "generation-record-batch"
)

// Context has the fields of both protocols; [Context.Validate] says which may be set.
type Context struct {
	SchemaVersion int    `json:"schema_version,omitempty"`
	Mode          string `json:"mode,omitempty" jsonschema:"enum=diagnostic,enum=promotion-eligible"`

	Candidate *Candidate    `json:"candidate,omitempty"`
	Model     *ModelBinding `json:"candidate_model_binding,omitempty"`

	Protocol          *string           `json:"protocol,omitempty"`
	JobKind           *string           `json:"job_kind,omitempty"`
	PromotionEligible *bool             `json:"promotion_eligible,omitempty"`
	ExecutionMode     *string           `json:"execution_mode,omitempty"`
	Target            *Target           `json:"evaluation_target,omitempty"`
	GenerationSource  *GenerationSource `json:"generation_source,omitempty"`

	Dataset     Dataset     `json:"dataset,omitzero"`
	Stack       Stack       `json:"evaluation_stack,omitzero"`
	Environment Environment `json:"execution_environment,omitzero"`
	Runtime     Runtime     `json:"runtime,omitzero"`
	Settings    Settings    `json:"settings,omitempty"`

	// Digest is equal for comparable runs. FullDigest covers everything.
	Digest     string `json:"digest,omitempty" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	FullDigest string `json:"full_digest,omitempty" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
}

// Candidate is the agent profile under test. Two versions of one product share the id.
type Candidate struct {
	ID      string `json:"candidate_id"`
	Version string `json:"version"`
	Digest  string `json:"digest"`
}

// ModelBinding is the model behind the candidate. An agent that needs none has "none" throughout.
type ModelBinding struct {
	Provider        string `json:"provider"`
	Model           string `json:"model"`
	Transport       string `json:"transport"`
	Protocol        string `json:"protocol"`
	ReasoningEffort string `json:"reasoning_effort,omitempty"`
	// DeploymentDigest covers the model's revision and how it is served.
	DeploymentDigest string `json:"deployment_digest,omitempty"`
}

// DescribeModel names a model and who serves it, for people.
func DescribeModel(model, provider string) string {
	if provider == "" || provider == none || provider == Unknown {
		return model
	}
	return model + " from " + provider
}

// Target is the frozen batch that a Historical context diagnoses.
type Target struct {
	Kind        string `json:"kind" jsonschema:"enum=generation-record-batch"`
	BatchID     string `json:"batch_id"`
	Digest      string `json:"digest"`
	RecordCount int    `json:"record_count" jsonschema:"minimum=1"`
}

// GenerationSource says where a batch came from, and how it was redacted.
type GenerationSource struct {
	Kind            string `json:"kind"`
	RedactionPolicy string `json:"redaction_policy"`
}

// NoIntegration is the integration_version of a plain Harbor job.
const NoIntegration = none

// Runtime names the software between the agent and the tasks.
type Runtime struct {
	HarborVersion      string `json:"harbor_version"`
	IntegrationVersion string `json:"integration_version"`
}

// Hash returns the digest of the namespace, a NUL and v in canonical JSON. Each type of document has its own namespace.
// v must hold only finite numbers.
func Hash(namespace string, v any) string {
	data, err := canonical.Marshal(v)
	if err != nil {
		panic(err)
	}
	return HashPieces(namespace, slices.Values([][]byte{data}))
}

// HashPieces is [Hash] of a value that is already encoded.
func HashPieces(namespace string, text iter.Seq[[]byte]) string {
	hash := sha256.New()
	hash.Write([]byte("hfpipe/" + namespace + "\x00"))
	for piece := range text {
		hash.Write(piece)
	}
	return canonical.DigestPrefix + hex.EncodeToString(hash.Sum(nil))
}

// IsHistorical reports whether c has any mark of the Historical protocol. The schema version does not identify the protocol.
func (c *Context) IsHistorical() bool {
	return c.Protocol != nil || c.JobKind != nil || c.PromotionEligible != nil || c.ExecutionMode != nil ||
		c.Target != nil || c.GenerationSource != nil
}

// Seal computes every digest of c from its fields.
func (c *Context) Seal() {
	c.Dataset.SourceDigest = c.Dataset.digest()
	c.Stack.Digest, c.Stack.ComparisonDigest = c.Stack.digests()
	c.Environment.Fingerprint = c.Environment.fingerprint()
	c.Digest, c.FullDigest = c.digests()
}

func (c *Context) digests() (comparison, full string) {
	whole := *c
	whole.Digest, whole.FullDigest = c.comparisonDigest(c.Model), ""
	return whole.Digest, Hash(c.namespace()+"/full", whole)
}

func (c *Context) namespace() string {
	if c.IsHistorical() {
		return "historical-context/v2"
	}
	return "candidate-context/v3"
}

func (c *Context) comparisonDigest(model *ModelBinding) string {
	dataset := c.Dataset
	dataset.SourceLock, dataset.Tasks = nil, nil // source_digest stands for them
	return Hash(c.namespace(), struct {
		Dataset     Dataset       `json:"dataset"`
		Stack       string        `json:"stack_comparison_digest"`
		Model       *ModelBinding `json:"candidate_model_binding,omitempty"`
		Target      *Target       `json:"evaluation_target,omitempty"`
		Environment Environment   `json:"execution_environment"`
		Runtime     Runtime       `json:"runtime"`
		Settings    Settings      `json:"settings,omitempty"`
	}{dataset, c.Stack.ComparisonDigest, model, c.Target, c.Environment, c.Runtime, c.Settings})
}

// Align returns two contexts as they are to be compared. Where one run was spread over machines that differ in some
// fact, neither is held to that fact. Harbor's default timeouts are the same terms, however they were spelt.
func Align(a, b *Context) (*Context, *Context) {
	alignedA, alignedB := *a, *b
	ours, theirs := a.Stack.Components[RoleIntegration], b.Stack.Components[RoleIntegration]
	if ours != theirs && a.Runtime == b.Runtime && isPreset(ours, a.Runtime) && isPreset(theirs, b.Runtime) {
		alignedB.Use(RoleIntegration, ours)
	}
	if joined, ok := a.Environment.Join(b.Environment); ok && (joined.Fingerprint == a.Environment.Fingerprint || joined.Fingerprint == b.Environment.Fingerprint) {
		alignedA.Environment, alignedB.Environment = joined, joined
	}
	return &alignedA, &alignedB
}

// Vary names the one thing in which two compared runs differ.
type Vary string

// What may vary.
const (
	VaryCandidate Vary = "candidate" // two versions of one agent
	VaryAgent     Vary = "agent"     // two agents of any ids
	VaryModel     Vary = "model"     // two models under one agent
)

// Fixed returns a digest of the setting that must stay the same while v varies.
func (c *Context) Fixed(v Vary) string {
	switch v {
	case VaryModel:
		return c.comparisonDigest(nil)
	case VaryAgent: // one agent may reach the broker and the other not
		return c.comparisonDigest(c.Model.byAnyTransport())
	}
	return c.comparisonDigest(c.Model)
}

// Varied returns a digest of what v varies. Which way the calls travel makes no other model.
func (c *Context) Varied(v Vary) string {
	if v == VaryModel && c.Model != nil {
		return Hash("model-binding/v1", c.Model.byAnyTransport())
	}
	return c.Subject().Digest
}

func (m *ModelBinding) byAnyTransport() *ModelBinding {
	if m == nil {
		return nil
	}
	model := *m
	model.Transport = ""
	return &model
}

// Subject returns the candidate, or the zero value if there is none.
func (c *Context) Subject() Candidate {
	if c.Candidate == nil {
		return Candidate{}
	}
	return *c.Candidate
}

// IsBaselineFor reports whether a run in context c can be the baseline of one in context other. Both must be valid.
func (c *Context) IsBaselineFor(other *Context, v Vary) bool {
	c, other = Align(c, other)
	return !c.IsHistorical() && !other.IsHistorical() && c.Mode == other.Mode && c.Environment.IsKnown() && len(c.Dataset.Tasks) > 0 &&
		c.Fixed(v) == other.Fixed(v) && c.Varied(v) != other.Varied(v) && c.SameProduct(other, v)
}

// SameProduct reports whether the two candidates are as close as v demands.
func (c *Context) SameProduct(other *Context, v Vary) bool {
	switch v {
	case VaryAgent:
		return true
	case VaryModel:
		return c.Subject().Digest == other.Subject().Digest
	}
	return c.Subject().ID == other.Subject().ID
}
