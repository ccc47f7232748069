// Package pathspec matches paths as Python's pathspec 1.1 does, which decides Harbor's task digests.
//
// Its syntax is that of gitignore, but its meaning is not Git's, and it has two dialects: [Flat] for a task's
// .gitignore and [Layered] for a .harborignore. In both, a byte order mark is part of the first pattern, and
// [[:digit:]] is no class. Matching takes time linear in the path.
package pathspec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Flat tests each path alone: the last pattern that hits it or a parent decides. So ! can take a file back from an
// ignored directory. dir/* hits direct children only.
type Flat struct{ patterns []*pattern }

// ParseFlat compiles a file. The error is the first that Python would raise; the other patterns are kept.
func ParseFlat(text string) (Flat, error) {
	patterns, err := parse(text, false)
	return Flat{patterns}, err
}

// Ignores reports whether the file at path is left out.
func (f Flat) Ignores(path string) bool {
	for _, p := range slices.Backward(f.patterns) {
		if p.mayMatch(path) && p.regexp().MatchString(path) {
			return !p.negated
		}
	}
	return false
}

// Layered is one of several files along a path. A pattern that hits the path itself outranks one that hits a directory.
type Layered struct{ patterns []*pattern }

// ParseLayered is like [ParseFlat].
func ParseLayered(text string) (Layered, error) {
	patterns, err := parse(text, true)
	return Layered{patterns}, err
}

// Check reports whether a pattern hits path, and if so whether path is left out. A directory's path ends in /.
func (l Layered) Check(path string) (ignored, decided bool) {
	for _, p := range slices.Backward(l.patterns) {
		if !p.mayMatch(path) {
			continue
		}
		switch hit := p.regexp().FindStringSubmatchIndex(path); {
		case hit == nil:
		case len(hit) == 2 || hit[2] < 0:
			return !p.negated, true
		case !decided:
			ignored, decided = !p.negated, true
		}
	}
	return ignored, decided
}

func parse(text string, layered bool) (patterns []*pattern, first error) {
	if !utf8.ValidString(text) {
		first = errors.New("it is not UTF-8")
	}
	endsLine := func(r rune) bool { return strings.ContainsRune("\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029", r) }
	for line := range strings.FieldsFuncSeq(text, endsLine) {
		if !strings.HasSuffix(line, `\ `) {
			line = strings.TrimRightFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '\x1f' })
		}
		if line == "" || line[0] == '#' || layered && line == "/" || !utf8.ValidString(line) {
			continue
		}
		switch p, err := compile(line, layered); {
		case err == nil:
			patterns = append(patterns, p)
		case first == nil && !errors.Is(err, errUnclosed):
			first = fmt.Errorf("in the line %.60q, %w", line, err)
		}
	}
	return patterns, first
}
