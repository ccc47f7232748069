package strictyaml

import (
	"reflect"
	"regexp"
	"strings"
	"sync"
)

// Rule is what a struct field's tags say. The json tag gives the key; the rule tag holds words such as
//
//	required  default=TEXT  enum=A,B  form=NAME  min=N  max=N  above=N  unique  filled  quoted  shorthand
//
// A string is never empty, and an integer is at least 1 unless min says otherwise. On a list or a map,
// min counts its entries and form applies to each value.
type Rule struct {
	Key      string
	Required bool
	// Nullable fields, those that are optional and have no default, take null for absent.
	Nullable        bool
	Default, Form   string
	Enum            []string
	Min, Max, Above string
	Unique          bool // no item repeats
	Filled          bool // no item of a list, or key of a map, is empty
	Quoted          bool // a decimal must be written as a string
	Shorthand       bool // a scalar in place of the struct is this field

	Field reflect.StructField
}

// Form is a named shape of strings.
type Form struct {
	Pattern *regexp.Regexp
	Want    string // completes "must be …"
}

var rulesByType sync.Map

// Rules returns the rules of a struct type's fields, those of embedded structs included.
func Rules(t reflect.Type) []Rule {
	if cached, ok := rulesByType.Load(t); ok {
		return cached.([]Rule)
	}
	var rules []Rule
	for _, field := range reflect.VisibleFields(t) {
		if field.Tag.Get("json") != "" {
			rules = append(rules, parseRule(field))
		}
	}
	rulesByType.Store(t, rules)
	return rules
}

func parseRule(field reflect.StructField) Rule {
	tag := field.Tag
	key, options, _ := strings.Cut(tag.Get("json"), ",")
	r := Rule{Key: key, Field: field}
	flags := map[string]*bool{"required": &r.Required, "unique": &r.Unique, "filled": &r.Filled, "quoted": &r.Quoted, "shorthand": &r.Shorthand}
	values := map[string]*string{"default": &r.Default, "form": &r.Form, "min": &r.Min, "max": &r.Max, "above": &r.Above}
	for word := range strings.FieldsSeq(tag.Get("rule")) {
		switch name, value, hasValue := strings.Cut(word, "="); {
		case name == "enum":
			r.Enum = strings.Split(value, ",")
		case hasValue:
			*values[name] = value
		default:
			*flags[name] = true
		}
	}
	r.Nullable = options != "" && !r.Required && r.Default == ""
	return r
}
