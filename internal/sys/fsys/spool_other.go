//go:build !linux

package fsys

import "os"

func createUnnamed(dir string) (*os.File, error) { return createAndUnlink(dir) }

// release does nothing: here the space comes back at Close.
func (s *Spool) release(_, _ int64) {}
