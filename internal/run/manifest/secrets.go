package manifest

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
)

// HubToken is the secret that reads the Hub.
const HubToken = "HF_TOKEN"

// SecretPrefix starts the name of the operator's variable from which a Job's secret is read.
const SecretPrefix = "HARBOR_HF_JOB_"

// IsGitCredential reports whether a variable or a secret of that name gives Git a credential or a configuration.
func IsGitCredential(name string) bool {
	return secretscan.IsGitCredential(strings.TrimPrefix(strings.ToUpper(name), SecretPrefix))
}

// reference is a value that Harbor fills in from its own environment.
var reference = regexp.MustCompile(`^\$\{([^}:]+)(:-.*)?\}$`)

// embeddedReference is one within the header of an MCP server.
var embeddedReference = regexp.MustCompile(`\$\{[^}]+\}`)

// Reference returns the variable that a value of env reads, or "", and whether it has a default.
func Reference(value string) (name string, hasDefault bool) {
	if found := reference.FindStringSubmatch(value); found != nil {
		return found[1], found[2] != ""
	}
	return "", false
}

// configEnv spells variables and secrets as Harbor's config takes them.
func configEnv(env map[string]string, secrets []string) map[string]string {
	all := make(map[string]string, len(env)+len(secrets))
	for _, name := range secrets {
		all[name] = "${" + name + "}"
	}
	maps.Copy(all, env)
	return all
}

// ConfigEnv returns the agent's env for Harbor's config. A secret is in it as ${NAME}.
func (a *Agent) ConfigEnv() map[string]string { return configEnv(a.Env, a.Secrets) }

// ConfigEnv returns the verifier's env for Harbor's config. A secret is in it as ${NAME}.
func (v Verifier) ConfigEnv() map[string]string { return configEnv(v.Env, v.Secrets) }

// ProcessEnv returns what Harbor's own process gets for a cell, beside the variables of its [Binding] and the judge:
// plain values, and the names of secrets.
func (m *Manifest) ProcessEnv(c Cell, environment string) (plain map[string]string, secrets []string) {
	e := &m.Execution
	secrets = slices.Concat(e.Secrets, e.Verifier.Secrets, c.Agent.Secrets)
	if e.Environment != nil {
		secrets = append(secrets, e.Environment.Secrets...)
	}
	if environment == Sandbox {
		secrets = append(secrets, HubToken)
	}
	slices.Sort(secrets)
	return e.Env, slices.Compact(secrets)
}

// checkVariables holds the rules of every env and secrets.
func (m *Manifest) checkVariables() {
	shared := []*strictyaml.Field{m.at("execution"), m.at("execution.verifier"), m.at("execution.environment")}
	for _, block := range slices.AppendSeq(slices.Clone(shared), m.at("matrix.agents").Children()) {
		checkBlockVariables(block)
	}
	for variable := range m.at("execution.env").Children() {
		if name, _ := Reference(variable.Text()); name != "" {
			variable.Reject("is a value of Harbor's own process, where ${%s} is not filled in", name).WithHint("give the value, or list the name under secrets")
		}
	}
	if !m.at("matrix").Sound() || !m.at("execution").Sound() {
		return
	}
	for _, cell := range m.Matrix.Cells() {
		i := slices.IndexFunc(m.Matrix.Agents, func(a Agent) bool { return a.ID == cell.Agent.ID })
		m.checkCellVariables(cell, append(shared[1:3:3], m.at("matrix.agents").Index(i)))
	}
}

func checkBlockVariables(block *strictyaml.Field) {
	for secret := range block.Key("secrets").Children() {
		rejectGitCredential(secret, secret.Text())
		rejectReserved(secret, secret.Text())
		if block.Key("env").Key(secret.Text()).Given() {
			secret.Reject("also has a value in env").WithHint("keep one of them")
		}
	}
	for variable := range block.Key("env").Children() {
		name := variable.Name()
		read, hasDefault := Reference(variable.Text())
		rejectGitCredential(variable, name)
		rejectGitCredential(variable, read)
		switch {
		case !forms["variable"].Pattern.MatchString(name) || strings.Contains(variable.Text(), "\x00"):
			variable.Reject("must have a name of letters, digits and _, and a value without NUL")
		case secretscan.IsGitToken(variable.Text(), func(string) string { return "" }):
			variable.Record("git_credential", "holds a Git token, and no Git credential ever leaves this machine")
		case secretscan.IsSecretName(name) && variable.Text() != "" && (read == "" || hasDefault):
			variable.Record("secret_in_manifest", "is named like a secret, and a manifest is stored with its run").
				WithHint("write secrets: [%s] beside env, and export %s; with flags, give the value as '${%[1]s}' and add --secret %[1]s", name, SecretVariable(name))
		case block.Name() == "execution":
			rejectReserved(variable, name)
		}
	}
}

// checkCellVariables demands that each ${NAME} in the env of blocks has a value, and that no name has two. The last block is the agent.
func (m *Manifest) checkCellVariables(cell Cell, blocks []*strictyaml.Field) {
	environment := m.Environment(false).Type
	b := m.Bind(cell, environment)
	plain, secrets := m.ProcessEnv(cell, environment)
	for _, name := range slices.Concat(b.KeyVariables, b.URLVariables) {
		if _, set := plain[name]; set {
			m.at("execution.env").Key(name).Reject("is set from model %s", cell.Model.ID).WithHint("give the model a base_url or an api_key_name")
		} else if name != b.Secret && slices.Contains(secrets, name) {
			m.at("matrix.models").Reject("has %s, whose agent reads %s, so the secret of that name would go to %s", cell.Model.ID, name, cmp.Or(b.Host, "its server")).
				WithHint("give the model api_key_name: %s if that is meant; for a server of your own write hosted_vllm/NAME", name)
		}
	}
	if agent := blocks[len(blocks)-1]; cell.Deployment == nil && b.HarborModel != "" {
		rejectRedirects(agent, b)
	}
	supplied := slices.Concat(secrets, b.KeyVariables, b.URLVariables, slices.Collect(maps.Keys(plain)))
	demand := func(f *strictyaml.Field, value string) {
		if name, hasDefault := Reference(value); name != "" && !hasDefault && !slices.Contains(supplied, name) {
			f.Record("variable_missing", "reads ${%s}, which the run does not supply", name).WithHint("%s", SupplyHint(name))
		}
	}
	for _, block := range blocks {
		for variable := range block.Key("env").Children() {
			demand(variable, variable.Text())
		}
	}
	supplied = slices.AppendSeq(supplied, maps.Keys(cell.Agent.Env))
	for server := range blocks[len(blocks)-1].Key("mcp_servers").Children() {
		for header := range server.Key("headers").Children() {
			demand(header, embeddedReference.FindString(header.Text()))
		}
	}
}

// rejectRedirects refuses an agent's own way to another server, which would take the key where the plan does not say.
func rejectRedirects(agent *strictyaml.Field, b Binding) {
	ways := []*strictyaml.Field{agent.At("parameters.api_base")}
	for _, name := range b.URLVariables {
		ways = append(ways, agent.Key("env").Key(name))
	}
	for _, way := range ways {
		if way.Given() {
			way.Reject("would send the model's requests elsewhere than the plan says").WithHint("give the model that base_url; with flags, --base-url")
		}
	}
}

// SupplyHint gives the line that makes ${name} available.
func SupplyHint(name string) string {
	if secretscan.MayHoldSecret(name) {
		return "add `secrets: [" + name + "]` under execution, and export " + SecretVariable(name) + "; with flags, --secret " + name
	}
	return "add `env: {" + name + ": VALUE}` under execution; with flags, --env " + name + "=VALUE"
}

// SecretVariable returns the operator's environment variable from which a Job's secret is read.
func SecretVariable(name string) string {
	if name == HubToken {
		return SecretPrefix + "TOKEN"
	}
	return SecretPrefix + name
}

func rejectGitCredential(f *strictyaml.Field, name string) {
	if IsGitCredential(name) {
		f.Record("git_credential", "names a Git credential, and none ever leaves this machine").
			WithHint("check a private repository out locally and use type: directory")
	}
}

// reserved are the variables that steer the Job itself, or decide which code Harbor's process loads.
var reserved = regexp.MustCompile(`^(?:HFPIPE_.*|HARBOR_HF_JOB_.*|TOKEN|PATH|HOME|TMPDIR|BASH_ENV|ENV|PYTHON(?:PATH|HOME|USERBASE)|(?:LD|DYLD)_.*)$`)

// IsReserved reports whether a manifest cannot give Harbor's process a variable of that name.
func IsReserved(name string) bool { return reserved.MatchString(name) }

func rejectReserved(f *strictyaml.Field, name string) {
	if IsReserved(name) {
		f.Reject("names a variable that the Job sets itself").WithHint("choose another name; an agent's code goes in its source")
	}
}

// modelToken matches the settings in which a token is a model's, such as LiteLLM's input_cost_per_token.
var modelToken = regexp.MustCompile(`(?:_per|^bos|^eos|^pad|^unk|^stop)_token$`)

// rejectSecretKeys refuses a secret-like key at any depth below f.
func rejectSecretKeys(f *strictyaml.Field) {
	for child := range f.Children() {
		if secretscan.IsSecretName(child.Name()) && !modelToken.MatchString(child.Name()) {
			child.Record("secret_in_manifest", "is named like a secret, and a manifest is stored with its run").
				WithHint("remove it: list a secret by name under secrets, and its value comes from a HARBOR_HF_JOB_* variable")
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
