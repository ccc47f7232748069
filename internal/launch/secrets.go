package launch

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/secretscan"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// Secrets are values by the names under which a Job gets them.
type Secrets map[string]string

var (
	gitTokenVariables = []string{"GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITLAB_TOKEN"}
	gitTokenPattern   = regexp.MustCompile(`^(gh[pousr]_|github_pat_|glpat-)`)
)

// SecretNames returns the names that the requests need, sorted.
func SecretNames(requests []plan.Job) []string {
	var names []string
	for _, request := range requests {
		names = append(names, request.SecretNames...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ReadSecrets returns the values that the requests name. No other variable and no login stands in for a missing one.
func ReadSecrets(requests []plan.Job, getenv func(string) string, mayBeUnset bool) (Secrets, error) {
	secrets := Secrets{}
	var faults fault.List
	for _, name := range SecretNames(requests) {
		variable := plan.SecretVariable(name)
		value := strings.TrimSpace(getenv(variable)) // one read from a file keeps its line end
		switch {
		case value == "" && mayBeUnset:
		case value == "":
			faults.Add(MissingSecret(name))
		case strings.ContainsAny(value, "\r\n\x00"):
			faults.Add(fault.Reject("secret_invalid", "%s has more than one line", variable))
		case IsGitToken(value, getenv):
			faults.Add(fault.Reject("git_credential", "%s holds a Git credential", variable).
				WithHint("no Job gets one: ship private tasks as a directory source"))
		default:
			secrets[name] = value
		}
	}
	return secrets, faults.Err()
}

// MissingSecret is the fault of a secret whose variable is not set.
func MissingSecret(name string) *fault.Error {
	return fault.Reject("secret_missing", "the Job needs %s, and %s is not set", name, plan.SecretVariable(name)).
		WithHint("export it with a value made for this Job; your own %s and your logins are never forwarded", name)
}

// IsGitToken reports whether value looks like a token of a Git host, or is one that the environment holds.
func IsGitToken(value string, getenv func(string) string) bool {
	return gitTokenPattern.MatchString(value) ||
		value != "" && slices.ContainsFunc(gitTokenVariables, func(name string) bool { return strings.TrimSpace(getenv(name)) == value })
}

// Of returns the secrets of one request.
func (s Secrets) Of(request plan.Job) Secrets {
	own := maps.Clone(s)
	maps.DeleteFunc(own, func(name, _ string) bool { return !slices.Contains(request.SecretNames, name) })
	return own
}

// CheckAbsent fails if a file that is about to be stored holds a private key, a Git or Hub token, or a secret of the Job.
func (s Secrets) CheckAbsent(files map[string][]byte, getenv func(string) string) error {
	var known []secretscan.Secret
	for _, name := range append([]string{"HF_TOKEN"}, gitTokenVariables...) {
		known = append(known, secretscan.Secret{Name: name, Value: strings.TrimSpace(getenv(name))})
	}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		known = append(known, secretscan.Secret{Name: plan.SecretVariable(name), Value: s[name]})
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
