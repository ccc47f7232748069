package harbor

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// rule checks a TOML value as Pydantic does in its lax mode, which converts "12" and true to numbers.
type rule func(value any) *mismatch

// mismatch is a value that Harbor refuses.
type mismatch struct{ key, want string }

func want(what string) *mismatch { return &mismatch{want: what} }

func wantAt(key, what string) *mismatch { return &mismatch{key, what} }

func (m *mismatch) under(key string) *mismatch {
	return &mismatch{strings.TrimSuffix(key+"."+m.key, "."), m.want}
}

func (m *mismatch) String() string {
	return fmt.Sprintf("%.200s of task.toml must be %s", m.key, m.want)
}

func check(what string, holds func(any) bool) rule {
	return func(value any) *mismatch {
		if holds(value) {
			return nil
		}
		return want(what)
	}
}

// textThat is a string for which holds is true.
func textThat(what string, holds func(string) bool) rule {
	return check(what, func(value any) bool {
		text, ok := value.(string)
		return ok && holds(text)
	})
}

func oneOf(choices ...string) rule {
	return textThat("one of "+strings.Join(choices, ", "), func(text string) bool { return slices.Contains(choices, text) })
}

var (
	aString     = textThat("a string", func(string) bool { return true })
	someString  = textThat("a string that is not empty", func(text string) bool { return text != "" })
	aNumber     = check("a number", func(value any) bool { _, ok := toNumber(value); return ok })
	aBoolean    = check("true or false", func(value any) bool { _, ok := toBool(value); return ok })
	aWhole      = check("a whole number", isWhole)
	anyTable    = object(nil)
	stringList  = listOf(aString)
	stringTable = tableOf(aString)

	decimalSyntax = regexp.MustCompile(`^[-+]?(?i:inf|infinity|nan|([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?)$`)
	wholeSyntax   = regexp.MustCompile(`^[-+]?[0-9]+(_[0-9]+)*(\.0+)?$`)
)

func toNumber(value any) (float64, bool) {
	switch v := value.(type) {
	case int64:
		return float64(v), true
	case float64:
		return v, true
	case bool:
		if v {
			return 1, true
		}
		return 0, true
	case string:
		if v = strings.TrimSpace(v); !strings.Contains("_"+v+"_", "__") {
			v = strings.ReplaceAll(v, "_", "")
		}
		number, _ := strconv.ParseFloat(v, 64) // out of range is infinite, as in Python
		return number, decimalSyntax.MatchString(v)
	}
	return 0, false
}

func isWhole(value any) bool {
	switch v := value.(type) {
	case string:
		return wholeSyntax.MatchString(strings.TrimSpace(v))
	case float64:
		return v == math.Trunc(v) && math.Abs(v) < 1<<63
	}
	_, ok := toNumber(value)
	return ok
}

func toBool(value any) (truth, ok bool) {
	if text, isText := value.(string); isText {
		text = strings.ToLower(text)
		truth = slices.Contains([]string{"1", "on", "t", "true", "y", "yes"}, text)
		return truth, truth || slices.Contains([]string{"0", "off", "f", "false", "n", "no"}, text)
	}
	number, ok := toNumber(value)
	return number == 1, ok && (number == 0 || number == 1)
}

// either reports the second rule's complaint for a table, and otherwise the first's.
func either(scalar, other rule) rule {
	return func(value any) *mismatch {
		if asTable(value) != nil {
			return other(value)
		}
		return scalar(value)
	}
}

func listOf(item rule) rule {
	return func(value any) *mismatch {
		list, ok := value.([]any)
		if !ok {
			return want("a list")
		}
		for _, value := range list {
			if m := item(value); m != nil && m.key == "" {
				return want("a list, each item " + m.want)
			} else if m != nil {
				return m
			}
		}
		return nil
	}
}

func tableOf(item rule) rule {
	return object(nil, func(t table) *mismatch {
		for _, key := range slices.Sorted(maps.Keys(t)) {
			if m := item(t[key]); m != nil {
				return m.under(key)
			}
		}
		return nil
	})
}

type fields map[string]rule

// object is a table with known fields. Unknown keys pass. The checks run once every field is sound.
func object(known fields, checks ...func(table) *mismatch) rule {
	return func(value any) *mismatch {
		t, ok := value.(map[string]any)
		if !ok {
			return want("a table")
		}
		var first *mismatch // in order of key, so that the message is stable
		for key, value := range t {
			if field := known[key]; field != nil {
				if m := field(value); m != nil && (first == nil || m.under(key).key < first.key) {
					first = m.under(key)
				}
			}
		}
		for i := 0; first == nil && i < len(checks); i++ {
			first = checks[i](t)
		}
		return first
	}
}

func required(keys ...string) func(table) *mismatch {
	return func(t table) *mismatch {
		for _, key := range keys {
			if t[key] == nil {
				return wantAt(key, "given")
			}
		}
		return nil
	}
}
