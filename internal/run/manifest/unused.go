package manifest

import (
	"slices"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/text/strictyaml"
)

// Unused is a field that the manifest sets and that nothing acts on.
type Unused struct {
	Field  string `json:"field"`
	Reason string `json:"reason"`
	// Limit marks a bound that its author may be relying on.
	Limit bool `json:"limit,omitempty"`
}

const (
	brokerOnly = "only the broker applies it, and an agent that uses it cannot reach the broker"
	trialsOnly = "it bounds the trials that run at once; without the broker their requests are not counted"
)

type unusedList []Unused

// note adds those of the keys below at that the manifest sets.
func (l *unusedList) note(at *strictyaml.Field, limit bool, reason string, keys ...string) {
	for _, key := range keys {
		if f := at.At(key); f.Given() {
			*l = append(*l, Unused{f.String(), reason, limit})
		}
	}
}

// Unused lists what is accepted and not acted on. onHub says whether the target is Hugging Face Jobs.
func (m *Manifest) Unused(onHub bool) []Unused {
	list, root, environment := unusedList{}, m.doc.Root(), m.Environment(onHub).Type
	cells := m.Matrix.Cells()
	direct := func(c Cell) bool { return c.Agent.NeedsInference() && !m.Bind(c, environment).Brokered }
	for i := range m.Matrix.Deployments {
		d, at := &m.Matrix.Deployments[i], m.at("matrix.deployments").Index(i)
		if !slices.ContainsFunc(cells, func(c Cell) bool { return c.Deployment == d }) {
			continue
		}
		if d.Endpoint != nil {
			list.note(at, false, "the endpoint is used as it is",
				"hardware", "region", "accelerator_count", "engine", "parameters")
			continue
		}
		if slices.ContainsFunc(cells, func(c Cell) bool { return c.Deployment == d && c.Model.Prices == nil }) {
			list.note(at, true, "spending is metered only for a model with prices", "limits.max_spend_usd", "limits.estimated_wave_cost_usd")
		}
		if slices.ContainsFunc(cells, func(c Cell) bool { return c.Deployment == d && direct(c) }) {
			list.note(at, true, brokerOnly, "limits.max_attempts", "limits.min_request_interval_seconds", "timeout_seconds")
			list.note(at, false, brokerOnly, "api", "parameters")
			list.note(at, true, trialsOnly, "limits.max_concurrent_requests")
		}
	}
	for i := range m.Matrix.Models {
		at := m.at("matrix.models").Index(i)
		if slices.ContainsFunc(cells, func(c Cell) bool { return c.Model == &m.Matrix.Models[i] && direct(c) }) {
			list.note(at, true, brokerOnly, "limits.max_attempts", "limits.min_request_interval_seconds", "timeout_seconds", "max_response_bytes", "bill_to")
			list.note(at, true, trialsOnly, "limits.max_concurrent_requests")
		}
		if !catalog.Release(m.Execution.HarborVersion).Since(25) {
			list.note(at, false, "Harbor takes it from 0.25", "api_format")
		}
	}
	list.note(root, false, "a verifier calls the judge itself, and hfpipe does not change its requests",
		"benchmark.judge.reasoning_effort", "benchmark.judge.strip_temperature")
	list.note(root, true, "hfpipe does not bound tokens; set it in the agent's parameters", "execution.server_context_tokens", "execution.max_output_tokens")
	list.note(root, false, "it is checked against the manifest, not against the server", "execution.reasoning_required", "execution.serving_profile")
	list.note(root, true, "what Harbor collects is kept, without these bounds", "artifacts.trial_evidence")
	list.note(root, false, "hfpipe publishes nothing", "publishing")
	list.note(root, false, "the Job runs hfpipe's own toolkit", "remote.worker")
	if !onHub {
		list.note(root, false, "only the target hf uses it", "artifacts.bucket",
			"remote.job.namespace", "remote.job.image", "remote.job.flavor", "remote.harbor.source")
	}
	if environment != Sandbox {
		list.note(root, false, "the environment is "+environment,
			"remote.harbor.environment", "remote.harbor.sandbox_flavor", "remote.harbor.sandbox_idle_timeout_seconds")
	}
	return list
}
