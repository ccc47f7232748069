package manifest

// CellKey is what can change the reward of any trial of a cell, as one digest for each kind of cause.
// It leaves out ids, prices, who pays, the name of the model's key, and how many trials run at once.
type CellKey struct {
	Agent, Model, Settings, Environment string
	// Judge counts only for the tasks that it judges.
	Judge string
}

// Key returns the key of a cell in a type of environment.
func (m *Manifest) Key(c Cell, environment string) CellKey {
	agent := *c.Agent
	agent.ID, agent.Source = "", nil
	key := CellKey{
		Agent: Digest([]any{agent, c.AgentCode}), Model: m.modelKey(c, environment), Settings: m.settingsKey(),
		Environment: Digest(m.Environment(environment == Sandbox)),
	}
	if m.Benchmark.Judge != nil {
		judge := *m.Benchmark.Judge
		judge.TaskNames, judge.ExcludeTaskNames = nil, nil
		key.Judge = Digest(judge)
	}
	return key
}

func (m *Manifest) modelKey(c Cell, environment string) string {
	b := m.Bind(c, environment)
	if b.HarborModel == "" {
		return ""
	}
	model, deployment := *c.Model, c.unnamedDeployment()
	model.ID, model.APIKeyName, model.BillTo, model.Prices, model.Limits, model.TimeoutSeconds = "", "", "", nil, RequestLimits{}, 0
	if c.Provider() != nil {
		deployment.Provider.Limits, deployment.Provider.TokenSecretName = Limits{}, ""
	}
	// Waiting and retrying at the broker use up the agent's time.
	return Digest([]any{model, deployment, b.Endpoint, b.Timeout, b.MinInterval, b.MaxAttempts})
}

func (m *Manifest) settingsKey() string {
	e := &m.Execution
	job := e.JobSettings
	job.Metrics = nil // they are computed from the rewards
	var harbor Checkout
	if m.Remote != nil {
		harbor = m.Remote.Harbor.Source
	}
	keepsWorkspace := m.Artifacts != nil && m.Artifacts.TrialEvidence != nil // a separate verifier is given the artifacts
	return Digest([]any{job, e.Verifier, configEnv(e.Env, e.Secrets), harbor, keepsWorkspace})
}
