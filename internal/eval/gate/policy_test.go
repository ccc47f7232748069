package gate

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	docker = `"strategy": "docker-required", "require_image_identity": true`
	host   = `"strategy": "allow-unrestricted-host", "host_risk_accepted": true, "acceptance_rationale": `
	policy = `{"schema_version": 2, "policy_id": "p", "version": "1", "primary_metric": "reward", "primary_direction": "maximize",
"min_improvement": 0, "minimums": {"a": 1}, "maximums": {"a": 1}, "non_regression": ["a", "b"],
"execution_environment": {` + docker + `}}`
)

func TestParsePolicy(t *testing.T) {
	for _, c := range []struct{ old, new, problem string }{
		{"", "", ""},
		{`"version"`, `"hard_requirements": ["exception_free", "doctor_error_free", "renderer_valid"], "diagnostic_only": true, "min_lower_bound": -1, "non_regression_tolerance": 0.1, "version"`, ""},
		{`"version"`, `"metric_directions": {"a": "minimize", "reward": "maximize"}, "version"`, ""},
		{`"maximize"`, `"minimize"`, ""},
		{`"maximums": {"a": 1}`, `"maximums": {}`, ""},
		{"docker-required", "container-required", ""},
		{docker, host + `"` + strings.Repeat("é", 20) + `"`, ""},
		{docker, host + `" ` + strings.Repeat("é", 19) + `"`, "20 characters"},
		{docker, strings.Replace(host, "true", "false", 1) + `"the machine is disposable"`, "host_risk_accepted true"},
		{`"strategy": "docker-required"`, host + `"the machine is disposable"`, "no require_image_identity"},
		{docker, `"strategy": "docker-required"`, "takes require_image_identity"},
		{docker, docker + `, "host_risk_accepted": true`, "no other field"},
		{docker, docker + `, "acceptance_rationale": "x"`, "no other field"},
		{"docker-required", "docker", "strategy must be"},
		{": 2", ": 1", "schema_version is 1"},
		{`"p"`, `""`, "cannot be empty"},
		{`"1"`, `""`, "cannot be empty"},
		{`"reward"`, `""`, "cannot be empty"},
		{`"1"`, `1`, "p.json:1: version must be a string"},
		{`"maximize"`, `"up"`, "primary_direction must be"},
		{`ment": 0`, `ment": -0.1`, "min_improvement cannot be negative"},
		{`"version"`, `"hard_requirements": ["exception_free", "exeption_free"], "version"`, "hard requirement 2 is not one of"},
		{`"version"`, `"max_exception_rate": 1, "max_exceptions": {"A": 0}, "max_cost_usd": 0, "max_cost_ratio": 2, "version"`, ""},
		{`"version"`, `"max_exception_rate": 1.01, "version"`, "from 0 to 1"},
		{`"version"`, `"max_exception_rate": -0.01, "version"`, "from 0 to 1"},
		{`"version"`, `"max_exceptions": {"A": -1}, "version"`, `"A" cannot be negative`},
		{`"version"`, `"max_cost_usd": -1, "version"`, "cannot be negative"},
		{`"version"`, `"max_cost_ratio": -1, "version"`, "cannot be negative"},
		{",\n" + `"execution_environment": {` + docker + `}`, "", ""},
		{`"strategy": "docker-required"`, `"strategy": ""`, "strategy must be"},
		{policy, "# YAML\n" + strings.ReplaceAll(policy, `"a"`, "a"), ""},
		{policy, "# YAML\n" + strings.Replace(policy, `"1"`, "1.0", 1), "p.json:2: version must be a string"},
		{`ment": 0`, `ment": 1e999`, "p.json:2: min_improvement must be a finite number"},
		{`ment": 0`, `ment": NaN`, "must be a finite number"},
		{`ment": 0`, `ment": null`, "must be a finite number"},
		{`"min_improvement": 0,`, "", "lacks min_improvement"},
		{`"minimums": {"a": 1}`, `"minimums": {"a": true}`, "minimums.* must be a finite number"},
		{`"minimums": {"a": 1}`, `"minimums": {"a": 1, "a": 0}`, `"a" twice`},
		{`"minimums": {"a": 1}`, `"minimums": {"a": 1.1}`, "above its maximum"},
		{`"minimums"`, `"Minimums"`, `no field "Minimums"`},
		{`"b"]`, `"b", "a"]`, "each metric once"},
		{`"b"]`, `""]`, "each metric once"},
		{`"version"`, `"non_regression_tolerance": -1, "version"`, "tolerance cannot be negative"},
		{`"version"`, `"metric_directions": {"a": "down"}, "version"`, `"a" must be maximize or minimize`},
		{`"version"`, `"metric_directions": {"reward": "minimize"}, "version"`, "contradicts"},
	} {
		_, err := ParsePolicy([]byte(strings.Replace(policy, c.old, c.new, 1)), "p.json")
		if (err == nil) != (c.problem == "") || err != nil && (!strings.Contains(err.Error(), c.problem) || fault.CodeOf(err) != "policy_invalid") {
			t.Errorf("%s: got %v, want %q", c.new, err, c.problem)
		}
	}
}

// What is accepted keeps its digest when it is written and read again, and can decide.
func FuzzPolicy(f *testing.F) {
	f.Add(policy)
	f.Add(strings.Replace(policy, docker, host+`"the machine is disposable"`, 1))
	s := promotable()
	baseline, candidate := s.baseline.summary(), s.candidate.summary()
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePolicy([]byte(text), "p")
		if err != nil {
			if fault.KindOf(err) != fault.Rejected {
				t.Fatal(err)
			}
			return
		}
		written, _ := json.Marshal(p)
		again, err := ParsePolicy(written, "p")
		if err != nil || Decide(again, baseline, candidate, identity.VaryCandidate).Digest != Decide(p, baseline, candidate, identity.VaryCandidate).Digest {
			t.Fatalf("%s reads back otherwise: %v", written, err)
		}
	})
}
