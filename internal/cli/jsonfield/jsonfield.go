// Package jsonfield is --get: one value of a command's JSON output, raw, so that a script needs no jq.
package jsonfield

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Pick returns the lines of the value at path. A name that meets a list is looked up in each of its items.
func Pick(value json.RawMessage, path string) ([]byte, error) {
	key, rest, deeper := strings.Cut(path, ".")
	next := func(found json.RawMessage) ([]byte, error) {
		if deeper {
			return Pick(found, rest)
		}
		return raw(found), nil
	}
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil {
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(items) {
			return next(items[i])
		}
		var lines []byte
		for _, item := range items {
			line, err := Pick(item, path)
			if err != nil {
				return nil, err
			}
			lines = append(lines, line...)
		}
		return lines, nil
	}
	var members map[string]json.RawMessage
	_ = json.Unmarshal(value, &members) // a scalar has none
	if found, ok := members[key]; ok {
		return next(found)
	}
	return nil, noSuchField(key, slices.Sorted(maps.Keys(members)))
}

func noSuchField(key string, present []string) *fault.Error {
	missing := fault.Reject("no_such_field", "--get: the output has no field %q", key)
	if len(present) > 0 {
		missing.Hint = "here it has " + strings.Join(present, ", ")
	}
	return missing
}

// raw writes a string without quotes, a list as a line for each item, and anything else as JSON.
func raw(value json.RawMessage) (lines []byte) {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil {
		for _, item := range items {
			lines = append(lines, raw(item)...)
		}
		return lines
	}
	text := string(value)
	_ = json.Unmarshal(value, &text) // only a string changes it
	return []byte(text + "\n")
}
