package machine

import (
	"archive/zip"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/checkup"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

func withVariables(variables map[string]string) Machine {
	return Machine{Getenv: func(name string) string { return variables[name] }}
}

func TestRealHarborIsFoundWithoutPython(t *testing.T) {
	t.Parallel()
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		bin := t.TempDir() // as uv tool and pipx install it
		clitest.Must(t, os.Symlink(h.Program(), filepath.Join(bin, "harbor")))
		found, err := withVariables(map[string]string{"PATH": bin}).Harbor(t.Context(), catalog.Release(h.Release), "")
		if err != nil || found.Release != catalog.Release(h.Release) || packageVersion(found.Program) != h.Release {
			t.Errorf("got %+v, %v", found, err)
		}
	})
}

// writeWheel makes a package named harbor that uv can install without a network.
func writeWheel(t *testing.T, dir, version string) {
	info := "harbor-" + version + ".dist-info/"
	file, err := os.Create(filepath.Join(dir, "harbor-"+version+"-py3-none-any.whl"))
	clitest.Must(t, err)
	defer file.Close()
	archive := zip.NewWriter(file)
	for name, text := range map[string]string{
		"small.py":                "def main(): print('installed')\n",
		info + "METADATA":         "Metadata-Version: 2.1\nName: harbor\nVersion: " + version + "\n",
		info + "WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "entry_points.txt": "[console_scripts]\nharbor = small:main\n",
		info + "RECORD":           "",
	} {
		w, err := archive.Create(name)
		clitest.Must(t, err)
		_, err = w.Write([]byte(text))
		clitest.Must(t, err)
	}
	clitest.Must(t, archive.Close())
}

func TestAPinIsInstalledOnce(t *testing.T) {
	t.Parallel()
	clitest.Need(t, "uv")
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, h harbortest.Real) {
		home, wheels := t.TempDir(), t.TempDir()
		writeWheel(t, wheels, "0.24.0")
		m := withVariables(map[string]string{
			"PATH": os.Getenv("PATH"), "HFPIPE_HOME": home, "UV_OFFLINE": "1", "UV_FIND_LINKS": wheels, "UV_PYTHON": filepath.Join(h.Dir, "bin", "python"),
		})
		var installs atomic.Int32
		m.Note = func(string) { installs.Add(1) }
		request := checkup.Request{HarborVersion: "0.24.0", Custom: true}
		if report := m.Check(t.Context(), request); !report.Ready || len(report.Warnings) != 1 || installs.Load() != 0 {
			t.Errorf("before: %+v", report)
		}
		var jobs sync.WaitGroup
		for range 3 {
			jobs.Go(func() {
				found, err := m.Harbor(t.Context(), "0.24", "")
				out, _ := exec.Command(found.Program).Output()
				if err != nil || found.Release != "0.24.0" || !strings.HasPrefix(found.Program, home) || string(out) != "installed\n" {
					t.Errorf("got %+v, %q, %v", found, out, err)
				}
			})
		}
		jobs.Wait()
		if report := m.Check(t.Context(), request); !report.Ready || len(report.Warnings) != 0 || installs.Load() != 1 {
			t.Errorf("after %d installs: %+v", installs.Load(), report)
		}
		for range 2 { // a failed install must not look complete
			if _, err := m.Harbor(t.Context(), "0.23.0", catalog.Sandbox); err == nil || !strings.Contains(err.Error(), "cannot install harbor[hf-sandbox]==0.23.0: uv pip") {
				t.Errorf("a release that does not exist: %v", err)
			}
		}
	})
}

func TestEngineVariablesLeadToTheRealHome(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	harbortest.Files{".docker/": "", ".config/containers/": "", "bin/podman": ""}.Write(t, home)
	clitest.Must(t, os.Chmod(home+"/bin/podman", 0o755))
	m := withVariables(map[string]string{"HOME": t.TempDir(), "HFPIPE_HOME": home, "PATH": home + "/bin", "XDG_RUNTIME_DIR": "/run/user/7", "UV_INDEX_URL": "x"})
	want := map[string]string{"DOCKER_CONFIG": home + "/.docker", "XDG_CONFIG_HOME": home + "/.config", "XDG_DATA_HOME": home + "/.local/share", "XDG_RUNTIME_DIR": "/run/user/7"}
	if got := m.EngineVariables(catalog.Podman); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if got := m.EngineVariables(catalog.Host); len(got) != 0 {
		t.Errorf("the host environment gets %v", got)
	}
}
