package results

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/meter"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	sumsSuffix = ".sha256"
	// windowBytes bounds the memory that a frame takes to write and to read.
	windowBytes = 8 << 20
)

// FileChanged is the code of a failure of [Packer.Pack] that another try may not meet.
const FileChanged = "file_changed"

// Packer turns the folders of tries into frames, one at a time.
type Packer struct {
	// Mask is applied to names, link targets and content.
	Mask *redact.Redactor
	// Warn is told of each file that is left out (file_left_out) or that held a secret (secret_masked).
	Warn func(*fault.Error)

	encoder *zstd.Encoder
}

// Pack writes the folder dir to w as one frame, under name. Containers write into dir, so no link is followed,
// and special files and what a container's user kept to itself are left out.
func (p *Packer) Pack(w io.Writer, dir, name string) (span layout.Span, err error) {
	if p.encoder == nil {
		if p.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(windowBytes)); err != nil {
			return span, err
		}
	}
	packed, plain := newDigester(), new(meter.Count)
	p.encoder.Reset(io.MultiWriter(w, packed))
	f := frameWriter{Packer: p, tar: tar.NewWriter(io.MultiWriter(p.encoder, plain))}
	err = filepath.WalkDir(dir, func(source string, entry fs.DirEntry, err error) error {
		member := path.Join(name, p.Mask.String(filepath.ToSlash(source[len(dir):])))
		if err == nil {
			err = f.add(source, member, entry)
		}
		if source != dir && concernsOneFile(err) {
			p.Warn(fault.Env("file_left_out", "was not kept: %w", errors.Unwrap(err)).At(member))
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		return err
	})
	if err == nil {
		err = f.finish(name)
	}
	return layout.Span{Name: name, Bytes: packed.n, TarBytes: int64(*plain), SHA256: packed.sum()}, err
}

// concernsOneFile reports whether err says nothing about the other files.
func concernsOneFile(err error) bool {
	failed, ok := errors.AsType[*fs.PathError](err)
	return ok && failed.Op != "write" && (errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) ||
		errors.Is(err, syscall.ENAMETOOLONG) || errors.Is(err, syscall.ELOOP) || errors.Is(err, fsys.ErrNotRegular))
}

type frameWriter struct {
	*Packer
	tar  *tar.Writer
	sums bytes.Buffer
}

func (f *frameWriter) add(source, member string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	// GNU headers take any bytes as a name, where PAX wants UTF-8.
	header := &tar.Header{Name: member, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatGNU}
	switch info.Mode().Type() {
	case 0:
		return f.addFile(source, header)
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, member+"/"
	case fs.ModeSymlink:
		target, err := os.Readlink(source)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, f.Mask.String(target)
	default:
		return &fs.PathError{Op: "open", Path: source, Err: fsys.ErrNotRegular}
	}
	return f.tar.WriteHeader(header)
}

// addFile reads the file twice: its header needs the size that it has once masked.
func (f *frameWriter) addFile(source string, header *tar.Header) error {
	file, err := fsys.OpenRegular(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	content := func() io.Reader { return io.NewSectionReader(file, 0, info.Size()) }
	size, stored := new(meter.Count), newDigester()
	masked, err := CopyMasked(size, content(), f.Mask)
	if err != nil {
		return err
	}
	header.Typeflag, header.Size = tar.TypeReg, int64(*size)
	if err := f.tar.WriteHeader(header); err != nil {
		return err
	}
	_, err = CopyMasked(io.MultiWriter(f.tar, stored), content(), f.Mask)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && stored.n != header.Size {
		return fault.Env(FileChanged, "it changed while it was packed").At(header.Name)
	} else if err != nil {
		return err
	}
	if masked {
		f.Warn(SecretMasked(header.Name))
	}
	f.sums.WriteString(sumLine(stored.sum(), header.Name))
	return nil
}

// CopyMasked copies r to w through a mask, and reports whether that changed anything.
func CopyMasked(w io.Writer, r io.Reader, mask *redact.Redactor) (masked bool, err error) {
	var read, written maphash.Hash
	written.SetSeed(read.Seed())
	masker := mask.Writer(io.MultiWriter(w, &written))
	if err = pump(masker, io.TeeReader(r, &read)); err == nil {
		err = masker.Close()
	}
	return read.Sum64() != written.Sum64(), err
}

// SecretMasked is the warning for a file that [CopyMasked] changed.
func SecretMasked(name string) *fault.Error {
	return fault.Reject("secret_masked", "held a secret, which is masked in this copy").At(name).
		WithHint("the task or the agent saw that value; replace it if you do not trust them")
}

// finish leaves the tar open, so that the next frame continues it.
func (f *frameWriter) finish(name string) error {
	err := f.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name + sumsSuffix, Mode: 0o644, Size: int64(f.sums.Len()), Format: tar.FormatGNU})
	if err == nil {
		_, err = f.sums.WriteTo(f.tar)
	}
	if err == nil {
		err = f.tar.Flush()
	}
	return errors.Join(err, f.encoder.Close())
}

var sumEscapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

// sumLine returns a line as sha256sum writes it.
func sumLine(digest, name string) string {
	if escaped := sumEscapes.Replace(name); escaped != name {
		return fmt.Sprintf("\\%s  %s\n", digest, escaped)
	}
	return fmt.Sprintf("%s  %s\n", digest, name)
}

type digester struct {
	n    int64
	hash hash.Hash
}

func newDigester() *digester { return &digester{hash: sha256.New()} }

func (d *digester) Write(p []byte) (int, error) {
	d.n += int64(len(p))
	return d.hash.Write(p)
}

func (d *digester) sum() string { return hex.EncodeToString(d.hash.Sum(nil)) }
