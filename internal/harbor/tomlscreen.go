package harbor

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
)

// maxTOMLParts bounds the keys, tables and arrays of a task.toml: the parser's time grows with their square.
const maxTOMLParts = 20_000

var timeWithoutSeconds = regexp.MustCompile(`^[^-+:0-9][0-9]{2}:[0-9]{2}([^:]|$)`)

// screenTOML refuses what the parser takes and should not: too many keys, and the additions of TOML 1.1, since
// Harbor reads TOML 1.0. It returns the offset of the fault, and leaves all other faults to the parser.
func screenTOML(text []byte) (offset int, err error) {
	var open []byte // brackets and braces
	var last byte   // that is not white space
	parts := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		inline := len(open) > 0 && open[len(open)-1] == '{'
		switch c {
		case ' ', '\t':
			continue
		case '#':
			comment, _, _ := bytes.Cut(text[i:], []byte("\n"))
			i += len(comment) - 1
		case '"', '\'':
			if i, err = skipString(text, i); err != nil {
				return i, err
			}
		case '\n':
			if inline {
				return i, errors.New("in TOML 1.0 an inline table stays on one line")
			}
		case '[', '{':
			open = append(open, c)
			parts++
		case '=', '.':
			parts++
		case ']', '}':
			if inline && last == ',' {
				return i, errors.New("in TOML 1.0 an inline table does not end with a comma")
			}
			open = open[:max(len(open)-1, 0)]
		case ':':
			if i >= 3 && timeWithoutSeconds.Match(text[i-3:min(i+4, len(text))]) {
				return i, errors.New("in TOML 1.0 a time has seconds")
			}
		}
		if last = c; parts > maxTOMLParts {
			return i, fmt.Errorf("it has more than %d keys, tables and arrays", maxTOMLParts)
		}
	}
	return 0, nil
}

// skipString returns the offset of the last byte of the string that begins at start.
func skipString(text []byte, start int) (int, error) {
	quote := text[start : start+1]
	if triple := bytes.Repeat(quote, 3); bytes.HasPrefix(text[start:], triple) {
		quote = triple
	}
	for i := start + len(quote); i < len(text); i++ {
		switch {
		case text[i] == '\\' && quote[0] == '"' && i+1 < len(text):
			if i++; text[i] == 'e' || text[i] == 'x' {
				return i, fmt.Errorf(`TOML 1.0 has no escape \%c`, text[i])
			}
		case text[i] == quote[0] && bytes.HasPrefix(text[i:], quote):
			end := i + len(quote) - 1
			for len(quote) == 3 && end+1 < len(text) && text[end+1] == quote[0] { // quotes just inside the delimiter
				end++
			}
			return end, nil
		}
	}
	return len(text) - 1, nil
}
