package manifest

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
)

// RouterURL is the address of Hugging Face's Inference Providers.
const RouterURL = "https://router.huggingface.co/v1"

const (
	// noKey as api_key_name says that the server wants none.
	noKey                 = "none"
	defaultRequestSeconds = 1800
)

// Binding is how the agent of a cell reaches its model. The plan, the Job and the evidence all read it.
// It is zero if the agent asks none.
type Binding struct {
	// HarborModel is the agent's model_name, and Model the name that the server knows.
	HarborModel, Model string
	// Provider is who really serves it: a provider's name, a service of Hugging Face, or the host of a base URL.
	Provider string

	// BaseURL is spelt as the provider's SDK takes it, so Anthropic's has no /v1.
	// It is "" for an Endpoint, whose address is looked up, and where only the agent knows the address.
	BaseURL, Host string
	// Redirected says that the agent would not find the server unless it is told.
	Redirected bool
	// Router marks a deployment on Inference Providers.
	Router   bool
	Endpoint *Endpoint
	// Protocol is the server's, if it is known. APIFormat is the same if the manifest chose it.
	Protocol, APIFormat string

	// Secret names the key. It is "" for a server that wants none, whose clients still need a placeholder.
	Secret string
	// The agent reads the key from any of KeyVariables, and the address from any of URLVariables.
	KeyVariables, URLVariables []string
	// InProcess says that the requests come from Harbor's process, so the task's network need not be opened.
	InProcess bool
	// Brokered says that the agent can reach the broker on loopback, and gets a capability in place of the key.
	Brokered bool

	// The rest is for the broker. A zero limit is no limit, or the broker's default.
	BillTo                     string
	Prices                     *Prices
	Timeout, MinInterval       time.Duration
	MaxResponseBytes           int64
	MaxConcurrent, MaxAttempts int
	Parameters                 strictyaml.Object
}

// Bind returns the binding of a cell in a type of environment.
func (m *Manifest) Bind(c Cell, environment string) Binding {
	if c.Model == nil || !c.Agent.NeedsInference() {
		return Binding{}
	}
	b, timeout := Binding{}, c.Model.TimeoutSeconds
	if c.Deployment == nil {
		b = bindName(c.Model)
	} else {
		b = bindDeployment(c)
	}
	// A deployment's default of 60 is in its digest, and too short to apply.
	if c.Provider() != nil && m.deploymentAt(c.Deployment).Key("timeout_seconds").Given() {
		timeout = cmp.Or(timeout, c.Provider().TimeoutSeconds)
	}
	limits := c.limits()
	b.Host, b.InProcess = HostOf(b.BaseURL), c.Agent.InProcess()
	b.BillTo, b.Prices, b.MaxResponseBytes = c.Model.BillTo, c.Model.Prices, c.Model.MaxResponseBytes
	b.Timeout, b.MinInterval = seconds(float64(cmp.Or(timeout, defaultRequestSeconds))), seconds(float64(limits.MinRequestIntervalSeconds))
	b.MaxConcurrent, b.MaxAttempts = limits.MaxConcurrentRequests, limits.MaxAttempts

	// If something else is to have the real key under the same name, Harbor's process holds it anyway.
	_, secrets := m.ProcessEnv(c, environment)
	b.Brokered = b.canRelay() && !slices.ContainsFunc(b.KeyVariables, func(name string) bool { return slices.Contains(secrets, name) }) &&
		(b.InProcess || environment == Host && b.anyAgentRedirects())
	return b
}

// canRelay reports whether the broker speaks the server's protocol and knows its address.
func (b *Binding) canRelay() bool {
	return slices.Contains([]string{OpenAIChat, OpenAIResponses, AnthropicMessages}, b.Protocol) && len(b.URLVariables) > 0 && (b.BaseURL != "" || b.Redirected)
}

// anyAgentRedirects reports whether installed agents heed the URL variables. Those of other providers only LiteLLM is known to.
func (b *Binding) anyAgentRedirects() bool {
	return strings.HasPrefix(b.HarborModel, "openai/") || strings.HasPrefix(b.HarborModel, "anthropic/")
}

func providerOf(model string) (string, provider) {
	name, _, _ := strings.Cut(model, "/")
	return name, providers[name]
}

func bindName(model *Model) Binding {
	name, p := providerOf(model.Name)
	b := Binding{
		HarborModel: model.Name, Model: strings.TrimPrefix(model.Name, name+"/"), Provider: name,
		BaseURL: cmp.Or(model.BaseURL, p.address), Redirected: model.BaseURL != "",
		Protocol: cmp.Or(model.APIFormat, p.protocol), APIFormat: model.APIFormat,
		Secret: model.APIKeyName, KeyVariables: p.keys, URLVariables: p.urls,
	}
	switch host := HostOf(model.BaseURL); {
	case host == HostOf(RouterURL):
		b.Provider = "hf-inference-providers"
	case b.Redirected && host != HostOf(p.address):
		b.Provider = host
	}
	switch {
	case b.Secret == noKey:
		b.Secret = ""
	case b.Secret == "" && !b.Redirected && !p.keyless: // a provider's key goes to no other host unless it is named
		b.Secret = ProviderKey(model.Name)
	case b.Secret != "" && len(p.keys) == 0:
		b.KeyVariables = []string{b.Secret}
	}
	return b
}

func bindDeployment(c Cell) Binding {
	b := Binding{
		Redirected: true, Protocol: OpenAIChat, Secret: HubToken,
		KeyVariables: []string{"OPENAI_API_KEY"}, URLVariables: []string{"OPENAI_BASE_URL"},
	}
	if p := c.Provider(); p != nil {
		b.Model, b.Provider, b.Secret, b.Parameters = p.RoutedModel(), p.Service, p.TokenSecretName, p.Parameters
		b.BaseURL, b.Router = RouterURL, true
		if p.API == "responses" {
			b.Protocol = OpenAIResponses
		}
	} else if b.Provider, b.Endpoint = c.Endpoint().Provider, c.Endpoint().Endpoint; b.Endpoint != nil {
		b.Model = b.Endpoint.ServedModelName
	}
	b.HarborModel = "openai/" + b.Model
	return b
}

// limits returns the bounds on the cell's requests, whichever profile has them.
func (c Cell) limits() RequestLimits {
	if p := c.Provider(); p != nil {
		return RequestLimits{p.Limits.MaxConcurrentRequests, p.Limits.MaxAttempts, p.Limits.MinRequestIntervalSeconds}
	}
	if c.Model == nil {
		return RequestLimits{}
	}
	return c.Model.Limits
}

// LimitsRequests reports whether the manifest itself bounds the requests of a cell's deployment, and not its default.
func (m *Manifest) LimitsRequests(c Cell) bool {
	return m.deploymentAt(c.Deployment).At("limits.max_concurrent_requests").Given()
}

// Budget returns the run's. A deployment's max_spend_usd, once its model has prices, bounds the whole run too.
func (m *Manifest) Budget() Budget {
	budget := m.Execution.Budget
	for _, cell := range m.Matrix.Cells() {
		if p := cell.Provider(); p != nil && p.Limits.MaxSpendUSD != "" && cell.Model.Prices != nil &&
			(budget.MaxSpendUSD == "" || p.Limits.MaxSpendUSD.Value().LessThan(budget.MaxSpendUSD.Value())) {
			budget.MaxSpendUSD = p.Limits.MaxSpendUSD
		}
	}
	return budget
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// HostOf returns the host of a plain http or https address, and "" for anything else.
func HostOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.User != nil || strings.ContainsAny(address, "?# ") {
		return ""
	}
	return strings.ToLower(parsed.Hostname())
}
