package supervise

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/sys/proc"
)

// bindToSupervisor makes the Job's orphans children of the supervisor, even those that left its session,
// and has the Job told when the supervisor dies.
func bindToSupervisor() *syscall.SysProcAttr {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	return proc.Bound()
}

func liveProcesses() (all []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
		p, state := process{pid: pid}, ""
		if _, err := fmt.Sscan(string(afterName), &state, &p.parent, &p.group, &p.session); err == nil && state != "Z" {
			all = append(all, p)
		}
	}
	return all
}
