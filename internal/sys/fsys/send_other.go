//go:build !linux

package fsys

import (
	"io"
	"os"
)

// SendFile passes nothing: only Linux sends a file to a pipe or to another file.
func SendFile(io.Writer, *os.File, int64) int64 { return 0 }
