// Package toolpack finds or builds the toolkit that travels to another machine: a tar of hf-job and the static Linux filters.
//
// It always comes from this install, never from a store, and is looked for in this order:
//
//  1. share/hfpipe/toolkit-linux-ARCH.tar.gz beside the folder of hf-launch, in which the filters are one program;
//  2. the programs beside hf-launch, if they are static and built for that machine, as after a bare go build;
//  3. a build, if hf-launch lies in a checkout and Go is installed.
package toolpack

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Toolkit is the toolkit for one architecture. The caller closes it.
type Toolkit struct {
	ID string // see [ID]

	file *os.File // the archive; nil until programs are packed
	dir  string
}

// ProgramDir returns the folder of hfpipe's programs: that of the running one, or if hf-launch is not there,
// as for a program that only imports hfpipe's packages, the one on PATH that has it.
func ProgramDir() (string, error) {
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(program), "hf-launch")); err != nil {
		if found, err := exec.LookPath("hf-launch"); err == nil {
			program, err = filepath.EvalSymlinks(found)
			return filepath.Dir(program), err
		}
	}
	return filepath.Dir(program), nil
}

// Open returns this install's toolkit for Linux on arch, which is "amd64" or "arm64".
func Open(ctx context.Context, arch string) (*Toolkit, error) {
	bin, err := ProgramDir()
	if err != nil {
		return nil, err
	}
	return OpenBeside(ctx, bin, arch)
}

// OpenBeside is [Open] for the install whose programs lie in bin.
func OpenBeside(ctx context.Context, bin, arch string) (*Toolkit, error) {
	if _, known := machines[arch]; !known {
		return nil, fault.Reject("platform_unsupported", "there is no toolkit for Linux on %q", arch).WithHint("a Job runs on amd64 or arm64")
	}
	installed := filepath.Join(filepath.Dir(bin), "share", "hfpipe", "toolkit-linux-"+arch+".tar.gz")
	switch file, err := os.Open(installed); {
	case err == nil:
		return compressed(file)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	if checkPrograms(bin, arch) == nil {
		id, err := ID(bin)
		return &Toolkit{ID: id, dir: bin}, err
	}
	checkout := checkoutAbove(bin)
	if checkout == "" {
		return nil, fault.Env("toolkit_missing", "the Job toolkit is not installed").At(installed).WithHint(reinstall)
	}
	file, err := spooled(func(w io.Writer) error { return Build(ctx, w, checkout, arch, "-trimpath", "-ldflags=-s -w") })
	if err != nil {
		return nil, err
	}
	return compressed(file)
}

const reinstall = "install hfpipe whole: `make install`, or bin and share of a release archive side by side"

// compressed reads only the header, so that a connection to a host that has the toolkit costs nothing here.
func compressed(file *os.File) (*Toolkit, error) {
	header, err := gzip.NewReader(io.NewSectionReader(file, 0, 4<<10))
	if err != nil || !canonical.IsSHA256(header.Comment) {
		file.Close()
		return nil, fault.Reject("toolkit_invalid", "not a toolkit").At(file.Name()).WithHint(reinstall)
	}
	return &Toolkit{ID: header.Comment, file: file}, nil
}

func spooled(write func(io.Writer) error) (*os.File, error) {
	spool, err := fsys.NewSpool()
	if err != nil {
		return nil, err
	}
	if err := write(spool); err != nil {
		spool.Close()
		return nil, err
	}
	return spool.File, nil
}

// Archive returns what `tar -xf` unpacks.
func (t *Toolkit) Archive() (_ *io.SectionReader, err error) {
	if t.file == nil {
		if t.file, err = spooled(func(w io.Writer) error { return pack(w, t.dir) }); err != nil {
			return nil, err
		}
	}
	info, err := t.file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(t.file, 0, info.Size()), nil
}

// Close releases the archive.
func (t *Toolkit) Close() error {
	if t.file == nil {
		return nil
	}
	return t.file.Close()
}
