// Package manifesttest holds sample manifests, and edits them for a test.
package manifesttest

import (
	"embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

//go:embed testdata
var files embed.FS

// The samples, and the results that harbor-hf gives for the first three.
const (
	Provider = "provider-directory.yaml"
	Endpoint = "endpoint-git.yaml"
	Package  = "package.yaml"
	Oracle   = "oracle.yaml"
	Golden   = "golden.json"
)

// Edit returns a sample after edits of the form "matrix.agents.0.id: YAML". An edit without a value removes the field.
func Edit(name string, edits ...string) []byte {
	data := must(files.ReadFile("testdata/" + name))
	if len(edits) == 0 {
		return data
	}
	root := parse(string(data))
	for _, edit := range edits {
		var value *yaml.Node
		path, text, hasValue := strings.Cut(edit, ": ")
		if hasValue {
			value = parse(text)
		}
		set(root, strings.Split(path, "."), value)
	}
	return must(yaml.Marshal(root))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func parse(text string) *yaml.Node {
	var doc yaml.Node
	return must(&doc, yaml.Unmarshal([]byte(text), &doc)).Content[0]
}

func set(n *yaml.Node, path []string, value *yaml.Node) {
	at, width := len(n.Content), 1
	if n.Kind == yaml.SequenceNode {
		at = must(strconv.Atoi(path[0]))
	} else {
		width = 2
		for i := 0; i < len(n.Content); i += 2 {
			if n.Content[i].Value == path[0] {
				at = i
			}
		}
	}
	if at == len(n.Content) {
		n.Content = append(n.Content, []*yaml.Node{{Kind: yaml.ScalarNode, Value: path[0]}, {Kind: yaml.MappingNode}}[2-width:]...)
	}
	switch {
	case len(path) > 1:
		set(n.Content[at+width-1], path[1:], value)
	case value == nil:
		n.Content = slices.Delete(n.Content, at, at+width)
	default:
		n.Content[at+width-1] = value
	}
}

// Faults returns each fault of err as "code: message; hint".
func Faults(err error) []string {
	var faults []*fault.Error
	if list, ok := errors.AsType[*fault.List](err); ok {
		faults = list.Faults
	} else if one, ok := errors.AsType[*fault.Error](err); ok {
		faults = append(faults, one)
	} else if err != nil {
		return []string{err.Error()}
	}
	var lines []string
	for _, f := range faults {
		lines = append(lines, fmt.Sprintf("%s: %v; %s", f.Code, f.Err, f.Hint))
	}
	return lines
}

// Expect returns an error unless err has exactly one fault for each of want, in order, that contains it.
func Expect(err error, want ...string) error {
	if got := Faults(err); !slices.EqualFunc(got, want, strings.Contains) {
		return fmt.Errorf("got faults\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
	return nil
}
