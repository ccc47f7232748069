package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var odd = Workspace{Path: "/w", TaskBranch: "hfpipe/run", Repository: Repository{URL: "https://git.example/a.git", Branch: "-x;$(echo ran)`echo ran`'\"{{task.branch}}"}}

// run runs a script with a home of its own, whose profile is noisy, reads stdin and sets a variable.
func run(t *testing.T, text string, secrets map[string]string) (string, error) {
	t.Helper()
	w := odd
	w.Path = t.TempDir()
	t.Setenv("HOME", t.TempDir())
	expanded, err := w.Expand("script", text)
	if err != nil {
		t.Fatal(err)
	}
	script := Script{Workspace: w, File: filepath.Join(t.TempDir(), "it's a script"), Checkout: []string{"echo", "check out"}, Secrets: secrets}
	for name, content := range map[string]string{
		script.File: expanded, os.Getenv("HOME") + "/.profile": "cat; false; cd /; export SEEN=${KEY-nothing} KEY=profile\n",
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return script.Run(t.Context())
}

func TestPlaceholdersStayText(t *testing.T) {
	tail, err := run(t, `test {{ workspace.path }} -ef .
printf '%s\n' {{repository.branch}} {{repository.clone_url}}
echo "in {{repository.branch}} quotes"
{{controller.install}}
{{controller.start}}
{{workspace.checkout}}
echo '{{range .Names}}{{.}}{{end}}'`, nil)
	if want := odd.Branch + "\n" + odd.URL + "\nin " + odd.Branch + " quotes\ncheck out\n{{range .Names}}{{.}}{{end}}\n"; tail != want || err != nil {
		t.Errorf("got %q, %v, want %q", tail, err, want)
	}
}

func TestEveryUnresolvedPlaceholderIsNamed(t *testing.T) {
	_, err := odd.Expand("prepare.sh", "true\n{{workspace.pth}}\n{{repository.commit}}")
	if want := "prepare.sh:2: {{workspace.pth}} is not a placeholder\nprepare.sh:3: {{repository.commit}} has no value in this run"; err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestAScriptStopsAtItsFirstErrorAndIsRedactedBeforeItIsCut(t *testing.T) {
	secrets := map[string]string{"KEY": "it's $(long) and longer", "PART": "it's", "PIN": "zq", "EMPTY": "", "PEM": "first line\nsecond line\nend"}
	tail, err := run(t, `echo "$PEM"; seq 15; echo "$SEEN"; echo "<$KEY>" >&2; echo "<$PIN>"; echo "$PEM" | sed -n 2p; echo ${#KEY}; false; echo after`, secrets)
	want := "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n13\n14\n15\nnothing\n<[redacted]>\n<[redacted]>\n[redacted]\n23\n"
	if tail != want || err == nil {
		t.Errorf("got %q, %v", tail, err)
	}
	tail, _ = run(t, `echo -n "$KEY"; head -c 8190 /dev/zero | tr '\0' x`, secrets)
	if len(tail) != TailBytes || !strings.HasPrefix(tail, "d]x") {
		t.Errorf("got %d bytes: %.20q", len(tail), tail)
	}
	tail, _ = run(t, `echo "-----BEGIN RSA PRIVATE" KEY-----; for i in $(seq 25); do printf 'A%063d\n' $i; done; echo "-----END RSA PRIVATE KEY-----"; echo after`, nil)
	if tail != "[redacted]\nafter\n" {
		t.Errorf("a key that is longer than the tail shows as %q", tail)
	}
}

// FuzzExpand holds that no value enters a script's text, and that a script without placeholders is left alone.
func FuzzExpand(f *testing.F) {
	f.Add("git clone -b {{repository.branch}} {{ repository.clone_url }} '{{.Id}}'\n")
	f.Add("{{{{controller.start}}workspace.path}}")
	f.Fuzz(func(t *testing.T, script string) {
		other := Workspace{Path: "/o", TaskBranch: "o", Repository: Repository{URL: "o", Branch: "o"}}
		ours, err := odd.Expand("", script)
		theirs, _ := other.Expand("", script)
		if ours != theirs || !strings.Contains(script, "{{") && (ours != script || err != nil) {
			t.Errorf("got %q and %q, %v", ours, theirs, err)
		}
	})
}
