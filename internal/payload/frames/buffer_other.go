//go:build !linux

package frames

func adviseHugePages([]byte) {}
