package fsys

import (
	"os"
	"path/filepath"
	"strconv"
)

// TryWriting returns why dir cannot take so many files of that size, or nil. It writes them, since only that shows a quota.
func TryWriting(dir string, files, bytes int) error {
	probe, err := os.MkdirTemp(dir, "probe-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(probe)
	block := make([]byte, bytes)
	for i := 0; i < files && err == nil; i++ {
		err = os.WriteFile(filepath.Join(probe, strconv.Itoa(i)), block, 0o600)
	}
	return err
}
