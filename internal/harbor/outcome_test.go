package harbor

import (
	"fmt"
	"testing"
	"time"
)

func parsedResult(t *testing.T, fields string) *TrialResult {
	t.Helper()
	r, err := ParseTrialResult([]byte(`{"agent_info":{},` + fields + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func raised(exceptionType string) string {
	return `"exception_info":{"exception_type":"` + exceptionType + `"}`
}

func overridden(exceptionType, policy string) string {
	return `"exception_info":{"exception_type":"` + exceptionType + `","policy_override":{` + policy + `}}`
}

func stepsRaising(first, second string) string {
	return `"step_results":[{"step_name":"a",` + raised(first) + `},{"step_name":"quiet"},{"step_name":"b",` + raised(second) + `}]`
}

func TestOutcome(t *testing.T) {
	t.Parallel()
	const zero, none = `"verifier_result":{"rewards":{"reward":0}},`, `"verifier_result":null,`
	const verified = `"verifier":{"started_at":"2026-08-01T10:00:01Z"},`
	for _, c := range []struct{ fields, want string }{
		{zero + `"id":""`, "counts done"},
		{none + `"id":""`, "verifier void done"},
		{`"verifier_result":{"rewards":null}`, "verifier void done"},
		{`"verifier_result":{"rewards":{"score":0.5}}`, "counts done"},
		{`"verifier_result":{"rewards":{"score":NaN}}`, "verifier void done"},
		{`"verifier_result":{"rewards":{"reward":null,"style":1}}`, "verifier void done"},
		{`"verifier_result":{"rewards":{"speed":null,"style":1}}`, "counts done"},
		{`"verifier_result":{"rewards":{"speed":null,"style":"good"}}`, "verifier void done"},

		{zero + raised("ContextWindowExceededError"), "agent ContextWindowExceededError counts done"},
		{none + raised("ContextWindowExceededError"), "agent ContextWindowExceededError void done"},
		{zero + raised("VerifierTimeoutError"), "verifier VerifierTimeoutError void done"},
		{zero + raised("BadRequestError"), "request BadRequestError void done"},
		{zero + raised("HealthcheckError"), "sandbox HealthcheckError void retry"},
		{zero + raised("BadGatewayError"), "provider BadGatewayError void retry"},
		{zero + raised("AuthenticationError"), "account AuthenticationError void stop"},
		{zero + raised("PaymentRequiredError"), "account PaymentRequiredError void stop"},
		{zero + raised("ApiUsageLimitError"), "account ApiUsageLimitError void stop"},
		{zero + raised("MissingExtraError"), "setup MissingExtraError void stop"},
		{zero + raised("CancelledError"), "cancelled CancelledError void retry"},
		{zero + raised("KeyError"), "unknown KeyError counts done"},
		{none + raised("KeyError"), "unknown KeyError void retry"},
		{none + raised("ValidationError"), "unknown ValidationError void retry"},
		{none + verified + raised("ValidationError"), "verifier ValidationError void done"},
		{zero + verified + raised("ValidationError"), "unknown ValidationError counts done"},
		{none + verified + raised("RuntimeError"), "unknown RuntimeError void retry"},
		{none + `"step_results":[{"step_name":"a",` + verified + raised("ValidationError") + `}]`, "verifier ValidationError@a void done"},

		{zero + stepsRaising("AgentTimeoutError", "KeyError"), "agent AgentTimeoutError@a counts done"},
		{none + stepsRaising("AgentTimeoutError", "KeyError"), "unknown KeyError@b void retry"},
		{zero + stepsRaising("AgentTimeoutError", "RateLimitError"), "provider RateLimitError@b void retry"},
		{zero + stepsRaising("RateLimitError", "VerifierTimeoutError"), "provider RateLimitError@a void retry"},
		{zero + stepsRaising("VerifierTimeoutError", "RateLimitError"), "verifier VerifierTimeoutError@a void done"},
		{zero + stepsRaising("RateLimitError", "AuthenticationError"), "account AuthenticationError@b void stop"},
		{zero + stepsRaising("KeyError", "BadRequestError") + "," + raised("HealthcheckError"), "request BadRequestError@b void done"},
		{zero + stepsRaising("KeyError", "KeyError") + "," + raised("HealthcheckError"), "sandbox HealthcheckError void retry"},

		{zero + overridden("RateLimitError", `"has_valid_reward":true`), "provider RateLimitError counts done"},
		{none + overridden("RateLimitError", `"has_valid_reward":true`), "provider RateLimitError void retry"},
		{zero + overridden("RateLimitError", `"should_retry":false`), "provider RateLimitError void done"},
		{zero + overridden("AuthenticationError", `"should_retry":false`), "account AuthenticationError void stop"},
		{zero + overridden("ApiUsageLimitError", `"should_retry":true`), "account ApiUsageLimitError void retry"},
		{zero + overridden("AgentTimeoutError", `"should_retry":true`), "agent AgentTimeoutError counts done"},
		{zero + overridden("AgentTimeoutError", `"has_valid_reward":false,"should_retry":null`), "agent AgentTimeoutError void done"},
		{zero + `"step_results":[{"step_name":"a",` + raised("KeyError") + `}],` + overridden("AgentTimeoutError", `"has_valid_reward":false`), "agent AgentTimeoutError void done"},
	} {
		o := parsedResult(t, c.fields).Outcome()
		got := map[bool]string{true: "counts ", false: "void "}[o.Counts] + string(o.Next)
		if o.Step != "" {
			got = o.Exception.Type + "@" + o.Step + " " + got
		} else if o.Exception != nil {
			got = o.Exception.Type + " " + got
		}
		if o.Fault != NoFault {
			got = string(o.Fault) + " " + got
		}
		if got != c.want {
			t.Errorf("%s\ngot %s, want %s", c.fields, got, c.want)
		}
	}
}

func TestEachExceptionHasOneFault(t *testing.T) {
	t.Parallel()
	seen := map[string]Fault{}
	for fault, types := range exceptionsByFault {
		for _, name := range types {
			if other, twice := seen[name]; twice {
				t.Errorf("%s is under %s and %s", name, fault, other)
			}
			seen[name] = fault
		}
	}
	if !NoFault.KeepsReward() {
		t.Error("a trial without a fault loses its reward")
	}
}

func TestPrimaryReward(t *testing.T) {
	t.Parallel()
	for rewards, want := range map[string]string{
		`null`: "", `{"rewards":{}}`: "", `{"rewards":{"score":1}}`: "score",
		`{"rewards":{"a":1,"b":1}}`: "", `{"rewards":{"a":1,"reward":null,"z":1}}`: "reward",
	} {
		if got := parsedResult(t, `"verifier_result":`+rewards).Verifier.PrimaryReward(); got != want {
			t.Errorf("%s: got %q, want %q", rewards, got, want)
		}
	}
}

func TestUsage(t *testing.T) {
	t.Parallel()
	span := func(from, to int) string {
		return fmt.Sprintf(`"started_at":"2026-08-01T10:00:%02dZ","finished_at":"2026-08-01T10:00:%02d"`, from, to)
	}
	known := func(value float64) Number { return Number{Value: value, Valid: true} }
	steps := `"step_results":[{"agent_result":{"n_input_tokens":10,"n_cache_tokens":0,"cost_usd":0.25},"agent_execution":{` + span(1, 3) + `}},{},
		{"agent_result":{"n_input_tokens":5,"n_output_tokens":null,"cost_usd":0.5},"agent_execution":{` + span(4, 7) + `}}]`
	for fields, want := range map[string]Usage{
		span(0, 9) + "," + steps:                                                               {AgentResult{InputTokens: known(15), CacheTokens: known(0), CostUSD: known(0.75)}, 9 * time.Second, 5 * time.Second},
		`"agent_result":{"n_output_tokens":7},` + steps:                                        {AgentResult: AgentResult{OutputTokens: known(7)}},
		`"agent_result":{"n_input_tokens":1e15,"n_cache_tokens":2e15,"cost_usd":-1}`:           {AgentResult: AgentResult{InputTokens: known(1e15)}},
		`"agent_execution":{` + span(1, 2) + `},` + span(9, 0):                                 {AgentTime: time.Second},
		`"finished_at":"2026-08-01T10:00:00Z","agent_execution":null`:                          {},
		`"started_at":"2026-08-01T10:00:00Z","agent_result":{"n_input_tokens":"a great many"}`: {},
	} {
		if got := parsedResult(t, fields).Outcome().Usage; got != want {
			t.Errorf("%s\ngot %+v, want %+v", fields, got, want)
		}
	}
}
