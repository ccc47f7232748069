package redact

import (
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestKnownValues(t *testing.T) {
	r := New("abcdefgh", "abcdefgh-longer", "fgh-overlap", "short77", `a "b" c/d`+"\n")
	for text, want := range map[string]string{
		"x abcdefgh-longer y":            "x [redacted] y",
		"abcdefgh-overlap abcdefg":       "[redacted] abcdefg",
		"short77":                        "short77",
		`"a \"b\" c/d" ?a+%22b%22+c%2Fd`: `"[redacted]" ?[redacted]`,
	} {
		if got := r.String(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
	if got := FromEnviron([]string{"MY_TOKEN=11111111", "OWN=22222222", "HOME=33333333"}, "OWN").String("11111111 22222222 33333333"); got != "[redacted] [redacted] 33333333" {
		t.Error(got)
	}
}

// maskSlowly marks every byte of every occurrence.
func maskSlowly(text string, values []string) (out string) {
	covered := make([]bool, len(text))
	for i := range text {
		for _, value := range values {
			if strings.HasPrefix(text[i:], value) {
				copy(covered[i:], slices.Repeat([]bool{true}, len(value)))
			}
		}
	}
	for i := range text {
		if !covered[i] {
			out += text[i : i+1]
		} else if i == 0 || !covered[i-1] {
			out += Mask
		}
	}
	return out
}

func TestNoCutIntoWritesLetsAValueThrough(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.StringMatching(`[xy]{8,11}`), 1, 3).Draw(t, "values")
		text := strings.Join(rapid.SliceOf(rapid.OneOf(rapid.SampledFrom(values), rapid.StringMatching(`[xyz]{0,6}`))).Draw(t, "parts"), "")
		var out strings.Builder
		w := New(values...).Writer(&out)
		for piece := range slices.Chunk([]byte(text), rapid.IntRange(1, 20).Draw(t, "size")) {
			_, _ = w.Write(piece)
		}
		if err, want := w.Close(), maskSlowly(text, values); err != nil || out.String() != want {
			t.Fatalf("got %q, want %q", out.String(), want)
		}
	})
}

func TestAWriterHoldsBackOnlyWhatMayBeginAValue(t *testing.T) {
	var out strings.Builder
	if _, _ = io.WriteString(New("secret-value").Writer(&out), "data: 1\n\nsec"); out.String() != "data: 1\n\n" {
		t.Errorf("%q came out", out.String())
	}
}

func TestPatterns(t *testing.T) {
	s := "S3CR3T" + strings.Repeat("A", 30)
	for _, text := range []string{
		"-----BEGIN RSA PRIVATE KEY-----\n" + s + "\n-----END RSA PRIVATE KEY-----", "-----BEGIN CERTIFICATE-----\n" + s,
		"Authorization: Token " + s, `{"Cookie": "a=` + s + `"}`, "bearer " + s, "Basic " + s, "https://me:" + s + "@example.com/", "git+ssh://" + s + "@h",
		"secret=" + s, "DB_PASSWORD = 'a " + s + "'", `"apiKey":"` + s + `"`, `{\"x-api-key\": \"a ` + s + `\"}`, "?access_token=" + s, "--token " + s,
		`env={'A': '}', 'B': '` + s + `'}`, `"headers": {"X": "` + s + `"}`, `"credentials": {"user": "` + s + `"}`,
		"eyJhbGciOi.eyJzdWIi." + s, "sk-proj-" + s, "ghp_" + s, "ghs_" + s, "github_pat_" + s, "xoxb-" + s, "AKIA" + s, "ASIA" + s, "hf_" + s, `\nhf_` + s, "x_hf_" + s,
	} {
		if got := Patterns("see " + text); strings.Contains(got, "S3CR3T") || !strings.HasPrefix(got, "see ") {
			t.Errorf("%q became %q", text, got)
		}
	}
	for _, text := range []string{"max_tokens=4096", "hf_hub_download failed", "risk-assessment-of-the-task", "a basic understanding", "https://example.com/a@b", "the token expired"} {
		if got := Patterns(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestPaths(t *testing.T) {
	for text, want := range map[string]string{
		`File "/home/me/a.py", line 3`:      `File "[path]", line 3`,
		"cwd=/Users/me file:///tmp/x ~/a/b": "cwd=[path] [path] [path]",
		`at C:\Users\me\x`:                  "at [path]",
		"org/name 1/2 https://h/a/b /app":   "org/name 1/2 https://h/a/b /app",
	} {
		if got := Paths(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestLineWriter(t *testing.T) {
	const log = "a known-value\r\n-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7\nAb==\n-----END PRIVATE KEY-----\n" +
		"no -----BEGIN CERTIFICATE-----\nstill here\npassword=hunter2"
	var out strings.Builder
	w := New("known-value").LineWriter(&out)
	for piece := range slices.Chunk([]byte(log), 3) {
		_, _ = w.Write(piece)
	}
	if err := w.Close(); err != nil || out.String() != "a [redacted]\r\n[redacted]\nno [redacted]\nstill here\npassword=[redacted]" {
		t.Errorf("%q, %v", out.String(), err)
	}
}

func TestTheLimitOnALine(t *testing.T) {
	var out strings.Builder
	w := New().LineWriter(&out)
	_, _ = w.Write([]byte(strings.Repeat(".", maxLine)))
	held := out.Len()
	if _, _ = w.Write([]byte(".")); held != 0 || out.Len() != maxLine+1 {
		t.Errorf("it wrote %d bytes at the limit, and %d past it", held, out.Len())
	}
}

func TestLog(t *testing.T) {
	long := strings.Repeat("x", maxLogLine)
	for lines, want := range map[int]string{
		0: "one\ntoken=[redacted]\n" + long + "\n" + long + "y",
		3: "[4 earlier bytes cut]\ntoken=[redacted]\n" + long + "\n" + Head(long+"y", maxLogLine),
	} {
		var out strings.Builder
		log := NewLog(&out, lines)
		_, _ = io.WriteString(log, "one\ntoken=abc\n"+long+"\n"+long+"y")
		if err := log.Close(); err != nil || out.String() != want {
			t.Errorf("%d lines: %q, %v", lines, out.String(), err)
		}
	}
}

func TestBounds(t *testing.T) {
	for got, want := range map[string]string{
		Head(strings.Repeat("é", 30), 30): strings.Repeat("é", 30),
		Head(strings.Repeat("é", 31), 30): "ééééé [cut from 31 characters]",
		Head("abcd", 3):                   "abc",
		Last("a\nb\n", 2, 4):              "a\nb\n",
		Last("a\nb\nc", 2, 0):             "[2 earlier bytes cut]\nb\nc",
		Last("aéb", 0, 2):                 "[3 earlier bytes cut]\nb",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	tail := Tail{Lines: 2}
	for range 5000 {
		_, _ = io.WriteString(&tail, "line\n")
	}
	if tail.String() != "line\nline\n" || tail.Omitted() != 4998*5 {
		t.Errorf("%q after %d bytes", tail.String(), tail.Omitted())
	}
}
