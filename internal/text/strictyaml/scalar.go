package strictyaml

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// kind is a YAML 1.1 type, named as a message names it.
type kind string

const (
	null     kind = "an empty value"
	boolean  kind = "a boolean"
	integer  kind = "an integer"
	float    kind = "a number"
	date     kind = "a date"
	text     kind = "a string"
	list     kind = "a list"
	mapping  kind = "a mapping"
	mergeKey kind = "<<"
)

// maxNumberBytes is Python's limit too. Converting digits takes more than linear time.
const maxNumberBytes = 4300

var (
	booleanWords = map[string]bool{
		"yes": true, "Yes": true, "YES": true, "true": true, "True": true, "TRUE": true, "on": true, "On": true, "ON": true,
		"no": false, "No": false, "NO": false, "false": false, "False": false, "FALSE": false, "off": false, "Off": false, "OFF": false,
	}
	integerPattern = regexp.MustCompile(`^[-+]?(0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(:[0-5]?[0-9])*)$`)
	floatPattern   = regexp.MustCompile(`^(([-+]?[0-9][0-9_]*\.|\.[0-9])[0-9_]*([eE][-+][0-9]+)?` +
		`|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
	datePattern = regexp.MustCompile(`^(\d{4}-\d\d-\d\d` +
		`|\d{4}-\d\d?-\d\d?([Tt]|[ \t]+)\d\d?:\d\d:\d\d(\.\d*)?([ \t]*(Z|[-+]\d\d?(:\d\d)?))?)$`)
	taggedKinds = map[string]kind{
		"!!null": null, "!!bool": boolean, "!!int": integer, "!!float": float, "!!str": text, "!!seq": list, "!!map": mapping,
	}
)

// kindOf types a node by YAML 1.1, where the parser would follow 1.2. It fails on a tag that does not fit.
func kindOf(y *yaml.Node) (kind, bool) {
	found := text
	switch {
	case y.Kind == yaml.MappingNode:
		found = mapping
	case y.Kind == yaml.SequenceNode:
		found = list
	case y.Style == 0 || y.Style&yaml.TaggedStyle != 0:
		found = plainKind(y.Value)
	}
	if y.Style&yaml.TaggedStyle == 0 {
		return found, true
	}
	tagged := taggedKinds[y.Tag]
	return tagged, tagged == found || tagged == text && y.Kind == yaml.ScalarNode || tagged == float && found == integer
}

func plainKind(s string) kind {
	if _, ok := booleanWords[s]; ok {
		return boolean
	}
	switch {
	case s == "" || s == "~" || s == "null" || s == "Null" || s == "NULL":
		return null
	case s == "<<":
		return mergeKey
	case !strings.ContainsAny(s[:1], "+-.0123456789"):
		return text
	case integerPattern.MatchString(s):
		return integer
	case floatPattern.MatchString(s):
		return float
	case datePattern.MatchString(s):
		return date
	}
	return text
}

// integerValue converts the text of an integer node.
func integerValue(s string) (*big.Int, bool) {
	if len(s) > maxNumberBytes {
		return nil, false
	}
	s = strings.ReplaceAll(s, "_", "")
	if !strings.Contains(s, ":") {
		return new(big.Int).SetString(s, 0)
	}
	value := new(big.Int)
	for part := range strings.SplitSeq(strings.TrimLeft(s, "+-"), ":") {
		digit, _ := new(big.Int).SetString(part, 10)
		value.Add(value.Mul(value, big.NewInt(60)), digit)
	}
	if s[0] == '-' {
		value.Neg(value)
	}
	return value, true
}

// floatValue converts the text of a float node, which must be finite.
func floatValue(s string) (float64, bool) {
	parts := strings.Split(strings.TrimLeft(strings.ReplaceAll(s, "_", ""), "+-"), ":")
	value, base := 0.0, 1.0
	for i := len(parts) - 1; i >= 0; i-- {
		digit, err := strconv.ParseFloat(parts[i], 64)
		if err != nil {
			return 0, false
		}
		value, base = value+float64(digit*base), base*60 // the conversion forbids a fused multiply-add
	}
	if s[0] == '-' {
		value = -value
	}
	return value, !math.IsInf(value, 0) && !math.IsNaN(value)
}
