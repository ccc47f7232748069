package tree

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

var (
	patternSyntax = regexp.MustCompile(`[\\*?\[\]{}]| $`)
	plainWord     = regexp.MustCompile(`^[\w./-]+$`)
)

// Pattern returns a pattern that matches path, with a wildcard for each character that cannot be typed.
func (o *Options) Pattern(path string) string {
	return strings.Map(func(r rune) rune {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			return '?' // not *, which for a name of only such characters would take its whole directory
		}
		return r
	}, "/"+patternSyntax.ReplaceAllString(o.Local(path), `\$0`))
}

// Setting returns how the user sets an option: the flag, or else the key below [Options.Field]. A switch has no value.
func (o *Options) Setting(flag, key, value string) string {
	plain := plainWord.MatchString(value)
	switch {
	case o.Field == "" && value == "":
		return flag
	case o.Field == "" && plain:
		return flag + " " + value
	case o.Field == "":
		return flag + " " + shell.Quote(value)
	case value == "":
		value = "true"
	case plain:
		value = "[" + value + "]"
	default:
		value = "['" + strings.ReplaceAll(value, "'", "''") + "']"
	}
	return "`" + key + ": " + value + "` under " + o.Field + " in the manifest"
}

// Excluding returns how the user leaves out what a pattern matches.
func (o *Options) Excluding(pattern string) string { return o.Setting("--exclude", "exclude", pattern) }

// OrExclude gives f the way out that every refusal of one path has, after its own.
func (o *Options) OrExclude(f *fault.Error, first string) *fault.Error {
	if first != "" {
		first += ", or "
	}
	return f.WithHint("%sleave it out with %s", first, o.Excluding(o.Pattern(f.Path)))
}
