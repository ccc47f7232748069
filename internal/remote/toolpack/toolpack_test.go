package toolpack

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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

func contents(t *testing.T, bin, arch string) (id string, archive []byte) {
	t.Helper()
	kit, err := OpenBeside(t.Context(), bin, arch)
	clitest.Must(t, err)
	defer kit.Close()
	reader, err := kit.Archive()
	clitest.Must(t, err)
	archive, err = io.ReadAll(reader)
	clitest.Must(t, err)
	return kit.ID, archive
}

// unpack returns the folder into which the system's tar has unpacked an archive.
func unpack(t *testing.T, archive []byte) string {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "tar"), archive)
	if out, err := exec.Command("tar", "-xof", filepath.Join(dir, "tar"), "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return dir
}

func TestWhereTheToolkitComesFrom(t *testing.T) {
	t.Parallel()
	static, root := headers(elf.EM_AARCH64, elf.PT_LOAD), t.TempDir()
	bin := binOf(t, root, static)
	id, archive := contents(t, bin, "arm64")
	if other, _ := contents(t, binOf(t, t.TempDir(), static), "arm64"); other != id || id != canonical.SHA256(archive) {
		t.Error("the same programs gave two toolkits, or the ID is not the hash of their tar")
	}
	for _, c := range []struct{ bin, arch, code string }{
		{bin, "amd64", "toolkit_missing"},
		{bin, "riscv64", "platform_unsupported"},
		{binOf(t, t.TempDir(), headers(elf.EM_AARCH64, elf.PT_INTERP)), "arm64", "toolkit_missing"},
		{binOf(t, t.TempDir(), []byte("\xcf\xfa\xed\xfe a macOS program")), "arm64", "toolkit_missing"},
	} {
		if _, err := OpenBeside(t.Context(), c.bin, c.arch); fault.CodeOf(err) != c.code {
			t.Errorf("%s: got %v, want %s", c.arch, err, c.code)
		}
	}
	installed := filepath.Join(root, "share", "hfpipe", "toolkit-linux-arm64.tar.gz")
	var shipped bytes.Buffer
	clitest.Must(t, compress(&shipped, binOf(t, t.TempDir(), []byte("installed"))))
	write(t, installed, shipped.Bytes())
	if _, got := contents(t, bin, "arm64"); !bytes.Equal(got, shipped.Bytes()) {
		t.Error("the installed toolkit was passed over")
	}
	write(t, installed, archive)
	if _, err := OpenBeside(t.Context(), bin, "arm64"); fault.CodeOf(err) != "toolkit_invalid" {
		t.Errorf("a file that is no toolkit gave %v", err)
	}
}

func TestACheckoutWithoutLinuxProgramsBuildsOne(t *testing.T) {
	checkout, tools := t.TempDir(), t.TempDir()
	write(t, filepath.Join(checkout, "go.mod"), []byte("module github.com/hfpipe/hfpipe\n"))
	write(t, filepath.Join(checkout, "scripts", entrypoint), []byte("the entrypoint"))
	for _, name := range Filters {
		write(t, filepath.Join(checkout, "cmd", name, "main.go"), []byte("package main\n"))
	}
	write(t, filepath.Join(tools, "linux-arm64-0"), headers(elf.EM_AARCH64, elf.PT_LOAD))
	// A real build for another platform compiles the standard library anew; .ci/try-install does that once.
	write(t, filepath.Join(tools, "go"), []byte(`#!/bin/sh
while [ "$1" != -o ]; do shift; done
cp "${0%/*}/$GOOS-$GOARCH-$CGO_ENABLED" "$2"
`))
	t.Setenv("PATH", tools+":"+os.Getenv("PATH"))
	bin, temp := binOf(t, checkout, []byte("\xcf\xfa\xed\xfe")), t.TempDir()
	t.Setenv("TMPDIR", temp)
	write(t, filepath.Join(temp, buildPrefix+"KILLED2345", Filters[0]), nil)
	_, archive := contents(t, bin, "arm64")
	if script, _ := os.ReadFile(filepath.Join(unpack(t, archive), entrypoint)); string(script) != "the entrypoint" {
		t.Error("the toolkit lacks the checkout's hf-job")
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("of this build and a killed one, there is still %v", left)
	}
	if _, err := OpenBeside(t.Context(), bin, "amd64"); fault.CodeOf(err) != "toolkit_missing" {
		t.Errorf("a failed build gave %v", err)
	}
}

func TestTheRealToolkitIsSmallAndAnswersToEveryName(t *testing.T) {
	if runtime.GOOS != "linux" || testing.Short() {
		t.Skip("it links and runs a program for Linux")
	}
	var archive bytes.Buffer
	clitest.Must(t, Build(t.Context(), &archive, clitest.Root(), runtime.GOARCH, "-ldflags=-s -w"))
	if t.Logf("%d bytes", archive.Len()); archive.Len() > 8e6 {
		t.Errorf("the toolkit has %d bytes, over 8 MB", archive.Len())
	}
	dir := unpack(t, archive.Bytes())
	for _, name := range append([]string{entrypoint}, Filters...) {
		cmd := exec.Command(filepath.Join(dir, name), "--version")
		cmd.Env = []string{"PATH=" + dir + ":/usr/bin:/bin"}
		if out, err := cmd.CombinedOutput(); err != nil || !strings.HasPrefix(string(out), name+" ") {
			t.Errorf("%s --version: %q, %v", name, out, err)
		}
	}
	root := t.TempDir()
	write(t, filepath.Join(root, "share", "hfpipe", "toolkit-linux-"+runtime.GOARCH+".tar.gz"), archive.Bytes())
	id, _ := contents(t, filepath.Join(root, "bin"), runtime.GOARCH)
	if out, err := exec.Command(filepath.Join(dir, "hf-launch"), "ssh-host", "hash").Output(); err != nil || string(out) != id+"\n" {
		t.Errorf("unpacked, the toolkit %s calls itself %q: %v", id, out, err)
	}
}
