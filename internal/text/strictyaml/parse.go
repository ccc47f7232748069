// Package strictyaml decodes one YAML 1.1 mapping into a struct, and reports every fault with its line and field.
//
// Plain scalars mean what they mean to PyYAML: off is a boolean, 010 is 8, 1e-3 is a string. Anchors and << work.
// Unknown keys, duplicate keys, a second document and aliases that expand without bound are refused.
// A message never repeats a value, which may be a secret that was pasted in the wrong place.
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Document is a parsed file and the faults found in it so far.
type Document struct {
	name   string
	root   *node
	faults fault.List
	// failed holds the places that have a fault, and tainted those and all that contain them.
	failed, tainted map[place]bool
}

// Parse reads data, which messages call name. Its error is one that leaves nothing to decode;
// other faults gather in the document.
func Parse(name string, data []byte) (*Document, error) {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if line := firstUnreadableLine(text); line > 0 {
		return nil, fault.Reject("yaml_syntax", "this line is not UTF-8 text, or holds a control character").
			AtLine(name, line).WithHint("save the file as UTF-8")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var first, second yaml.Node
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return nil, fault.Reject("yaml_syntax", "the file is empty").At(name)
	} else if err != nil {
		return nil, syntaxFault(name, text, err)
	}
	if err := decoder.Decode(&second); err == nil {
		return nil, fault.Reject("yaml_syntax", "a second YAML document starts here").
			AtLine(name, second.Line).WithHint("keep one document in a file, and remove this ---")
	} else if !errors.Is(err, io.EOF) {
		return nil, syntaxFault(name, text, err)
	}
	d := &Document{name: name, failed: map[place]bool{}, tainted: map[place]bool{}}
	b := builder{doc: d, anchored: map[*yaml.Node]*node{}}
	var err error
	d.root, err = b.build(first.Content[0], 1)
	return d, err
}

// Err returns every fault found so far, or nil.
func (d *Document) Err() error { return d.faults.Err() }

// firstUnreadableLine finds what the YAML reader refuses without naming a line.
func firstUnreadableLine(text []byte) int {
	line := 1
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\n':
			line++
		case r == '\t', r == '\r', r == 0x85:
		case r == utf8.RuneError && size == 1, r < ' ', r >= 0x7f && r < 0xa0:
			return line
		}
		text = text[size:]
	}
	return 0
}

var (
	syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
	blockProblem  = regexp.MustCompile(`^did not find expected (key|')`)
	pastedSpace   = regexp.MustCompile(`(?m)(^ *|[:-])\x{A0}`)
	codeFence     = regexp.MustCompile("(?m)^```")
	tabIndent     = regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`)
)

func syntaxFault(name string, text []byte, err error) *fault.Error {
	parts := syntaxMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	problem := parts[2]
	lineAt := func(offset int) int { return 1 + bytes.Count(text[:max(offset, 0)], []byte("\n")) }
	if anchor := unknownAnchor.FindStringSubmatch(problem); anchor != nil {
		return fault.Reject("yaml_syntax", "an alias names no anchor above it").
			AtLine(name, lineAt(bytes.Index(text, []byte("*"+anchor[1])))).WithHint(`quote a glob that starts with *: "*-task"`)
	}
	// The parser words a tab in several ways, and names the line where the block began.
	if strings.Contains(problem, "tab character") || strings.Contains(problem, "cannot start any token") {
		for _, tab := range tabIndent.FindAllIndex(text, 1000) {
			if at := lineAt(tab[0]); at == line || at > line && strings.Contains(problem, "tab") {
				return fault.Reject("yaml_syntax", "this line is indented with a tab").AtLine(name, at).WithHint("YAML indents with spaces only")
			}
		}
	}
	f := fault.Reject("yaml_syntax", "not YAML: %s", problem).AtLine(name, max(line, 1))
	if blockProblem.MatchString(problem) { // the parser counts these lines from 0
		f = fault.Reject("yaml_syntax", "not YAML: %s in the block that starts here", problem).
			AtLine(name, line+1).WithHint("check the indentation, brackets and quotes of its lines")
	}
	if strings.Contains(problem, "alphabetic or numeric") {
		f.Hint = `quote a value that starts with * or &: "*"`
	} else if at := pastedSpace.FindIndex(text); at != nil {
		f.Hint = fmt.Sprintf("line %d has a no-break space, which YAML does not take for a space", lineAt(at[0]))
	} else if at := codeFence.FindIndex(text); at != nil {
		f.Hint = fmt.Sprintf("remove the Markdown fence on line %d", lineAt(at[0]))
	}
	return f
}
