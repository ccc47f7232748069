package job

import (
	"net/url"
	"slices"

	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

func (j *job) secretsOf(groups []*ledger.Group) []string {
	var names []string
	for _, g := range groups {
		names = append(names, j.setup.Secrets(g)...)
		if key := j.setup.Bind(g.Cell).Secret; key != "" {
			names = append(names, key)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (j *job) checkSecrets(groups []*ledger.Group) error {
	var faults fault.List
	for _, name := range j.secretsOf(groups) {
		if value := j.Getenv(name); value == "" {
			faults.Add(fault.Reject("secret_missing", "the Job has no %s", name).WithHint("set %s where the run is submitted", plan.SecretVariable(name)))
		} else if len(value) < secretscan.MinLength {
			j.out.Warn(fault.Reject("secret_too_short", "%s has fewer than %d characters, so it is not masked in results and logs", name, secretscan.MinLength))
		}
	}
	if faults.Err() == nil && slices.ContainsFunc(groups, j.exposesKey) {
		j.out.Warn(fault.Reject("key_not_hidden", "the broker cannot keep the model's key from Harbor: another of the run's secrets has the same value").
			WithHint("give the model a key of its own, with api_key_name or a deployment's token_secret_name"))
	}
	return faults.Err()
}

// exposesKey reports whether Harbor gets the key that the broker keeps from a group's agent.
func (j *job) exposesKey(g *ledger.Group) bool {
	b := j.setup.Bind(g.Cell)
	isKey := func(name string) bool { return j.Getenv(name) == j.Getenv(b.Secret) }
	return b.Brokered && b.Secret != "" && slices.ContainsFunc(j.setup.Secrets(g), isKey)
}

// secretValues returns all that is masked: the secrets, and the password in the address of a proxy.
func (j *job) secretValues() []string {
	values := []string{j.Getenv(manifest.HubToken)}
	for _, name := range j.secretsOf(j.ledger.Groups) {
		values = append(values, j.Getenv(name))
	}
	for _, name := range layout.HostVariables {
		if address, err := url.Parse(j.Getenv(name)); err == nil && address.User != nil {
			password, _ := address.User.Password()
			values = append(values, password, address.User.String())
		}
	}
	return values
}
