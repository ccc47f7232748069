package secretscan

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// CheckNames returns a warning if a variable named with --secret-env has no value that can be looked for.
// It does not say which: after a slip such as --secret-env "$KEY", the name is the secret.
func CheckNames(names []string, getenv func(string) string) *fault.Error {
	if !slices.ContainsFunc(names, func(name string) bool { return utf8.RuneCountInString(strings.TrimSpace(getenv(name))) < MinLength }) {
		return nil
	}
	return fault.Reject("secret_env_unset", "a variable named with --secret-env is unset or shorter than %d characters, so nothing is looked for", MinLength).
		WithHint("pass the name of an exported variable, not its value")
}

// Without drops the secrets with those names, unless they are Git credentials.
func Without(secrets []Secret, names []string) []Secret {
	return slices.DeleteFunc(secrets, func(s Secret) bool { return slices.Contains(names, s.Name) && !IsGitCredential(s.Name) })
}

// FromEnviron returns those of the NAME=value pairs whose name passes [MayHoldSecret], or is among also.
func FromEnviron(environ, also []string) (secrets []Secret) {
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		if slices.Contains(also, name) || MayHoldSecret(name) {
			// A value read from a file often keeps a line end that a leaked copy lacks.
			secrets = append(secrets, Secret{name, strings.TrimSpace(value)})
		}
	}
	return secrets
}
