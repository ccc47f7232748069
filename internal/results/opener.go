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
