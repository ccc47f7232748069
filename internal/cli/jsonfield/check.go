package jsonfield

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Check fails as wrong usage if no T has a value at path, so that a command can refuse a typo before it acts.
// A field that a T may leave out passes, and so does the empty path.
func Check[T any](path string) error {
	if path == "" {
		return nil
	}
	t := reflect.TypeFor[T]()
	for key := range strings.SplitSeq(path, ".") {
		element := t
		for element.Kind() == reflect.Pointer || element.Kind() == reflect.Slice && !isFree(element) {
			element = element.Elem()
		}
		if isFree(element) {
			return nil
		}
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && t.Kind() == reflect.Slice {
			t = t.Elem()
			continue
		}
		fields := fieldsOf(element)
		if t = fields[key]; t == nil {
			typo := noSuchField(key, slices.Sorted(maps.Keys(fields)))
			typo.Kind = fault.Misuse
			return typo
		}
	}
	return nil
}

// isFree reports whether only a value, and not its type, tells the names in it.
func isFree(t reflect.Type) bool {
	return t.Kind() == reflect.Map || t.Kind() == reflect.Interface || t == reflect.TypeFor[json.RawMessage]()
}

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			maps.Copy(fields, fieldsOf(field.Type))
		case field.IsExported() && name != "-":
			fields[cmp.Or(name, field.Name)] = field.Type
		}
	}
	return fields
}
