package identity

import (
	"fmt"
	"slices"

	"github.com/hfpipe/hfpipe/internal/text/strictjson"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Problems are the rules that a document breaks, in words.
type Problems []string

// Need records a problem unless the rule holds.
func (p *Problems) Need(holds bool, format string, args ...any) {
	if !holds {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

// Err returns the problems as faults of the file at path, or nil.
func (p Problems) Err(code, path string) error {
	var faults fault.List
	for _, problem := range p {
		faults.Add(fault.Reject(code, "%s", problem).At(path))
	}
	return faults.Err()
}

func allSet(values ...string) bool { return !slices.Contains(values, "") }

func is[T comparable](field *T, want T) bool { return field != nil && *field == want }

// ParseContext reads a context of either protocol, and validates it. path names it in faults.
func ParseContext(data []byte, path string) (*Context, error) {
	c := new(Context)
	if err := strictjson.Decode(data, c, "context_invalid", path); err != nil {
		return nil, err
	}
	return c, c.Validate().Err("context_invalid", path)
}

// Validate holds c to the rules of the protocol whose marks it has.
func (c *Context) Validate() (p Problems) {
	switch {
	case c.IsHistorical():
		c.validateHistorical(&p)
	case c.SchemaVersion == historicalVersion:
		return Problems{"schema_version 2 alone makes no Historical context: protocol, job_kind and evaluation_target are missing, " +
			"and a Candidate context has version 3"}
	default:
		c.validateCandidate(&p)
	}
	c.Dataset.validate(&p)
	c.Stack.validate(&p)
	p = append(p, c.Environment.Validate()...)
	p.Need(allSet(c.Runtime.HarborVersion, c.Runtime.IntegrationVersion), "runtime needs harbor_version and integration_version")
	comparison, full := c.digests()
	p.Need(c.Digest == comparison, "digest is not that of the context's fields")
	p.Need(c.FullDigest == full, "full_digest is not that of the context's fields")
	return p
}

func (c *Context) validateCandidate(p *Problems) {
	p.Need(c.SchemaVersion == candidateVersion, "schema_version is %d, want %d", c.SchemaVersion, candidateVersion)
	p.Need(c.Mode == Diagnostic || c.Mode == PromotionEligible, "mode must be %s or %s", Diagnostic, PromotionEligible)
	p.Need(c.Subject().IsComplete(), "candidate needs candidate_id, version and digest")
	p.Need(c.Model != nil && allSet(c.Model.Provider, c.Model.Model, c.Model.Transport, c.Model.Protocol),
		"candidate_model_binding needs provider, model, transport and protocol")
}

// IsComplete reports whether c identifies a candidate.
func (c Candidate) IsComplete() bool { return allSet(c.ID, c.Version) && canonical.IsDigest(c.Digest) }

func (c *Context) validateHistorical(p *Problems) {
	const needs = "a Historical context needs "
	p.Need(c.SchemaVersion == historicalVersion, needs+"schema_version %d, and a Candidate context may have none of its fields", historicalVersion)
	p.Need(is(c.Protocol, historicalProtocol), needs+"protocol %s", historicalProtocol)
	p.Need(is(c.JobKind, historicalJobKind), needs+"job_kind %s", historicalJobKind)
	p.Need(c.Mode == Diagnostic, needs+"mode %s", Diagnostic)
	p.Need(is(c.PromotionEligible, false), needs+"promotion_eligible false")
	p.Need(is(c.ExecutionMode, observeExisting), needs+"execution_mode %s", observeExisting)
	p.Need(c.Candidate == nil && c.Model == nil, "a Historical context has no candidate and no candidate_model_binding")
	t := c.Target
	p.Need(t != nil && t.Kind == recordBatch && t.BatchID != "" && canonical.IsDigest(t.Digest) && t.RecordCount > 0,
		needs+"an evaluation_target of kind %s, with batch_id, digest and a positive record_count", recordBatch)
	p.Need(c.GenerationSource != nil && allSet(c.GenerationSource.Kind, c.GenerationSource.RedactionPolicy),
		needs+"a generation_source with kind and redaction_policy")
}
