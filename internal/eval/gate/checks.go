package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
)

const (
	sourceMismatch      = "DATASET_SOURCE_MISMATCH"
	environmentMismatch = "EXECUTION_ENVIRONMENT_MISMATCH"
)

func (j *judgement) checkEligibility() {
	b, c := j.baseline.context, j.candidate.context
	j.need(!j.policy.DiagnosticOnly, "DIAGNOSTIC_ONLY_POLICY", "the policy is diagnostic_only")
	product, varied := "the baseline is %q and the candidate %q (--vary agent compares two products)", "agent profile"
	if j.vary == identity.VaryModel {
		product, varied = "two models are compared under one agent, but the profiles %q and %q differ", "model"
	}
	j.need(b.SameProduct(c, j.vary), "CANDIDATE_PRODUCT_MISMATCH", product, b.Subject().ID, c.Subject().ID)
	for _, s := range j.sides() {
		j.need(s.context.Subject().IsComplete(), "CANDIDATE_IDENTITY_MISSING", "the %s has no candidate_id, version and digest", s.name)
	}
	j.need(b.Varied(j.vary) != c.Varied(j.vary) || b.Varied(j.vary) == "", "CANDIDATE_DIGEST_UNCHANGED", "both runs have the same %s", varied)
	for _, s := range j.sides() {
		problems := s.summary.Context.Validate()
		j.need(len(problems) == 0, contextInvalid, "the %s's context is invalid: %s", s.name, strings.Join(problems, ", "))
	}
	for _, s := range j.sides() {
		hint := ""
		if s.context.Runtime.IntegrationVersion == identity.NoIntegration {
			hint = " (--vouch accepts the folder of a plain Harbor job)"
		}
		j.need(s.context.Mode == identity.PromotionEligible, "JOB_MODE_NOT_PROMOTION_ELIGIBLE", "the %s's mode is %q%s", s.name, s.context.Mode, hint)
	}
}

func (j *judgement) checkComparability() {
	b, c := j.baseline.context, j.candidate.context
	j.need(b.Dataset.ID == c.Dataset.ID && b.Dataset.Version == c.Dataset.Version, "DATASET_VERSION_MISMATCH",
		"the baseline ran %s at %s, the candidate %s at %s", b.Dataset.ID, b.Dataset.Version, c.Dataset.ID, c.Dataset.Version)
	j.need(b.Dataset.SourceDigest == c.Dataset.SourceDigest, sourceMismatch, "the source, the tasks or the attempts differ")
	for _, s := range j.sides() {
		j.need(len(s.context.Dataset.Tasks) > 0, sourceMismatch, "the %s does not say which tasks it ran", s.name)
	}
	j.checkTerms()
	contexts := "the contexts differ"
	if b.Fixed(identity.VaryModel) == c.Fixed(identity.VaryModel) {
		contexts += " in the model (--vary model compares two models)"
	}
	j.need(b.Fixed(j.vary) == c.Fixed(j.vary), "EVALUATION_STACK_MISMATCH", "%s", contexts)
	j.checkContracts()
}

// checkTerms finds what makes the same task easier or harder on one side.
func (j *judgement) checkTerms() {
	b, c := j.baseline.context, j.candidate.context
	for _, role := range []string{identity.RoleIntegration, identity.RoleRenderer, identity.RoleEvaluator} {
		before, after := b.Stack.Components[role], c.Stack.Components[role]
		why := fmt.Sprintf("the %ss are %s %s and %s %s", role, before.ID, before.Version, after.ID, after.Version)
		if before.ID == after.ID && before.Version == after.Version {
			why = fmt.Sprintf("the %s is %s %s in both, with other content or settings", role, before.ID, before.Version)
			if role == identity.RoleIntegration {
				why += ", such as timeout multipliers"
			}
		}
		j.need(before == after, strings.ToUpper(role)+"_MISMATCH", "%s", why)
	}
	j.need(b.Stack.Judge.Digest() == c.Stack.Judge.Digest(), "JUDGE_MODEL_MISMATCH",
		"the judges %s and %s, or their settings, differ", b.Stack.Judge.Model, c.Stack.Judge.Model)
	j.need(b.Environment.Fingerprint == c.Environment.Fingerprint, environmentMismatch,
		"the environments differ: %s, and %s", b.Environment, c.Environment)
	for _, s := range j.sides() {
		j.need(s.context.Environment.IsKnown(), environmentMismatch, "the %s does not say where its tasks ran", s.name)
	}
	for _, name := range b.Settings.Differing(c.Settings) {
		j.need(false, "EVALUATION_SETTINGS_MISMATCH", "%s is %s in the baseline and %s in the candidate", identity.DescribeSetting(name), b.Settings.Show(name), c.Settings.Show(name))
	}
}

func (j *judgement) checkContracts() {
	j.need(j.baseline.summary.Contract.Component() == j.candidate.summary.Contract.Component(), "EVALUATION_CONTRACT_MISMATCH",
		"the trials were assessed under different contracts")
}

func (j *judgement) checkEnvironments() {
	admits := cmp.Or(j.policy.Environment, Admission{Strategy: containerRequired})
	wantsImage := admits.RequireImageIdentity != nil && *admits.RequireImageIdentity
	for _, s := range j.sides() {
		e := s.summary.Context.Environment
		problems := e.Validate()
		j.need(len(problems) == 0, "EXECUTION_ENVIRONMENT_INVALID", "in the %s, %s", s.name, strings.Join(problems, ", "))
		j.need(admits.Strategy == allowHost || e.Kind == identity.Docker || admits.Strategy == containerRequired && e.IsContainer(),
			"DOCKER_EXECUTION_REQUIRED", "the policy is %s, and the %s ran in %q", admits.Strategy, s.name, e.HarborType)
		j.need(e.Kind != identity.Host || admits.HostRiskAccepted, "HOST_EXECUTION_RISK_NOT_ACCEPTED",
			"the %s's tasks ran with the user's own rights", s.name)
		j.need(!wantsImage || !e.IsContainer() || e.ImageIdentity != "", "DOCKER_IMAGE_IDENTITY_MISSING",
			"not every task of the %s pins its docker_image by digest", s.name)
	}
}

func (j *judgement) checkEvidence() {
	for _, s := range j.sides() {
		t, problems := s.totals, s.summary.Verify()
		j.need(len(problems) == 0, evidence.Changed, "the %s's summary was changed: %s", s.name, strings.Join(problems, ", "))
		for _, flaw := range s.summary.Flaws {
			j.need(!slices.Contains(evidence.FlawCodes, flaw.Code), flaw.Code, "in the %s, %s", s.name, flaw.Message)
		}
		j.need(t.Infrastructure == 0, "INFRASTRUCTURE_EXCEPTION_PRESENT", "%d of the %s's trials ended in an exception", t.Infrastructure, s.name)
		malformed := slices.ContainsFunc(s.summary.Ledger, func(e evidence.Entry) bool { return slices.Contains(e.Failed, identity.ArtifactSchemaValid) })
		j.need(!malformed, evidence.Malformed, "the %s has a result, lock or reward that cannot be read", s.name)
		j.need(t.Invalid == 0, "INVALID_QUALITY_SCORE_PRESENT", "%d of the %s's trials have no valid score", t.Invalid, s.name)
		j.need(t.Valid > 0, "NO_VALID_QUALITY_SCORE", "the %s has no valid score", s.name)
		j.need(t.Complete, "TRIAL_COVERAGE_INCOMPLETE", "the %s has %d valid trials for %d planned, and %d of its tasks do not have exactly their attempts",
			s.name, t.Valid, t.Planned, len(t.Gaps)+t.OmittedGaps)
	}
}
