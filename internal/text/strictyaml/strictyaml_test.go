package strictyaml

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

type record struct {
	Text  string            `json:"text,omitempty"`
	Count int               `json:"count,omitempty"`
	Ratio float64           `json:"ratio,omitempty"`
	Flag  bool              `json:"flag,omitempty"`
	Money Decimal           `json:"money,omitempty"`
	List  []string          `json:"list,omitempty"`
	Map   map[string]string `json:"map,omitempty"`
	Free  Object            `json:"free,omitempty"`
}

// decode returns text as JSON, or its faults.
func decode(text string) (string, error) {
	doc, err := Parse("f", []byte(text))
	if err != nil {
		return "", err
	}
	var r record
	if doc.Decode(&r, nil); doc.Err() != nil {
		return "", doc.Err()
	}
	asJSON, err := json.Marshal(r)
	return string(asJSON), err
}

func check(t *testing.T, text, want string) {
	t.Helper()
	got, err := decode(text)
	if wantedFault, refused := strings.CutPrefix(want, "!"); refused && (err == nil || !strings.Contains(err.Error(), wantedFault)) || !refused && got != want {
		t.Errorf("%.200q gives %.200s, %v; want %s", text, got, err, want)
	}
}

func TestPlainScalarsFollowYAML11(t *testing.T) {
	for text, want := range map[string]string{
		"off": "false", "On": "true", "YES": "true", "y": `"y"`, "oFF": `"oFF"`, "'no'": `"no"`, "~": "null", "": "null", "NULL": "null",
		"010": "8", "08": `"08"`, "0o7": `"0o7"`, "0x1F": "31", "-0b11": "-3", "+1_000": "1000", "0": "0", "1:30": "90", "-1:01:01": "-3661",
		"123456789012345678901234567890": "123456789012345678901234567890",
		"1.0":                            "1.0", "1.": "1.0", ".5": "0.5", "-.5": `"-.5"`, "-0.0": "-0.0", "1e-3": `"1e-3"`, "1.0e3": `"1.0e3"`,
		"1.0e-5": "1e-05", "1.5e+16": "1.5e+16", "-1:30.5": "-90.5", "1.2.3": `"1.2.3"`,
		"!!str 1": `"1"`, "!!int '1'": "1", "!!float 1": "1.0", "!!seq [a]": `["a"]`, "|\n   1": `"1"`,
	} {
		check(t, "free:\n  v: "+text, `{"free":{"v":`+want+"}}")
	}
	for text, want := range map[string]string{
		".inf": "finite", ".nan": "finite", "1.0e+999": "finite", "0x_": "finite", "2024-01-02": "is a date", "2024-1-2 3:04:05 Z": "is a date", "<<": "is <<",
		"!!binary aGk=": "tag", "!!int a": "tag", "!!str [a]": "tag", "!keep": "tag", "{1: a}": "free.v.1 is a key that YAML reads as an integer", "{[a]: b}": "a key must be a string",
	} {
		check(t, "free:\n  v: "+text, "!"+want)
	}
	digits := strings.Repeat("1", maxNumberBytes)
	check(t, "free: {v: "+digits+"}", `{"free":{"v":`+digits+"}}")
	check(t, "free: {v: 1"+digits+"}", "!at most 4300 digits")
}

func TestTypedFields(t *testing.T) {
	for text, want := range map[string]string{
		"count: '2'": "2", "count: 2.0": "2", "count: true": "1", "count: ' 1_0 '": "10", "count: 010": "8", "count: '010'": "10",
		"count: 2.5": "!whole", "count: two": "!whole", "count: [1]": "!whole", "count: no": "!at least 1", "count: '1e9999'": "!whole", "count: .inf": "!whole",
		"ratio: 2": "2", "ratio: 1e-3": "0.001", "ratio: '1e999'": "!finite", "ratio: x": "!finite",
		"flag: 'yes'": "true", "flag: T": "true", "flag: 1": "true", "flag: 1.0": "true", "flag: 2": "!true or false", "flag: maybe": "!true or false", "flag: []": "!true or false",
		"money: '2.50'": `"2.50"`, "money: 2.50": `"2.5"`, "money: 20": `"20"`, "money: 20.0": `"20.0"`, "money: '.5'": `"0.5"`, "money: '1e2'": `"1E+2"`,
		"money: '-12.0e3'": `"-1.20E+4"`, "money: '0.000001'": `"0.000001"`, "money: '0.0000001'": `"1E-7"`, "money: yes": "!decimal",
		"text: a": `"a"`, "text: 1.5": "!reads this as a number", "text: on": "!reads this as a boolean", "text: {}": "!not a mapping", "text: ''": "!empty",
		"text: " + strings.Repeat("1", 64): `"` + strings.Repeat("1", 64) + `"`, "text: " + strings.Repeat("1", 39): "!an integer", "text: -" + strings.Repeat("1", 39): "!an integer",
		"list: ['', a, a]": `["","a","a"]`, "list: [~]": "!list[0] must be a string, not an empty value", "map: {'': ''}": `{"":""}`, "map: []": "!mapping", "free: 1": "!mapping",
	} {
		if key, _, _ := strings.Cut(text, ":"); want[0] != '!' {
			want = fmt.Sprintf(`{"%s":%s}`, key, want)
		}
		check(t, text, want)
	}
	for _, text := range []string{"flag: off", "flag: 0", "flag: 'N'", "text:"} {
		check(t, text, "{}")
	}
}

func TestDocuments(t *testing.T) {
	for text, want := range map[string]string{
		"\xff\xfet\x00e\x00x\x00t\x00:\x00 \x00a\x00":                             `{"text":"a"}`,
		"free: {a: &a {x: 1, y: 1}, b: &b {y: 2, z: 2}, c: {x: 3, <<: [*a, *b]}}": `{"free":{"a":{"x":1,"y":1},"b":{"y":2,"z":2},"c":{"x":3,"y":1,"z":2}}}`,
		"free: {'<<': a}": `{"free":{"\u003c\u003c":"a"}}`,

		"":                                  "!f: the file is empty",
		"# nothing\n":                       "!f: the file is empty",
		"- a":                               "!f:1: the document must be a mapping, not a list",
		"text: a\n---\ntext: b":             "!f:2: a second YAML document",
		"text: a\n---\n[":                   "!not YAML",
		"text: a\ncount: 1\n'text': b":      "!f:3: text is given twice, here and on line 1",
		"free:\n  <<: {a: 1}\n  <<: {b: 1}": "!f:3: << is given twice, here and on line 2",
		"free:\n  <<: [a]":                  "!f:2: << merges mappings, not a string",
		"free: &a {b: *a}":                  "!f:1: this alias stands inside",
		"text: a\nlist:\n- *-task\n":        "!f:3: an alias names no anchor",
		"text: a\nlist: [*]":                "!f:2: not YAML",
		"map:\n\ta: b":                      "!f:2: this line is indented with a tab",
		"map:\n  a: b\n\n\tc: d":            "!f:4: this line is indented with a tab",
		"text: a\nmap:\n  a: b\n c: d":      "!not YAML: did not find expected key",
		"text: a\n# caf\xe9":                "!f:2: this line is not UTF-8",
		"text: a\n\n\x00":                   "!f:3: this line is not UTF-8",
	} {
		check(t, text, want)
	}
}

func TestPastedText(t *testing.T) {
	for text, want := range map[string]string{
		"text:\u00a0a\ncount: 1\n": "line 1 has a no-break space",
		"```yaml\ntext: a\n```\n":  "Markdown fence on line 1",
		"list: [*]":                "quote a value that starts with *",
	} {
		_, err := Parse("f", []byte(text))
		if f, ok := errors.AsType[*fault.Error](err); !ok || !strings.Contains(f.Hint, want) {
			t.Errorf("%q gives %#v, want the hint %q", text, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int, core string) string {
		return strings.Repeat("[", depth) + core + strings.Repeat("]", depth)
	}
	accepts := func(text string) {
		t.Helper()
		if _, err := decode(text); err != nil {
			t.Error(err)
		}
	}
	accepts("free: {v: " + nested(MaxDepth-2, "a") + "}")
	check(t, "free: {v: "+nested(MaxDepth-1, "")+"}", "!may nest 32 deep")
	accepts("free: {a: &a [[]], v: " + nested(MaxDepth-4, "*a") + "}")
	check(t, "free: {a: &a [[]], v: "+nested(MaxDepth-3, "*a")+"}", "!may nest 32 deep")

	aliases := "list: [&a " + strings.Repeat("x", MaxAliasBytes/1024-valueBytes) + strings.Repeat(", *a", 1024)
	accepts(aliases + "]")
	check(t, aliases+", &b '', *b]", "!expand to more than 4 MiB")
	bomb := "free:\n  a0: &a0 [x]\n"
	for i := range 20 {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	check(t, bomb, "!expand to more than 4 MiB")
}

func TestOneMistakeGivesOneFault(t *testing.T) {
	doc, _ := Parse("f", []byte("map: 1\ntext: a\n"))
	doc.Decode(&record{}, nil)
	root := doc.Root()
	root.At("map.a").Reject("follows from the fault around it")
	root.At("absent.a").Reject("is the second")
	root.At("absent.a").Reject("is said twice")
	root.At("other.a").Reject("is the third")
	if got, want := doc.Err().Error(), "f:1: map must be a mapping, not an integer\nf:1: absent.a is the second\nf:1: other.a is the third"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if root.Sound() || root.At("map.b").Sound() || root.Key("absent").Sound() || !root.At("absent.b").Sound() || !root.Key("text").Sound() {
		t.Error("Sound does not follow the faults")
	}
}

func TestNearest(t *testing.T) {
	candidates := []string{"id", "task_names", "timeout_seconds", "attempts"}
	for word, want := range map[string]string{
		"atempts": "attempts", "Task-Names": "task_names", "taskNames": "task_names", "timeout": "timeout_seconds", "ID": "id", "x": "", "ab": "", "colour": "",
	} {
		if got := Nearest(word, candidates); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}

// FuzzDecode demands that what is accepted means the same when it is written back as JSON, which is YAML too.
func FuzzDecode(f *testing.F) {
	f.Add("text: a\ncount: '2'\nmoney: 2.50\nlist: [a, 'b']\nfree: {a: &a {x: 0x1F, y: 1:30.5}, b: {<<: *a, z: off}}")
	// YAML reads 1e-05 as a string and bounds a key, and JSON writes raw what YAML wants escaped.
	// Spelling a decimal can take its exponent past the bound.
	notYAML := regexp.MustCompile(`\de[-+]|E[-+]\d{4}|[^"]{1000}|[^ -~]`)
	f.Fuzz(func(t *testing.T, text string) {
		once, err := decode(text)
		if err != nil && fault.KindOf(err) != fault.Rejected {
			t.Fatalf("not a rejection: %v", err)
		}
		if err != nil || notYAML.MatchString(once) {
			return
		}
		if twice, err := decode(once); once != twice {
			t.Errorf("%s became %s, %v", once, twice, err)
		}
	})
}
