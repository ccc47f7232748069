package identity_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type context = identity.Context

func candidate() *context { return evidencetest.Spec("1", "b", "a").Context() }

func historical() *context {
	c := candidate()
	c.Observe(identity.Target{BatchID: "b", Digest: canonical.Digest(nil), RecordCount: 1}, identity.GenerationSource{Kind: "log", RedactionPolicy: "v1"})
	return c
}

func TestHash(t *testing.T) {
	if identity.Hash("x/v1", map[string]any{"b": "é<", "a": 1}) != canonical.Digest([]byte("hfpipe/x/v1\x00"+`{"a":1,"b":"é<"}`)) {
		t.Error("the hashed bytes are not the namespace, a NUL and canonical JSON")
	}
}

func TestEachProtocolHasItsOwnRules(t *testing.T) {
	for _, c := range []struct {
		start   func() *context
		change  func(*context)
		problem string
	}{
		{candidate, func(*context) {}, ""},
		{candidate, func(c *context) { c.SchemaVersion = 2 }, "alone makes no Historical"},
		{candidate, func(c *context) { c.SchemaVersion = 4 }, "want 3"},
		{candidate, func(c *context) { c.Mode = "" }, "mode must be"},
		{candidate, func(c *context) { c.Candidate = nil }, "candidate needs"},
		{candidate, func(c *context) { c.Model.Transport = "" }, "binding needs"},
		{candidate, func(c *context) { c.Protocol = new("") }, "none of its fields"},
		{candidate, func(c *context) { c.JobKind = new("") }, "none of its fields"},
		{candidate, func(c *context) { c.PromotionEligible = new(true) }, "none of its fields"},
		{candidate, func(c *context) { c.ExecutionMode = new("") }, "none of its fields"},
		{candidate, func(c *context) { c.Target = new(identity.Target) }, "none of its fields"},
		{candidate, func(c *context) { c.GenerationSource = new(identity.GenerationSource) }, "none of its fields"},
		{candidate, func(c *context) { c.Runtime.HarborVersion = "" }, "runtime needs"},
		{candidate, func(c *context) { c.Dataset.Attempts = identity.MaxTrials / 2 }, ""},
		{candidate, func(c *context) { c.Dataset.TaskCount = identity.MaxTrials + 1 }, "more than"},
		{candidate, func(c *context) { c.Dataset.Attempts = 0 }, "attempts must be"},
		{candidate, func(c *context) { c.Dataset.TaskCount = 1 }, "task_count"},
		{candidate, func(c *context) { c.Dataset.Tasks[1].Name = "a" }, "each once"},
		{candidate, func(c *context) { c.Dataset.SourceLock.Source.Revision = "main" }, "source_lock"},
		{candidate, func(c *context) { delete(c.Stack.Components, identity.RoleOptimizer) }, "the optimizer"},
		{candidate, func(c *context) { c.Stack.Components["ninth"] = identity.Component{} }, "eight roles"},
		{candidate, func(c *context) { c.Stack.Components[identity.RoleRenderer] = c.Stack.Components[identity.RoleGate] }, "reward_affecting true"},
		{candidate, func(c *context) { c.Use(identity.RoleEvaluator, c.Stack.Components[identity.RoleGenerator]) }, "both the generator and the evaluator"},
		{candidate, func(c *context) { c.Environment.Kind = identity.Host }, "claims other isolation"},
		{candidate, func(c *context) { c.Environment.Docker = nil }, "exactly for its kind"},
		{candidate, func(c *context) { c.Environment.Controller = "moon" }, "controller must be"},
		{historical, func(*context) {}, ""},
		{historical, func(c *context) { c.SchemaVersion = 3 }, "schema_version 2"},
		{historical, func(c *context) { c.Protocol = nil }, "needs protocol"},
		{historical, func(c *context) { c.JobKind = new("x") }, "needs job_kind"},
		{historical, func(c *context) { c.Mode = identity.PromotionEligible }, "mode diagnostic"},
		{historical, func(c *context) { c.PromotionEligible = new(true) }, "promotion_eligible false"},
		{historical, func(c *context) { c.PromotionEligible = nil }, "promotion_eligible false"},
		{historical, func(c *context) { c.ExecutionMode = nil }, "execution_mode"},
		{historical, func(c *context) { c.Candidate = candidate().Candidate }, "has no candidate"},
		{historical, func(c *context) { c.Target.RecordCount = 0 }, "evaluation_target"},
		{historical, func(c *context) { c.GenerationSource = nil }, "generation_source"},
	} {
		context := c.start()
		c.change(context)
		context.Seal()
		data, _ := json.Marshal(context)
		if _, err := identity.ParseContext(data, "c"); (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("got %v, want %q", err, c.problem)
		}
	}
	if _, err := identity.ParseContext([]byte(`{"schema_version": 2}`), "c"); fault.CodeOf(err) != "context_invalid" {
		t.Errorf("a bare version 2: %v", err)
	}
}

func TestDigestsAreRecomputed(t *testing.T) {
	for problem, edit := range map[string]func(*context){
		"full_digest":         func(c *context) { c.Candidate.Version = "2" },
		"\ndigest":            func(c *context) { c.Model.Model = "large" },
		"source_digest":       func(c *context) { c.Dataset.Tasks[0].Digest = "x" },
		"evaluation_stack":    func(c *context) { c.Stack.Judge.Model = "j" },
		"runtime_fingerprint": func(c *context) { c.Environment.Controller = "ssh" },
	} {
		c := candidate()
		if edit(c); !strings.Contains("\n"+strings.Join(c.Validate(), "\n"), problem) {
			t.Errorf("got %v, want %q", c.Validate(), problem)
		}
	}
}

func TestNoTwoEnvironmentsAreComparable(t *testing.T) {
	seen := map[string]bool{}
	for _, kind := range []string{identity.Host, identity.Docker, identity.Sandbox, "modal", "daytona"} {
		for _, controller := range []string{"local", "ssh", "hf-job"} {
			spec := evidencetest.Spec("1", "a")
			spec.Environment.Type, spec.Environment.Controller = kind, controller
			c := spec.Context()
			if seen[c.Digest] || len(c.Validate()) > 0 || kind == identity.Host && c.Environment.Guarantees != (identity.Guarantees{Isolation: "none"}) {
				t.Errorf("%+v: %v", c.Environment, c.Validate())
			}
			seen[c.Digest] = true
		}
	}
}

func TestBaselines(t *testing.T) {
	newer, larger, diagnostic := evidencetest.Spec("2", "a", "b"), evidencetest.Spec("1", "a", "b"), evidencetest.Spec("2", "a", "b").Context()
	other := newer
	other.Agent.ID, larger.Model.Model, diagnostic.Mode = "other", "large", identity.Diagnostic
	for c, want := range map[*context]string{
		candidate(): "", historical(): "", diagnostic: "", newer.Context(): "candidate agent", other.Context(): "agent", larger.Context(): "model",
	} {
		for _, vary := range []identity.Vary{identity.VaryCandidate, identity.VaryAgent, identity.VaryModel} {
			if got := c.IsBaselineFor(candidate(), vary); got != strings.Contains(want, string(vary)) {
				t.Errorf("varying the %s, %+v with %+v: %t", vary, c.Candidate, c.Model, got)
			}
		}
	}
}

// What is accepted, as a context or as a contract, reads back with the same digest.
func FuzzContext(f *testing.F) {
	for _, v := range []any{candidate(), historical(), identity.DefaultContract()} {
		data, _ := json.Marshal(v)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := identity.ParseContext(data, "c"); err == nil {
			written, _ := json.Marshal(c)
			if again, err := identity.ParseContext(written, "c"); err != nil || again.FullDigest != c.FullDigest || c.IsHistorical() && c.Mode != identity.Diagnostic {
				t.Fatalf("%s: %v", written, err)
			}
		}
		if c, err := identity.ParseContract(data, "c"); err == nil {
			written, _ := json.Marshal(c)
			if again, err := identity.ParseContract(written, "c"); err != nil || again.Component() != c.Component() {
				t.Fatalf("%s: %v", written, err)
			}
		}
	})
}

// FuzzContractAndStack demands that a contract which is read is valid, and that a stack which is adopted leaves a valid context.
func FuzzContractAndStack(f *testing.F) {
	f.Add([]byte("contract_id: c\nversion: '1'\nmetrics: [{id: a, direction: minimize}]\nhard_requirements: [{id: renderer_valid}]"))
	f.Add([]byte(`{"stack_id":"s","version":"1","judge":{"provider":"p","model":"m","version":"1","heat":0.5},"evaluation_contract":{"contract_id":"c","version":"1"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if contract, err := identity.ParseContract(data, ""); err == nil && (len(contract.Validate()) > 0 || contract.Component().Digest == "") {
			t.Errorf("read the contract %+v", contract)
		}
		c := evidencetest.Spec("1", "a").Context()
		if own, err := identity.ParseStack(data, ""); err == nil && len(c.Adopt(own)) == 0 && len(c.Validate()) > 0 {
			t.Errorf("the stack leaves %v", c.Validate())
		}
	})
}
