package strictyaml

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// Object is a mapping of free JSON values: nil, bool, string, [json.Number], []any and map[string]any.
// A number is spelt as Python would spell it, so 1.0 stays a float.
type Object map[string]any

// Decimal is an exact number, spelt as Python's Decimal spells it: trailing zeros are kept.
type Decimal string

// Value returns the number, and zero for "".
func (d Decimal) Value() decimal.Decimal {
	value, _ := decimal.NewFromString(string(d))
	return value
}

// The exponent is bounded, because comparing two decimals writes out their digits.
var numberPattern = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)

// number reads n as any numeric field does: an integer, a float, a boolean, or a string that holds a number.
func (n *node) number() (decimal.Decimal, bool) {
	spelt := strings.ReplaceAll(strings.TrimSpace(n.text), "_", "")
	switch n.kind {
	case integer, float:
		literal, ok := n.literal()
		if !ok {
			return decimal.Zero, false
		}
		spelt = string(literal)
	case boolean:
		spelt = map[bool]string{false: "0", true: "1"}[booleanWords[n.text]]
	}
	if len(spelt) > maxNumberBytes || !numberPattern.MatchString(spelt) {
		return decimal.Zero, false
	}
	value, err := decimal.NewFromString(spelt)
	return value, err == nil
}

// literal spells an integer or a float node as Python's JSON does.
func (n *node) literal() (json.Number, bool) {
	if n.kind == integer {
		value, ok := integerValue(n.text)
		return json.Number(value.String()), ok
	}
	value, ok := floatValue(n.text)
	spelt, _ := canonical.Float(value).MarshalJSON()
	return json.Number(spelt), ok
}

func spellDecimal(value decimal.Decimal) Decimal {
	digits, exponent := value.Abs().Coefficient().String(), int(value.Exponent())
	leading := exponent + len(digits) - 1
	if exponent <= 0 && leading >= -6 {
		return Decimal(value.StringFixed(int32(-exponent)))
	}
	if len(digits) > 1 {
		digits = digits[:1] + "." + digits[1:]
	}
	if value.IsNegative() {
		digits = "-" + digits
	}
	return Decimal(fmt.Sprintf("%sE%+d", digits, leading))
}

// truth reads n as a boolean field does.
func (n *node) truth() (value, ok bool) {
	if n.kind == integer || n.kind == float {
		number, ok := n.number()
		return !number.IsZero(), ok && (number.IsZero() || number.Equal(decimal.NewFromInt(1)))
	}
	switch strings.ToLower(n.text) {
	case "1", "on", "t", "true", "y", "yes":
		return true, true
	case "0", "off", "f", "false", "n", "no":
		return false, true
	}
	return false, false
}

// isText reports whether a string field takes n. A commit or a hash is text even if it has no letter.
func (n *node) isText() bool {
	return n.kind == text || n.kind == integer && (len(n.text) == 40 || len(n.text) == 64) && strings.Trim(n.text, "0123456789abcdef") == ""
}

// free converts a value that has no type of its own.
func (f *Field) free() any {
	switch n := f.node; n.kind {
	case null:
		return nil
	case boolean:
		return booleanWords[n.text]
	case text:
		return n.text
	case integer, float:
		literal, ok := n.literal()
		if !ok {
			f.Reject("must be a finite number of at most %d digits", maxNumberBytes)
		}
		return literal
	case list:
		items := make([]any, len(n.items))
		for i := range items {
			items[i] = f.Index(i).free()
		}
		return items
	case mapping:
		members := make(map[string]any, len(n.members))
		for child := range f.textKeyed() {
			members[child.key] = child.free()
		}
		return members
	}
	f.Reject("is %s, which JSON cannot hold", f.node.kind).WithHint("put it in quotes")
	return nil
}
