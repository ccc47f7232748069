package strictjson_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/text/strictjson"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type settings struct {
	Name  string         `json:"name"`
	Extra map[string]any `json:"extra,omitempty"`
}

func TestDecodeYAML(t *testing.T) {
	t.Parallel()
	bomb := "name: x\nextra:\n  a0: &a0 [1, 1, 1, 1]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		"# a note\r\nname: 1.0.0\r\n":                          "{1.0.0 map[]}",
		"name: &n x\nextra: {1: *n, b: [true, ~, 0.5, '2']}\n": "{x map[1:x b:[true <nil> 0.5 2]]}",
		"name: 2026-08-01":                                     "{2026-08-01 map[]}",
		`{"name": "JSON"}`:                                     "{JSON map[]}",
		"\nextra: {}\n\nname: 1.0\n":                           "f:4: name must be a string",
		"name: a\ntitle2: b":                                   `f:2: the document has no field "title2"`,
		"name: a\nname: b":                                     `f:2: the document has "name" twice`,
		"name: a\nextra: {x: .inf}":                            "f:2: a number must be finite",
		"name: a\nextra: {[x]: 1}":                             "a key must be text",
		"name: !!int a":                                        "does not fit its tag",
		"name: a\n---\nname: b":                                "something follows",
		"name: [a":                                             "neither JSON nor YAML",
		"{\n\"name\": \"a":                                     "f:2: it is not JSON",
		" \n":                                                  "it is empty",
		"name: a\nextra: &e {x: *e}":                           "nested too deeply",
		bomb:                                                   "expand too far",
	} {
		var v settings
		got := ""
		if err := strictjson.DecodeYAML([]byte(text), &v, "code", "f"); err != nil {
			got = err.Error()
		} else {
			got = fmt.Sprint(v)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%.60q: got %s, want %s", text, got, want)
		}
	}
}

// FuzzFromYAML checks that a conversion gives JSON or a rejection. Only what it leaves to Decode may be neither.
func FuzzFromYAML(f *testing.F) {
	f.Add([]byte("a: &x [1, {b: c}]\nd: *x\n? e\n: |\n  f\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		converted, err := strictjson.FromYAML(data, "code", "f")
		if err != nil && fault.KindOf(err) != fault.Rejected || err == nil && !json.Valid(converted) && string(converted) != string(data) {
			t.Errorf("got %q, %v", converted, err)
		}
	})
}
