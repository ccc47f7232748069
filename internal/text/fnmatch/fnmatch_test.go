package fnmatch

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct{ pattern, fit, unfit string }{
		{"a", "a", "A aa"},
		{"a*", "a ab a/b", "ba"},
		{"*a**b", "ab aab xaybab", "aba b"},
		{"a?", "ab aé a/", "a abc"},
		{`a\*`, `a\ a\b`, "a*"},
		{"[a-cx]", "a b c x", "d - ` ab"},
		{"[!a-c]", "d ! é", "a c"},
		{"[^a]", "^ a", "b"},
		{"[]a]", "] a", "b"},
		{"[!]]", "a", "]"},
		{"[a-]", "a -", "b"},
		{"[-a]", "a -", "."},
		{"[a-c-e]", "b - e", "d"},
		{"[z-a]", "", "a z -"},
		{"[!z-a]", "a z", "az"},
		{"[[]", "[", "]"},
		{"[a", "[a", "a"},
		{"[]", "[]", "]"},
		{"[!]", "[!]", "a"},
		{"[", "[", "a"},
	} {
		for want, names := range map[bool]string{true: c.fit, false: c.unfit} {
			for name := range strings.FieldsSeq(names) {
				if Match(c.pattern, name) != want {
					t.Errorf("Match(%q, %q) is not %v", c.pattern, name, want)
				}
			}
		}
	}
	if !Match("*", "") || !Match("", "") || Match("?", "") || !Match("a*?", "a\n\n") {
		t.Error("an empty name or a line break is mishandled")
	}
	if Match(strings.Repeat("*a", 100)+"b", strings.Repeat("a", 255)) {
		t.Error("a pattern of many stars matches a name without its end")
	}
}

// FuzzEscape demands that an escaped name matches that name and no other, and that a literal pattern does too.
func FuzzEscape(f *testing.F) {
	f.Add("a[1]*?", "a1")
	f.Add("[!]", "[!]")
	f.Add("plain", "plai")
	f.Fuzz(func(t *testing.T, name, other string) {
		if !utf8.ValidString(name) || !utf8.ValidString(other) {
			return
		}
		if !Match(Escape(name), name) || Match(Escape(name), other) != (name == other) {
			t.Errorf("%q, escaped as %q, misjudges itself or %q", name, Escape(name), other)
		}
		if matched := Match(name, other); IsLiteral(name) != (Escape(name) == name) || IsLiteral(name) && matched != (name == other) {
			t.Errorf("%q is misjudged as a literal", name)
		}
	})
}
