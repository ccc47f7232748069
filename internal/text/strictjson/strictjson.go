// Package strictjson decodes JSON that must mean one thing to every reader.
//
// Beyond what encoding/json checks, a key is spelt exactly as its field's tag and stands once, a field is present
// unless its tag has omitempty or omitzero, only a pointer may be null, and nothing follows the value.
// Every fault is reported, with its line.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const maxQuotedKey = 80

// Decode stores data in the struct that v points to. Its faults have the given code and path.
func Decode(data []byte, v any, code, path string) error {
	c := checker{data: data, code: code, path: path, fields: map[reflect.Type]map[string]field{}}
	c.tokens = json.NewDecoder(bytes.NewReader(data))
	c.tokens.UseNumber()
	if len(bytes.TrimSpace(data)) == 0 {
		return fault.Reject(code, "it is empty").At(path).WithHint("look at the messages of the command that was to write it")
	}
	if !utf8.Valid(data) {
		return fault.Reject(code, "it is not UTF-8 text").At(path).WithHint("save it as UTF-8")
	}
	err := json.Unmarshal(data, v)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		c.report(syntax.Offset, "it is not JSON: %v", err)
		return c.faults.Err()
	}
	if walkErr := c.value(reflect.TypeOf(v).Elem(), ""); walkErr != nil || err != nil && c.faults.Err() == nil {
		c.report(c.tokens.InputOffset(), "%v", errors.Join(walkErr, err))
	}
	return c.faults.Err()
}

type field struct {
	reflect.Type
	required bool
}

type checker struct {
	data       []byte
	code, path string
	tokens     *json.Decoder
	fields     map[reflect.Type]map[string]field
	faults     fault.List

	counted int64 // newlines have been counted up to this offset
	lines   int
}

func (c *checker) report(offset int64, format string, args ...any) {
	c.faults.Add(c.fault(offset, format, args...))
}

func (c *checker) fault(offset int64, format string, args ...any) *fault.Error {
	c.lines += bytes.Count(c.data[c.counted:offset], []byte("\n"))
	c.counted = offset
	return fault.Reject(c.code, format, args...).AtLine(c.path, c.lines+1)
}

var anything = reflect.TypeFor[any]()

// value checks the next value against t. where is its place, such as "stack.judge".
func (c *checker) value(t reflect.Type, where string) error {
	token, err := c.tokens.Token()
	if err != nil {
		return err
	}
	if t.Kind() == reflect.Pointer {
		if t = t.Elem(); token == nil {
			return nil
		}
	}
	if want := mismatch(t, token); want != "" {
		c.report(c.tokens.InputOffset(), "%s must be %s", describe(where), want)
		t = anything
	}
	switch token {
	case json.Delim('{'):
		err = c.object(t, where)
	case json.Delim('['):
		for err == nil && c.tokens.More() {
			err = c.value(element(t), where+"[]")
		}
	default:
		return nil
	}
	if err == nil {
		_, err = c.tokens.Token()
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func element(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		return t.Elem()
	}
	return anything
}

// mismatch returns what a value of type t looks like, if token does not begin one.
func mismatch(t reflect.Type, token json.Token) string {
	number, _ := token.(json.Number)
	fits, want := true, ""
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		fits, want = token == json.Delim('{'), "an object"
	case reflect.Slice:
		fits, want = token == json.Delim('['), "a list"
	case reflect.String:
		_, fits = token.(string)
		want = "a string"
	case reflect.Bool:
		fits, want = token == true || token == false, "true or false"
	case reflect.Int, reflect.Int64:
		_, err := number.Int64()
		fits, want = err == nil, "a whole number"
	case reflect.Float64:
		_, err := number.Float64()
		fits, want = err == nil, "a finite number"
	}
	if fits {
		return ""
	}
	return want
}

func (c *checker) object(t reflect.Type, where string) error {
	fields, seen := c.fieldsOf(t), map[string]bool{}
	for c.tokens.More() {
		token, err := c.tokens.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		f, known := fields[key]
		if seen[key] {
			c.report(c.tokens.InputOffset(), "%s has %s twice", describe(where), quote(key))
		} else if !known && t.Kind() == reflect.Struct {
			c.faults.Add(c.fault(c.tokens.InputOffset(), "%s has no field %s", describe(where), quote(key)).WithHint("%s", suggest(key, fields)))
		}
		seen[key] = true
		inner := where // free keys stay out of it: they may be secrets, and nest without end
		if !known {
			f.Type = element(t)
		} else {
			inner = strings.TrimPrefix(where+"."+key, ".")
		}
		if t.Kind() == reflect.Map {
			inner += ".*"
		}
		if err := c.value(f.Type, inner); err != nil {
			return err
		}
	}
	var missing []string
	for name, f := range fields {
		if f.required && !seen[name] {
			missing = append(missing, name)
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		c.report(c.tokens.InputOffset(), "%s lacks %s", describe(where), strings.Join(missing, ", "))
	}
	return nil
}

func (c *checker) fieldsOf(t reflect.Type) map[string]field {
	if t.Kind() == reflect.Struct && c.fields[t] == nil {
		c.fields[t] = map[string]field{}
		for _, f := range reflect.VisibleFields(t) {
			if name, options, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
				c.fields[t][name] = field{f.Type, !strings.Contains(options, "omit")}
			}
		}
	}
	return c.fields[t]
}

func describe(where string) string {
	if where == "" {
		return "the document"
	}
	return where
}

func quote(key string) string { return strconv.Quote(redact.Head(redact.Patterns(key), maxQuotedKey)) }

func suggest(key string, fields map[string]field) string {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if len(key) <= maxQuotedKey && levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(name)) <= 2 {
			return "did you mean " + strconv.Quote(name) + "?"
		}
	}
	return ""
}
