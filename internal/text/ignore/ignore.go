// Package ignore matches paths against patterns in gitignore syntax.
//
// A pattern is one line. # begins a comment and ! takes a path back; a backslash makes either, a wildcard or a
// trailing space literal. A trailing / means directories only, and a leading or inner / anchors the pattern to the
// root. *, ? and [a-z] stay within one name, and ** stands for any number of directories. The last pattern that hits decides.
//
// Paths are relative to the root and separated by /. Matching is case-sensitive, does not tell composed accents
// from decomposed ones, and takes time linear in the path.
package ignore

import (
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/nfc"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Rules is a list of patterns. It is safe for concurrent use, and nil matches nothing.
type Rules struct {
	patterns []pattern
}

// Parse compiles lines, with or without their line ends and a byte order mark. The error lists every malformed
// pattern; the Rules returned beside it hold the others, which is how Git reads such a file.
func Parse(lines []string) (*Rules, error) {
	rules := &Rules{}
	var faults fault.List
	for _, line := range lines {
		line = nfc.String(line)
		line = trimTrailingSpaces(strings.TrimRight(strings.TrimPrefix(line, "\ufeff"), "\r\n"))
		if hasDotName(line) {
			faults.Add(fault.Reject("bad_pattern", "pattern %q matches nothing, since no path of the tree has . or .. in it", line).
				WithHint("write /name for ./name"))
		} else if err := rules.add(line); err != nil {
			faults.Add(fault.Reject("bad_pattern", "pattern %q: %w", line, err).
				WithHint(`patterns use gitignore syntax; write \[ for a literal bracket and \\ for a backslash`))
		}
	}
	return rules, faults.Err()
}

// hasDotName finds ./name, which works for tar. Git passes over it in silence, and so keeps what was to be left out.
func hasDotName(line string) bool {
	names := "/" + strings.TrimPrefix(line, "!") + "/"
	return !strings.HasPrefix(line, "#") && (strings.Contains(names, "/./") || strings.Contains(names, "/../"))
}

func (r *Rules) add(line string) error {
	if line == "" || line[0] == '#' {
		return nil
	}
	p, err := compile(line)
	if err == nil {
		r.patterns = append(r.patterns, p)
	}
	return err
}

// Match reports whether path itself is ignored. A walker that does not enter an ignored directory gets Git's result.
func (r *Rules) Match(path string, isDir bool) bool {
	if r == nil || len(r.patterns) == 0 {
		return false
	}
	composed := nfc.String(path)
	for i := len(r.patterns) - 1; i >= 0; i-- {
		if p := &r.patterns[i]; p.match(composed, isDir) || composed != path && p.match(path, isDir) { // e* takes a decomposed é, as in Git
			return !p.negated
		}
	}
	return false
}

// MatchFile reports whether Git ignores the file at path, by its own name or with a directory above it.
func (r *Rules) MatchFile(path string) bool {
	return r != nil && (anyParent(path, func(dir string) bool { return r.Match(dir, true) }) || r.Match(path, false))
}

func anyParent(path string, hit func(dir string) bool) bool {
	for i := range len(path) {
		if path[i] == '/' && hit(path[:i]) {
			return true
		}
	}
	return false
}

// trimTrailingSpaces keeps a space that a backslash protects.
func trimTrailingSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && len(trimmed) < len(line) {
		return line[:len(trimmed)+1]
	}
	return trimmed
}
