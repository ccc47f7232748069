package strictyaml

import (
	"go.yaml.in/yaml/v3"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// MaxDepth bounds the nesting of mappings and lists.
	MaxDepth = 32
	// MaxAliasBytes bounds what all aliases together add. A value counts as its text and valueBytes.
	MaxAliasBytes = 4 << 20
	valueBytes    = 16
)

// node is a value with its aliases and merges resolved. An anchored one is shared.
type node struct {
	kind    kind
	line    int
	text    string
	items   []*node
	members []member
	byKey   map[string]int

	weight, height int
}

type member struct{ key, value *node }

type builder struct {
	doc        *Document
	anchored   map[*yaml.Node]*node
	aliasBytes int
}

func (b *builder) reject(line int, code, format string, args ...any) *fault.Error {
	return fault.Reject(code, format, args...).AtLine(b.doc.name, line)
}

func (b *builder) build(y *yaml.Node, depth int) (*node, error) {
	if y.Kind == yaml.AliasNode {
		return b.alias(y, depth)
	}
	n := &node{line: y.Line, text: y.Value, weight: valueBytes + len(y.Value)}
	var known bool
	if n.kind, known = kindOf(y); !known {
		return nil, b.reject(y.Line, "yaml_syntax", "this value has a YAML tag that is unknown or does not fit it").
			WithHint("remove the tag, or quote a value that starts with !")
	}
	if y.Kind != yaml.ScalarNode {
		if n.height = 1; depth > MaxDepth {
			return nil, b.tooDeep(y)
		}
	}
	children := make([]*node, len(y.Content))
	for i, content := range y.Content {
		child, err := b.build(content, depth+1)
		if err != nil {
			return nil, err
		}
		children[i], n.weight, n.height = child, n.weight+child.weight, max(n.height, child.height+1)
	}
	if n.kind == mapping {
		b.fillMapping(n, children)
	} else {
		n.items = children
	}
	if y.Anchor != "" {
		b.anchored[y] = n
	}
	return n, nil
}

func (b *builder) tooDeep(y *yaml.Node) error {
	return b.reject(y.Line, "too_large", "mappings and lists may nest %d deep at most", MaxDepth)
}

func (b *builder) alias(y *yaml.Node, depth int) (*node, error) {
	target, built := b.anchored[y.Alias]
	if !built {
		return nil, b.reject(y.Line, "yaml_syntax", "this alias stands inside the value that it names")
	}
	if b.aliasBytes += target.weight; b.aliasBytes > MaxAliasBytes {
		return nil, b.reject(y.Line, "too_large", "the aliases up to here expand to more than %d MiB", MaxAliasBytes>>20)
	}
	if depth+target.height-1 > MaxDepth {
		return nil, b.tooDeep(y)
	}
	return target, nil
}

// fillMapping takes keys and values in turn. A key of its own beats a merged one, and an earlier merge a later.
func (b *builder) fillMapping(n *node, children []*node) {
	n.byKey = make(map[string]int, len(children)/2)
	var merged []*node
	mergeLine := 0
	for i := 0; i < len(children); i += 2 {
		key, value := children[i], children[i+1]
		earlier, duplicate := n.byKey[key.text]
		switch {
		case key.kind == mergeKey && mergeLine > 0:
			b.doc.faults.Add(b.reject(key.line, "duplicate_key", "<< is given twice, here and on line %d", mergeLine).
				WithHint("merge several mappings with <<: [*a, *b]"))
		case key.kind == mergeKey && value.kind == list:
			merged, mergeLine = value.items, key.line
		case key.kind == mergeKey:
			merged, mergeLine = []*node{value}, key.line
		case key.kind == mapping || key.kind == list:
			b.doc.faults.Add(b.reject(key.line, "invalid_field", "a key must be a string, not %s", key.kind))
		case duplicate:
			b.doc.faults.Add(b.reject(key.line, "duplicate_key", "%s is given twice, here and on line %d",
				showKey(key.text), n.members[earlier].key.line).WithHint("keep one of them"))
		default:
			n.add(member{key, value})
		}
	}
	for _, source := range merged {
		if source.kind != mapping {
			b.doc.faults.Add(b.reject(mergeLine, "invalid_field", "<< merges mappings, not %s", source.kind))
		}
		for _, m := range source.members {
			if _, overridden := n.byKey[m.key.text]; !overridden {
				n.add(m)
			}
		}
	}
}

func (n *node) add(m member) {
	n.byKey[m.key.text] = len(n.members)
	n.members = append(n.members, m)
}
