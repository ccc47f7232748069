package harbortest

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
)

// AssertWrote fails unless the folder of a trial has the names and bytes that the double wrote, with the secret masked.
// The double must have run with [control.Settings.Keep].
func (d *Double) AssertWrote(t testing.TB, trial, secret string) {
	t.Helper()
	mask := strings.NewReplacer(secret, "[redacted]")
	want := readTree(t, filepath.Join(d.Dir, control.KeptName, filepath.Base(trial)), mask)
	if got := readTree(t, trial, strings.NewReplacer()); !maps.Equal(got, want) {
		t.Fatalf("%s holds\n%q\nand the double wrote\n%q", trial, got, want)
	}
}

// readTree leaves out symlinks, which a fetch may refuse.
func readTree(t testing.TB, dir string, mask *strings.Replacer) Files {
	t.Helper()
	tree := Files{}
	clitest.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		var content []byte
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", dir, err)
		case entry.IsDir():
			tree[mask.Replace(name)+"/"] = ""
		case entry.Type().IsRegular():
			content, err = os.ReadFile(filepath.Join(dir, name))
			tree[mask.Replace(name)] = mask.Replace(string(content))
		}
		return err
	}))
	return tree
}
