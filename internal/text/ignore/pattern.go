package ignore

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

type pattern struct {
	negated  bool
	dirOnly  bool
	anchored bool // matched against the whole path, not its last name
	matches  func(string) bool
}

func (p *pattern) match(path string, isDir bool) bool {
	if p.dirOnly && !isDir {
		return false
	}
	if !p.anchored {
		path = path[strings.LastIndexByte(path, '/')+1:]
	}
	return p.matches(path)
}

func compile(line string) (pattern, error) {
	var p pattern
	if !utf8.ValidString(line) {
		return p, errors.New("it is not UTF-8")
	}
	line, p.negated = strings.CutPrefix(line, "!")
	line, p.dirOnly = strings.CutSuffix(line, "/")
	p.anchored = strings.Contains(line, "/")
	line = strings.TrimPrefix(line, "/")

	// Most patterns are a name or an extension, and need no automaton.
	const special = `*?[\`
	switch suffix, starred := strings.CutPrefix(line, "*"); {
	case !strings.ContainsAny(line, special):
		p.matches = func(s string) bool { return s == line }
		return p, nil
	case starred && !p.anchored && !strings.ContainsAny(suffix, special):
		p.matches = func(s string) bool { return strings.HasSuffix(s, suffix) }
		return p, nil
	}
	expression, err := translate(line)
	if err != nil {
		return p, err
	}
	re, err := regexp.Compile(`(?s)^` + expression + `$`)
	if err != nil {
		return p, errors.New("it has an unknown [:class:], or is too long")
	}
	p.matches = re.MatchString
	return p, nil
}

// translate turns a glob into a regular expression, which cannot be made to backtrack.
func translate(glob string) (string, error) {
	var out strings.Builder
	names := strings.Split(glob, "/")
	for i, name := range names {
		last := i == len(names)-1
		if len(name) >= 2 && strings.Trim(name, "*") == "" {
			if last {
				out.WriteString(`.+`)
			} else {
				out.WriteString(`(?:[^/]+/)*`)
			}
			continue
		}
		if err := translateName(&out, []rune(name)); err != nil {
			return "", err
		}
		if !last {
			out.WriteByte('/')
		}
	}
	return out.String(), nil
}

func translateName(out *strings.Builder, name []rune) error {
	for i := 0; i < len(name); i++ {
		switch name[i] {
		case '*':
			out.WriteString(`[^/]*`)
		case '?':
			out.WriteString(`[^/]`)
		case '[':
			length, err := translateClass(out, name[i+1:])
			if err != nil {
				return err
			}
			i += length
		case '\\':
			if i++; i == len(name) {
				return errors.New("a backslash escapes nothing")
			}
			fallthrough
		default:
			out.WriteString(regexp.QuoteMeta(string(name[i])))
		}
	}
	return nil
}

var namedClass = regexp.MustCompile(`^\[:[a-z]+:\]`)

// translateClass takes what follows a [ and returns how much of it belongs to the class.
func translateClass(out *strings.Builder, rest []rune) (int, error) {
	out.WriteByte('[')
	first := 0
	if len(rest) > 0 && (rest[0] == '!' || rest[0] == '^') {
		out.WriteString("^/")
		first = 1
	}
	member := func(i int) (rune, int) {
		if rest[i] == '\\' && i+1 < len(rest) {
			i++
		}
		return rest[i], i + 1
	}
	for i := first; i < len(rest); {
		if rest[i] == ']' && i > first {
			out.WriteByte(']')
			return i + 1, nil
		}
		if class := namedClass.FindString(string(rest[i:min(len(rest), i+len("[:xdigit:]"))])); class != "" {
			out.WriteString(class)
			i += len(class)
			continue
		}
		var low, high rune
		low, i = member(i)
		high = low
		if i+1 < len(rest) && rest[i] == '-' && rest[i+1] != ']' {
			high, i = member(i + 1)
		}
		if low < '/' && high > '/' { // no class matches the separator
			fmt.Fprintf(out, `\x{%x}-.`, low)
			low = '/' + 1
		}
		fmt.Fprintf(out, `\x{%x}-\x{%x}`, low, max(low, high))
	}
	return 0, errors.New("a [ is never closed")
}
