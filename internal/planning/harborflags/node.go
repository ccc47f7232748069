package harborflags

import (
	"bytes"
	"iter"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// node is a YAML value. Unlike a map it keeps the order of its keys, and the spelling of what a user wrote.
type node struct{ *yaml.Node }

func mapping() node { return node{&yaml.Node{Kind: yaml.MappingNode}} }

func sequence(items ...node) node {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		list.Content = append(list.Content, item.Node)
	}
	return node{list}
}

// text is a string, quoted where YAML would read something else.
func text(value string) node {
	var n yaml.Node
	_ = n.Encode(value) // a string always encodes
	return node{&n}
}

func texts(values ...string) node {
	list := sequence()
	for _, value := range values {
		list.Content = append(list.Content, text(value).Node)
	}
	return list
}

// plain is a scalar of whichever type YAML reads it as.
func plain(value string) node { return node{&yaml.Node{Kind: yaml.ScalarNode, Value: value}} }

func resolved(n *yaml.Node) node {
	if n.Kind == yaml.AliasNode {
		return node{n.Alias}
	}
	return node{n}
}

// members yields the keys and values of a mapping, and nothing for any other value.
func (n node) members() iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		if n.Node == nil || n.Kind != yaml.MappingNode {
			return
		}
		for pair := range slices.Chunk(slices.Clone(n.Content), 2) {
			if !yield(pair[0].Value, resolved(pair[1])) {
				return
			}
		}
	}
}

func (n node) items() (items []node) {
	if n.Node != nil && n.Kind == yaml.SequenceNode {
		for _, item := range n.Content {
			items = append(items, resolved(item))
		}
	}
	return items
}

// get follows keys that are joined by dots. The result's Node is nil if there is no such value.
func (n node) get(path string) node {
	first, rest, deeper := strings.Cut(path, ".")
	for key, value := range n.members() {
		if key == first && deeper {
			return value.get(rest)
		} else if key == first {
			return value
		}
	}
	return node{}
}

// scalar returns the text at path, or "".
func (n node) scalar(path string) string {
	if value := n.get(path); value.Node != nil {
		return value.Value
	}
	return ""
}

// block returns the mapping at path, which it makes if need be.
func (n node) block(path string) node {
	if found := n.get(path); found.Node == nil || found.Kind != yaml.MappingNode {
		n.put(path, mapping())
	}
	return n.get(path)
}

func (n node) put(path string, value node) {
	if dot := strings.LastIndex(path, "."); dot >= 0 {
		n, path = n.block(path[:dot]), path[dot+1:]
	}
	n.set(path, value)
}

// set gives a key, which may hold dots, a value.
func (n node) set(key string, value node) {
	if i := n.index(key); i >= 0 {
		n.Content[i+1] = value.Node
	} else {
		n.Content = append(n.Content, text(key).Node, value.Node)
	}
}

// take removes a key, and returns its value.
func (n node) take(key string) node {
	i := n.index(key)
	if i < 0 {
		return node{}
	}
	value := resolved(n.Content[i+1])
	n.Content = slices.Delete(n.Content, i, i+2)
	return value
}

func (n node) index(key string) int {
	for i := 0; n.Node != nil && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// add appends to the list at path the values that it lacks.
func (n node) add(path string, values ...string) {
	list := n.get(path).items()
	for _, value := range values {
		if !slices.ContainsFunc(list, func(item node) bool { return item.Value == value }) {
			list = append(list, text(value))
		}
	}
	if len(list) > 0 {
		n.put(path, sequence(list...))
	}
}

// empty reports whether n is absent, null, false or without content, which is how Harbor saves what was never set.
func (n node) empty() bool {
	return n.Node == nil || n.Tag == "!!null" || n.Tag == "!!bool" && strings.EqualFold(n.Value, "false") ||
		n.Kind != yaml.ScalarNode && len(n.Content) == 0
}

var exponentForm = regexp.MustCompile(`^(-?[0-9]+)(\.[0-9]+)?[eE]([-+]?)([0-9]+)$`)

// respellJSON gives a value that was read from JSON the usual look of YAML, and YAML 1.1's spelling of a number with an exponent.
func respellJSON(n *yaml.Node) {
	switch parts := exponentForm.FindStringSubmatch(n.Value); {
	case n.Kind != yaml.ScalarNode:
		n.Style = 0
	case n.Style != 0:
		*n = *text(n.Value).Node
	case parts != nil:
		n.Value = parts[1] + max(parts[2], ".0") + "e" + max(parts[3], "+") + parts[4]
	}
	for _, child := range n.Content {
		respellJSON(child)
	}
}

// tidy puts short collections of scalars on one line.
func tidy(n *yaml.Node) {
	const longest = 80
	width := 0
	for _, child := range n.Content {
		if tidy(child); child.Kind != yaml.ScalarNode {
			width += longest
		}
		width += len(child.Value) + 2
	}
	if n.Kind != yaml.ScalarNode && width < longest {
		n.Style = yaml.FlowStyle
	}
}

func (n node) bytes() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(n.Node)
	return out.Bytes(), err
}
