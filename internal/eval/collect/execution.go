package collect

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// integrationVersion changes when hf-harbor runs Harbor in a way that can change a reward. It is not the release,
// or every upgrade would void every baseline.
const integrationVersion = "hf-harbor/1"

// Execution is one matrix cell, as a Job ran it.
type Execution struct {
	Run  *plan.Run
	Cell manifest.Cell
	// Environment is Harbor's type of environment, and Controller one of local, ssh and hf-job.
	Environment, Controller string
	HarborVersion           string
	// Images holds the docker_image of each task that has one, by name.
	Images map[string]string
}

// Summary returns the summary.json of the trials in dir, which may not exist yet.
// Its plan is the whole cell, so the summary of one wave has gaps until it is merged with the others.
func (e Execution) Summary(ctx context.Context, dir string, r *redact.Redactor) ([]byte, error) {
	model, deployment, agent := e.Cell.IDs()
	return JobSummary(ctx, strings.TrimLeft(model+"."+deployment+"."+agent, "."), e.spec(ctx, r).Context(), dir, r)
}

func (e Execution) spec(ctx context.Context, r *redact.Redactor) identity.Spec {
	m, lock := e.Run.Manifest, e.Run.Lock
	label := func(s string) string { return evidence.Label(r, s) }
	profile := *e.Cell.Agent
	profile.ID = ""
	environment := m.Environment(e.Environment == manifest.Sandbox)
	s := identity.Spec{
		DatasetID: label(m.Benchmark.Dataset), SourceLock: &lock.SourceLock, Attempts: m.Execution.Attempts,
		Agent:       identity.Agent{ID: label(e.Cell.Agent.ID), Name: label(profile.Name), Version: label(profile.Revision), Profile: profile},
		Model:       e.model(label),
		Judge:       e.judge(label),
		Limits:      []any{m.Execution.AgentSetupTimeoutMultiplier, environment.Kwargs},
		Runtime:     identity.Runtime{HarborVersion: label(e.HarborVersion), IntegrationVersion: integrationVersion},
		Environment: identity.Place{Type: e.Environment, ImportPath: label(environment.ImportPath), Controller: e.Controller},
	}
	if s.DatasetID == "" { // not the run's name, which often differs between a baseline and its candidate
		s.DatasetID = string(lock.SourceLock.Source.Type)
	}
	if profile.Revision == "" {
		s.Agent.Version = "built-in"
	}
	for _, task := range lock.Tasks {
		s.Tasks = append(s.Tasks, identity.Task{Name: label(task.Name), Digest: task.Digest})
		s.Environment.Images = append(s.Environment.Images, e.Images[task.Name])
	}
	switch e.Environment {
	case manifest.Host:
		s.Environment.Machine = thisMachine()
	case manifest.Docker:
		s.Environment.Engine = thisDocker(ctx)
	case manifest.Sandbox:
		if m.Remote != nil {
			s.Environment.Flavor = label(m.Remote.Harbor.SandboxFlavor)
		}
	}
	return s
}

func (e Execution) model(label func(string) string) identity.Model {
	m := identity.Model{Transport: "direct", Protocol: "chat-completions", Profile: e.Cell.DeploymentDigest()}
	if e.Cell.Brokered(e.Environment) {
		m.Transport = "broker"
	}
	var parameters map[string]any
	if p := e.Cell.Provider(); p != nil {
		m.Provider, m.Model, m.Protocol, parameters = p.Service, label(p.RoutedModel()), p.API, p.Parameters
	} else if p := e.Cell.Endpoint(); p != nil {
		m.Provider, m.Model, parameters = p.Provider, label(e.Cell.Model.Repo), p.Parameters
	}
	effort, _ := parameters["reasoning_effort"].(string)
	m.ReasoningEffort = label(effort)
	return m
}

func (e Execution) judge(label func(string) string) identity.Judge {
	j := e.Run.Manifest.Benchmark.Judge
	if j == nil {
		return identity.Judge{}
	}
	judged := slices.DeleteFunc(slices.Clone(e.Run.Lock.Tasks), func(t plan.Task) bool { return !t.Judged })
	judge := identity.Judge{Model: label(j.Model), Version: identity.Unknown, Parameters: map[string]any{
		"reasoning_effort": j.ReasoningEffort, "strip_temperature": j.StripTemperature, "tasks_digest": identity.Hash("judged-tasks/v1", judged),
	}}
	if address, err := url.Parse(j.APIURL); err == nil {
		judge.Provider = address.Hostname()
	}
	return judge
}

func thisMachine() identity.Machine {
	var name unix.Utsname
	_ = unix.Uname(&name) // without it the release is unknown
	return identity.Machine{OS: runtime.GOOS, Release: unix.ByteSliceToString(name.Release[:]), Architecture: runtime.GOARCH}
}

var versionNumber = regexp.MustCompile(`[0-9]+\.[0-9][0-9A-Za-z.+-]{0,40}`)

// thisDocker asks only the client. A daemon that is down or far away must not hold up the end of a Job.
func thisDocker(ctx context.Context) identity.Engine {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	client := exec.CommandContext(ctx, "docker", "--version")
	client.Env = []string{"PATH=" + os.Getenv("PATH")}
	out, _ := client.Output() // without it the version is unknown
	return identity.Engine{Version: string(versionNumber.Find(out)), Platform: runtime.GOOS + "/" + runtime.GOARCH}
}
