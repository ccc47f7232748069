package bundle

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const hintBundleDir = "a bundle directory holds exactly " + ManifestName + " and " + PayloadName + "; hf-bundle DIR -o OUTDIR writes one"

// NewReader reads a bundle stream up to its payload, and checks the manifest.
func NewReader(stream io.Reader) (*Reader, error) {
	m, err := readStreamStart(ustar.NewInput(context.Background(), stream))
	if err != nil {
		return nil, err
	}
	r := NewPartsReader(m, stream)
	r.inStream = true
	return r, nil
}

// NewPartsReader returns a Reader of a bundle whose payload comes on its own.
func NewPartsReader(m *Manifest, payload io.Reader) *Reader {
	return &Reader{Manifest: m, source: payload}
}

// Ranges opens length bytes of a payload from an offset. It is called from several goroutines,
// and never for nothing or for bytes past the size that the manifest states.
type Ranges = func(ctx context.Context, offset, length int64) (io.ReadCloser, error)

// NewRangeReader returns a Reader of a bundle whose payload can be read in ranges. It opens nothing before it is used.
// The caller has checked that the payload has the manifest's size.
func NewRangeReader(m *Manifest, payload Ranges) *Reader {
	return &Reader{Manifest: m, ranges: &payload}
}

// Open opens a bundle directory, or a file that holds a bundle stream, and checks the manifest.
// The caller closes the Reader.
func Open(path string) (*Reader, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, cannotOpen(path, err)
	}
	if info, err := f.Stat(); err == nil && info.IsDir() {
		defer f.Close()
		return openDir(f)
	}
	r, err := NewReader(f)
	if err != nil {
		f.Close()
		return nil, err
	}
	r.file = f
	return r, nil
}

func openDir(dir *os.File) (*Reader, error) {
	manifest, size, err := openPart(dir.Name(), ManifestName)
	if err != nil {
		return nil, err
	}
	defer manifest.Close()
	names, err := dir.Readdirnames(3) // one too many is enough
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if name != ManifestName && name != PayloadName {
			return nil, fault.Reject("not_a_bundle", "does not belong in a bundle").At(filepath.Join(dir.Name(), name)).WithHint(hintBundleDir)
		}
	}
	m, err := parseManifest(ustar.NewInput(context.Background(), manifest), size)
	if err != nil {
		return nil, err
	}
	payload, size, err := openPart(dir.Name(), PayloadName)
	if err != nil {
		return nil, err
	}
	if err := m.checkPayloadSize(size); err != nil {
		payload.Close()
		return nil, err
	}
	r := NewPartsReader(m, payload)
	r.file = payload
	return r, nil
}

func openPart(dir, name string) (*os.File, int64, error) {
	path := dir + "/" + name
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not make us wait
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, fault.Reject("not_a_bundle", "is not a bundle: it has no %s", name).At(dir).WithHint(hintBundleDir)
	} else if err != nil {
		return nil, 0, cannotOpen(path, err)
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fault.Reject("not_a_bundle", "is not a regular file").At(path).WithHint(hintBundleDir)
	}
	if err != nil {
		f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}

func cannotOpen(path string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return fault.Reject("not_found", "cannot open the bundle: %w", err).At(path)
	}
	return fault.Env("io", "cannot open the bundle: %w", err).At(path)
}
