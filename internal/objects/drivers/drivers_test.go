package drivers_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/pkg/fault"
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
		{"./a:b", "", "", home + "/a:b"},
		{"a/b:c", "", "", home + "/a/b:c"},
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

func TestWhatIsUnlikelyToMeanADirectoryMustExist(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, location := range []string{"-", "box:store", "me@box:~/store", "s3:bucket"} {
		_, err := drivers.Open(t.Context(), location)
		if refusal, ok := errors.AsType[*fault.Error](err); !ok || refusal.Kind != fault.Misuse || !strings.Contains(refusal.Hint, "./") {
			t.Errorf("%s: %v", location, err)
		}
		if err := os.MkdirAll(location, 0o700); err != nil {
			t.Fatal(err)
		}
		if _, err := drivers.Open(t.Context(), location); err != nil {
			t.Errorf("%s exists: %v", location, err)
		}
	}
}
