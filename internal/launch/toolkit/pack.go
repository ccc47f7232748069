package toolkit

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

const entrypoint = "hf-job"

// Filters are the programs that a Job calls, and those with which an SSH host stores a bundle and supervises the Job.
var Filters = []string{"hf-extract", "hf-gitpin", "hf-harbor", "hf-launch", "hf-plan", "hf-stage", "hf-verify"}

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// Pack writes the toolkit of the programs in dir, which must be static and built for Linux on arch.
func Pack(w io.Writer, dir, arch string) error {
	if err := checkPrograms(dir, arch); err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	for _, name := range append([]string{entrypoint}, Filters...) {
		if err := addProgram(archive, dir, name); err != nil {
			return err
		}
	}
	return archive.Close()
}

func addProgram(archive *tar.Writer, dir, name string) error {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header := tar.Header{Name: name, Mode: 0o755, Size: info.Size(), ModTime: time.Unix(0, 0), Format: tar.FormatUSTAR}
	if err := archive.WriteHeader(&header); err != nil {
		return err
	}
	_, err = io.Copy(archive, file)
	return err
}

func checkPrograms(dir, arch string) error {
	for _, name := range Filters {
		if path := filepath.Join(dir, name); !runsAnywhere(path, arch) {
			return fault.Reject("toolkit_invalid", "not a static program for Linux on %s", arch).At(path)
		}
	}
	_, err := os.Stat(filepath.Join(dir, entrypoint))
	return err
}

// runsAnywhere reports whether the program needs nothing of an image but its kernel.
func runsAnywhere(path, arch string) bool {
	program, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer program.Close()
	dynamic := slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	return program.Machine == machines[arch] && !dynamic
}

// checkoutAbove returns the checkout of hfpipe that holds dir, or "".
func checkoutAbove(dir string) string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if module, _ := os.ReadFile(filepath.Join(dir, "go.mod")); bytes.HasPrefix(module, []byte("module github.com/hfpipe/hfpipe\n")) {
			return dir
		}
	}
	return ""
}

// build compiles the toolkit's programs into dir.
func build(ctx context.Context, checkout, arch, dir string) error {
	script, err := os.ReadFile(filepath.Join(checkout, "scripts", entrypoint))
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", dir+"/")
	for _, name := range Filters {
		cmd.Args = append(cmd.Args, "./cmd/"+name)
	}
	cmd.Dir = checkout
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	out, err := cmd.CombinedOutput()
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, entrypoint), script, 0o755)
	}
	if err != nil {
		return fault.Env("toolkit_missing", "cannot build the Job toolkit for Linux on %s: %w\n%s", arch, err, out).At(checkout).
			WithHint("put Go on PATH, or use an install, which carries the toolkit")
	}
	return nil
}
