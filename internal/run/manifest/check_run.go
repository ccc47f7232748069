package manifest

import (
	"cmp"

	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
)

const (
	// SetupSeconds is the time that a remote Job must have beyond a wave's.
	SetupSeconds  = 4800
	maxJobSeconds = 85800
	// MaxWaveSeconds is the longest execution.timeout_seconds that fits a Hugging Face Job.
	MaxWaveSeconds = maxJobSeconds - SetupSeconds

	// DefaultHarbor is pinned for a remote Job that names no image. It is in those plans' digests, so it cannot change.
	DefaultHarbor = "0.26.0"
)

func (m *Manifest) checkExecution() {
	e, at := &m.Execution, m.at("execution")
	if c := e.Controller; c != nil && c.StaleAfterSeconds < 3*c.HeartbeatSeconds {
		at.At("controller.stale_after_seconds").Reject("must be at least 3 × heartbeat_seconds, which is %d", 3*c.HeartbeatSeconds)
	}
	if e.Environment != nil {
		e.Environment.check(at.Key("environment"))
	}
	rejectSecretKeys(at.At("verifier.kwargs"))
	if at.At("budget.max_spend_usd").Given() {
		for model := range m.at("matrix.models").Children() {
			presentExactly(model.Key("prices"), true, "the budget has max_spend_usd")
		}
	}
	m.checkServingProfile()
}

func (e *Environment) check(at *strictyaml.Field) {
	if !at.Key("type").Sound() {
		return
	}
	if e.ImportPath != "" {
		if e.Type = cmp.Or(e.Type, Custom); e.Type != Custom && e.Type != Host {
			at.Key("import_path").Reject("is allowed only when the type is host, or left out")
		}
	}
	if e.Type != Host {
		presentExactly(at.Key("ignore_build"), false, "the type is host")
	}
	rejectSecretKeys(at.Key("kwargs"))
}

// fillRemote gives the defaults that depend on other fields. None of them applies to a manifest in harbor-hf's own form.
func (m *Manifest) fillRemote() {
	e, r := &m.Execution, m.Remote
	named := len(m.Matrix.Models) > 0 && m.Matrix.Models[0].Name != ""
	jobTimeout := maxJobSeconds
	if r != nil && m.at("remote.job.timeout_seconds").Given() {
		jobTimeout = r.Job.TimeoutSeconds
	}
	if named && !m.at("execution.timeout_seconds").Given() {
		e.TimeoutSeconds = max(jobTimeout-SetupSeconds, e.TimeoutSeconds)
	}
	if r == nil {
		return
	}
	if !m.at("remote.job.timeout_seconds").Given() && (named || r.Job.Image == "") {
		r.Job.TimeoutSeconds = min(max(r.Job.TimeoutSeconds, e.TimeoutSeconds+SetupSeconds), maxJobSeconds)
	}
	if r.Job.Image == "" {
		e.HarborVersion = cmp.Or(e.HarborVersion, DefaultHarbor)
	}
}

func (m *Manifest) checkServingProfile() {
	e, at := &m.Execution, m.at("execution.serving_profile")
	profile := e.ServingProfile
	if profile == nil {
		return
	}
	for _, field := range []struct {
		key, twin string
		equal     bool
	}{
		{"concurrency", "concurrent_trials", profile.Concurrency == e.ConcurrentTrials},
		{"server_context_tokens", "server_context_tokens", profile.ServerContextTokens == e.ServerContextTokens},
		{"max_output_tokens", "max_output_tokens", profile.MaxOutputTokens == e.MaxOutputTokens},
		{"reasoning_required", "reasoning_required", profile.ReasoningRequired == e.ReasoningRequired},
	} {
		if !field.equal && m.at("execution").Key(field.twin).Sound() {
			at.Key(field.key).Reject("must equal execution.%s", field.twin)
		}
	}
	if at.Key("sample_task_names").Sound() && profile.SampleTaskCount != len(profile.SampleTaskNames) {
		at.Key("sample_task_count").Reject("must be the number of sample_task_names, which is %d", len(profile.SampleTaskNames))
	}
	presentExactly(m.at("remote"), true, "there is a serving_profile")
	if m.at("matrix").Sound() && len(m.Matrix.Cells()) != 1 {
		at.Reject("describes one cell, and the matrix has %d", len(m.Matrix.Cells()))
	}
}

func (m *Manifest) checkArtifacts() {
	if m.Artifacts == nil {
		return
	}
	at := m.at("artifacts.trial_evidence")
	if e := m.Artifacts.TrialEvidence; e != nil && at.Key("workspace_max_total_bytes").Sound() && e.WorkspaceMaxFileBytes > e.WorkspaceMaxTotalBytes {
		at.Key("workspace_max_file_bytes").Reject("must be at most workspace_max_total_bytes")
	}
}

func (m *Manifest) checkPublishing() {
	p, at := m.Publishing, m.at("publishing")
	if p == nil {
		return
	}
	if p.DatasetVisibility != "" { // harbor-hf 0.1.0 knows neither visibility
		bothOrNeither(at, "index_dataset", "index_dataset_visibility")
	} else if p.IndexDataset == "" {
		presentExactly(at.Key("index_dataset_visibility"), false, "index_dataset is given")
	}
	if p.IndexDataset != "" && p.IndexDataset == p.Dataset {
		at.Key("index_dataset").Reject("must differ from dataset")
	}
	if at.Key("role").Sound() {
		presentExactly(at.Key("component_kind"), p.Role == "component", "role is component")
	}
}

// checkRemote demands that whatever a remote Job loads is pinned, and that the Job outlives its parts.
func (m *Manifest) checkRemote() {
	if m.Remote == nil {
		return
	}
	conform := func(f *strictyaml.Field, form string) {
		if f.Given() && !forms[form].Pattern.MatchString(f.Text()) {
			f.Reject("must be %s, since there is a remote block", forms[form].Want)
		}
	}
	for model := range m.at("matrix.models").Children() {
		conform(model.Key("revision"), "commit")
	}
	for deployment := range m.at("matrix.deployments").Children() {
		conform(deployment.At("engine.image"), "pinned")
	}
	for agent := range m.at("matrix.agents").Children() {
		if kind := agent.Key("revision_kind"); kind.Text() == "package" || !kind.Given() {
			conform(agent.Key("revision"), "version")
		} else if kind.Sound() {
			conform(agent.Key("revision"), "commit")
		}
	}
	timeout, at := m.Remote.Job.TimeoutSeconds, m.at("remote.job.timeout_seconds")
	if least := m.Execution.TimeoutSeconds + SetupSeconds; timeout < least {
		at.Reject("is %d, and must be at least execution.timeout_seconds + %d, which is %d", timeout, SetupSeconds, least)
	}
	if idle := m.Remote.Harbor.SandboxIdleTimeoutSeconds; timeout < idle {
		at.Reject("is %d, and must be at least remote.harbor.sandbox_idle_timeout_seconds, which is %d", timeout, idle)
	}
}
