// Package gate decides whether a candidate may replace its baseline.
//
// The decision is a pure function of two summaries and a policy: it reads no clock, file or network, and starts nothing.
// It trusts no figure of a summary, but counts again from the ledger. It gives every reason, each code once.
package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/text/redact"
)

// The decisions.
const (
	Promote = "PROMOTE"
	Reject  = "REJECT"
)

const (
	unsupportedJobKind = "UNSUPPORTED_JOB_KIND_FOR_PROMOTION"
	contextInvalid     = "EVALUATION_CONTEXT_SCHEMA_INVALID"
)

// Report is a decision and its grounds.
type Report struct {
	SchemaVersion string   `json:"schema_version" jsonschema:"enum=hfpipe/gate-report/v1"`
	Decision      string   `json:"decision" jsonschema:"enum=PROMOTE,enum=REJECT"`
	Reasons       []Reason `json:"reasons"`
	// Comparable says that the two runs measured the same thing in the same way.
	Comparable bool          `json:"comparable"`
	Varied     identity.Vary `json:"varied" jsonschema:"enum=candidate,enum=agent,enum=model"`

	PolicyID      string `json:"policy_id"`
	PolicyVersion string `json:"policy_version"`
	PolicyDigest  string `json:"policy_digest"`
	PrimaryMetric string `json:"primary_metric"`

	Baseline         Run                `json:"baseline"`
	Candidate        Run                `json:"candidate"`
	BaselineMetrics  evidence.Means     `json:"baseline_metrics"`
	CandidateMetrics evidence.Means     `json:"candidate_metrics"`
	Deltas           map[string]float64 `json:"metric_deltas"` // candidate less baseline

	Difference
	Caveats

	Digest string `json:"report_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
}

// Reason is one ground for a rejection.
type Reason struct {
	Code    string `json:"code" jsonschema:"pattern=^[A-Z_]+$"`
	Message string `json:"message"`
}

// Run identifies one side.
type Run struct {
	identity.Candidate
	Model         string `json:"model"`
	Provider      string `json:"provider,omitempty"`
	ContextDigest string `json:"context_digest"`
	OutcomeDigest string `json:"outcome_digest"`
	evidence.Activity
}

// side is a summary with what follows from its ledger.
type side struct {
	name     string
	summary  *evidence.Summary
	context  *identity.Context // as it is compared
	totals   evidence.Totals
	activity evidence.Activity
}

func (s side) run() Run {
	r := Run{Candidate: s.context.Subject(), ContextDigest: s.summary.Context.Digest, OutcomeDigest: s.summary.OutcomeDigest(), Activity: s.activity}
	if s.context.Model != nil {
		r.Model, r.Provider = s.context.Model.Model, s.context.Model.Provider
	}
	return r
}

type judgement struct {
	policy              *Policy
	vary                identity.Vary
	baseline, candidate side
	findings            map[string][]string // by code
	codes               []string
}

// need records a finding unless the rule holds.
func (j *judgement) need(holds bool, code, format string, args ...any) {
	if holds {
		return
	}
	if j.findings[code] == nil {
		j.codes = append(j.codes, code)
	}
	j.findings[code] = append(j.findings[code], fmt.Sprintf(format, args...))
}

func (j *judgement) sides() []side { return []side{j.baseline, j.candidate} }

func newJudgement(policy *Policy, baseline, candidate *evidence.Summary, vary identity.Vary) *judgement {
	before, after := identity.Align(&baseline.Context, &candidate.Context)
	return &judgement{
		policy: policy, vary: cmp.Or(vary, identity.VaryCandidate), findings: map[string][]string{},
		baseline:  side{"baseline", baseline, before, baseline.Recount(), baseline.Refigure().Activity},
		candidate: side{"candidate", candidate, after, candidate.Recount(), candidate.Refigure().Activity},
	}
}

func (j *judgement) reasons() []Reason {
	reasons := []Reason{}
	for _, code := range j.codes {
		reasons = append(reasons, Reason{code, redact.Head(strings.Join(j.findings[code], "; "), evidence.MaxText)})
	}
	return reasons
}

// Decide compares a candidate with its baseline. vary is what the two runs may, and must, differ in.
func Decide(policy *Policy, baseline, candidate *evidence.Summary, vary identity.Vary) *Report {
	j, metric := newJudgement(policy, baseline, candidate, vary), policy.PrimaryMetric
	r := &Report{
		SchemaVersion: "hfpipe/gate-report/v1", Decision: Promote, Varied: j.vary,
		PolicyID: policy.ID, PolicyVersion: policy.Version, PolicyDigest: identity.Hash("gate-policy/v2", policy), PrimaryMetric: metric,
		Baseline: j.baseline.run(), Candidate: j.candidate.run(),
		BaselineMetrics: j.baseline.totals.Metrics, CandidateMetrics: j.candidate.totals.Metrics, Deltas: j.deltas(),
		Difference: j.difference(metric, baseline.Scores(metric), candidate.Scores(metric)), Caveats: j.caveats(),
	}
	for _, s := range j.sides() {
		j.need(!s.context.IsHistorical(), unsupportedJobKind, "the %s is a Historical evaluation, which only diagnoses", s.name)
	}
	if len(j.codes) == 0 {
		j.checkEligibility()
		j.checkComparability()
		j.checkEnvironments()
		j.checkEvidence()
		j.checkLimits()
		j.checkMetrics(r)
	}
	if r.Reasons = j.reasons(); len(r.Reasons) > 0 {
		r.Decision = Reject
	}
	r.Comparable = !slices.ContainsFunc(j.codes, func(code string) bool {
		return strings.HasSuffix(code, "_MISMATCH") || code == contextInvalid || code == unsupportedJobKind
	})
	r.Digest = identity.Hash("gate-report/v1", r)
	return r
}
