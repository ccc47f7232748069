package manifest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
)

func bound(t *testing.T, name, environment string, edits ...string) Binding {
	t.Helper()
	m := parse(t, name, edits...)
	return m.Bind(m.Matrix.Cells()[0], environment)
}

func TestWhichSecretGoesWhere(t *testing.T) {
	for model, want := range map[string]string{
		"anthropic/claude":                     "anthropic claude ANTHROPIC_API_KEY api.anthropic.com [ANTHROPIC_API_KEY] true",
		"openrouter/acme/m":                    "openrouter acme/m OPENROUTER_API_KEY openrouter.ai [OPENROUTER_API_KEY] true",
		"gemini/flash":                         "gemini flash GEMINI_API_KEY generativelanguage.googleapis.com [GEMINI_API_KEY GOOGLE_API_KEY] false",
		"bedrock/claude":                       "bedrock claude AWS_BEARER_TOKEN_BEDROCK  [AWS_BEARER_TOKEN_BEDROCK] false",
		"ollama/llama":                         "ollama llama  localhost [OLLAMA_API_KEY] false",
		"{name: openai/m, api_key_name: none}": "openai m  api.openai.com [OPENAI_API_KEY] true",
		"{name: openai/m, base_url: 'http://GPU:8000/v1/'}":                         "gpu m  gpu [OPENAI_API_KEY] true",
		"{name: openai/m, base_url: 'https://a', api_key_name: KEY}":                "a m KEY a [OPENAI_API_KEY] true",
		"{name: acme/m, api_key_name: ACME_KEY}":                                    "acme m ACME_KEY  [ACME_KEY] false",
		"{name: openai/a/b, base_url: '" + RouterURL + "', api_key_name: HF_TOKEN}": "hf-inference-providers a/b HF_TOKEN router.huggingface.co [OPENAI_API_KEY] true",
	} {
		b := bound(t, sample.Oracle, Docker, "matrix: {agents: [terminus-2], models: ["+model+"]}")
		equal(t, model, fmt.Sprintf("%s %s %s %s %v %v", b.Provider, b.Model, b.Secret, b.Host, b.KeyVariables, b.Brokered), want)
		equal(t, "handed over unchanged", strings.Contains(model, b.HarborModel), true)
	}
	b := bound(t, sample.Provider, Docker, "matrix.deployments.0.api: responses")
	equal(t, "provider", []any{b.Provider, b.BaseURL, b.Router, b.Protocol, b.Secret}, []any{"hf-inference-providers", RouterURL, true, OpenAIResponses, HubToken})
	b = bound(t, sample.Package, Docker)
	equal(t, "endpoint", []any{b.Provider, b.BaseURL, b.HarborModel}, []any{"hf-inference-endpoints", "", "openai/" + b.Endpoint.ServedModelName})
	equal(t, "oracle", bound(t, sample.Oracle, Host, "matrix.models: [openai/m]"), Binding{})
}

func TestWhoReachesTheBroker(t *testing.T) {
	for _, c := range []struct {
		agent, model, environment string
		want                      bool
	}{
		{"codex", "openai/m", Host, true},
		{"codex", "openai/m", Docker, false},
		{"codex", "groq/m", Host, false},
		{"terminus-2", "groq/m", Sandbox, true},
		{"terminus-2", "huggingface/a/b", Sandbox, false},
		{"{name: terminus-2, import_path: 'my:Agent'}", "openai/m", Docker, false},
		{"{name: terminus-2, secrets: [OPENAI_API_KEY]}", "openai/m", Docker, false},
	} {
		equal(t, fmt.Sprint(c), bound(t, sample.Oracle, c.environment, "matrix: {agents: ["+c.agent+"], models: ["+c.model+"]}").Brokered, c.want)
	}
}

func TestRequestTimeout(t *testing.T) {
	const own = "matrix.deployments.0.timeout_seconds"
	equal(t, "default", bound(t, sample.Provider, Host, own).Timeout, 30*time.Minute)
	equal(t, "deployment's", bound(t, sample.Provider, Host, own+": 60").Timeout, time.Minute)
	equal(t, "model's", bound(t, sample.Provider, Host, own+": 60", "matrix.models.0.timeout_seconds: 0.5").Timeout, time.Second/2)
	equal(t, "digest", Digest(parse(t, sample.Provider, own)), Digest(parse(t, sample.Provider, own+": 60")))
}

func TestPricesAndBudget(t *testing.T) {
	equal(t, "cost", (&Prices{Input: "3", CachedInput: "0.3", Output: "15"}).Cost(1_000_000, 400_000, 2_000).String(), "1.95")
	equal(t, "cost", (&Prices{Input: "3", Output: "15"}).Cost(10, 99, 0).String(), "0.00003")
	const prices, limit = "matrix.models.0.prices: {input: 1, output: 2}", "matrix.deployments.0.limits.max_spend_usd: 20"
	for want, edits := range map[string][]string{
		"": {limit}, "20": {limit, prices, "execution.budget.max_spend_usd: 30"}, "10": {limit, prices, "execution.budget.max_spend_usd: 10"},
	} {
		equal(t, "budget", string(parse(t, sample.Provider, edits...).Budget().MaxSpendUSD), want)
	}
}

func TestShortHubRun(t *testing.T) {
	m := parse(t, sample.Oracle, "matrix: {agents: [claude-code], models: [anthropic/claude]}", "remote.job.namespace: acme", "artifacts.bucket: acme/runs")
	expect(t, m.Launchable(true))
	equal(t, "defaults", []any{m.Execution.HarborVersion, m.Execution.TimeoutSeconds, m.Remote.Job.TimeoutSeconds}, []any{DefaultHarbor, 81000, 85800})
	m = parse(t, sample.Oracle, "matrix.models: [openai/m]", "remote.job: {namespace: acme, timeout_seconds: 9000}", "execution.concurrent_trials: 8")
	equal(t, "wave and concurrency", []int{m.Execution.TimeoutSeconds, m.Concurrency(m.Matrix.Cells()[0])}, []int{4200, 8})
}

// observeRequests has LiteLLM ask each model with its variables, and prints where the request would go and whether it holds the key.
const observeRequests = `
import json, os, sys
import httpx, litellm
litellm.suppress_debug_info = True
seen = []
def send(self, request, **kwargs):
    seen.append([str(request.url), "the-key" in str(request.headers.raw) + str(request.url)])
    return httpx.Response(400, request=request, json={})
httpx.Client.send = send
answers = []
for model, variables in json.loads(sys.argv[1]):
    os.environ.update(variables)
    seen.clear()
    try:
        litellm.completion(model=model, messages=[{"role": "user", "content": "hi"}], max_retries=0)
    except Exception as error:
        seen.insert(0, [repr(error), False])
    answers.append(seen[-1])
    for name in variables:
        del os.environ[name]
print(json.dumps(answers))
`

// The broker relies on both: that it knows a provider's address, and that the variables lead an agent to it.
func TestProvidersAgreeWithLiteLLM(t *testing.T) {
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, h harbortest.Real) {
		const relay = "http://127.0.0.1:9/v1"
		var calls [][2]any
		var wanted []string
		for name, p := range providers {
			b := bindName(&Model{Name: name + "/acme/m", BaseURL: relay})
			if !b.canRelay() {
				continue
			}
			direct, redirected := map[string]string{p.keys[0]: "the-key"}, map[string]string{}
			for _, variable := range p.keys {
				redirected[variable] = "the-key"
			}
			for _, variable := range p.urls {
				redirected[variable] = relay
			}
			path := map[string]string{OpenAIChat: "/chat/completions", AnthropicMessages: "/v1/messages"}[p.protocol]
			calls, wanted = append(calls, [2]any{b.HarborModel, redirected}), append(wanted, relay+path)
			if p.address != "" {
				calls, wanted = append(calls, [2]any{b.HarborModel, direct}), append(wanted, p.address+path)
			}
		}
		request, _ := json.Marshal(calls)
		var answers [][2]any
		if err := json.Unmarshal(h.Python(t, observeRequests, string(request)), &answers); err != nil || len(answers) < 30 {
			t.Fatalf("%d answers: %v", len(answers), err)
		}
		for i, answer := range answers {
			equal(t, fmt.Sprint(calls[i]), answer, [2]any{wanted[i], true})
		}
	})
}
