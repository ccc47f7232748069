package process

import (
	"maps"
	"net/url"
	"path"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
)

// Config renders a call. baseURL is where its agent finds the model, if that is known.
func (s *Setup) Config(c *ledger.Call, baseURL string) ([]byte, error) {
	m := s.Run.Manifest
	config := harbor.Config{
		JobsDir:                     s.jobsDir(),
		JobName:                     c.Name,
		Attempts:                    1,
		ConcurrentTrials:            m.Concurrency(c.Cell),
		AgentSetupTimeoutMultiplier: m.Execution.AgentSetupTimeoutMultiplier,
		Agents:                      []harbor.AgentConfig{agentConfig(c.Cell, m.Concurrency(c.Cell), baseURL)},
		Environment:                 s.environmentConfig(),
		Datasets:                    []harbor.DatasetConfig{harbor.NewDatasetConfig(s.Run.Lock.SourceLock.Source, s.Source, c.Tasks())},
	}
	if c.Judged {
		config.Verifier = &harbor.VerifierConfig{Env: s.verifierEnv()}
	}
	if m.Artifacts != nil && m.Artifacts.TrialEvidence != nil {
		root := m.Artifacts.TrialEvidence.WorkspaceRoot
		config.Artifacts = []harbor.ArtifactConfig{{Source: root, Destination: path.Join("workspace", root)}}
	}
	return config.Bytes()
}

func agentConfig(cell manifest.Cell, concurrent int, baseURL string) harbor.AgentConfig {
	profile := cell.Agent
	agent := harbor.AgentConfig{ImportPath: profile.ImportPath, Kwargs: map[string]any{}}
	if profile.ImportPath == "" {
		agent.Name = profile.Name
	}
	maps.Copy(agent.Kwargs, profile.Parameters)
	if !profile.NeedsInference() {
		return agent
	}
	// An agent that is part of Harbor has Harbor's revision, and nothing to install.
	if profile.Revision != "" && profile.RevisionKind != "harbor-source" {
		agent.Kwargs["version"] = profile.Revision
	}
	agent.ModelName, agent.Concurrent = inference.HarborModel(cell), concurrent
	if address, err := url.Parse(baseURL); err == nil && address.Hostname() != "" {
		agent.AllowedHosts = []string{address.Hostname()}
	}
	return agent
}

func (s *Setup) environmentConfig() harbor.EnvironmentConfig {
	config := harbor.EnvironmentConfig{ImportPath: s.Environment.ImportPath, Kwargs: map[string]any{}}
	if config.ImportPath == "" {
		config.Type = s.Environment.Type
	}
	if remote := s.Run.Manifest.Remote; remote != nil && config.Type == manifest.Sandbox {
		config.Kwargs["flavor"], config.Kwargs["job_timeout"] = remote.Harbor.SandboxFlavor, remote.Harbor.SandboxIdleTimeoutSeconds
	}
	maps.Copy(config.Kwargs, s.Environment.Kwargs)
	return config
}
