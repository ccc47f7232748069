package source_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const commit = "0123456789abcdef0123456789abcdef01234567"

func lockText(fields string) string {
	return `{"schema_version":"harbor-hf/benchmark-source-lock/v1alpha1","source":{` + fields + "}}\n"
}

var (
	bundleLock  = lockText(`"content_digest":"sha256:` + strings.Repeat("ab", 32) + `","manifest_sha256":"` + strings.Repeat("cd", 32) + `","type":"bundle"`)
	gitLock     = lockText(`"path":"tâches/a&b<c>","repository":"acme/tasks","revision":"` + commit + `","type":"git"`)
	packageLock = lockText(`"reference":"acme/shell-tasks@sha256:bc4a71180870f7945155fbb02f4b0a2e3faa2a62d6d31b7039013055ed19869a","type":"package"`)
)

func TestLocksHaveTheDigestsOfHarborHF(t *testing.T) {
	for text, digest := range map[string]string{
		bundleLock:  "sha256:c2b5682acfd1a3c6b29d6a27567dbe0ac2d3f47d4c3febd6f53c3ae308cec960",
		gitLock:     "sha256:0bc7ec7477ed9396d87ed59677fcb7f2086bbac942ef8b776b21f062316a8c37",
		packageLock: "sha256:4790d85b6021ea94143070dae5d0ee333ae6e7ed8263a70466664113a370359d",
	} {
		lock, err := source.ReadLock(strings.NewReader(text))
		if err != nil || string(lock.Bytes()) != text || lock.Digest() != digest {
			t.Errorf("%s: got %s (%v)", text, lock.Digest(), err)
		}
		if err := clitest.Conforms("source-lock", []byte(text)); err != nil {
			t.Error(err)
		}
	}
}

func TestAnyOtherLockIsRefused(t *testing.T) {
	for _, c := range []struct{ text, old, replacement, want string }{
		{gitLock, gitLock, "", "empty"},
		{gitLock, "}}", "}", "not a source lock"},
		{gitLock, "v1alpha1", "v2", "schema_version"},
		{gitLock, "\n", "", "canonical"},
		{gitLock, `"type":`, `"type": `, "canonical"},
		{gitLock, "<", `\u003c`, "canonical"},
		{gitLock, `"type"`, `"Type"`, "canonical"},
		{gitLock, `"path"`, `"credentials":"x","path"`, "canonical"},
		{gitLock, `"git"`, `"directory"`, "source type"},
		{gitLock, `"repository"`, `"reference":"x","repository"`, "another type"},
		{gitLock, "acme/tasks", "https://token@github.com/acme/tasks", "owner/name"},
		{gitLock, commit, "main", "full commit"},
		{gitLock, commit, commit[:39] + "G", "full commit"},
		{gitLock, "tâches/", "../", "relative"},
		{gitLock, "tâches/", "./", "relative"},
		{gitLock, "tâches/", "/", "relative"},
		{gitLock, "tâches/", `a\\`, "backslash"},
		{bundleLock, "sha256:ab", "ab", "content_digest"},
		{bundleLock, `"cdcd`, `"sha256:cdcd`, "manifest_sha256"},
		{packageLock, "shell-tasks", "a..b", "reference"},
		{packageLock, "acme/", "", "reference"},
		{packageLock, "sha256:", "", "reference"},
	} {
		text := strings.Replace(c.text, c.old, c.replacement, 1)
		_, err := source.ParseLock([]byte(text))
		if fault.KindOf(err) != fault.Rejected || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "token") {
			t.Errorf("%s: got %v, want %q", text, err, c.want)
		}
	}
}

func TestLockSizeLimit(t *testing.T) {
	atLimit := strings.Replace(gitLock, "tâches", "tâches"+strings.Repeat("x", 64<<10-len(gitLock)), 1)
	if _, err := source.ReadLock(strings.NewReader(atLimit)); err != nil {
		t.Error(err)
	}
	if _, err := source.ReadLock(strings.NewReader(atLimit + "\n")); err == nil || !strings.Contains(err.Error(), "over 65536 bytes") {
		t.Errorf("got %v", err)
	}
}

// FuzzLock: what is accepted writes back to the same bytes, and what is not is the input's fault.
func FuzzLock(f *testing.F) {
	for _, text := range []string{bundleLock, gitLock, packageLock} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		lock, err := source.ParseLock(data)
		if err != nil && fault.KindOf(err) != fault.Rejected {
			t.Fatal(err)
		}
		if err == nil && !bytes.Equal(source.NewLock(lock.Source).Bytes(), data) {
			t.Fatalf("%s wrote back as %s", data, lock.Bytes())
		}
	})
}
