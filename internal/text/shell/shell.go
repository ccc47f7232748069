// Package shell writes text so that bash reads it as text.
package shell

import (
	"regexp"
	"strings"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// IsName reports whether a variable can have this name.
func IsName(name string) bool { return variableName.MatchString(name) }

// Quote returns a command line whose words are exactly words, none of which may hold a NUL.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
