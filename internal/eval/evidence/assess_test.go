package evidence_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
	"github.com/hfpipe/hfpipe/internal/text/redact"
)

type observation = evidence.Observation

var scored = evidencetest.Scored

func assess(o *observation, contract identity.Contract, secrets ...string) *evidence.Trial {
	return evidence.NewAssessor(evidencetest.Spec("1", "a").Context().Dataset, contract, redact.New(secrets...)).Assess(o)
}

func raise(types ...string) func(*observation) {
	return func(o *observation) { evidencetest.Raise(o, types...) }
}

func soleReward(o *observation) {
	o.Rewards, o.Primary = map[string]evidence.Reward{"score": {Value: 0.75, Valid: true}}, "score"
}

func reward(r evidence.Reward) func(*observation) {
	return func(o *observation) { o.Rewards["reward"] = r }
}

func TestStatus(t *testing.T) {
	const broken = "infrastructure-error primary-metric-missing:reward requirement-failed:agent_completed requirement-failed:judge_completed"
	for _, c := range []struct {
		name     string
		change   func(*observation)
		contract string
		status   evidence.Status
		reasons  string
	}{
		{"a reward of 0", func(*observation) {}, "", evidence.Completed, ""},
		{"the sandbox's fault", raise("HealthcheckError"), "", evidence.InfrastructureError, broken},
		{"an unknown exception beside a reward", raise("Boom"), "", evidence.Completed, ""},
		{"a full context window", raise("ContextWindowExceededError"), "", evidence.Completed, ""},
		{"and by the first release's default", raise("ContextWindowExceededError"), `"scored_exceptions": ["AgentTimeoutError", "NonZeroAgentExitCodeError"]`, evidence.Completed, ""},
		{"a sole reward", soleReward, "", evidence.Completed, ""},
		{"a sole reward that the contract lists", soleReward, `"metrics": [{"id": "score", "direction": "minimize"}]`, evidence.QualityFailed, "primary-metric-missing:reward"},
		{"a sole reward that is not the primary", soleReward, `"primary_metric": "x"`, evidence.QualityFailed, "primary-metric-missing:x"},
		{"refused", func(o *observation) { o.Refused = "why" }, "", evidence.EvaluationError, "refused-by-job"},
		{"no evaluator", func(*observation) {}, `"hard_requirements": [{"id": "evaluator_identity_match"}]`, evidence.QualityFailed, "requirement-failed:evaluator_identity_match"},
		{"timeout", func(o *observation) { raise("AgentTimeoutError")(o); o.AgentRan = false }, "", evidence.Completed, ""},
		{"exit code", raise("NonZeroAgentExitCodeError"), "", evidence.Completed, ""},
		{"timeout, then a step's exception", raise("AgentTimeoutError", "RateLimitError"), "", evidence.InfrastructureError, broken},
		{"timeout, no reward", func(o *observation) { raise("AgentTimeoutError")(o); o.Rewards = nil }, "", evidence.InfrastructureError, broken},
		{"timeout, not scored", raise("AgentTimeoutError"), `"scored_exceptions": []`, evidence.InfrastructureError, broken},
		{"own exception", raise("Boom"), `"scored_exceptions": ["Boom"]`, evidence.Completed, ""},
		{"no verifier", func(o *observation) { o.Verified, o.Rewards = false, nil }, "", evidence.EvaluationError,
			"evaluation-not-completed primary-metric-missing:reward requirement-failed:judge_completed"},
		{"unreadable", func(o *observation) { o.Unreadable = "cut" }, "", evidence.EvaluationError, "result-unreadable evaluation-not-completed"},
		{"no reward", func(o *observation) { o.Rewards = nil }, "", evidence.QualityFailed, "primary-metric-missing:reward"},
		{"boolean", reward(evidence.Reward{Other: "true"}), "", evidence.QualityFailed, "primary-metric-missing:reward"},
		{"largest", reward(evidence.Reward{Value: -evidence.MaxScore, Valid: true}), "", evidence.Completed, ""},
		{"too large", reward(evidence.Reward{Value: math.Nextafter(evidence.MaxScore, math.Inf(1)), Valid: true}), "", evidence.QualityFailed, "primary-metric-missing:reward"},
		{"null", reward(evidence.Reward{}), "", evidence.Unscored, "criterion-unscored:reward"},
		{"not applicable", reward(evidence.Reward{Other: `"not-applicable"`}), "", evidence.Unscored, "criterion-unscored:reward"},
		{"optional abstention", func(o *observation) { o.Rewards["x"] = evidence.Reward{} }, `"metrics": [{"id": "x", "direction": "maximize"}]`, evidence.Completed, ""},
		{"required abstention", func(o *observation) { o.Rewards["x"] = evidence.Reward{} },
			`"metrics": [{"id": "x", "direction": "maximize", "required": true}]`, evidence.Unscored, "criterion-unscored:x"},
		{"required and absent", func(*observation) {}, `"metrics": [{"id": "x", "direction": "maximize", "required": true}]`, evidence.QualityFailed, "required-metric-missing:x"},
		{"another primary", func(*observation) {}, `"primary_metric": "x"`, evidence.QualityFailed, "primary-metric-missing:x"},
		{"wrong digest", func(o *observation) { o.TaskDigest = evidencetest.TaskDigest("b") }, "", evidence.QualityFailed, "requirement-failed:input_integrity"},
		{"unplanned", func(o *observation) { o.Task, o.TaskDigest = "b", "" }, "", evidence.QualityFailed, "requirement-failed:input_integrity"},
		{"no agent result", func(o *observation) { o.AgentRan = false }, "", evidence.QualityFailed, "requirement-failed:agent_completed"},
		{"soft requirements", func(o *observation) { o.Integrated, o.Rendered, o.WellFormed = false, false, false }, "", evidence.Completed, ""},
		{"hard requirements", func(o *observation) { o.Integrated, o.Rendered, o.WellFormed = false, false, false },
			`"hard_requirements": ["integration_valid", "renderer_valid", "artifact_schema_valid"]`, evidence.QualityFailed,
			"requirement-failed:integration_valid requirement-failed:renderer_valid requirement-failed:artifact_schema_valid"},
	} {
		contract, err := identity.ParseContract([]byte(`{`+strings.TrimPrefix(c.contract+",", ",")+`"contract_id": "c", "version": "1"}`), "")
		if err != nil {
			t.Fatal(err)
		}
		o := scored("a", 0)
		c.change(o)
		got, valid := assess(o, contract), c.status == evidence.Completed
		if got.Status != c.status || !slices.Equal(got.Score.InvalidReasons, strings.Fields(c.reasons)) || got.Score.Valid != valid || (got.Score.Value != nil) != valid {
			t.Errorf("%s: %s with %+v", c.name, got.Status, got.Score)
		}
		if c.status == evidence.InfrastructureError && slices.ContainsFunc(got.Criteria, func(c evidence.Criterion) bool { return c.Score != nil }) {
			t.Errorf("%s: a reward was kept", c.name)
		}
	}
}

func TestSecretsAreMaskedInEveryField(t *testing.T) {
	for _, c := range []struct{ text, secret string }{
		{"known-value-1234", "known-value"},
		{"first-line-of-it\nsecond-line", "first-line"},
		{"hf_" + strings.Repeat("Ab1", 12), "Ab1Ab1"},
		{"Bearer abcdefgh12345678", "abcdefgh"},
		{"https://bob:hunter2@example.com/x", "hunter2"},
		{"api_key=hunter2", "hunter2"},
		{"in /home/operator/bench/x.py", "operator"},
		{strings.Repeat("x ", 985) + "known-value-1234 and a long tail" + strings.Repeat(" y", 99), "know"},
	} {
		o := scored(c.text, 1, c.text, 1.0)
		o.Job, o.Trial, o.ID, o.Unreadable = c.text, c.text, c.text, c.text
		o.Exceptions = []evidence.Exception{{Type: c.text, Message: c.text, Step: c.text}}
		trial := assess(o, identity.DefaultContract(), "known-value-1234", "first-line-of-it\nsecond-line")
		if data, _ := json.Marshal(trial); strings.Contains(string(data), c.secret) {
			t.Errorf("%q is in %s", c.secret, data)
		}
	}
}

func TestAPasswordThatIsPartOfAPlannedNameVoidsNoTrial(t *testing.T) {
	plan := evidencetest.Spec("1", "postgres-setup").Context().Dataset
	if got := evidence.NewAssessor(plan, identity.DefaultContract(), redact.New("postgres")).Assess(scored("postgres-setup", 1)); !got.Score.Valid {
		t.Errorf("%+v", got.Score)
	}
}

func TestBounds(t *testing.T) {
	for _, n := range []int{2000, 2001} {
		o := scored("a", 1)
		o.Exceptions = []evidence.Exception{{Type: "Boom", Message: strings.Repeat("é", n) + "\nmore"}}
		got := assess(o, identity.DefaultContract()).Exception.Message
		if utf8.RuneCountInString(got) != 2000 || strings.HasSuffix(got, "[cut from 2001 characters]") != (n > 2000) {
			t.Errorf("%d characters became %q", n, got)
		}
	}
	for _, n := range []int{200, 201} {
		name := strings.Repeat("é", n)
		if got := evidence.Label(nil, name); (got == name) != (n == 200) {
			t.Errorf("a name of %d characters became %q", n, got)
		}
		contract := identity.DefaultContract()
		contract.ScoredExceptions = make([]string, n)
		if problems := contract.Validate(); len(problems) != n-200 {
			t.Errorf("a contract's list of %d: %v", n, problems)
		}
		o := scored("a", 1)
		for i := range n - 1 {
			o.Rewards[fmt.Sprint("a", i)] = evidence.Reward{Valid: true}
		}
		if got := assess(o, identity.DefaultContract()); len(got.Criteria) != 200 || got.OmittedCriteria != n-200 || !got.Score.Valid {
			t.Errorf("%d rewards: %d kept, %d omitted, %+v", n, len(got.Criteria), got.OmittedCriteria, got.Score)
		}
	}
}
