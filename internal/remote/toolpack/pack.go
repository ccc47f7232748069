package toolpack

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

const entrypoint = "hf-job"

// Filters are the programs on a Job's PATH, beside hf-job.
var Filters = []string{"hf-extract", "hf-gitpin", "hf-harbor", "hf-launch", "hf-plan", "hf-stage", "hf-verify"}

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// ID returns the identity of the toolkit whose programs lie in dir: the SHA-256 of their tar.
func ID(dir string) (string, error) {
	hash := sha256.New()
	err := pack(hash, dir)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// compress writes the tar of the programs in dir as gzip, which any image's tar reads, with their [ID] as its comment.
func compress(w io.Writer, dir string) error {
	out, err := gzip.NewWriterLevel(w, gzip.BestCompression)
	if err != nil {
		return err
	}
	if out.Comment, err = ID(dir); err != nil {
		return err
	}
	return errors.Join(pack(out, dir), out.Close())
}

// pack writes a flat tar that depends only on the programs' bytes. Names of one file stay hard links.
func pack(w io.Writer, dir string) error {
	archive := tar.NewWriter(w)
	var packed []fs.FileInfo
	for _, name := range append([]string{entrypoint}, Filters...) {
		info, err := addProgram(archive, filepath.Join(dir, name), packed)
		if err != nil {
			return err
		}
		packed = append(packed, info)
	}
	return archive.Close()
}

func addProgram(archive *tar.Writer, path string, packed []fs.FileInfo) (fs.FileInfo, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	header := tar.Header{Name: info.Name(), Mode: 0o755, Size: info.Size(), ModTime: time.Unix(0, 0), Format: tar.FormatUSTAR}
	if i := slices.IndexFunc(packed, func(other fs.FileInfo) bool { return os.SameFile(info, other) }); i >= 0 {
		header.Typeflag, header.Linkname, header.Size = tar.TypeLink, packed[i].Name(), 0
	}
	if err := archive.WriteHeader(&header); err != nil {
		return nil, err
	}
	_, err = io.CopyBuffer(archive, io.LimitReader(file, header.Size), make([]byte, 256<<10))
	return info, err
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
