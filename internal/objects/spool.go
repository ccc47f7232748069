package objects

import (
	"io"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
)

// Spool holds a stream until it is known to be good, and then serves as [Content.Data]. Close discards it.
type Spool interface {
	io.Writer
	io.ReaderAt
	io.Closer
}

// Spooler is a store that can put its own spools without copying them.
type Spooler interface {
	NewSpool() (Spool, error)
	// RemoveLeftovers removes the spools of killed writers.
	RemoveLeftovers()
}

// NewSpool returns the best spool for s: its own, or else an unlinked temporary file.
func NewSpool(s Store) (Spool, error) {
	if spooler, ok := s.(Spooler); ok {
		return spooler.NewSpool()
	}
	temp, err := fsys.NewSpool()
	if err != nil {
		return nil, err
	}
	return struct {
		io.WriteCloser
		io.ReaderAt
	}{temp, temp.File}, nil
}
