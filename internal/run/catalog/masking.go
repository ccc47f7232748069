package catalog

import (
	"regexp"
	"slices"
	"strings"
)

var (
	secretName    = regexp.MustCompile(`(?i)KEY|SECRET|TOKEN([^S]|$)|PASSWORD|CREDENTIAL|AUTH`)
	oldSecretName = regexp.MustCompile(`(?i)KEY|SECRET|TOKEN|PASSWORD|CREDENTIAL|AUTH`)
)

// SecretName reports whether Harbor takes a variable or a header of that name for a secret.
func SecretName(r Release, name string) bool {
	return secretName.MatchString(name) || !r.Since(23) && oldSecretName.MatchString(name)
}

// MaskingBreaksResults reports whether an agent's or a verifier's variable makes every trial's result unreadable.
// Harbor replaces a secret's value in all files of a trial, even where that text is part of their JSON syntax.
func MaskingBreaksResults(r Release, name, value string) bool {
	if value == "" || !SecretName(r, name) {
		return false
	}
	if r.Since(25) && slices.Contains([]string{"true", "false", "yes", "no", "1", "0"}, strings.ToLower(strings.TrimSpace(value))) {
		return false
	}
	// Every trial's lock or result has these outside a string.
	return slices.ContainsFunc([]string{"true", "false", "null", "1.0", "2"}, func(token string) bool { return strings.Contains(token, value) })
}
