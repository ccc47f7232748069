package stagedir

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestScratchClearsOnlyTheDeadOfItsKind(t *testing.T) {
	parent := t.TempDir()
	live, err := NewScratch(parent, "tool-")
	must(t, err)
	for _, dir := range []string{"tool-DEAD234567/closed/below", "other-DEAD234567", "tool-results"} {
		must(t, os.MkdirAll(filepath.Join(parent, dir), 0o700))
	}
	must(t, os.Chmod(filepath.Join(parent, "tool-DEAD234567/closed"), 0o500))
	next, err := NewScratch(parent, "tool-")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(next.Path(), "file"), nil, 0o600))
	must(t, next.Close())
	left, err := names(parent)
	must(t, err)
	if slices.Sort(left); !slices.Equal(left, []string{"other-DEAD234567", filepath.Base(live.Path()), "tool-results"}) {
		t.Errorf("left %q", left)
	}
	must(t, live.Close())
	if _, err := NewScratch(filepath.Join(parent, "absent"), "tool-"); !os.IsNotExist(err) {
		t.Errorf("in a missing parent: %v", err)
	}
}
