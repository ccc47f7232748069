package toolkit

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o700); err != nil {
		t.Fatal(err)
	}
}

// headers returns the start of a program: all that the toolkit looks at.
func headers(machine elf.Machine, segment elf.ProgType) []byte {
	header := elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1,
		Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1,
	}
	data, _ := binary.Append(nil, binary.LittleEndian, header)
	data, _ = binary.Append(data, binary.LittleEndian, elf.Prog64{Type: uint32(segment)})
	return data
}

func binOf(t *testing.T, root string, program []byte) string {
	bin := filepath.Join(root, "bin")
	for _, name := range Filters {
		write(t, filepath.Join(bin, name), program)
	}
	write(t, filepath.Join(bin, entrypoint), []byte("#!/bin/sh\nprintf '[%s]' \"$@\"\n"))
	return bin
}

func contents(t *testing.T, bin, arch string) []byte {
	t.Helper()
	kit, err := openBeside(t.Context(), bin, arch)
	if err != nil {
		t.Fatal(err)
	}
	defer kit.Close()
	data, err := io.ReadAll(kit.Reader())
	if err != nil || canonical.SHA256(data) != kit.SHA256 {
		t.Fatalf("the hash is not that of the bytes: %v", err)
	}
	return data
}

func TestWhereTheToolkitComesFrom(t *testing.T) {
	t.Parallel()
	static, root := headers(elf.EM_AARCH64, elf.PT_LOAD), t.TempDir()
	bin := binOf(t, root, static)
	if !bytes.Equal(contents(t, bin, "arm64"), contents(t, binOf(t, t.TempDir(), static), "arm64")) {
		t.Error("the same programs gave two toolkits")
	}
	for _, c := range []struct{ bin, arch, code string }{
		{bin, "amd64", "toolkit_missing"},
		{bin, "riscv64", "platform_unsupported"},
		{binOf(t, t.TempDir(), headers(elf.EM_AARCH64, elf.PT_INTERP)), "arm64", "toolkit_missing"},
		{binOf(t, t.TempDir(), []byte("\xcf\xfa\xed\xfe a macOS program")), "arm64", "toolkit_missing"},
	} {
		if _, err := openBeside(t.Context(), c.bin, c.arch); fault.CodeOf(err) != c.code {
			t.Errorf("%s: got %v, want %s", c.arch, err, c.code)
		}
	}
	write(t, filepath.Join(root, "share", "hfpipe", "toolkit-linux-arm64.tar"), []byte("installed"))
	if got := contents(t, bin, "arm64"); string(got) != "installed" {
		t.Error("the installed toolkit was passed over")
	}
}

func TestACheckoutOnMacOSBuildsIt(t *testing.T) {
	checkout, tools := t.TempDir(), t.TempDir()
	write(t, filepath.Join(checkout, "go.mod"), []byte("module github.com/hfpipe/hfpipe\n"))
	write(t, filepath.Join(checkout, "scripts", entrypoint), []byte("the entrypoint"))
	write(t, filepath.Join(tools, "linux-arm64-0"), headers(elf.EM_AARCH64, elf.PT_LOAD))
	// A real build for another platform compiles the standard library anew; .ci/try-install does that once.
	write(t, filepath.Join(tools, "go"), []byte(`#!/bin/sh
while [ "$1" != -o ]; do shift; done
out=$2 && shift 2
for package; do cp "${0%/*}/$GOOS-$GOARCH-$CGO_ENABLED" "$out${package##*/}" || exit; done
`))
	t.Setenv("PATH", tools+":"+os.Getenv("PATH"))
	bin, temp := binOf(t, checkout, []byte("\xcf\xfa\xed\xfe")), t.TempDir()
	t.Setenv("TMPDIR", temp)
	write(t, filepath.Join(temp, buildPrefix+"killed", Filters[0]), nil)
	if !bytes.Contains(contents(t, bin, "arm64"), []byte("the entrypoint")) {
		t.Error("the toolkit lacks the checkout's hf-job")
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("of this build and a killed one, there is still %v", left)
	}
	if _, err := openBeside(t.Context(), bin, "amd64"); fault.CodeOf(err) != "toolkit_missing" {
		t.Errorf("a failed build gave %v", err)
	}
}

func TestBootstrapRunsOnlyTheToolkitThatItWasPromised(t *testing.T) {
	t.Parallel()
	clitest.Need(t, "sha256sum")
	data := contents(t, binOf(t, t.TempDir(), headers(elf.EM_X86_64, elf.PT_LOAD)), "amd64")
	path := filepath.Join(t.TempDir(), `it's a "$toolkit".tar`)
	command := Bootstrap(path, canonical.SHA256(data), []string{entrypoint, "a b", "$HOME", ""})
	run := func() (string, error) {
		write(t, path, data)
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + t.TempDir()}
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := run(); err != nil || out != "[a b][$HOME][]" {
		t.Errorf("got %q, %v", out, err)
	}
	data[len(data)-1] ^= 1 // in the padding, which tar does not read
	if out, err := run(); err == nil || !strings.HasPrefix(out, "hfpipe: the toolkit has the hash") || strings.Contains(out, "[a b]") {
		t.Errorf("after a changed byte: %q, %v", out, err)
	}
}
