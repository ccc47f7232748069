package process

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
)

const (
	// The judge's key has a variable of its own: its secret may be named OPENAI_API_KEY, which is the agent's variable.
	judgeKey   = "AGENT_JUDGE_API_KEY"
	judgeModel = "AGENT_JUDGE_MODEL"
	judgeURL   = "AGENT_JUDGE_API_URL"
)

// Secrets names the secrets that a call gives to Harbor itself, broker or not.
func (s *Setup) Secrets(c *ledger.Call) (names []string) {
	if s.Environment.Type == manifest.Sandbox {
		names = append(names, inference.HubToken)
	}
	if c.Judged {
		names = append(names, s.Run.Manifest.Benchmark.Judge.APIKeySecretName)
	}
	return names
}

// environ returns Harbor's whole environment for a call. A task can read all of it, so a secret is there only
// if this call needs it.
func (s *Setup) environ(c *ledger.Call, model inference.Access, home string) []string {
	variables := map[string]string{"HOME": home, "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
	for _, name := range harbor.HostVariables {
		if value := s.Getenv(name); value != "" {
			variables[name] = value
		}
	}
	if s.Environment.Type == manifest.Sandbox {
		variables[inference.HubToken] = s.Getenv(inference.HubToken)
		if hub := s.Getenv("HF_ENDPOINT"); hub != "" {
			variables["HF_ENDPOINT"] = hub
		}
	}
	if model.BaseURL != "" {
		variables["OPENAI_BASE_URL"], variables["OPENAI_API_KEY"] = model.BaseURL, model.Key
	}
	if model.Lease != nil { // the broker is not behind the proxy
		direct := strings.TrimPrefix(cmp.Or(variables["no_proxy"], variables["NO_PROXY"])+",127.0.0.1", ",")
		variables["no_proxy"], variables["NO_PROXY"] = direct, direct
	}
	if c.Judged {
		maps.Copy(variables, s.judgeVariables())
		variables[judgeKey] = s.Getenv(s.Run.Manifest.Benchmark.Judge.APIKeySecretName)
	}
	environ := anongit.Variables(s.Mirror)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		environ = append(environ, name+"="+variables[name])
	}
	return environ
}

func (s *Setup) judgeVariables() map[string]string {
	judge := s.Run.Manifest.Benchmark.Judge
	return map[string]string{judgeURL: cmp.Or(s.Getenv("HFPIPE_JUDGE_URL"), judge.APIURL), judgeModel: judge.Model}
}

// verifierEnv leaves the key for Harbor to fill in, and so too any text that Harbor would take for a variable.
func (s *Setup) verifierEnv() map[string]string {
	env := s.judgeVariables()
	for name, value := range env {
		if strings.Contains(value, "${") {
			env[name] = "${" + name + "}"
		}
	}
	env[judgeKey] = "${" + judgeKey + "}"
	return env
}
