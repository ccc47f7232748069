package process

import "syscall"

// ownGroup also has the kernel stop Harbor if this process is killed, so that no sandbox is paid for unwatched.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
