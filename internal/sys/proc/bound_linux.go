package proc

import "syscall"

// Bound returns the attributes of a child that leads a [Group], and gets SIGTERM when the thread that started it dies.
func Bound() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
