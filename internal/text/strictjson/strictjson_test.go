package strictjson

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

type document struct {
	Name  string `json:"name"`
	Inner *struct {
		Count int `json:"count"`
	} `json:"inner,omitempty"`
	Scores map[string]*float64 `json:"scores,omitzero"`
	Flags  []bool              `json:"flags,omitzero"`
	Free   any                 `json:"free,omitempty"`
}

var cases = map[string]string{
	`{"name": "a", "inner": null, "scores": {"x": null, "y": 1e2}, "flags": [true], "free": [{"k": null}]}`: "",
	" \n":                                    "f: it is empty",
	"{\"name\": \"\xff\"}":                   "f: it is not UTF-8 text",
	"{\"name\":\n\"a\",\n}":                  "f:3: it is not JSON: invalid character '}' looking for beginning of object key string",
	`{"name": "a"} {}`:                       "f:1: it is not JSON: invalid character '{' after top-level value",
	`null`:                                   "f:1: the document must be an object",
	`{"name": null}`:                         "f:1: name must be a string",
	`{"name": "a", "name": "a"}`:             `f:1: the document has "name" twice`,
	`{"name": "", "free": {"k": 1, "k": 2}}`: `f:1: free has "k" twice`,
	"{\"NAME\": \"a\",\n\"inner\": {\"count\": 1.5},\n\"flags\": [1],\n\"scores\": {\"x\": [2]}\n}": `f:1: the document has no field "NAME"
f:2: inner.count must be a whole number
f:3: flags[] must be true or false
f:4: scores.* must be a finite number
f:5: the document lacks name`,
}

func TestDecode(t *testing.T) {
	for text, want := range cases {
		err := Decode([]byte(text), new(document), "bad", "f")
		if (err == nil) != (want == "") || err != nil && (err.Error() != want || fault.CodeOf(err) != "bad") {
			t.Errorf("%s:\ngot  %v\nwant %s", text, err, want)
		}
	}
	if f, _ := errors.AsType[*fault.Error](Decode([]byte(`{"name": "", "flag": []}`), new(document), "bad", "f")); f.Hint != `did you mean "flags"?` {
		t.Errorf("the hint is %q", f.Hint)
	}
	if err := Decode([]byte(strings.Repeat("[", 1<<20)), new(document), "bad", "f"); fault.CodeOf(err) != "bad" {
		t.Errorf("endless nesting: %v", err)
	}
}

// What is accepted loses nothing when it is written and read again.
func FuzzDecode(f *testing.F) {
	for text := range cases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, second document
		if Decode([]byte(text), &first, "bad", "f") != nil {
			return
		}
		written, _ := json.Marshal(first)
		if err := Decode(written, &second, "bad", "f"); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%s: %v", written, err)
		}
	})
}
