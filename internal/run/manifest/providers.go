package manifest

// The protocols of model servers, as Harbor spells them.
const (
	OpenAIChat        = "openai_chat_completions"
	OpenAIResponses   = "openai_responses"
	AnthropicMessages = "anthropic_messages"
	GoogleGenerate    = "google_generate_content"
	BedrockConverse   = "bedrock_converse"
)

// provider is what Harbor's agents and LiteLLM know of the first part of a model's name.
type provider struct {
	// address is where its SDK sends requests by default, if that is one place.
	address  string
	protocol string
	// keys are the variables from which an agent reads the key. The first is the usual name.
	keys []string
	// urls are the variables that redirect an agent.
	urls []string
	// keyless marks a server that is run locally, or reached with other credentials than a key.
	keyless bool
}

func names(all ...string) []string { return all }

// compatible is a provider with OpenAI's API whose variables are PREFIX_API_KEY, PREFIX_API_BASE and PREFIX_BASE_URL.
func compatible(prefix, address string) provider {
	return provider{address: address, protocol: OpenAIChat, keys: names(prefix + "_API_KEY"), urls: names(prefix+"_BASE_URL", prefix+"_API_BASE"), keyless: address == ""}
}

// providers are the well-known ones, for which a model's name is enough.
var providers = map[string]provider{
	"anthropic": {
		address: "https://api.anthropic.com", protocol: AnthropicMessages,
		keys: names("ANTHROPIC_API_KEY"), urls: names("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
	},
	"gemini":      gemini,
	"google":      gemini,
	"azure":       {keys: names("AZURE_API_KEY", "AZURE_OPENAI_API_KEY"), urls: names("AZURE_API_BASE", "AZURE_OPENAI_ENDPOINT")},
	"bedrock":     {protocol: BedrockConverse, keys: names("AWS_BEARER_TOKEN_BEDROCK")},
	"huggingface": {address: RouterURL, protocol: OpenAIChat, keys: names(HubToken)},
	"ollama":      ollama,
	"ollama_chat": ollama,
	"vertex_ai":   {protocol: GoogleGenerate, keyless: true},

	"cerebras":          compatible("CEREBRAS", "https://api.cerebras.ai/v1"),
	"deepinfra":         compatible("DEEPINFRA", "https://api.deepinfra.com/v1/openai"),
	"deepseek":          compatible("DEEPSEEK", "https://api.deepseek.com/beta"),
	"groq":              compatible("GROQ", "https://api.groq.com/openai/v1"),
	"hosted_vllm":       compatible("HOSTED_VLLM", ""),
	"litellm_proxy":     compatible("LITELLM_PROXY", ""),
	"lm_studio":         compatible("LM_STUDIO", ""),
	"moonshot":          compatible("MOONSHOT", "https://api.moonshot.ai/v1"),
	"nebius":            compatible("NEBIUS", "https://api.studio.nebius.ai/v1"),
	"nvidia_nim":        compatible("NVIDIA_NIM", "https://integrate.api.nvidia.com/v1"),
	"openai":            compatible("OPENAI", "https://api.openai.com/v1"),
	"openrouter":        compatible("OPENROUTER", "https://openrouter.ai/api/v1"),
	"sambanova":         compatible("SAMBANOVA", "https://api.sambanova.ai/v1"),
	"vercel_ai_gateway": compatible("VERCEL_AI_GATEWAY", "https://ai-gateway.vercel.sh/v1"),
	"xai":               compatible("XAI", "https://api.x.ai/v1"),
	"zai":               compatible("ZAI", "https://api.z.ai/api/paas/v4"),
	"mistral": {
		address: "https://api.mistral.ai/v1", protocol: OpenAIChat,
		keys: names("MISTRAL_API_KEY"), urls: names("MISTRAL_BASE_URL", "MISTRAL_AZURE_API_BASE"),
	},
	"together_ai": {
		address: "https://api.together.ai/v1", protocol: OpenAIChat,
		keys: names("TOGETHER_API_KEY", "TOGETHERAI_API_KEY"), urls: names("TOGETHER_AI_API_BASE"),
	},
}

var (
	gemini = provider{
		address: "https://generativelanguage.googleapis.com", protocol: GoogleGenerate,
		keys: names("GEMINI_API_KEY", "GOOGLE_API_KEY"), urls: names("GEMINI_API_BASE", "GOOGLE_GEMINI_BASE_URL"),
	}
	ollama = provider{address: "http://localhost:11434", keys: names("OLLAMA_API_KEY"), urls: names("OLLAMA_BASE_URL", "OLLAMA_API_BASE"), keyless: true}
)

// ProviderKey returns the usual name of the key of a model's provider, or "".
func ProviderKey(model string) string {
	if _, p := providerOf(model); len(p.keys) > 0 {
		return p.keys[0]
	}
	return ""
}
