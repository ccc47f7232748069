package harborflags

import (
	"bytes"
	"cmp"
	"encoding/json"
	"iter"
	"regexp"
	"slices"
	"strconv"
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

var bareWord = regexp.MustCompile(`^[A-Za-z][\w-]{5,}$`)

// text is a string, quoted where YAML would read something else.
func text(value string) node {
	if bareWord.MatchString(value) { // spares the encoder for the thousands of names that a manifest may list
		return node{&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}}
	}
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

// literal is a number or a boolean from a command line, where 010 is ten.
func literal(value string) node {
	if n, err := strconv.Atoi(value); err == nil {
		value = strconv.Itoa(n)
	}
	return plain(value)
}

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

// fromJSON converts valid JSON, which YAML does not always read alike: it has no surrogate pairs, and takes 1e-5 for a string.
func fromJSON(data []byte) node {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	line, counted := 1, int64(0)
	var next func() node
	next = func() (n node) {
		token, _ := decoder.Token()
		line, counted = line+bytes.Count(data[counted:decoder.InputOffset()], []byte("\n")), decoder.InputOffset()
		switch value := token.(type) {
		case json.Delim:
			n = node{&yaml.Node{Kind: map[json.Delim]yaml.Kind{'{': yaml.MappingNode, '[': yaml.SequenceNode}[value], Line: line}}
			for decoder.More() {
				n.Content = append(n.Content, next().Node)
			}
			_, _ = decoder.Token() // the closing bracket
			return n
		case string:
			n = text(value)
		case json.Number:
			n = plain(value.String())
			if parts := exponentForm.FindStringSubmatch(n.Value); parts != nil {
				n.Value = parts[1] + cmp.Or(parts[2], ".0") + "e" + cmp.Or(parts[3], "+") + parts[4]
			}
		default:
			n = plain("")
			_ = n.Encode(value) // null and booleans always encode
		}
		n.Line = line
		return n
	}
	return next()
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
