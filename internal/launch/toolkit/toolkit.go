// Package toolkit provides what a remote Job runs: a tar of hf-job and the static Linux filters that it calls.
//
// The tar is flat and reproducible: the same programs give the same bytes. It is looked for in this order:
//
//  1. share/hfpipe/toolkit-linux-ARCH.tar beside the folder of the running program, as an install has it;
//  2. the programs beside the running one, if they are static and built for that machine;
//  3. a build, if the running program lies in a checkout and Go is installed.
package toolkit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// FileName is the tar's name in its [Folder] of a store.
const FileName = "toolkit.tar"

// Folder returns where a store keeps the toolkit with that hash.
func Folder(sha256 string) string { return "toolkits/sha256/" + sha256 }

// Key returns the object that holds the toolkit with that hash.
func Key(sha256 string) string { return Folder(sha256) + "/" + FileName }

// Toolkit is an open tar. Its Reader method gives the bytes.
type Toolkit struct {
	objects.Content
	file *os.File
}

// Close releases the tar.
func (t *Toolkit) Close() error { return t.file.Close() }

// ProgramDir returns the folder of the running program, where an install keeps all the others.
func ProgramDir() (string, error) {
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	return filepath.Dir(program), err
}

// Open returns the toolkit for Linux on arch, which is "amd64" or "arm64".
func Open(ctx context.Context, arch string) (*Toolkit, error) {
	bin, err := ProgramDir()
	if err != nil {
		return nil, err
	}
	return openBeside(ctx, bin, arch)
}

func openBeside(ctx context.Context, bin, arch string) (*Toolkit, error) {
	if _, known := machines[arch]; !known {
		return nil, fault.Reject("platform_unsupported", "there is no toolkit for Linux on %q", arch).WithHint("a Job runs on amd64 or arm64")
	}
	installed := filepath.Join(filepath.Dir(bin), "share", "hfpipe", "toolkit-linux-"+arch+".tar")
	switch file, err := os.Open(installed); {
	case err == nil:
		return describe(file)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	if checkPrograms(bin, arch) == nil {
		return packed(bin, arch)
	}
	checkout := checkoutAbove(bin)
	if checkout == "" {
		return nil, fault.Env("toolkit_missing", "the Job toolkit is not installed").At(installed).
			WithHint("install hfpipe whole: `make install`, or bin and share of a release archive side by side")
	}
	built, err := stagedir.NewScratch(os.TempDir(), buildPrefix)
	if err != nil {
		return nil, err
	}
	defer built.Close()
	if err := build(ctx, checkout, arch, built.Path()); err != nil {
		return nil, err
	}
	return packed(built.Path(), arch)
}

const buildPrefix = "hfpipe-toolkit-"

// packed packs the programs in dir into an unlinked temporary file.
func packed(dir, arch string) (*Toolkit, error) {
	spool, err := fsys.NewSpool()
	if err != nil {
		return nil, err
	}
	if err := Pack(spool, dir, arch); err != nil {
		spool.Close()
		return nil, err
	}
	return describe(spool.File)
}

func describe(file *os.File) (*Toolkit, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, io.NewSectionReader(file, 0, 1<<62))
	if err != nil {
		file.Close()
		return nil, err
	}
	return &Toolkit{objects.Content{Data: file, Size: size, SHA256: hex.EncodeToString(hash.Sum(nil))}, file}, nil
}

// bootstrap hashes a copy, since a mount can change between two reads. Its directory ends with the Job's container.
const bootstrap = `set -eu; dir=$(mktemp -d); cp "$1" "$dir/toolkit.tar"; sum=$(sha256sum <"$dir/toolkit.tar"); ` +
	`[ "${sum%% *}" = "$2" ] || { echo "hfpipe: the toolkit has the hash ${sum%% *}, want $2" >&2; exit 1; }; ` +
	`tar -xof "$dir/toolkit.tar" -C "$dir"; rm "$dir/toolkit.tar"; shift 2; PATH=$dir:$PATH; exec "$@"`

// Bootstrap returns a command that copies the tar at path, refuses it unless it has that hash, unpacks it,
// and becomes command with the toolkit first on PATH. It needs bash, tar and sha256sum.
func Bootstrap(path, sha256 string, command []string) []string {
	return append([]string{"bash", "-c", bootstrap, "hfpipe-bootstrap", path, sha256}, command...)
}
