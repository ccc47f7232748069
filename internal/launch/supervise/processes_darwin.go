package supervise

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/sys/proc"
)

// bindToSupervisor can only give the Job a group: macOS hands every orphan to launchd.
func bindToSupervisor() *syscall.SysProcAttr { return proc.Bound() }

func liveProcesses() (all []process) {
	const zombie = 5 // SZOMB
	table, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, p := range table {
		pid := int(p.Proc.P_pid)
		if session, err := unix.Getsid(pid); err == nil && p.Proc.P_stat != zombie {
			all = append(all, process{pid, int(p.Eproc.Ppid), int(p.Eproc.Pgid), session})
		}
	}
	return all
}
