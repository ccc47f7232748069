//go:build !linux

package tree

// stampsDirectories makes no promise here, so every directory is listed again.
func stampsDirectories(int) bool { return false }
