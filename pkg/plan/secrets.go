package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// SecretNames returns the secrets that the run's Jobs get on a target. Only the manifest decides them.
func (r *Run) SecretNames(target string) ([]string, error) {
	kind, err := targetkind.Of(target)
	if err != nil {
		return nil, err
	}
	return r.secretNames(r.Manifest.Environment(kind == targetkind.Hub).Type), nil
}

// secretNames puts HF_TOKEN first, and the rest in order.
func (r *Run) secretNames(environment string) []string {
	names := []string{}
	if r.Lock.LoadOnly {
		return names
	}
	needed := map[string]bool{manifest.HubToken: r.Lock.Mode == Endpoint}
	for _, cell := range r.cells {
		_, secrets := r.Manifest.ProcessEnv(cell, environment)
		for _, name := range append(secrets, r.Manifest.Bind(cell, environment).Secret) {
			needed[name] = true
		}
		if provider := cell.Provider(); provider != nil {
			needed[provider.TokenSecretName] = true
		}
	}
	if slices.ContainsFunc(r.Lock.Tasks, func(t Task) bool { return t.Judged }) {
		needed[r.Manifest.Benchmark.Judge.APIKeySecretName] = true
	}
	if needed[manifest.HubToken] {
		names = append(names, manifest.HubToken)
	}
	delete(needed, manifest.HubToken)
	delete(needed, "")
	return append(names, slices.Sorted(maps.Keys(needed))...)
}

// SecretVariable returns the operator's environment variable from which a Job's secret is read.
func SecretVariable(name string) string { return manifest.SecretVariable(name) }

// IsGitCredential reports whether a variable of that name gives Git a credential or a configuration.
func IsGitCredential(name string) bool { return manifest.IsGitCredential(name) }

// authenticatedGit matches an address with user information, and the Git settings that carry or fetch a credential.
var authenticatedGit = regexp.MustCompile(`(?i)://[^/@\s]+@|(^|\s)git@[^\s:]+:|credential\.(\S+\.)?helper|http\.(\S+\.)?extraheader|url\.\S+\.(push)?insteadof|core\.(sshcommand|askpass)`)

// Validate refuses a request that is incomplete, or that would give a Job a Git credential. It never repeats a value.
func (j Job) Validate() error {
	if j.SchemaVersion != jobVersion {
		return fault.Reject("job_invalid", "not a Job request: schema_version must be %s", jobVersion).WithHint("hf-plan job writes them")
	}
	var faults fault.List
	if !manifest.IsRunID(j.RunID) || len(j.Command) == 0 || j.Labels == nil || j.Environment == nil {
		faults.Add(fault.Reject("job_invalid", "the Job request lacks a valid run_id, command, labels or environment"))
	}
	refuse := func(format string, args ...any) {
		faults.Add(fault.Reject("git_credential", format, args...).
			WithHint("a Job reads Git only anonymously: check a private repository out locally and use type: directory"))
	}
	variables := slices.Sorted(maps.Keys(j.Environment))
	for _, name := range slices.Concat(j.SecretNames, variables) {
		if IsGitCredential(name) {
			refuse("the Job request has %s, a Git credential", fault.Quote(name))
		}
	}
	for _, name := range variables {
		if authenticatedGit.MatchString(j.Environment[name]) {
			refuse("the Job's variable %s holds authenticated Git configuration", fault.Quote(name))
		}
	}
	for i, word := range j.Command {
		if name, _, _ := strings.Cut(word, "="); IsGitCredential(name) || authenticatedGit.MatchString(word) {
			refuse("word %d of the Job's command holds a Git credential or authenticated Git configuration", i+1)
		}
	}
	if authenticatedGit.MatchString(j.Image) || authenticatedGit.MatchString(j.HarborRepository) {
		refuse("the Job's image or Harbor repository is an address with a credential in it")
	}
	return faults.Err()
}
