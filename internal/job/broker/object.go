package broker

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// object is a JSON object whose values stay as they were written.
type object map[string]json.RawMessage

// split returns the members of a JSON object, or nil if data is none.
//
// A request is nearly all prompt, and decoding that would cost more than relaying it. So split leaps over
// each string, and validates the skeleton that is left. What is wrong inside a string is the upstream's to refuse.
func split(data []byte) object {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return nil
	}
	members := object{}
	var skeleton, key []byte
	depth, start := 0, -1 // start is that of the member's value, once its colon has passed
	for i := 0; i < len(data); i++ {
		c := data[i]
		skeleton = append(skeleton, c)
		switch {
		case c == '"':
			end := closingQuote(data, i)
			if start < 0 {
				key = data[i:min(end+1, len(data))]
			}
			i, skeleton = end, append(skeleton, '"')
		case depth == 1 && c == ':':
			start = i + 1
		case depth == 1 && start >= 0 && (c == ',' || c == '}'):
			var name string
			if json.Unmarshal(key, &name) != nil {
				return nil
			}
			members[name], start = bytes.TrimSpace(data[start:i]), -1
		}
		switch c {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
	}
	if !json.Valid(skeleton) {
		return nil
	}
	return members
}

// closingQuote returns where the string that opens at data[open] ends, or len(data).
func closingQuote(data []byte, open int) int {
	for at := open + 1; ; at++ {
		n := bytes.IndexByte(data[at:], '"')
		if n < 0 {
			return len(data)
		}
		at += n
		backslashes := 0
		for data[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at
		}
	}
}

func (o object) starts(name, firsts string) bool {
	value := o[name]
	return len(value) > 0 && strings.IndexByte(firsts, value[0]) >= 0
}

// drop ignores case, as some servers do when they read a request.
func (o object) drop(names ...string) {
	maps.DeleteFunc(o, func(key string, _ json.RawMessage) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(key, name) })
	})
}

// encode spares the second pass over the values that json.Marshal would make.
func (o object) encode(sizeHint int) []byte {
	out := append(make([]byte, 0, sizeHint+128), '{')
	for i, name := range slices.Sorted(maps.Keys(o)) {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(canonical.AppendString(out, name), ':'), o[name]...)
	}
	return append(out, '}')
}
