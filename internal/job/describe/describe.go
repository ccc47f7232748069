// Package describe says what a Job ran, and where, as the context of its evidence.
//
// A manifest that the first release could plan must keep its context, or old baselines would no longer compare.
// So whatever was added since is left out while it is unset.
package describe

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor/trialconfig"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// integrationVersion changes when hf-harbor runs Harbor in a way that can change a reward. It is not the release,
// or every upgrade would void every baseline.
const integrationVersion = "hf-harbor/1"

// Execution is one matrix cell, as a Job ran it.
type Execution struct {
	Run         *plan.Run
	Cell        manifest.Cell
	Environment manifest.Environment
	// Controller is one of local, ssh, slurm and hf-job.
	Controller    string
	HarborVersion string
	// Images holds the docker_image of each task, by name, for a run that was planned without reading its tasks.
	// It is nil if the Job loaded only some of them.
	Images map[string]string
	// Digests overrides the run lock for the tasks that this release of Harbor digests in another way.
	Digests map[string]string
}

// Summary returns the summary.json of the trials in dir, which may not exist yet.
// Its plan is the whole cell, so the summary of one Job has gaps until it is merged with the others.
func (e Execution) Summary(ctx context.Context, dir string, r *redact.Redactor) ([]byte, error) {
	model, deployment, agent := e.Cell.IDs()
	name := strings.Join(slices.DeleteFunc([]string{model, deployment, agent}, func(id string) bool { return id == "" }), ".")
	return collect.JobSummary(ctx, name, e.spec(ctx).Context(), dir, r)
}

// label masks by patterns alone: an identity must not depend on which secrets the Job was given.
func label(s string) string { return evidence.Label(nil, s) }

func (e Execution) spec(ctx context.Context) identity.Spec {
	m, lock := e.Run.Manifest, e.Run.Lock
	var kwargs any // not those of e.Environment, which has the defaults filled in
	if own := m.Execution.Environment; own != nil {
		kwargs = own.Kwargs
	}
	s := identity.Spec{
		// The run's name would often differ between a baseline and its candidate.
		DatasetID:  label(cmp.Or(m.Benchmark.Dataset, string(lock.SourceLock.Source.Type))),
		SourceLock: &lock.SourceLock, Attempts: m.Execution.Attempts,
		Agent: e.agent(), Model: e.model(), Judge: e.judge(), Settings: e.settings(), Environment: e.place(ctx),
		Limits:  []any{m.Execution.AgentSetupTimeoutMultiplier, kwargs},
		Runtime: identity.Runtime{HarborVersion: label(e.HarborVersion), IntegrationVersion: integrationVersion},
	}
	for _, task := range lock.Tasks {
		s.Tasks = append(s.Tasks, identity.Task{Name: label(task.Name), Digest: cmp.Or(e.Digests[task.Name], task.Digest)})
		s.Environment.Images = append(s.Environment.Images, cmp.Or(task.PinnedImage, e.Images[task.Name]))
	}
	return s
}

// agent leaves out where the agent's code lay, the names of its secrets, and those of its settings that are terms.
func (e Execution) agent() identity.Agent {
	profile := *e.Cell.Agent
	profile.ID, profile.Source, profile.Secrets = "", nil, nil
	profile.AgentSettings = manifest.AgentSettings{ResumeTrajectory: profile.ResumeTrajectory, MCPServers: profile.MCPServers}
	a := identity.Agent{ID: label(e.Cell.Agent.ID), Name: label(profile.Name), Version: label(profile.Revision), Profile: profile}
	if code := e.Cell.AgentCode; code != "" {
		a.Extras, a.Version = map[string]any{"code": code}, cmp.Or(a.Version, code[:min(len(code), len("sha256:")+12)])
	}
	a.Version = cmp.Or(a.Version, "built-in")
	return a
}

// model leaves out who pays for the model and how fast it is asked.
func (e Execution) model() identity.Model {
	cell, binding := e.Cell, e.Run.Manifest.Bind(e.Cell, e.Environment.Type)
	if cell.Model == nil {
		return identity.Model{}
	}
	served := cell.Model
	cell.Model = &manifest.Model{Name: served.Name, BaseURL: served.BaseURL, APIFormat: served.APIFormat, Repo: served.Repo, Revision: served.Revision, Weights: served.Weights}
	m := identity.Model{Provider: label(binding.Provider), Model: label(binding.Model), Transport: "direct", Protocol: binding.Protocol, Profile: cell.DeploymentDigest()}
	if binding.Brokered {
		m.Transport = "broker"
	}
	var parameters map[string]any
	if p := cell.Provider(); p != nil {
		m.Provider, m.Model, m.Protocol, parameters = p.Service, label(p.RoutedModel()), p.API, p.Parameters
	} else if p := cell.Endpoint(); p != nil {
		m.Provider, m.Model, m.Protocol, parameters = p.Provider, label(served.Repo), "chat-completions", p.Parameters
	}
	effort, _ := parameters["reasoning_effort"].(string)
	m.ReasoningEffort = label(effort)
	return m
}

func (e Execution) judge() identity.Judge {
	j := e.Run.Manifest.Benchmark.Judge
	if j == nil {
		return identity.Judge{}
	}
	judged := slices.DeleteFunc(slices.Clone(e.Run.Lock.Tasks), func(t plan.Task) bool { return !t.Judged })
	for i, task := range judged {
		judged[i] = plan.Task{Name: task.Name, Digest: task.Digest, Judged: true}
	}
	judge := identity.Judge{Model: label(j.Model), Version: identity.Unknown, Parameters: map[string]any{
		"reasoning_effort": j.ReasoningEffort, "strip_temperature": j.StripTemperature, "tasks_digest": identity.Hash("judged-tasks/v1", judged),
	}}
	if address, err := url.Parse(j.APIURL); err == nil {
		judge.Provider = address.Hostname()
	}
	return judge
}

// settings sorts the manifest's settings by the table that anyone's Harbor job is read with.
func (e Execution) settings() identity.Settings {
	execution, s := &e.Run.Manifest.Execution, identity.Settings{}
	s.SetFields("", execution.JobSettings)
	s.SetFields("agent.", e.Cell.Agent.AgentSettings)
	s.SetFields("environment.", e.Environment.EnvironmentSettings)
	s.SetFields("verifier.", execution.Verifier.VerifierSettings)
	for name, variables := range map[string]map[string]string{"env": execution.Env, "environment.env": e.Environment.Env, "verifier.env": execution.Verifier.Env} {
		if len(variables) > 0 {
			s.Set(name, variables)
		}
	}
	if e.Environment.IgnoreBuild {
		s.Set("environment.ignore_build", true)
	}
	maps.DeleteFunc(s, func(name, _ string) bool {
		role, _ := trialconfig.RoleOf(name)
		return role != trialconfig.Terms || name == "agent_setup_timeout_multiplier" // which is among the limits
	})
	return s
}
