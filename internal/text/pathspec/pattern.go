package pathspec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

type pattern struct {
	negated bool
	literal string // every path that matches holds this, so most patterns are never compiled
	// In the layered dialect the only group of the expression matches the slash after a directory.
	regexp func() *regexp.Regexp
}

func (p *pattern) mayMatch(path string) bool { return strings.Contains(path, p.literal) }

const (
	anyDepth = "**"
	dirMark  = "(/)"
)

// errUnclosed makes the layered dialect drop a pattern in silence.
var errUnclosed = errors.New("a [ is never closed")

func compile(line string, layered bool) (*pattern, error) {
	glob, negated := strings.CutPrefix(line, "!")
	if glob == "" {
		return nil, errors.New(`no pattern follows the "!"`)
	}
	t := translator{layered: layered, dirOnly: strings.HasSuffix(glob, "/") && (layered || glob != "/")}
	if err := t.path(splitNames(glob)); err != nil {
		return nil, err
	}
	expression := t.out.String()
	return &pattern{negated, t.longest, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })}, nil
}

// splitNames spells out what a glob implies: without an inner slash it starts at any depth, and a final slash covers all below.
func splitNames(glob string) []string {
	names := strings.Split(glob, "/")
	if names[0] == "" {
		names = names[1:]
	} else if !strings.Contains(strings.TrimSuffix(glob, "/"), "/") {
		names = slices.Insert(names, 0, anyDepth)
	}
	if last := len(names) - 1; names[last] == "" {
		names[last] = anyDepth
	}
	return slices.CompactFunc(names, func(a, b string) bool { return a == anyDepth && b == anyDepth })
}

// maxPatternBytes keeps an expression far below what package regexp refuses.
const maxPatternBytes = 64 << 10

type translator struct {
	layered, dirOnly bool
	out              strings.Builder
	longest          string
}

func (t *translator) path(names []string) error {
	below := "/"
	if t.layered && t.dirOnly {
		below = dirMark
	}
	switch whole := strings.Join(names, "/"); {
	case len(whole) > maxPatternBytes:
		return errors.New("the pattern is too long")
	case whole == "**/*/**", whole == anyDepth && t.dirOnly:
		t.out.WriteString(below)
		return nil
	case whole == anyDepth, whole == "**/*":
		t.out.WriteString(".")
		return nil
	}
	t.out.WriteString("^")
	separator := ""
	for i, name := range names {
		switch {
		case name != anyDepth:
			t.out.WriteString(separator)
			separator = "/"
			if err := t.name([]rune(name)); err != nil {
				return err
			}
		case i == 0:
			t.out.WriteString(`(?:.+/)?`)
		case i < len(names)-1:
			t.out.WriteString(`(?:/.+)?`)
		default:
			t.out.WriteString(below)
			return nil
		}
	}
	const end = `\n?$` // Python's $
	switch {
	case t.layered:
		t.out.WriteString("(?:" + dirMark + "|" + end + ")")
	case names[len(names)-1] == "*":
		t.out.WriteString("/?" + end)
	default:
		t.out.WriteString("(?:/|" + end + ")")
	}
	return nil
}

func (t *translator) name(name []rune) error {
	if string(name) == "*" {
		t.out.WriteString(`[^/]+`)
		return nil
	}
	var run []rune
	flush := func(wildcard string) {
		if len(string(run)) > len(t.longest) {
			t.longest = string(run)
		}
		t.out.WriteString(regexp.QuoteMeta(string(run)) + wildcard)
		run = run[:0]
	}
	for i := 0; i < len(name); i++ {
		switch name[i] {
		case '*':
			flush(`[^/]*`)
		case '?':
			flush(`[^/]`)
		case '\\':
			if i++; i == len(name) {
				return errors.New("a backslash escapes nothing")
			}
			run = append(run, name[i])
		case '[':
			class, length, err := translateClass(name[i+1:])
			switch {
			case errors.Is(err, errUnclosed) && !t.layered:
				run = append(run, '[')
			case err != nil:
				return err
			default:
				flush(class)
				i += length
			}
		default:
			run = append(run, name[i])
		}
	}
	flush("")
	return nil
}

// translateClass takes what follows a [ and returns how much of it belongs to the class. A backslash is a member.
func translateClass(rest []rune) (class string, length int, err error) {
	var out strings.Builder
	first := 0
	if len(rest) > 0 && (rest[0] == '!' || rest[0] == '^') {
		out.WriteByte('^')
		first = 1
	}
	count := slices.Index(rest[min(first+1, len(rest)):], ']') + 1 // the first member may be a ]
	if count == 0 {
		return "", 0, errUnclosed
	}
	for members := rest[first : first+count]; len(members) > 0; members = members[1:] {
		low := members[0]
		if len(members) >= 3 && members[1] == '-' {
			members = members[2:]
		}
		if members[0] < low {
			return "", 0, fmt.Errorf("the range %c-%c runs backwards", low, members[0])
		}
		fmt.Fprintf(&out, `\x{%x}-\x{%x}`, low, members[0])
	}
	return "[" + out.String() + "]", first + count + 1, nil
}
