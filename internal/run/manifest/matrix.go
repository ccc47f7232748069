package manifest

import (
	"cmp"
	"encoding/json"

	"github.com/shopspring/decimal"

	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// Matrix lists what is compared. Each model × deployment × agent that its rules keep is one cell.
type Matrix struct {
	// The models. Leave them out for oracle, nop and an agent of your own that asks none.
	Models []Model `json:"models"`
	// Where models with a repo are served on Hugging Face. A model with a name needs none.
	Deployments []Deployment `json:"deployments"`
	// The agents.
	Agents []Agent `json:"agents" rule:"required min=1"`
	// Keep only the cells that one of these rules matches.
	Include []CellRule `json:"include"`
	// Drop the cells that one of these rules matches.
	Exclude []CellRule `json:"exclude"`
}

// CellRule matches cells by id. An empty list matches anything.
type CellRule struct {
	// Ids of models.
	Models []string `json:"models" rule:"unique form=id"`
	// Ids of deployments.
	Deployments []string `json:"deployments" rule:"unique form=id"`
	// Ids of agents.
	Agents []string `json:"agents" rule:"unique form=id"`
}

// Model has a name, as Harbor takes it, or pins weights that a deployment serves. In YAML the name alone may stand for it.
type Model struct {
	// What rules and reports call it. The default follows from name or repo.
	ID string `json:"id,omitempty" rule:"form=id"`

	// Harbor's provider/name, which is handed over unchanged.
	Name string `json:"name,omitempty" rule:"shorthand form=word"`
	// The address of the server, in place of the provider's own.
	BaseURL string `json:"base_url,omitempty"`
	// The secret that holds the key, or none. The default is the provider's usual name, and none with base_url.
	APIKeyName string `json:"api_key_name,omitempty" rule:"form=variable"`
	// The server's protocol, where it is not the provider's usual one.
	APIFormat string        `json:"api_format,omitempty" rule:"enum=openai_chat_completions,openai_responses,anthropic_messages,google_generate_content,bedrock_converse"`
	Limits    RequestLimits `json:"limits,omitzero"`

	// The repository of the weights, for a model that a deployment serves.
	Repo string `json:"repo,omitempty"`
	// The revision of repo: a commit, if there is a remote block.
	Revision string  `json:"revision,omitempty"`
	Weights  Weights `json:"weights,omitzero"`

	// The Hugging Face organization that pays for the requests.
	BillTo string  `json:"bill_to,omitempty" rule:"form=word"`
	Prices *Prices `json:"prices,omitempty"`
	// The time that the broker gives one request. The default is 1800.
	TimeoutSeconds canonical.Float `json:"timeout_seconds,omitempty" rule:"above=0 max=86400"`
	// The largest answer that the broker passes on. The default is 64 MiB.
	MaxResponseBytes int64 `json:"max_response_bytes,omitempty" rule:"max=1073741824"`
}

// RequestLimits bound the requests for a model with a name. There are none by default.
type RequestLimits struct {
	// Requests in flight, and so trials at once, over all Jobs.
	MaxConcurrentRequests int `json:"max_concurrent_requests,omitempty"`
	// How often the broker sends a request that fails.
	MaxAttempts int `json:"max_attempts,omitempty"`
	// The least time between two requests.
	MinRequestIntervalSeconds canonical.Float `json:"min_request_interval_seconds,omitempty" rule:"min=0 max=300"`
}

// Prices are in US dollars for a million tokens.
type Prices struct {
	// The price of input tokens.
	Input strictyaml.Decimal `json:"input" rule:"required min=0"`
	// The price of input tokens that were read from a cache. The default is that of input.
	CachedInput strictyaml.Decimal `json:"cached_input,omitempty" rule:"min=0"`
	// The price of output tokens.
	Output strictyaml.Decimal `json:"output" rule:"required min=0"`
}

// Cost returns the US dollars for so many tokens. The cached ones are among input.
func (p *Prices) Cost(input, cached, output int64) decimal.Decimal {
	times := func(price strictyaml.Decimal, tokens int64) decimal.Decimal {
		return price.Value().Mul(decimal.New(tokens, -6))
	}
	cached = min(cached, input)
	return times(p.Input, input-cached).Add(times(cmp.Or(p.CachedInput, p.Input), cached)).Add(times(p.Output, output))
}

// Weights says how a model is stored.
type Weights struct {
	// The file format, such as safetensors.
	Format       string        `json:"format" rule:"required"`
	Quantization *Quantization `json:"quantization,omitempty"`
}

// Quantization says how weights were reduced.
type Quantization struct {
	// The method, such as awq.
	Method string `json:"method" rule:"required"`
	// The scheme, such as w4a16.
	Scheme string `json:"scheme" rule:"required"`
}

// Deployment serves a model. Exactly one of its fields is set.
type Deployment struct {
	Provider *ProviderDeployment
	Endpoint *EndpointDeployment
}

// ID returns the id of whichever kind d is.
func (d Deployment) ID() string {
	if d.Provider != nil {
		return d.Provider.ID
	}
	if d.Endpoint != nil {
		return d.Endpoint.ID
	}
	return ""
}

// MarshalJSON writes the profile as it is hashed, which leaves out the default API.
func (d Deployment) MarshalJSON() ([]byte, error) {
	if d.Provider == nil {
		return json.Marshal(d.Endpoint)
	}
	profile := *d.Provider
	if profile.API == "chat-completions" {
		profile.API = ""
	}
	return json.Marshal(profile)
}

// ProviderDeployment is a model behind Hugging Face's Inference Providers.
type ProviderDeployment struct {
	// What rules and reports call it.
	ID string `json:"id,omitempty" rule:"required form=id"`
	// The kind of deployment.
	Kind string `json:"kind" rule:"default=inference-provider enum=inference-provider"`
	// The service that routes the requests.
	Service string `json:"service" rule:"default=hf-inference-providers enum=hf-inference-providers"`
	// The API that the agent uses.
	API string `json:"api,omitempty" rule:"default=chat-completions enum=chat-completions,responses"`
	// OWNER/NAME, equal to the repo of its cell's model.
	Model   string  `json:"model" rule:"required form=model"`
	Routing Routing `json:"routing"`
	// The time that the broker gives one request. Unless it is written out, 1800 applies.
	TimeoutSeconds canonical.Float `json:"timeout_seconds" rule:"default=60 above=0 max=3600"`
	// The secret that holds the key.
	TokenSecretName string `json:"token_secret_name" rule:"default=HF_TOKEN enum=HF_TOKEN,HF_INFERENCE_TOKEN"`
	Limits          Limits `json:"limits"`
	// Set in each request. Not input, messages, model, stream, stream_options or tools.
	Parameters strictyaml.Object `json:"parameters"`
}

// RoutedModel returns the name to ask the router for: MODEL:PROVIDER or MODEL:POLICY.
func (p *ProviderDeployment) RoutedModel() string {
	return p.Model + ":" + cmp.Or(p.Routing.Provider, p.Routing.Policy)
}

// Routing picks a provider by name or by policy. Without it the policy is fastest.
type Routing struct {
	// Whether a policy or a name picks it.
	Kind string `json:"kind" rule:"required enum=policy,provider"`
	// The policy, if kind is policy.
	Policy string `json:"policy,omitempty" rule:"enum=fastest,cheapest,preferred"`
	// The provider, if kind is provider.
	Provider string `json:"provider,omitempty" rule:"form=provider"`
}

// Limits bound the requests to a provider.
type Limits struct {
	// Requests in flight, and so trials at once, over all Jobs.
	MaxConcurrentRequests int `json:"max_concurrent_requests" rule:"default=1"`
	// How often the broker sends a request that fails.
	MaxAttempts int `json:"max_attempts" rule:"default=1"`
	// The least time between two requests.
	MinRequestIntervalSeconds canonical.Float `json:"min_request_interval_seconds,omitempty" rule:"default=0 min=0 max=300"`
	// Bounds the whole run as execution.budget does, if the model has prices. It needs estimated_wave_cost_usd.
	MaxSpendUSD strictyaml.Decimal `json:"max_spend_usd,omitempty" rule:"above=0"`
	// At most max_spend_usd. Carried, and not acted on.
	EstimatedWaveCostUSD strictyaml.Decimal `json:"estimated_wave_cost_usd,omitempty" rule:"above=0"`
}

// EndpointDeployment is a model on a dedicated Inference Endpoint.
type EndpointDeployment struct {
	// What rules and reports call it.
	ID string `json:"id,omitempty" rule:"required form=id"`
	// The service that runs it.
	Provider string `json:"provider" rule:"default=hf-inference-endpoints enum=hf-inference-endpoints"`
	// Its hardware. Carried, and not acted on.
	Hardware string `json:"hardware" rule:"required"`
	// Its region. Carried, and not acted on.
	Region string `json:"region" rule:"required"`
	// Its accelerators. Carried, and not acted on.
	AcceleratorCount int    `json:"accelerator_count" rule:"default=1"`
	Engine           Engine `json:"engine" rule:"required"`
	// The endpoint, which must exist. Launching needs it.
	Endpoint *Endpoint `json:"endpoint,omitempty"`
	// Carried, and not acted on.
	Parameters strictyaml.Object `json:"parameters"`
}

// Engine describes the server on an endpoint.
type Engine struct {
	// The server, such as vllm.
	Name string `json:"name" rule:"required"`
	// Its image: pinned by digest, if there is a remote block.
	Image string `json:"image" rule:"required"`
	// Its command.
	Command []string `json:"command"`
	// Its arguments.
	Arguments []string `json:"arguments"`
	// Its secrets, none of which reaches a Job.
	SecretNames []string `json:"secret_names"`
	// Its variables.
	Environment map[string]string `json:"environment"`
}

// Endpoint names an Inference Endpoint.
type Endpoint struct {
	// Its owner.
	Namespace string `json:"namespace" rule:"required"`
	// Its name.
	Name string `json:"name" rule:"required form=id"`
	// The model's name at its server.
	ServedModelName string `json:"served_model_name" rule:"required"`
}
