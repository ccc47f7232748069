package drivers_test

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/hfpipe/hfpipe/internal/objects/drivers"
)

func TestLocations(t *testing.T) {
	home := t.TempDir()
	t.Chdir(home)
	data := filepath.Join(home, ".local", "share")
	if runtime.GOOS == "darwin" {
		data = filepath.Join(home, "Library", "Application Support")
	}
	for _, c := range []struct{ location, variable, xdg, want string }{
		{"", "", "", data + "/hfpipe/store"},
		{"", "", "relative", data + "/hfpipe/store"},
		{"", "", "/data", "/data/hfpipe/store"},
		{"", "/variable", "/data", "/variable"},
		{"flag/", "/variable", "/data", home + "/flag"},
		{"a:b", "", "", home + "/a:b"},
		{"~/store", "", "", home + "/store"},
	} {
		t.Setenv("HOME", home)
		t.Setenv("HFPIPE_STORE", c.variable)
		t.Setenv("XDG_DATA_HOME", c.xdg)
		if s, err := drivers.Open(t.Context(), c.location); err != nil || s.URI("") != c.want {
			t.Errorf("%+v: %v, %v", c, s, err)
		}
	}
}
