package pathspec

import (
	"strings"
	"testing"
)

// The expected values are pathspec's. test/harbor compares many more with it, through Harbor's digests.
func TestFlat(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ rules, ignored, kept string }{
		{"*.log\n!keep.log", "a.log d/a.log a.log/x", "keep.log d/keep.log a.logs"},
		{"build/\n!t/build/in", "build/a t/build/out", "build t/build/in"},
		{"/data\nt/*", "data data/a t/a", "d/data t/d/a"},
		{"a/**/z\nd/**/\n**/m/n", "a/z a/b/c/z d/f x/m/n", "b/a/z d x/m/nn"},
		{"*/", "d/a", "a"},
		{"/*\n!?", "ab", "a d/ab"},
		{"# note\n\\#x  \t\r\\!y\fz\\ ", "#x !y", "# z"},
		{"[a-c]1\n[!a]2\n[]\\]3\n[4\n[x-]5", `b1 b2 ]3 \3 [4 -5`, "d1 a2 4"},
		{"[[:digit:]]", "d]", "1"},
		{"\ufeff*.log", "", "a.log"},
	} {
		rules, err := ParseFlat(c.rules)
		for want, paths := range map[bool]string{true: c.ignored, false: c.kept} {
			for path := range strings.FieldsSeq(paths) {
				if err != nil || rules.Ignores(path) != want {
					t.Errorf("%q ignores %s: want %t, %v", c.rules, path, want, err)
				}
			}
		}
	}
}

func TestLayered(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		rules, path      string
		ignored, decided bool
	}{
		{"*.log", "d/a.log", true, true},
		{"*.log", "a.txt", false, false},
		{"*.log\n!a.log", "a.log", false, true},
		{"*.log\n!d", "d/a.log", true, true},
		{"d/\n!d", "d/", false, true},
		{"d/", "d", false, false},
		{"d/*", "d/e/f", true, true},
		{"[a\n/", "[a", false, false},
	} {
		rules, err := ParseLayered(c.rules)
		if ignored, decided := rules.Check(c.path); err != nil || ignored != c.ignored || decided != c.decided {
			t.Errorf("%+v: got %t, %t, %v", c, ignored, decided, err)
		}
	}
}

func TestWhatPythonCannotRead(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"!", `a\`, "[z-a]", "\xff", strings.Repeat("a", maxPatternBytes)} {
		if rules, err := ParseFlat(line + "\n*.log"); err == nil || !rules.Ignores("a.log") {
			t.Errorf("%.20q: %v", line, err)
		}
	}
}

// FuzzPatterns checks that whatever parses also compiles, and that the shortcut around compiling changes no answer.
func FuzzPatterns(f *testing.F) {
	f.Add("a/**/[!b-d]*.c\n!\\#x/", "a/e/f.c")
	f.Fuzz(func(t *testing.T, text, path string) {
		for _, layered := range []bool{false, true} {
			patterns, _ := parse(text, layered)
			for _, p := range patterns {
				if path = strings.ToValidUTF8(path, ""); p.regexp().MatchString(path) && !p.mayMatch(path) {
					t.Errorf("%s matches %q, which lacks %q", p.regexp(), path, p.literal)
				}
			}
		}
	})
}
