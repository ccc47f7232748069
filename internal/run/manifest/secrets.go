package manifest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
)

var (
	acronymEnd = regexp.MustCompile(`([A-Z]+)([A-Z][a-z])`)
	wordEnd    = regexp.MustCompile(`([a-z0-9])([A-Z])`)

	secretKeys = []string{
		"authorization", "credential", "credentials", "api_key", "access_key", "password", "password_value",
		"private_key", "secret", "secrets", "token", "pat",
	}
	secretSuffixes = []string{
		"_access_key", "_ai_key", "_api_key", "_credential", "_password", "_private_key", "_secret", "_secret_key", "_token", "_pat",
	}
)

// isSecretLike reports whether a key suggests that its value is a secret, which a manifest must never hold.
func isSecretLike(key string) bool {
	snake := wordEnd.ReplaceAllString(acronymEnd.ReplaceAllString(key, "${1}_${2}"), "${1}_${2}")
	snake = strings.ToLower(strings.ReplaceAll(snake, "-", "_"))
	joined := strings.ReplaceAll(snake, "_", "")
	return slices.Contains(secretKeys, snake) ||
		slices.ContainsFunc(secretSuffixes, func(suffix string) bool { return strings.HasSuffix(snake, suffix) }) ||
		strings.HasSuffix(joined, "apikey") || strings.HasSuffix(joined, "secretkey")
}

// rejectSecretKeys refuses a secret-like key at any depth below f.
func rejectSecretKeys(f *strictyaml.Field) {
	for child := range f.Children() {
		if isSecretLike(child.Name()) {
			child.Record("secret_in_manifest", "is named like a secret, and a manifest is stored with its run").
				WithHint("remove it: a Job gets its secrets by name, from HARBOR_HF_JOB_* variables")
		} else {
			rejectSecretKeys(child)
		}
	}
}

// judgeSecrets maps each address that a judge may have to the secret that it is sent.
var judgeSecrets = map[string]string{
	"https://router.huggingface.co/v1/chat/completions":                        "HF_TOKEN",
	"https://api.openai.com/v1/chat/completions":                               "OPENAI_API_KEY",
	"https://generativelanguage.googleapis.com/v1beta/openai/chat/completions": "GEMINI_API_KEY",
}

func (m *Manifest) checkJudge() {
	judge, at := m.Benchmark.Judge, m.at("benchmark.judge")
	if judge == nil {
		return
	}
	// Scheme and host have no case, and 443 is the default port.
	if parts := strings.SplitN(judge.APIURL, "/", 4); len(parts) == 4 {
		judge.APIURL = strings.TrimSuffix(strings.ToLower(strings.Join(parts[:3], "/")), ":443") + "/" + parts[3]
	}
	if secret, known := judgeSecrets[judge.APIURL]; !known {
		at.Key("api_url").Reject("must be the chat completions address of Hugging Face, OpenAI or Gemini, so that a key goes only to its issuer").
			WithHint("for example https://router.huggingface.co/v1/chat/completions")
	} else if judge.APIKeySecretName != secret {
		at.Key("api_key_secret_name").Reject("must be %s for this api_url", secret)
	}
}
