package ignore

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/text/nfc"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func mustParse(t *testing.T, text string) *Rules {
	t.Helper()
	rules, err := Parse(strings.Split(text, "\n"))
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func TestFiles(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		rules, path string
		git         bool
	}{
		{"*.log", "a/b.log", true},
		{"*.log", "a.log/b", true},
		{"*.log", "a.LOG", false},
		{"*.log\n!keep.log", "a/keep.log", false},
		{"!keep.log\n*.log", "a/keep.log", true},
		{"build/", "a/build", false},
		{"build/", "a/build/x", true},
		{"/data", "a/data", false},
		{"a/b", "x/a/b", false},
		{"a/**/b", "a/b", true},
		{"a/**/b", "a/x/y/b", true},
		{"**/b", "b", true},
		{"a/**", "a", false},
		{"a/**", "a/x/y", true},
		{"a**b", "a/b", false},
		{"a?c", "aéc", true},
		{"/a[!x]c", "a/c", false},
		{"/a[+-9]c", "a/c", false},
		{"[]a]", "]", true},
		{"[a-]", "-", true},
		{"[[:digit:]]x", "7x", true},
		{"{a,b}", "a", false},
		{"#a", "#a", false},
		{`\#a`, "#a", true},
		{`\!a`, "!a", true},
		{`\*`, "a", false},
		{"a  ", "a", true},
		{`a\ `, "a ", true},
		{"a\r\nb\r", "a", true},
		{"a?b", "a\nb", true},
		{"e\u0301", "é", true},
		{"é", "e\u0301", true},
		{"build/\n!build/in", "build/in", true},
		{"tests/*", "tests/a/b", true},
		{"tests/*", "tests/a", true},
		{"tests/**/", "tests/a", false},
		{"tests/**/", "a/tests/b", false},
		{"*\n!/tests/**/**/", "tests/a", true},
		{"\ufeffa", "a", true},
	} {
		if got := mustParse(t, c.rules).MatchFile(c.path); got != c.git {
			t.Errorf("Git's %q on %q: %v", c.rules, c.path, got)
		}
	}
}

func TestMatchLooksAtThePathAlone(t *testing.T) {
	t.Parallel()
	rules := mustParse(t, "build/")
	if !rules.Match("a/build", true) || rules.Match("a/build", false) || rules.Match("build/x", false) {
		t.Error("build/ must hit the directory, and neither a file of that name nor a child")
	}
	var none *Rules
	if none.Match("a", true) || none.MatchFile("a") {
		t.Error("nil rules matched")
	}
}

func TestEveryMalformedPatternIsReported(t *testing.T) {
	t.Parallel()
	rules, err := Parse([]string{"[a", "good", `b\`, "[[:nope:]]", "\xff*"})
	list, _ := errors.AsType[*fault.List](err)
	if list == nil || len(list.Faults) != 4 || fault.CodeOf(err) != "bad_pattern" {
		t.Fatalf("got %v", err)
	}
	if !rules.MatchFile("good") {
		t.Error("the well-formed pattern was dropped")
	}
}

func TestStarsDoNotBacktrack(t *testing.T) {
	t.Parallel()
	rules := mustParse(t, strings.Repeat("*a", 60)+"b\n"+strings.Repeat("**/a/", 60)+"b")
	if rules.MatchFile(strings.Repeat("a", 250)) || rules.MatchFile(strings.Repeat("a/", 200)+"c") {
		t.Error("matched")
	}
}

func TestAgreesWithGit(t *testing.T) {
	t.Parallel()
	git, dir := clitest.Need(t, "git"), t.TempDir()
	run := func(args ...string) []byte {
		cmd := exec.Command(git, args...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	run("init", "-q", "--template=")
	var files []string
	for _, folder := range []string{"", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/"} {
		for _, name := range []string{"ab", "c", "a.c", "b-"} {
			files = append(files, folder+name)
			if err := errors.Join(os.MkdirAll(filepath.Join(dir, folder), 0o755), os.WriteFile(filepath.Join(dir, folder, name), nil, 0o644)); err != nil {
				t.Fatal(err)
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 150 {
		var text string
		for range 1 + random.IntN(4) {
			var names []string
			for range 1 + random.IntN(3) {
				names = append(names, pick("a", "b", "c", "*", "**", "?", "a*", "*.c", "[ab]", "[!a]*", "?[a-c-]", `\a`))
			}
			text += pick("", "", "!") + pick("", "", "/") + strings.Join(names, "/") + pick("", "", "/", " ") + "\n"
		}
		if err := os.WriteFile(filepath.Join(dir, ".gitignore"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		kept := bytes.Fields(run("ls-files", "--others", "--exclude-standard"))
		rules := mustParse(t, text)
		for _, file := range files {
			if want := !slices.ContainsFunc(kept, func(k []byte) bool { return string(k) == file }); rules.MatchFile(file) != want {
				t.Fatalf("Git ignores %s: %v, under\n%s", file, want, text)
			}
		}
	}
}

// FuzzRules checks that an escaped name matches itself, and that a rule's negation takes back all that it hit.
func FuzzRules(f *testing.F) {
	f.Add("a/**/[!b-d]*", "a/x/e")
	f.Add(`\#[[:alpha:]]/`, "#a/b")
	f.Fuzz(func(t *testing.T, line, path string) {
		if rules, err := Parse([]string{"/" + line, "!/" + line}); err == nil && rules.MatchFile(path) {
			t.Errorf("%q is not undone for %q", line, path)
		}
		if !fs.ValidPath(path) || nfc.String(path) != path || strings.ContainsAny(path, "\r\n") {
			return
		}
		escaped := "/"
		for _, r := range path {
			if r != '/' {
				escaped += `\`
			}
			escaped += string(r)
		}
		if rules, err := Parse([]string{escaped}); err != nil && len(path) < 1000 || err == nil && !rules.Match(path, false) {
			t.Errorf("%q does not match %q: %v", escaped, path, err)
		}
	})
}
