package launch

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// Secrets are values by the names under which a Job gets them.
type Secrets map[string]string

// SecretNames returns the names that the requests need, sorted.
func SecretNames(requests []plan.Job) []string {
	var names []string
	for _, request := range requests {
		names = append(names, request.SecretNames...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// SecretSource is where the values of a Job's secrets come from. No other variable and no login stands in for a missing one.
type SecretSource struct {
	Getenv func(name string) string
	// Own are the names that the user typed with --secret. No file can add one.
	Own []string
}

// Variable returns the variable from which a secret is read: HARBOR_HF_JOB_NAME, or NAME itself if the user said so.
func (s SecretSource) Variable(name string) string {
	variable := plan.SecretVariable(name)
	if slices.Contains(s.Own, name) && (s.value(name) != "" || s.value(variable) == "") {
		return name
	}
	return variable
}

// value drops the line end of a value that was read from a file.
func (s SecretSource) value(variable string) string { return strings.TrimSpace(s.Getenv(variable)) }

// Read returns the values that the requests name.
func (s SecretSource) Read(requests []plan.Job, mayBeUnset bool) (Secrets, error) {
	secrets := Secrets{}
	var faults fault.List
	for _, name := range SecretNames(requests) {
		variable := s.Variable(name)
		switch value := s.value(variable); {
		case value == "" && mayBeUnset:
		case value == "":
			faults.Add(s.Missing(name))
		case strings.ContainsAny(value, "\r\n\x00"):
			faults.Add(fault.Reject("secret_invalid", "%s has more than one line", variable))
		case secretscan.IsGitToken(value, s.Getenv):
			faults.Add(fault.Reject("git_credential", "%s holds a Git credential", variable).
				WithHint("no Job gets one: ship private tasks as a directory source"))
		default:
			secrets[name] = value
		}
	}
	return secrets, faults.Err()
}

// Missing is the fault of a secret whose variable is not set.
func (s SecretSource) Missing(name string) *fault.Error {
	variable := s.Variable(name)
	missing := fault.Reject("secret_missing", "the Job needs %s, and %s is not set", name, variable)
	switch {
	case variable == name:
		return missing.WithHint("export %s=VALUE", name)
	case s.value(name) != "":
		return missing.WithHint("add --secret %s to send your own %[1]s, or export %s=VALUE with one made for this Job", name, variable)
	}
	return missing.WithHint("export %s=VALUE; or export %s=VALUE and add --secret %[2]s", variable, name)
}

// CheckOwn refuses a --secret that the run's Jobs would not get.
func (s SecretSource) CheckOwn(requests []plan.Job) error {
	needed := SecretNames(requests)
	for _, name := range s.Own {
		if !shell.IsName(name) { // it is not echoed: it may be NAME=VALUE, or the value
			return fault.Usage("--secret takes the name of a variable").WithHint("export the value, and give only the name")
		}
		if !slices.Contains(needed, name) && !requests[0].LoadOnly {
			return fault.Usage("--secret %s: the plan gives its Jobs no such secret", name).
				WithHint("add `secrets: [%s]` to the manifest's agent, or to its execution block", name)
		}
	}
	return nil
}

// Of returns the secrets of one request.
func (s Secrets) Of(request plan.Job) Secrets {
	own := maps.Clone(s)
	maps.DeleteFunc(own, func(name, _ string) bool { return !slices.Contains(request.SecretNames, name) })
	return own
}

// CheckAbsent fails if a file that is about to be stored holds a private key, a Git or Hub token, or a secret of the Job.
func (s Secrets) CheckAbsent(files map[string][]byte, from SecretSource) error {
	var known []secretscan.Secret
	for _, name := range append([]string{"HF_TOKEN"}, secretscan.GitTokenVariables...) {
		known = append(known, secretscan.Secret{Name: name, Value: from.value(name)})
	}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		known = append(known, secretscan.Secret{Name: from.Variable(name), Value: s[name]})
	}
	scanner := secretscan.New(known)
	var faults fault.List
	for name, data := range files {
		for _, found := range scanner.Scan(data) {
			faults.Add(fault.Reject("secret_found", "it holds the value of %s", cmp.Or(found.Name, "a private key")).
				At(name).WithHint("this file is stored and shown to the Job: take the secret out, comments included"))
		}
	}
	return faults.Err()
}
