package fsys_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
)

func TestDotDotIsTheParentOfALinksTarget(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err := errors.Join(err, os.MkdirAll(root+"/real/in", 0o755), os.Symlink("real/in", root+"/link")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(root + "/link")
	for path, want := range map[string]string{
		"../new": "/real/new", "..": "/real", "../../link/../a/b/": "/real/a/b", root + "/link/../new": "/real/new",
		"./new/": "/link/new", "..new": "/link/..new", "absent/../new": "/link/new",
	} {
		if got, err := fsys.Abs(path); err != nil || got != root+want {
			t.Errorf("%s: got %s, %v, want %s", path, got, err, root+want)
		}
	}
}
