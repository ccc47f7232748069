package job

import (
	"net/url"
	"slices"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

func (j *job) neededSecrets() []string {
	var names []string
	for _, c := range ledger.Calls(j.waves) {
		names = append(names, j.harbor.Secrets(c)...)
		if inference.Asks(c.Cell) {
			names = append(names, inference.Secret(c.Cell))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (j *job) checkSecrets() error {
	var faults fault.List
	for _, name := range j.neededSecrets() {
		if value := j.Getenv(name); value == "" {
			faults.Add(fault.Reject("secret_missing", "the Job has no %s", name).WithHint("set %s where the run is submitted", plan.SecretVariable(name)))
		} else if len(value) < secretscan.MinLength {
			j.out.Warn(fault.Reject("secret_too_short", "%s has fewer than %d characters, so it is not masked in results and logs", name, secretscan.MinLength))
		}
	}
	if faults.Err() == nil && slices.ContainsFunc(ledger.Calls(j.waves), j.exposesKey) {
		j.out.Warn(fault.Reject("key_not_hidden", "the broker cannot keep the model's key from Harbor: the sandbox or the judge needs the same value").
			WithHint("give a provider a token of its own, with token_secret_name: HF_INFERENCE_TOKEN"))
	}
	return faults.Err()
}

// exposesKey reports whether a call gives Harbor the key that the broker keeps from its agent.
func (j *job) exposesKey(c *ledger.Call) bool {
	isKey := func(name string) bool { return j.Getenv(name) == j.Getenv(inference.Secret(c.Cell)) }
	return c.Cell.Brokered(j.harbor.Environment.Type) && slices.ContainsFunc(j.harbor.Secrets(c), isKey)
}

// secretValues returns all that is masked: the secrets, and the password in the address of a proxy.
func (j *job) secretValues() []string {
	values := []string{j.Getenv(inference.HubToken)}
	for _, name := range j.neededSecrets() {
		values = append(values, j.Getenv(name))
	}
	for _, name := range harbor.HostVariables {
		if address, err := url.Parse(j.Getenv(name)); err == nil && address.User != nil {
			password, _ := address.User.Password()
			values = append(values, password, address.User.String())
		}
	}
	return values
}
