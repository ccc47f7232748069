//go:build !linux

package proc

import "syscall"

// Bound returns the attributes of a child that leads a [Group]. Only Linux also signals it when its parent dies.
func Bound() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
