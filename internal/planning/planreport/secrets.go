package planreport

import (
	"cmp"
	"slices"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

const theBroker = "the broker"

// SecretUse says who gets the real value of a secret, and for a model's or a judge's key, where it is sent.
type SecretUse struct {
	Name   string `json:"name"`
	Holder string `json:"holder"`
	Host   string `json:"host,omitempty"`
}

func (c checker) secretUses() []SecretUse {
	uses := []SecretUse{}
	add := func(holder, host string, names ...string) {
		for _, name := range names {
			if slices.Contains(c.plan.SecretNames, name) {
				uses = append(uses, SecretUse{name, holder, host})
			}
		}
	}
	for _, cell := range c.cells {
		agent, b := "agent "+cell.Agent.ID, c.bind(cell)
		add(agent, "", cell.Agent.Secrets...)
		if b.Brokered {
			agent = theBroker
		}
		if b.Endpoint != nil {
			b.Host = "endpoint " + b.Endpoint.Namespace + "/" + b.Endpoint.Name
		}
		add(agent, cmp.Or(b.Host, b.Provider), b.Secret)
	}
	if judge := c.m.Benchmark.Judge; slices.ContainsFunc(c.plan.RunLock.Tasks, func(t plan.Task) bool { return t.Judged }) {
		add("the verifier", manifest.HostOf(judge.APIURL), judge.APIKeySecretName)
	}
	add("the verifier", "", c.m.Execution.Verifier.Secrets...)
	add("Harbor, and any task that reads it", "", c.m.Execution.Secrets...)
	add("Harbor, for the environment "+c.plan.Environment, "", c.m.Environment(c.onHub).Secrets...)
	if c.plan.Environment == manifest.Sandbox {
		add("Harbor, for the environment "+c.plan.Environment, "", manifest.HubToken)
	}
	slices.SortFunc(uses, func(a, b SecretUse) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.Host, a.Host), cmp.Compare(a.Holder, b.Holder))
	})
	return slices.Compact(uses)
}
