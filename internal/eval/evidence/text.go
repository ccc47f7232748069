package evidence

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// The bounds on text, in characters.
const (
	MaxText          = 8000
	maxExceptionLine = 2000
	maxLabel         = 200
)

// Text returns free text without secrets or local paths.
func Text(r *redact.Redactor, s string) string {
	return redact.Paths(r.Text(strings.ToValidUTF8(s, "\uFFFD")))
}

// Label returns a name that is safe to show and can stand in a [Ref].
// One that had to be changed ends in a hash, so that two names never become one.
func Label(r *redact.Redactor, name string) string {
	safe := strings.Map(func(c rune) rune {
		if !unicode.IsPrint(c) || c == '\\' {
			return utf8.RuneError
		}
		return c
	}, Text(r, name))
	if looksLikePath(safe) {
		safe = strings.NewReplacer("/", "_", ":", "_", "..", "_").Replace(safe)
	}
	if safe = redact.Head(safe, maxLabel); safe != name {
		return safe + "~" + canonical.SHA256([]byte(name))[:8]
	}
	return name
}
