package process

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/harbor/hostenv"
	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
)

const (
	// The judge's key has a variable of its own: its secret may be named OPENAI_API_KEY, which is the agent's variable.
	judgeKey   = "AGENT_JUDGE_API_KEY"
	judgeModel = "AGENT_JUDGE_MODEL"
	judgeURL   = "AGENT_JUDGE_API_URL"
)

// Secrets names the secrets that Harbor itself gets for a group, broker or not.
func (s *Setup) Secrets(g *ledger.Group) []string {
	_, names := s.Run.Manifest.ProcessEnv(g.Cell, s.Environment.Type)
	if g.Judged {
		names = append(names, s.Run.Manifest.Benchmark.Judge.APIKeySecretName)
	}
	return names
}

// Variables returns Harbor's environment for a group, but for those of its directories and of Git. A task can read all
// of it, so a secret is there only if this group needs it.
func (s *Setup) Variables(g *ledger.Group, model inference.Access) map[string]string {
	variables := map[string]string{
		"HARBOR_TELEMETRY": "0", // or it reports models, rewards and costs to a third party
		"PYTHONUNBUFFERED": "1",
		// Harbor would wrap its messages and tracebacks at 80 columns, and the mask finds no key that spans two lines.
		"COLUMNS": "4000", "TYPER_STANDARD_TRACEBACK": "1",
	}
	inherited := layout.HostVariables
	if s.Environment.Type == manifest.Sandbox {
		inherited = append(slices.Clip(inherited), "HF_ENDPOINT")
	}
	for _, name := range inherited {
		if value := s.Getenv(name); value != "" {
			variables[name] = value
		}
	}
	maps.Copy(variables, s.EngineVariables)
	plain, secrets := s.Run.Manifest.ProcessEnv(g.Cell, s.Environment.Type)
	maps.Copy(variables, plain)
	maps.Copy(variables, model.Environ(s.Bind(g.Cell)))
	for _, name := range secrets {
		variables[name] = s.Getenv(name)
	}
	if model.Lease != nil { // the broker is not behind the proxy
		direct := strings.TrimPrefix(cmp.Or(variables["no_proxy"], variables["NO_PROXY"])+",127.0.0.1", ",")
		variables["no_proxy"], variables["NO_PROXY"] = direct, direct
	}
	if g.Judged {
		maps.Copy(variables, s.judgeVariables())
		variables[judgeKey] = s.Getenv(s.Run.Manifest.Benchmark.Judge.APIKeySecretName)
	}
	return variables
}

func (s *Setup) environ(c *ledger.Call, model inference.Access, home string) []string {
	variables := s.Variables(c.Group, model)
	modules := slices.DeleteFunc([]string{s.modulesDir(), s.AgentDir(c.Cell.Agent), variables["PYTHONPATH"]}, func(dir string) bool { return dir == "" })
	variables["HOME"], variables["PYTHONPATH"] = home, strings.Join(modules, ":")
	if s.onOurHost() {
		variables[hostenv.HideVariable] = strings.Join(s.Private, ":")
	}
	var environ []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		environ = append(environ, name+"="+variables[name])
	}
	return append(environ, anongit.Variables(s.Mirror)...) // last, so that nothing overrides them
}

func (s *Setup) judgeVariables() map[string]string {
	judge := s.Run.Manifest.Benchmark.Judge
	return map[string]string{judgeURL: cmp.Or(s.Getenv("HFPIPE_JUDGE_URL"), judge.APIURL), judgeModel: judge.Model}
}

// verifierEnv leaves the judge's key for Harbor to fill in, and so too any text of the judge's that Harbor would take for a variable.
func (s *Setup) verifierEnv(judged bool) map[string]string {
	own := s.Run.Manifest.Execution.Verifier.ConfigEnv()
	if !judged {
		return own
	}
	env := s.judgeVariables()
	for name, value := range env {
		if strings.Contains(value, "${") {
			env[name] = "${" + name + "}"
		}
	}
	env[judgeKey] = "${" + judgeKey + "}"
	maps.Copy(env, own)
	return env
}
