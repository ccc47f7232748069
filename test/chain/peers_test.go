package chain

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestStockToolsReadWhatWeWrite(t *testing.T) {
	clitest.Need(t, "zstd")
	clitest.Need(t, "sha256sum")
	s := newSandbox(t)
	for _, name := range []string{"-", "back\\slash", "new\nline", "carriage\r", "<&>\u2028", strings.Repeat("é", 60) + "/" + strings.Repeat("x", 200)} {
		s.write("tree/"+name, []byte(name))
	}
	s.sh("hf-bundle tree -o b && zstd -dc b/payload.tar.zst | tar -x -C place && diff -r tree place")
	s.sh("hf-verify b --emit list > sums && cd place && sha256sum --strict -c ../sums")
	s.expect(1, "large: FAILED", "cd place && echo >> large && sha256sum -c ../sums")
}

func TestDigestRecipeOfTheManual(t *testing.T) {
	clitest.Need(t, "sha256sum")
	s := newSandbox(t)
	manual, err := os.ReadFile(filepath.Join(clitest.Root(), "docs", "reference", "formats.md"))
	s.must(err)
	recipe := regexp.MustCompile(`(?m)^LC_ALL=C sed .*sha256sum$`).Find(manual)
	digest := strings.TrimSpace(s.sh("hf-bundle tree -o b --emit digest"))
	s.expect(0, strings.TrimPrefix(digest, "sha256:"), "cd b && "+string(recipe))
}

// The logging library imports net for its address types, so the imports alone cannot show this. The linked functions do.
func TestPureFiltersLinkNoNetworkOrProcessCode(t *testing.T) {
	t.Parallel()
	acts := regexp.MustCompile(`(?im) T (net/http\.|crypto/tls\.|os/exec\.|os\.startProcess|net\.(socket|\(\*Dialer\))|(syscall|\S+/unix)\.(socket|connect|forkExec|exec)$).*`)
	for name, want := range map[string]bool{"hf-verify": false, "hf-extract": false, "hf-gate": false, "hf-broker": true} {
		program := filepath.Join(t.TempDir(), name)
		build := exec.Command("go", "build", "-ldflags=-w", "-o", program, "./cmd/"+name)
		build.Dir, build.Env = clitest.Root(), append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		symbols, err := exec.Command("go", "tool", "nm", program).Output()
		if err != nil || !strings.Contains(string(symbols), " T main.main") {
			t.Fatalf("no symbols of %s: %v", name, err)
		}
		if found := acts.FindAllString(string(symbols), 5); (found != nil) != want {
			t.Errorf("%s links %q, want any: %v", name, found, want)
		}
	}
}

func TestFuzzingLoopOfTheManual(t *testing.T) {
	s := newSandbox(t)
	manual, err := os.ReadFile(filepath.Join(clitest.Root(), "docs", "development", "fuzzing.md"))
	s.must(err)
	loop := regexp.MustCompile(`(?ms)^hf-bundle examples/tasks > seed$.*?^done$`).Find(manual)
	s.write("examples/tasks/a", []byte("text"))
	s.sh(string(loop) + "\ntest -s input")
}

func TestPipelineOfTheReadme(t *testing.T) {
	s := newSandbox(t)
	clitest.Bin(t, "hf-stage")
	readme, err := os.ReadFile(filepath.Join(clitest.Root(), "README.md"))
	s.must(err)
	pipeline := regexp.MustCompile(`(?ms)^digest=.*?hf-extract out$`).Find(readme)
	s.must(os.CopyFS(filepath.Join(s.dir, "examples"), os.DirFS(filepath.Join(clitest.Root(), "examples"))))
	s.sh("export HOME=$PWD\n" + string(pipeline) + "\ndiff -r examples/tasks out")
}
