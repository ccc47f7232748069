package strictyaml

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"
)

// Union is a struct that holds one of several variants.
type Union interface {
	// Choose returns a pointer to the variant that the mapping at f is decoded into, or nil once it has rejected f.
	Choose(f *Field) any
}

// Explainer is a struct with something better to say about some keys than that they are unknown.
type Explainer interface {
	// Explain may reject the member at f.
	Explain(f *Field)
}

// Decode fills the struct that v points to, as far as the document allows. Absent lists and maps become empty ones.
func (d *Document) Decode(v any, forms map[string]Form) {
	decoder{forms}.value(d.Root(), reflect.ValueOf(v).Elem(), Rule{})
}

type decoder struct{ forms map[string]Form }

func (d decoder) value(f *Field, v reflect.Value, rule Rule) {
	switch {
	case v.Type() == reflect.TypeFor[Decimal]():
		decodeDecimal(f, v, rule)
	case v.Type() == reflect.TypeFor[Object]():
		if f.is(mapping) {
			v.Set(reflect.ValueOf(f.free()))
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(f, v.Elem(), rule)
	case v.Kind() == reflect.Struct:
		d.structure(f, v)
	case v.Kind() == reflect.Slice:
		d.list(f, v, rule)
	case v.Kind() == reflect.Map:
		d.textMap(f, v, rule)
	case v.Kind() == reflect.String:
		rule.Filled = true
		v.SetString(d.text(f, rule))
	case v.Kind() == reflect.Bool:
		value, ok := f.node.truth()
		if v.SetBool(value); !ok {
			f.Reject("must be true or false")
		}
	case v.CanInt():
		decodeInteger(f, v, rule)
	default:
		decodeFloat(f, v, rule)
	}
}

// is rejects f unless it is of the wanted kind.
func (f *Field) is(want kind) bool {
	if f.node.kind != want {
		f.Reject("must be %s, not %s", want, f.node.kind)
	}
	return f.node.kind == want
}

func (d decoder) structure(f *Field, v reflect.Value) {
	rules := Rules(v.Type())
	if i := slices.IndexFunc(rules, func(r Rule) bool { return r.Shorthand }); i >= 0 && f.node.kind == text {
		d.absent(f, v, Rule{})
		d.value(f, v.FieldByIndex(rules[i].Field.Index), rules[i])
		return
	}
	if !f.is(mapping) {
		return
	}
	if union, ok := v.Addr().Interface().(Union); ok {
		if variant := union.Choose(f); variant != nil {
			d.structure(f, reflect.ValueOf(variant).Elem())
		}
		return
	}
	rejectUnknown(f, v, rules)
	for _, rule := range rules {
		switch child := f.Key(rule.Key); {
		case child.Given():
			d.value(child, v.FieldByIndex(rule.Field.Index), rule)
		case rule.Required:
			child.Record("missing_field", "is required%s", d.wanted(rule))
		case child.node != nil && !rule.Nullable:
			child.Reject("has no value").WithHint("give it one, or remove the key")
		default:
			d.absent(child, v.FieldByIndex(rule.Field.Index), rule)
		}
	}
}

func (d decoder) wanted(rule Rule) string {
	if want := cmp.Or(strings.Join(rule.Enum, " or "), d.forms[rule.Form].Want); want != "" {
		return ": " + want
	}
	return ""
}

func rejectUnknown(f *Field, v reflect.Value, rules []Rule) {
	var known, unused []string
	for _, rule := range rules {
		known = append(known, rule.Key)
		if _, used := f.node.byKey[rule.Key]; !used {
			unused = append(unused, rule.Key)
		}
	}
	for child := range f.Children() {
		if slices.Contains(known, child.key) {
			continue
		}
		if explainer, ok := v.Addr().Interface().(Explainer); ok {
			if explainer.Explain(child); child.covered() {
				continue
			}
		}
		problem := child.Record("unknown_field", "is not a known field")
		if meant := Nearest(child.key, unused); meant != "" {
			problem.WithHint("did you mean %s?", meant)
			f.Key(meant).fail() // that it is missing is the same mistake
		} else {
			problem.WithHint("the fields here are %s", strings.Join(known, ", "))
		}
	}
}

// absent gives v its default.
func (d decoder) absent(f *Field, v reflect.Value, rule Rule) {
	switch {
	case rule.Default != "":
		value := &node{kind: text, text: rule.Default}
		if v.Kind() == reflect.Slice {
			value = &node{kind: list, items: []*node{value}}
		}
		d.value(&Field{doc: f.doc, parent: f.parent, key: f.key, node: value}, v, rule)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	case v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
	case v.Kind() == reflect.Struct:
		for _, inner := range Rules(v.Type()) {
			d.absent(f.Key(inner.Key), v.FieldByIndex(inner.Field.Index), inner)
		}
	}
}

func (d decoder) list(f *Field, v reflect.Value, rule Rule) {
	if !f.is(list) {
		return
	}
	count := len(f.node.items)
	if least, _ := strconv.Atoi(rule.Min); count < least {
		f.Reject("must have at least %d entry", least)
	}
	if v.Type().Elem().Kind() != reflect.String && count > maxMappings {
		f.Record("too_large", "has %d entries, and may have %d", count, maxMappings)
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), count, count))
	seen := map[string]int{}
	for i := range count {
		item := f.Index(i)
		if v.Type().Elem().Kind() != reflect.String {
			d.value(item, v.Index(i), Rule{})
			continue
		}
		value := d.text(item, rule)
		v.Index(i).SetString(value)
		if earlier, repeated := seen[value]; repeated {
			item.Reject("repeats entry %d", earlier)
		} else if rule.Unique {
			seen[value] = i
		}
	}
}

// maxMappings bounds a list of structs.
const maxMappings = 256

func (d decoder) textMap(f *Field, v reflect.Value, rule Rule) {
	if !f.is(mapping) {
		return
	}
	members := make(map[string]string, len(f.node.members))
	for child := range f.textKeyed() {
		if rule.Filled && child.key == "" {
			child.Reject("is an empty key")
		}
		members[child.key] = d.text(child, rule)
	}
	v.Set(reflect.ValueOf(members))
}

func (d decoder) text(f *Field, rule Rule) string {
	n := f.node
	switch form, formed := d.forms[rule.Form]; {
	case n.kind == mapping || n.kind == list || n.kind == null:
		f.Reject("must be a string, not %s", n.kind)
	case !n.isText() && (!formed || form.Pattern.MatchString(n.text)):
		f.Reject("must be a string, and YAML reads this as %s", n.kind).WithHint("put it in quotes")
	case rule.Enum != nil && !slices.Contains(rule.Enum, n.text):
		f.Reject("must be %s", strings.Join(rule.Enum, " or "))
	case formed && !form.Pattern.MatchString(n.text):
		f.Reject("must be %s", form.Want)
	case rule.Filled && n.text == "":
		f.Reject("must not be empty")
	}
	return n.text
}

func decodeInteger(f *Field, v reflect.Value, rule Rule) {
	value, ok := f.node.number()
	if !ok || !value.IsInteger() {
		f.Reject("must be a whole number")
		return
	}
	// The default bound keeps a count of seconds within a time.Duration.
	rule.Min, rule.Max = cmp.Or(rule.Min, "1"), cmp.Or(rule.Max, strconv.Itoa(math.MaxInt32))
	if f.within(value, rule) {
		v.SetInt(value.IntPart())
	}
}

func decodeFloat(f *Field, v reflect.Value, rule Rule) {
	value, ok := f.node.number()
	rounded := value.InexactFloat64()
	if !ok || math.IsInf(rounded, 0) {
		f.Reject("must be a finite number")
	} else if f.within(decimal.NewFromFloat(rounded), rule) {
		v.SetFloat(rounded)
	}
}

func decodeDecimal(f *Field, v reflect.Value, rule Rule) {
	value, ok := f.node.number()
	switch {
	case !ok || f.node.kind == boolean:
		f.Reject("must be a decimal number")
	case rule.Quoted && f.node.kind != text:
		f.Reject("must be a decimal in a string, so that it stays exact").WithHint("put it in quotes")
	case f.within(value, rule):
		v.SetString(string(spellDecimal(value)))
	}
}

func (f *Field) within(value decimal.Decimal, rule Rule) bool {
	switch {
	case rule.Min != "" && value.LessThan(decimal.RequireFromString(rule.Min)):
		f.Reject("must be at least %s", rule.Min)
	case rule.Above != "" && value.LessThanOrEqual(decimal.RequireFromString(rule.Above)):
		f.Reject("must be more than %s", rule.Above)
	case rule.Max != "" && value.GreaterThan(decimal.RequireFromString(rule.Max)):
		f.Reject("must be at most %s", rule.Max)
	default:
		return true
	}
	return false
}
