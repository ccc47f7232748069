package manifest

import (
	"cmp"
	"encoding/json"

	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// Matrix lists what is compared. Each model × deployment × agent that its rules keep is one cell.
type Matrix struct {
	// Leave out models and deployments for the agents oracle and nop.
	Models      []Model      `json:"models"`
	Deployments []Deployment `json:"deployments"`
	Agents      []Agent      `json:"agents" rule:"required min=1"`
	Include     []CellRule   `json:"include"`
	Exclude     []CellRule   `json:"exclude"`
}

// CellRule matches cells by id. An empty list matches anything.
type CellRule struct {
	Models      []string `json:"models" rule:"unique form=id"`
	Deployments []string `json:"deployments" rule:"unique form=id"`
	Agents      []string `json:"agents" rule:"unique form=id"`
}

// Model pins weights.
type Model struct {
	ID       string  `json:"id,omitempty" rule:"required form=id"`
	Repo     string  `json:"repo" rule:"required"`
	Revision string  `json:"revision" rule:"required"`
	Weights  Weights `json:"weights" rule:"required"`
}

// Weights says how a model is stored.
type Weights struct {
	Format       string        `json:"format" rule:"required"`
	Quantization *Quantization `json:"quantization,omitempty"`
}

// Quantization says how weights were reduced.
type Quantization struct {
	Method string `json:"method" rule:"required"`
	Scheme string `json:"scheme" rule:"required"`
}

// Agent is what solves the tasks.
type Agent struct {
	ID string `json:"id" rule:"required form=id"`
	// Harbor's name for it. oracle and nop need no model and no revision.
	Name            string            `json:"name" rule:"required"`
	Revision        string            `json:"revision,omitempty"`
	RevisionKind    string            `json:"revision_kind,omitempty" rule:"enum=package,git,harbor-source"`
	ImportPath      string            `json:"import_path,omitempty" rule:"form=import"`
	ReportedVersion string            `json:"reported_version,omitempty"`
	Parameters      strictyaml.Object `json:"parameters"`
}

// NeedsInference reports whether the agent asks a model.
func (a *Agent) NeedsInference() bool { return a.Name != "oracle" && a.Name != "nop" }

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
	ID              string            `json:"id,omitempty" rule:"required form=id"`
	Kind            string            `json:"kind" rule:"default=inference-provider enum=inference-provider"`
	Service         string            `json:"service" rule:"default=hf-inference-providers enum=hf-inference-providers"`
	API             string            `json:"api,omitempty" rule:"default=chat-completions enum=chat-completions,responses"`
	Model           string            `json:"model" rule:"required form=model"`
	Routing         Routing           `json:"routing"`
	TimeoutSeconds  canonical.Float   `json:"timeout_seconds" rule:"default=60 above=0 max=3600"`
	TokenSecretName string            `json:"token_secret_name" rule:"default=HF_TOKEN enum=HF_TOKEN,HF_INFERENCE_TOKEN"`
	Limits          Limits            `json:"limits"`
	Parameters      strictyaml.Object `json:"parameters"`
}

// RoutedModel returns the name to ask the router for: MODEL:PROVIDER or MODEL:POLICY.
func (p *ProviderDeployment) RoutedModel() string {
	return p.Model + ":" + cmp.Or(p.Routing.Provider, p.Routing.Policy)
}

// Routing picks a provider by name or by policy. Without it the policy is fastest.
type Routing struct {
	Kind     string `json:"kind" rule:"required enum=policy,provider"`
	Policy   string `json:"policy,omitempty" rule:"enum=fastest,cheapest,preferred"`
	Provider string `json:"provider,omitempty" rule:"form=provider"`
}

// Limits bound the requests to a provider.
type Limits struct {
	MaxConcurrentRequests     int                `json:"max_concurrent_requests" rule:"default=1"`
	MaxAttempts               int                `json:"max_attempts" rule:"default=1"`
	MinRequestIntervalSeconds canonical.Float    `json:"min_request_interval_seconds,omitempty" rule:"default=0 min=0 max=300"`
	MaxSpendUSD               strictyaml.Decimal `json:"max_spend_usd,omitempty" rule:"above=0"`
	EstimatedWaveCostUSD      strictyaml.Decimal `json:"estimated_wave_cost_usd,omitempty" rule:"above=0"`
}

// EndpointDeployment is a model on a dedicated Inference Endpoint.
type EndpointDeployment struct {
	ID               string `json:"id,omitempty" rule:"required form=id"`
	Provider         string `json:"provider" rule:"default=hf-inference-endpoints enum=hf-inference-endpoints"`
	Hardware         string `json:"hardware" rule:"required"`
	Region           string `json:"region" rule:"required"`
	AcceleratorCount int    `json:"accelerator_count" rule:"default=1"`
	Engine           Engine `json:"engine" rule:"required"`
	// The endpoint, which must exist. Launching needs it.
	Endpoint   *Endpoint         `json:"endpoint,omitempty"`
	Parameters strictyaml.Object `json:"parameters"`
}

// Engine describes the server on an endpoint.
type Engine struct {
	Name        string            `json:"name" rule:"required"`
	Image       string            `json:"image" rule:"required"`
	Command     []string          `json:"command"`
	Arguments   []string          `json:"arguments"`
	SecretNames []string          `json:"secret_names"`
	Environment map[string]string `json:"environment"`
}

// Endpoint names an Inference Endpoint.
type Endpoint struct {
	Namespace       string `json:"namespace" rule:"required"`
	Name            string `json:"name" rule:"required form=id"`
	ServedModelName string `json:"served_model_name" rule:"required"`
}
