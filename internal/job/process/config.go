package process

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/hfpipe/hfpipe/internal/harbor/hostenv"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// The releases, as N of 0.N, from which Harbor takes a setting. It ignores a key that it does not know.
const (
	modelConnectionSince  = 25
	sandboxNamespaceSince = 26
)

// Config is the file that `harbor run --config` takes.
type Config struct {
	JobsDir          string `json:"jobs_dir"`
	JobName          string `json:"job_name"`
	Attempts         int    `json:"n_attempts"`
	ConcurrentTrials int    `json:"n_concurrent_trials"`
	// Retry stays zero: Harbor's own retries would replace a failed try without a record.
	Retry struct {
		MaxRetries int `json:"max_retries"`
	} `json:"retry"`
	Agents      []AgentConfig     `json:"agents"`
	Environment EnvironmentConfig `json:"environment"`
	Verifier    VerifierConfig    `json:"verifier,omitzero"`
	Datasets    []DatasetConfig   `json:"datasets"`
	manifest.JobSettings
}

// AgentConfig has a Name or an ImportPath. Given both, Harbor prefers a built-in agent of that name.
type AgentConfig struct {
	Name       string            `json:"name,omitempty"`
	ImportPath string            `json:"import_path,omitempty"`
	ModelName  string            `json:"model_name,omitempty"`
	BaseURL    string            `json:"base_url,omitempty"`
	APIKeyName string            `json:"model_api_key_name,omitempty"`
	APIFormat  string            `json:"model_api_format,omitempty"`
	Kwargs     map[string]any    `json:"kwargs,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	Skills     []string          `json:"skills,omitempty"`
	manifest.AgentSettings
}

// EnvironmentConfig has a Type or an ImportPath.
type EnvironmentConfig struct {
	Type       string            `json:"type,omitempty"`
	ImportPath string            `json:"import_path,omitempty"`
	Kwargs     map[string]any    `json:"kwargs,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	manifest.EnvironmentSettings
}

// VerifierConfig is what a task's tests get. A secret goes in as ${NAME}.
type VerifierConfig struct {
	Env map[string]string `json:"env,omitempty"`
	manifest.VerifierSettings
}

// Config renders a call: sorted keys, no spaces, ASCII, and one LF. baseURL is where its agent finds the model, if that is known.
func (s *Setup) Config(c *ledger.Call, baseURL string) ([]byte, error) {
	m := s.Run.Manifest
	agent, err := s.agentConfig(c.Cell, baseURL)
	if err != nil {
		return nil, err
	}
	config := Config{
		JobsDir: s.jobsDir(), JobName: c.Name, ConcurrentTrials: s.Run.Concurrency(c.Cell, s.Wave), JobSettings: m.Execution.JobSettings,
		Agents: []AgentConfig{agent}, Environment: s.environmentConfig(),
		Verifier: VerifierConfig{Env: s.verifierEnv(c.Judged), VerifierSettings: m.Execution.Verifier.VerifierSettings},
	}
	config.Attempts, config.Datasets = s.datasets(c)
	if m.Artifacts != nil && m.Artifacts.TrialEvidence != nil {
		root := m.Artifacts.TrialEvidence.WorkspaceRoot
		config.Artifacts = append(slices.Clip(config.Artifacts), manifest.Artifact{Source: root, Destination: path.Join("workspace", root)})
	}
	data, err := canonical.MarshalASCII(config)
	return append(data, '\n'), err
}

func (s *Setup) agentConfig(cell manifest.Cell, baseURL string) (AgentConfig, error) {
	profile, b := cell.Agent, s.Bind(cell)
	agent := AgentConfig{
		ImportPath: profile.ImportPath, ModelName: b.HarborModel, APIFormat: b.APIFormat, Kwargs: map[string]any{},
		Env: profile.ConfigEnv(), Skills: profile.SkillPaths(s.AgentDir(profile)), AgentSettings: profile.AgentSettings,
	}
	if profile.ImportPath == "" {
		agent.Name = profile.Name
	}
	maps.Copy(agent.Kwargs, profile.Parameters)
	if version := profile.Version(); version != "" {
		agent.Kwargs["version"] = version
	}
	// An allowed host turns a task without a network into one with an allowlist, so only an agent in the sandbox gets it.
	if host := cmp.Or(manifest.HostOf(baseURL), b.Host); host != "" && !b.InProcess && !slices.Contains(agent.ExtraAllowedHosts, host) {
		agent.ExtraAllowedHosts = append(slices.Clip(agent.ExtraAllowedHosts), host)
	}
	// Variables lead an agent to a well-known provider on every release. Any other has to be named in the config.
	needsConfig := b.Redirected && len(b.URLVariables) == 0
	switch modern := s.Release.Since(modelConnectionSince); {
	case !modern && (b.APIFormat != "" || needsConfig && !b.InProcess):
		return agent, fault.Reject("harbor_too_old", "Harbor %s cannot give the agent %s this model's api_format or base_url", s.Release, profile.ID).
			WithHint("set execution.harbor_version to 0.%d.0 or later", modelConnectionSince)
	case needsConfig && modern:
		if agent.BaseURL = baseURL; len(b.KeyVariables) > 0 {
			agent.APIKeyName = b.KeyVariables[0]
		}
	case needsConfig:
		agent.Kwargs["api_base"] = baseURL
	}
	return agent, nil
}

func (s *Setup) environmentConfig() EnvironmentConfig {
	e := s.Environment
	config := EnvironmentConfig{ImportPath: e.ImportPath, Kwargs: map[string]any{}, Env: e.Env, EnvironmentSettings: e.EnvironmentSettings}
	if s.onOurHost() {
		config.ImportPath = hostenv.ImportPath
	} else if e.ImportPath == "" {
		config.Type = e.Type
	}
	if payer := s.SandboxPayer(); payer != "" && s.NamesSandboxPayer() {
		config.Kwargs["namespace"] = payer
	}
	maps.Copy(config.Kwargs, e.Kwargs)
	return config
}

// SandboxPayer returns the namespace that is to pay for the sandboxes of hf-sandbox, or "".
func (s *Setup) SandboxPayer() string {
	if s.Environment.Type != manifest.Sandbox || s.Environment.ImportPath != "" {
		return ""
	}
	return s.Run.Manifest.SandboxNamespace()
}

// NamesSandboxPayer reports whether this Harbor can be told who pays. Otherwise the token's owner does.
func (s *Setup) NamesSandboxPayer() bool { return s.Release.Since(sandboxNamespaceSince) }
