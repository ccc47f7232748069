package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	maxYAMLDepth     = 64
	maxExpandedBytes = 8 << 20
)

// FromYAML returns a YAML document as JSON in which every key and value is on the same line, so that [Decode] can
// say where a fault is. JSON, and what is blank, is returned as it is.
func FromYAML(data []byte, code, path string) ([]byte, error) {
	if text := bytes.TrimSpace(data); len(text) == 0 || json.Valid(text) {
		return data, nil
	}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&document); err != nil {
		if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
			return data, nil // broken JSON, which Decode explains better
		}
		return nil, fault.Reject(code, "it is neither JSON nor YAML: %w", err).At(path)
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) {
		return nil, fault.Reject(code, "something follows the first document").At(path)
	}
	w := yamlWriter{line: 1}
	if problem := w.write(document.Content[0], 0); problem != "" {
		return nil, fault.Reject(code, "%s", problem).AtLine(path, w.line)
	}
	return w.out, nil
}

// DecodeYAML is [Decode] for a file that may be YAML or JSON.
func DecodeYAML(data []byte, v any, code, path string) error {
	data, err := FromYAML(data, code, path)
	if err != nil {
		return err
	}
	return Decode(data, v, code, path)
}

type yamlWriter struct {
	out  []byte
	line int
}

func (w *yamlWriter) write(node *yaml.Node, depth int) (problem string) {
	if depth > maxYAMLDepth || len(w.out) > maxExpandedBytes {
		return "it is nested too deeply, or its aliases expand too far"
	}
	for ; w.line < node.Line; w.line++ {
		w.out = append(w.out, '\n')
	}
	switch node.Kind {
	case yaml.AliasNode:
		return w.write(node.Alias, depth+1)
	case yaml.MappingNode:
		return w.collection(node, depth, "{}", ",:")
	case yaml.SequenceNode:
		return w.collection(node, depth, "[]", ",,")
	default:
		return w.scalar(node)
	}
}

// collection puts the first separator before items at even places and the second before the others.
func (w *yamlWriter) collection(node *yaml.Node, depth int, brackets, separators string) (problem string) {
	w.out = append(w.out, brackets[0])
	for i, item := range node.Content {
		if i > 0 {
			w.out = append(w.out, separators[i%2])
		}
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if item.Kind != yaml.ScalarNode {
				return "a key must be text"
			}
			item.Tag = "!!str"
		}
		if problem := w.write(item, depth+1); problem != "" {
			return problem
		}
	}
	w.out = append(w.out, brackets[1])
	return ""
}

func (w *yamlWriter) scalar(node *yaml.Node) (problem string) {
	var value any = node.Value
	switch node.ShortTag() {
	case "!!int", "!!float", "!!bool", "!!null":
		if node.Decode(&value) != nil {
			return "a value does not fit its tag"
		}
	}
	text, err := json.Marshal(value)
	if err != nil {
		return "a number must be finite"
	}
	w.out = append(w.out, text...)
	return ""
}
