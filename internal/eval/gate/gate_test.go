package gate

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

var scored = evidencetest.Scored

// run is one side of a comparison, which a case alters at any stage.
type run struct {
	spec     identity.Spec
	contract identity.Contract
	trials   []*evidence.Observation
	context  func(*identity.Context) // before sealing
	edit     func(*evidence.Summary) // after it
}

func (r *run) summary() *evidence.Summary {
	context := r.spec.Context()
	if r.context != nil {
		r.context(context)
	}
	s := evidencetest.Summarize(context, r.contract, r.trials...)
	if r.edit != nil {
		r.edit(s)
	}
	return s
}

type setup struct {
	policy              *Policy
	baseline, candidate *run
	vary                identity.Vary
}

// promotable improves the reward from 0.2 to 0.3 under a policy that wants 0.1.
func promotable() *setup {
	side := func(version string, reward float64) *run {
		return &run{spec: evidencetest.Spec(version, "a", "b"), contract: identity.DefaultContract(),
			trials: []*evidence.Observation{scored("a", reward, "cost", 2.0), scored("b", reward, "cost", 2.0)}}
	}
	return &setup{baseline: side("1", 0.2), candidate: side("2", 0.3), policy: &Policy{
		SchemaVersion: 2, ID: "p", Version: "1", PrimaryMetric: "reward", PrimaryDirection: identity.Maximize, MinImprovement: 0.1,
		Environment: Admission{Strategy: dockerRequired, RequireImageIdentity: new(true)},
	}}
}

func (s *setup) decide() *Report {
	return Decide(s.policy, s.baseline.summary(), s.candidate.summary(), s.vary)
}

func (s *setup) both(change func(*run)) {
	change(s.baseline)
	change(s.candidate)
}

func (s *setup) runIn(kind string) { s.both(func(r *run) { r.spec.Environment.Type = kind }) }

func (s *setup) costs(candidate float64) {
	s.candidate.trials = []*evidence.Observation{scored("a", 0.3, "cost", candidate), scored("b", 0.3, "cost", candidate)}
}

func use(role string) func(*identity.Context) {
	return func(c *identity.Context) {
		c.Use(role, identity.Component{ID: "own", Version: "1", Digest: evidencetest.TaskDigest(role)})
	}
}

func observe(c *identity.Context) {
	c.Observe(identity.Target{BatchID: "b", Digest: evidencetest.TaskDigest("b"), RecordCount: 2}, identity.GenerationSource{Kind: "log", RedactionPolicy: "v1"})
}

func flawed(code string) func(*run) {
	return func(r *run) {
		r.edit = func(s *evidence.Summary) { s.Flaws = []evidence.Flaw{{Code: code, Message: "it is flawed"}}; s.Seal() }
	}
}

// asFirstRelease takes from a summary what the first release did not write.
func asFirstRelease(s *evidence.Summary) {
	for i := range s.Ledger {
		s.Ledger[i].Exception = ""
	}
	s.Figures, s.Digest = nil, ""
	s.Digest = identity.Hash("summary/v1", s)
}

const (
	stack    = " EVALUATION_STACK_MISMATCH"
	edited   = " JOB_BUNDLE_INTEGRITY_FAILED"
	invalid  = " INVALID_QUALITY_SCORE_PRESENT"
	coverage = " TRIAL_COVERAGE_INCOMPLETE"
)

// eitherSide are flaws that reject, whichever run has them.
var eitherSide = []struct {
	name, codes string
	flaw        func(*run)
}{
	{"historical", unsupportedJobKind, func(r *run) { r.context, r.trials = observe, nil }},
	{"a historical mark", unsupportedJobKind, func(r *run) { r.context = func(c *identity.Context) { c.Protocol = new("") } }},
	{"another product", "CANDIDATE_PRODUCT_MISMATCH", func(r *run) { r.spec.Agent.ID = "other" }},
	{"no digest", "CANDIDATE_IDENTITY_MISSING " + contextInvalid, func(r *run) { r.context = func(c *identity.Context) { c.Candidate.Digest = "" } }},
	{"merely version 2", contextInvalid, func(r *run) { r.context = func(c *identity.Context) { c.SchemaVersion = 2 } }},
	{"diagnostic", "JOB_MODE_NOT_PROMOTION_ELIGIBLE", func(r *run) { r.context = func(c *identity.Context) { c.Mode = identity.Diagnostic } }},
	{"dataset id", "DATASET_VERSION_MISMATCH" + stack, func(r *run) { r.spec.DatasetID = "other" }},
	{"dataset version", "DATASET_VERSION_MISMATCH" + stack, func(r *run) { r.context = func(c *identity.Context) { c.Dataset.Version = "2" } }},
	{"task digest", "DATASET_SOURCE_MISMATCH" + stack, func(r *run) { r.spec.Tasks[0].Digest, r.trials[0].TaskDigest = "x", "x" }},
	{"attempts", "DATASET_SOURCE_MISMATCH" + stack, func(r *run) { r.spec.Attempts, r.trials = 2, slices.Repeat(r.trials, 2) }},
	{"harbor", "INTEGRATION_MISMATCH" + stack, func(r *run) { r.spec.Runtime.HarborVersion = "0.23.0" }},
	{"timeouts", "INTEGRATION_MISMATCH" + stack, func(r *run) { r.spec.Limits = 2.0 }},
	{"renderer", "RENDERER_MISMATCH" + stack, func(r *run) { r.context = use(identity.RoleRenderer) }},
	{"evaluator", "EVALUATOR_MISMATCH" + stack, func(r *run) { r.context = use(identity.RoleEvaluator) }},
	{"reporter", "", func(r *run) { r.context = use(identity.RoleReporter) }},
	{"another encoding of the bundle", "", func(r *run) { r.spec.SourceLock.Source.ManifestSHA256 = canonical.SHA256([]byte("x")) }},
	{"judge", "JUDGE_MODEL_MISMATCH" + stack, func(r *run) { r.spec.Judge.Parameters = map[string]any{"temperature": 1} }},
	{"controller", "EXECUTION_ENVIRONMENT_MISMATCH" + stack, func(r *run) { r.spec.Environment.Controller = "ssh" }},
	{"a setting", "EVALUATION_SETTINGS_MISMATCH" + stack, func(r *run) { r.spec.Settings = identity.Settings{"environment.override_cpus": "64"} }},
	{"a spread over controllers", "", func(r *run) { r.spec.Environment.Controller = "mixed" }},
	{"a broken seal", edited, flawed(evidence.Changed)},
	{"a failed doctor", "ARCHITECTURE_DOCTOR_FAILED", flawed(evidence.DoctorFailed)},
	{"a draft dataset", "DATASET_NOT_PROMOTION_ELIGIBLE", flawed(evidence.IneligibleDataset)},
	{"an invented flaw", edited, flawed("INVENTED")},
	{"model", stack, func(r *run) { r.spec.Model.Model = "acme/large" }},
	{"contract", "EVALUATION_CONTRACT_MISMATCH", func(r *run) { r.contract.ScoredExceptions = []string{} }},
	{"false guarantee", contextInvalid + " EXECUTION_ENVIRONMENT_MISMATCH" + stack + " EXECUTION_ENVIRONMENT_INVALID",
		func(r *run) { r.context = func(c *identity.Context) { c.Environment.Isolation = "none" } }},
	{"edited mean", edited, func(r *run) { r.edit = func(s *evidence.Summary) { s.Metrics["reward"] = new(0.25) } }},
	{"edited mode", contextInvalid + edited, func(r *run) {
		r.context = func(c *identity.Context) { c.Mode = identity.Diagnostic }
		r.edit = func(s *evidence.Summary) { s.Context.Mode = identity.PromotionEligible }
	}},
	{"exception", "INFRASTRUCTURE_EXCEPTION_PRESENT" + invalid + coverage, func(r *run) { evidencetest.Raise(r.trials[0], "HealthcheckError") }},
	{"agent timeout", "", func(r *run) { evidencetest.Raise(r.trials[0], "AgentTimeoutError") }},
	{"malformed reward", "ARTIFACT_SCHEMA_INVALID", func(r *run) { r.trials[0].Rewards["x"] = evidence.Reward{Other: "true"} }},
	{"unverified", invalid + coverage, func(r *run) { r.trials[0].Verified = false }},
	{"no trial", "NO_VALID_QUALITY_SCORE" + coverage + " PRIMARY_METRIC_MISSING", func(r *run) { r.trials = nil }},
	{"a gap", coverage, func(r *run) { r.trials = r.trials[:1] }},
	{"a duplicate in a gap", coverage, func(r *run) { r.trials[1] = r.trials[0] }},
	{"a surplus", coverage, func(r *run) { r.trials = append(r.trials, r.trials[0]) }},
}

var wholeSetup = []struct {
	name, codes string
	change      func(*setup)
}{
	{"0.2 to 0.3 meets 0.1", "", func(*setup) {}},
	{"within the tolerance", "", func(s *setup) { s.policy.MinImprovement = 0.1 + 0.9e-9 }},
	{"past the tolerance", "PRIMARY_METRIC_BELOW_DELTA", func(s *setup) { s.policy.MinImprovement = 0.1 + 1.1e-9 }},
	{"minimized and worse", "PRIMARY_METRIC_BELOW_DELTA", func(s *setup) { s.policy.PrimaryDirection = identity.Minimize }},
	{"minimized and better", "", func(s *setup) {
		s.policy.PrimaryMetric, s.policy.PrimaryDirection = "cost", identity.Minimize
		s.costs(1)
	}},
	{"unknown primary", "PRIMARY_METRIC_MISSING", func(s *setup) { s.policy.PrimaryMetric = "x" }},
	{"diagnostic policy", "DIAGNOSTIC_ONLY_POLICY", func(s *setup) { s.policy.DiagnosticOnly = true }},
	{"same agent", "CANDIDATE_DIGEST_UNCHANGED", func(s *setup) { s.candidate.spec.Agent.Version = "1" }},
	{"no candidates", "CANDIDATE_IDENTITY_MISSING " + contextInvalid, func(s *setup) {
		s.both(func(r *run) { r.context = func(c *identity.Context) { c.Candidate, c.Model = nil, nil } })
	}},

	{"two agents", "", func(s *setup) {
		s.vary, s.candidate.spec.Agent.ID, s.candidate.spec.Model.Transport = identity.VaryAgent, "other", "broker"
	}},
	{"two agents, two models", stack, func(s *setup) { s.vary, s.candidate.spec.Model.Model = identity.VaryAgent, "acme/large" }},
	{"two models", "", func(s *setup) { s.twoModels() }},
	{"two models, two agents", "CANDIDATE_PRODUCT_MISMATCH", func(s *setup) { s.twoModels(); s.candidate.spec.Agent.Version = "2" }},
	{"two models, two judges", "JUDGE_MODEL_MISMATCH" + stack, func(s *setup) { s.twoModels(); s.candidate.spec.Judge.Model = "j" }},
	{"one model twice", "CANDIDATE_DIGEST_UNCHANGED", func(s *setup) { s.twoModels(); s.candidate.spec.Model = s.baseline.spec.Model }},

	{"host", "DOCKER_EXECUTION_REQUIRED HOST_EXECUTION_RISK_NOT_ACCEPTED", func(s *setup) { s.runIn(identity.Host) }},
	{"host accepted", "", func(s *setup) { s.runIn(identity.Host); s.allowHost() }},
	{"host against docker", "EXECUTION_ENVIRONMENT_MISMATCH" + stack, func(s *setup) { s.baseline.spec.Environment.Type = identity.Host; s.allowHost() }},
	{"sandbox", "DOCKER_EXECUTION_REQUIRED", func(s *setup) { s.runIn(identity.Sandbox) }},
	{"sandbox admitted", "", func(s *setup) { s.runIn(identity.Sandbox); s.policy.Environment.Strategy = containerRequired }},
	{"sandbox against docker", "EXECUTION_ENVIRONMENT_MISMATCH" + stack, func(s *setup) {
		s.baseline.spec.Environment.Type, s.policy.Environment.Strategy = identity.Sandbox, containerRequired
	}},
	{"another cloud", "DOCKER_EXECUTION_REQUIRED", func(s *setup) { s.runIn("modal"); s.policy.Environment.Strategy = containerRequired }},
	{"a tag", "DOCKER_IMAGE_IDENTITY_MISSING", func(s *setup) { s.useTag() }},
	{"a tag admitted", "", func(s *setup) { s.useTag(); s.policy.Environment.RequireImageIdentity = new(false) }},

	{"at the bounds", "", func(s *setup) { s.policy.Minimums, s.policy.Maximums = numbers{"reward": 0.3}, numbers{"cost": 2} }},
	{"under the minimum", "METRIC_MINIMUM_FAILED", func(s *setup) { s.policy.Minimums = numbers{"reward": 0.31, "cost": 3} }},
	{"over the maximum", "METRIC_MAXIMUM_FAILED", func(s *setup) { s.policy.Maximums = numbers{"reward": 0.29} }},
	{"absent bounds", "METRIC_MINIMUM_FAILED METRIC_MAXIMUM_FAILED", func(s *setup) { s.policy.Minimums, s.policy.Maximums = numbers{"x": 0}, numbers{"x": 1} }},
	{"a new metric", "", func(s *setup) {
		s.policy.Minimums, s.candidate.trials[0] = numbers{"x": 1}, scored("a", 0.3, "x", 1.0)
	}},
	{"a metric left out", "METRIC_MAXIMUM_FAILED NON_REGRESSION_METRIC_MISSING", func(s *setup) {
		s.policy.Maximums, s.policy.NonRegression, s.candidate.trials[0] = numbers{"cost": 9}, []string{"cost"}, scored("a", 0.3)
	}},
	{"a metric of another task", "NON_REGRESSION_METRIC_MISSING", func(s *setup) {
		s.policy.NonRegression, s.baseline.trials[0], s.candidate.trials[1] = []string{"cost"}, scored("a", 0.2), scored("b", 0.3)
	}},
	{"the baseline lacks it", "NON_REGRESSION_METRIC_MISSING", func(s *setup) {
		s.policy.NonRegression, s.baseline.trials = []string{"cost"}, []*evidence.Observation{scored("a", 0.2), scored("b", 0.2)}
	}},
	{"no regression", "", func(s *setup) { s.policy.NonRegression = []string{"cost", "reward"} }},
	{"regression", "NON_REGRESSION_FAILED", func(s *setup) { s.policy.NonRegression = []string{"cost"}; s.costs(1.5) }},
	{"regression tolerated", "", func(s *setup) { s.policy.NonRegression, s.policy.Tolerance = []string{"cost"}, 0.5; s.costs(1.5) }},
	{"regression upwards", "NON_REGRESSION_FAILED", func(s *setup) {
		s.policy.NonRegression, s.policy.MetricDirections = []string{"cost"}, map[string]string{"cost": identity.Minimize}
		s.costs(2.5)
	}},
	{"the contract's direction", "NON_REGRESSION_FAILED", func(s *setup) { s.minimizeCostByContract(); s.costs(2.5) }},
	{"the policy's direction comes first", "", func(s *setup) {
		s.minimizeCostByContract()
		s.policy.MetricDirections = map[string]string{"cost": identity.Maximize}
		s.costs(2.5)
	}},

	{"no rule on environments", "", func(s *setup) { s.runIn(identity.Sandbox); s.policy.Environment = Admission{} }},
	{"no rule admits no host", "DOCKER_EXECUTION_REQUIRED HOST_EXECUTION_RISK_NOT_ACCEPTED", func(s *setup) {
		s.runIn(identity.Host)
		s.policy.Environment = Admission{}
	}},
	{"two unknown environments", "EXECUTION_ENVIRONMENT_MISMATCH", func(s *setup) { s.runIn(""); s.allowHost() }},
	{"no task is known", "DATASET_SOURCE_MISMATCH NO_VALID_QUALITY_SCORE" + coverage + " PRIMARY_METRIC_MISSING", func(s *setup) {
		s.both(func(r *run) { r.spec.Tasks, r.spec.TaskCount, r.trials = nil, 2, nil })
	}},
	{"abstaining lifts no mean", "PRIMARY_METRIC_MISSING", func(s *setup) {
		s.both(func(r *run) { r.contract.Metrics[0].MeanOf = []string{"cost"} })
		s.candidate.trials[0] = scored("a", 0.3)
	}},

	{"requirements that hold", "", func(s *setup) {
		s.policy.HardRequirements = []string{exceptionFree, doctorErrorFree, identity.RendererValid}
	}},
	{"not free of exceptions", requirementFailed, func(s *setup) { s.crash(s.candidate); s.policy.HardRequirements = []string{exceptionFree} }},
	{"not rendered", requirementFailed, func(s *setup) {
		s.baseline.trials[0].Rendered, s.policy.HardRequirements = false, []string{identity.RendererValid}
	}},
	{"a crash is rendered", "", func(s *setup) { s.crash(s.candidate); s.policy.HardRequirements = []string{identity.RendererValid} }},
	{"at the rate", "", func(s *setup) { s.both(s.crash); s.policy.MaxExceptionRate = new(0.5) }},
	{"a baseline that crashed", tooManyExceptions, func(s *setup) { s.crash(s.baseline); s.policy.MaxExceptionRate = new(0.49) }},
	{"at the count", "", func(s *setup) {
		s.both(s.crash)
		s.policy.MaxExceptions = map[string]int{crashed: 1, "AgentTimeoutError": 0, "": 0}
	}},
	{"over the count", tooManyExceptions, func(s *setup) { s.crash(s.candidate); s.policy.MaxExceptions = map[string]int{crashed: 0} }},
	{"an early summary with a crash", tooManyExceptions, func(s *setup) {
		s.crash(s.baseline)
		s.baseline.edit, s.policy.MaxExceptions = asFirstRelease, map[string]int{crashed: 0}
	}},
	{"an early summary without", "", func(s *setup) { s.baseline.edit, s.policy.MaxExceptionRate = asFirstRelease, new(0.0) }},
	{"a long early summary", "", func(s *setup) { s.longEarlyBaseline() }},
	{"which hides its exceptions", requirementFailed + " " + tooManyExceptions, func(s *setup) {
		s.longEarlyBaseline()
		s.policy.MaxExceptionRate, s.policy.HardRequirements = new(1.0), []string{exceptionFree}
	}},
	{"at the cost", "", func(s *setup) { s.spend(1.5); s.policy.MaxCostUSD, s.policy.MaxCostRatio = new(3.0), new(1.5) }},
	{"over the cost", tooCostly, func(s *setup) { s.spend(1.5); s.policy.MaxCostUSD = new(2.9) }},
	{"over the ratio", tooCostly, func(s *setup) { s.spend(1.5); s.policy.MaxCostRatio = new(1.4) }},
	{"earlier tries cost too", tooCostly, func(s *setup) {
		s.spend(1.5)
		s.policy.MaxCostUSD, s.candidate.edit = new(3.0), tried(evidence.Try{Cause: "RateLimitError", Usage: evidence.Usage{CostUSD: new(0.5)}})
	}},
	{"a candidate's cost unsaid", tooCostly, func(s *setup) {
		s.spend(1)
		s.candidate.trials[0].Usage.CostUSD, s.policy.MaxCostUSD = nil, new(9.0)
	}},
	{"a baseline's cost unsaid", tooCostly, func(s *setup) {
		s.spend(1)
		s.baseline.trials[0].Usage.CostUSD, s.policy.MaxCostRatio = nil, new(9.0)
	}},
	{"a candidate's cost unsaid, by ratio", tooCostly, func(s *setup) {
		s.spend(1)
		s.candidate.trials[0].Usage.CostUSD, s.policy.MaxCostRatio = nil, new(9.0)
	}},

	{"noise alone decides nothing", "", func(s *setup) { s.addNoise() }},
	{"noise", "PRIMARY_METRIC_LOWER_BOUND_FAILED", func(s *setup) { s.addNoise(); s.policy.MinLowerBound = new(0.0) }},
	{"no noise", "", func(s *setup) { s.policy.MinLowerBound = new(0.1) }},
	{"noise downwards", "PRIMARY_METRIC_LOWER_BOUND_FAILED", func(s *setup) {
		s.addNoise()
		s.baseline, s.candidate, s.policy.PrimaryDirection, s.policy.MinLowerBound = s.candidate, s.baseline, identity.Minimize, new(0.0)
	}},
	{"one task", "PRIMARY_METRIC_LOWER_BOUND_FAILED", func(s *setup) {
		s.policy.MinLowerBound = new(0.0)
		s.both(func(r *run) { r.spec.Tasks, r.trials = r.spec.Tasks[:1], r.trials[:1] })
	}},
}

const crashed = "NonZeroAgentExitCodeError"

func (s *setup) crash(r *run) { evidencetest.Raise(r.trials[0], crashed) }

// spend has each of the baseline's trials cost a dollar.
func (s *setup) spend(candidate float64) {
	for i := range s.baseline.trials {
		s.baseline.trials[i].Usage.CostUSD, s.candidate.trials[i].Usage.CostUSD = new(1.0), &candidate
	}
}

func tried(tries ...evidence.Try) func(*evidence.Summary) {
	return func(s *evidence.Summary) { s.EarlierTries = tries; s.Seal() }
}

func (s *setup) longEarlyBaseline() {
	s.both(func(r *run) { r.spec.Attempts, r.trials = 101, slices.Repeat(r.trials, 101) })
	s.baseline.edit = asFirstRelease
}

type numbers = map[string]float64

func (s *setup) minimizeCostByContract() {
	s.policy.NonRegression = []string{"cost"}
	s.both(func(r *run) {
		r.contract.Metrics = append(r.contract.Metrics, identity.Metric{ID: "cost", Direction: identity.Minimize})
	})
}

func (s *setup) twoModels() {
	s.vary, s.candidate.spec.Agent.Version, s.candidate.spec.Model.Model = identity.VaryModel, "1", "acme/large"
}
func (s *setup) allowHost() {
	s.policy.Environment = Admission{Strategy: allowHost, HostRiskAccepted: true}
}
func (s *setup) useTag() {
	s.both(func(r *run) { r.spec.Environment.Images = append(r.spec.Environment.Images, "alpine:3") })
}
func (s *setup) addNoise() { s.candidate.trials[1] = scored("b", 1) }

func expect(t *testing.T, name string, r *Report, codes string) {
	t.Helper()
	var got []string
	for _, reason := range r.Reasons {
		if got = append(got, reason.Code); reason.Message == "" || strings.Contains(reason.Message, "%!") {
			t.Errorf("%s: %s has the message %q", name, reason.Code, reason.Message)
		}
	}
	if !slices.Equal(got, strings.Fields(codes)) || (r.Decision == Promote) != (codes == "") {
		t.Fatalf("%s: %s for %+v, want %s", name, r.Decision, r.Reasons, codes)
	}
	if incomparable := regexp.MustCompile(`_MISMATCH|CONTEXT_SCHEMA|JOB_KIND`).MatchString(codes); r.Comparable == incomparable {
		t.Errorf("%s: comparable is %t", name, r.Comparable)
	}
}

func TestReasons(t *testing.T) {
	for _, c := range eitherSide {
		for _, side := range []string{"baseline", "candidate"} {
			s := promotable()
			c.flaw(map[string]*run{"baseline": s.baseline, "candidate": s.candidate}[side])
			expect(t, c.name+" in the "+side, s.decide(), c.codes)
		}
	}
	for _, c := range wholeSetup {
		s := promotable()
		c.change(s)
		expect(t, c.name, s.decide(), c.codes)
	}
}

func TestTheManualListsExactlyTheTestedCodes(t *testing.T) {
	var tested, listed []string
	for _, c := range eitherSide {
		tested = append(tested, strings.Fields(c.codes)...)
	}
	for _, c := range wholeSetup {
		tested = append(tested, strings.Fields(c.codes)...)
	}
	manual, err := os.ReadFile(clitest.Root() + "/docs/reference/gate.md")
	for _, row := range regexp.MustCompile("`([A-Z]+_[A-Z_]+)`").FindAllSubmatch(manual, -1) {
		listed = append(listed, string(row[1]))
	}
	slices.Sort(tested)
	if slices.Sort(listed); err != nil || !slices.Equal(slices.Compact(tested), slices.Compact(listed)) {
		t.Errorf("tested: %v\nlisted: %v (%v)", tested, listed, err)
	}
}

func TestMessages(t *testing.T) {
	for want, change := range map[string]func(*setup){
		"the integrations are harbor 0.22.0 and harbor 9":                                                       func(s *setup) { s.candidate.spec.Runtime.HarborVersion = "9" },
		"the integration is harbor 0.22.0 in both, with other content or settings, such as timeout multipliers": func(s *setup) { s.candidate.spec.Limits = 2 },
		"the renderers are harbor-artifacts 1 and own 1":                                                        func(s *setup) { s.candidate.context = use(identity.RoleRenderer) },
		"the renderer is harbor-artifacts 1 in both, with other content or settings": func(s *setup) {
			s.candidate.context = func(c *identity.Context) {
				c.Use(identity.RoleRenderer, identity.Component{ID: "harbor-artifacts", Version: "1", Digest: evidencetest.TaskDigest("")})
			}
		},
		"environment.override_cpus is the default in the baseline and 64 in the candidate; verifier.env is sha256:ca978112 in the baseline and the default in the candidate": func(s *setup) {
			s.candidate.spec.Settings = identity.Settings{"environment.override_cpus": "64"}
			s.baseline.spec.Settings = identity.Settings{"verifier.env": evidencetest.TaskDigest("a")}
		},
		`the candidate's mode is "diagnostic" (--vouch accepts the folder of a plain Harbor job)`: func(s *setup) {
			s.candidate.spec.SourceLock, s.candidate.spec.Runtime.IntegrationVersion = nil, identity.NoIntegration
		},
		"2 of the baseline's trials fail renderer_valid": func(s *setup) {
			s.baseline.trials[0].Rendered, s.baseline.trials[1].Rendered, s.policy.HardRequirements = false, false, []string{identity.RendererValid}
		},
		"2 of the candidate's trials report no cost": func(s *setup) { s.policy.MaxCostUSD = new(1.0) },
		"1 of the candidate's trials report no cost": func(s *setup) {
			s.spend(1)
			s.candidate.trials[0].Usage.CostUSD, s.policy.MaxCostUSD = nil, new(0.1)
		},
		"the baseline's mode is \"x\"; the candidate's mode is \"x\"": func(s *setup) {
			s.both(func(r *run) { r.context = func(c *identity.Context) { c.Mode = "x" } })
		},
		"the contexts differ in the model (--vary model compares two models)": func(s *setup) { s.candidate.spec.Model.Model = "m" },
		"the contexts differ":                            func(s *setup) { s.candidate.spec.DatasetID = "d" },
		"both runs have the same model":                  func(s *setup) { s.twoModels(); s.candidate.spec.Model = s.baseline.spec.Model },
		"both runs have the same agent profile":          func(s *setup) { s.candidate.spec.Agent.Version = "1" },
		"cost got worse by 0.5, and the policy allows 0": func(s *setup) { s.policy.NonRegression = []string{"cost"}; s.costs(1.5) },
		"the candidate has 2 valid trials for 302 planned, and 300 of its tasks do not have exactly their attempts": func(s *setup) {
			for i := range 300 {
				s.candidate.spec.Tasks = append(s.candidate.spec.Tasks, identity.Task{Name: fmt.Sprint(i), Digest: "x"})
			}
		},
	} {
		s := promotable()
		change(s)
		if r := s.decide(); !slices.ContainsFunc(r.Reasons, func(reason Reason) bool { return reason.Message == want }) {
			t.Errorf("no reason says %q: %+v", want, r.Reasons)
		}
	}
}

func TestTheReportNamesItsInputs(t *testing.T) {
	s := promotable()
	s.twoModels()
	r := s.decide()
	if r.Varied != identity.VaryModel || r.Baseline.Model != "acme/small" || r.Candidate.Model != "acme/large" || r.Candidate.ID != "solver" ||
		*r.BaselineMetrics["reward"] != 0.2 || *r.CandidateMetrics["reward"] != 0.3 || !near(r.Deltas["reward"], 0.1) {
		t.Errorf("%+v", r)
	}
	data, _ := json.Marshal(r)
	if err := clitest.Conforms("gate-report", data); err != nil {
		t.Error(err)
	}
	s.policy.Tolerance = 1
	if other := s.decide(); other.PolicyDigest == r.PolicyDigest || other.Digest == r.Digest {
		t.Error("another policy has the same digests")
	}
	digest := r.Digest
	if r.Digest = ""; identity.Hash("gate-report/v1", r) != digest {
		t.Error("report_digest does not recompute")
	}
}

func TestNoOrderOfTrialsChangesTheReport(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s := promotable()
	s.both(func(r *run) {
		var tasks []string
		r.trials = nil
		for i := range 70 {
			tasks = append(tasks, fmt.Sprint("task-", i))
			for range 3 {
				r.trials = append(r.trials, scored(tasks[i], random.Float64(), "cost", random.ExpFloat64()*1e6))
			}
		}
		r.spec = evidencetest.Spec(r.spec.Agent.Version, tasks...)
		r.spec.Attempts = 3
	})
	want, _ := canonical.Marshal(s.decide())
	for range 5 {
		s.both(func(r *run) { // a trial is named for its place, so this renames them too
			random.Shuffle(len(r.trials), func(i, j int) { r.trials[i], r.trials[j] = r.trials[j], r.trials[i] })
			r.edit = func(s *evidence.Summary) {
				random.Shuffle(len(s.Ledger), func(i, j int) { s.Ledger[i], s.Ledger[j] = s.Ledger[j], s.Ledger[i] })
				slices.Reverse(s.Trials)
			}
		})
		if got, _ := canonical.Marshal(s.decide()); string(got) != string(want) {
			t.Fatalf("got %s\nwant %s", got, want)
		}
	}
}

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "gate-policy", "Gate policy", Policy{})
	clitest.Schema(t, "gate-report", "Gate report", Report{}, evidencetest.NullableMeans)
}
