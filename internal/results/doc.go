// Package results stores the finished tries of a run as archives, and reads them back.
//
// An archive is a tar file compressed with zstd, which tar --zstd unpacks. Each try is a zstd frame of its own, and a
// last frame ends the tar. So a try is read without its neighbours, and moves to another archive as it is. A frame holds
// the try's folder NAME and then NAME.sha256, which lists the digest of each file as sha256sum does.
//
// A [layout.Batch] says where each frame lies and what its digest is. An output is not trusted: no name in it leads out
// of the destination, and no try appears there before all its digests have held.
//
// Files are named from the top of the output, as in package layout.
package results

import (
	"context"
	"io"
	"os"
	"path/filepath"
)

// Opener opens a file of an output, and may be called concurrently. What it returns is read once, from front to back.
// If that is an [io.Seeker], the parts that are not needed are skipped. A missing file is [io/fs.ErrNotExist].
type Opener func(ctx context.Context, name string) (io.ReadCloser, error)

// OpenDir returns the Opener of an output on this machine.
func OpenDir(output string) Opener {
	return func(_ context.Context, name string) (io.ReadCloser, error) {
		return os.Open(filepath.Join(output, filepath.FromSlash(name)))
	}
}

// readsInFlight is how many files of an output are open at once.
const readsInFlight = 8
