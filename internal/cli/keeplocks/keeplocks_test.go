package keeplocks

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

var (
	lock = source.NewLock(source.Source{Type: source.Bundle, ContentDigest: "sha256:" + strings.Repeat("a", 64), ManifestSHA256: strings.Repeat("b", 64)})
	text = string(lock.Bytes())
)

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFolder(t *testing.T) {
	const stops = -1
	pretty, _ := json.MarshalIndent(lock, "", "  ")
	for _, c := range []struct {
		name, content string
		locks         int
	}{
		{"deep/er/source.lock.json", text, 1},
		{"no-suffix", text, 1},
		{"edited.json", "\uFEFF" + strings.ReplaceAll(string(pretty), "\n", "\r\n"), 1},
		{"plan.json", `{"schema_version":"plan","source":{"x":1},"source_lock":` + text + `}`, 1},
		{"at-limit", strings.Repeat(" ", maxOtherBytes-len(text)+1) + text, 1},
		{"past-limit", strings.Repeat(" ", maxOtherBytes) + text, 1},
		{"large.plan", `{"cells":"` + strings.Repeat("x", 2*maxOtherBytes) + `","source_lock":` + text + `}`, 1},
		{"cut.plan", `{"source_lock":` + text, stops},
		{"large.log", strings.Repeat(`{"level":"info"}`+"\n", maxOtherBytes), 0},
		{"notes.md", "We pinned " + text, 0},
		{"README.md", "# Locks", 0},
		{"other.json", `{"schema_version":3}`, 0},
		{"list.json", `[1]`, 0},
		{".git/broken.json", "{", 0},
		{"empty.json", "", stops},
		{"cut.lock", text[:50], stops},
		{"cut-without-suffix", text[:100], stops},
		{"source.lock.json", "{}", stops},
		{"newer", strings.Replace(text, "v1alpha1", "v2", 1), stops},
		{"bad-digest", strings.Replace(text, "aaaa", "", 1), stops},
		{"bad-plan.json", `{"source_lock":7}`, stops},
	} {
		dir := t.TempDir()
		write(t, dir, "first.json", text)
		path := write(t, dir, c.name, c.content)
		got, err := Locks([]string{dir}, nil)()
		if c.locks == stops {
			if fault.CodeOf(err) != "lock_unreadable" || !strings.Contains(err.Error(), path) {
				t.Errorf("%s: %v", c.name, err)
			}
		} else if err != nil || !slices.Equal(got, slices.Repeat([]source.Lock{lock}, 1+c.locks)) {
			t.Errorf("%s: %v, %v", c.name, got, err)
		}
	}
}

func TestLinksAndRescans(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	pipeReads := 0
	locks := Locks([]string{dir, "-"}, func(string) (source.Lock, error) { pipeReads++; return lock, nil })
	if _, err := locks(); fault.CodeOf(err) != "lock_invalid" {
		t.Errorf("a folder without a lock: %v", err)
	}
	write(t, elsewhere, "lock", text)
	if err := errors.Join(os.Symlink(elsewhere, filepath.Join(dir, "link")), os.Symlink(dir, filepath.Join(dir, "loop"))); err != nil {
		t.Fatal(err)
	}
	if got, err := locks(); err != nil || len(got) != 2 || pipeReads != 1 {
		t.Errorf("%v, %v, after %d reads of the pipe", got, err, pipeReads)
	}
	os.RemoveAll(elsewhere)
	if _, err := locks(); fault.CodeOf(err) != "lock_unreadable" {
		t.Errorf("a broken link: %v", err)
	}
}

// FuzzParse demands that no lock is overlooked, and that what is found is a lock.
func FuzzParse(f *testing.F) {
	f.Add([]byte(text))
	f.Add([]byte(`{"source_lock":` + text + `}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		found, _ := parse(data)
		if _, err := source.ParseLock(data); err == nil && (found == nil || !bytes.Equal(found.Bytes(), data)) {
			t.Errorf("the lock %s is found as %v", data, found)
		}
		if found != nil && found.Source.Validate() != nil {
			t.Errorf("found %v", found)
		}
	})
}
