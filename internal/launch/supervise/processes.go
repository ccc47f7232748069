package supervise

import (
	"os"
	"slices"
	"syscall"
	"time"
)

// killLimit is how long to insist on a process that does not die, such as one stuck in a disk's driver.
const killLimit = 10 * time.Second

type process struct{ pid, parent, group, session int }

// awaitExit returns once no live process is chosen, or after limit.
func awaitExit(limit time.Duration, chosen func(process) bool) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline) && slices.ContainsFunc(liveProcesses(), chosen); {
		time.Sleep(2 * pollInterval)
	}
}

// killAll kills the members of a session and all their descendants, but not the caller, and waits until they are gone.
func killAll(session int) {
	for deadline := time.Now().Add(killLimit); time.Now().Before(deadline); time.Sleep(pollInterval / 5) {
		signalled := false
		for _, pid := range family(liveProcesses(), session) {
			if pid != os.Getpid() && syscall.Kill(pid, syscall.SIGKILL) == nil {
				signalled = true
			}
		}
		if !signalled {
			return
		}
	}
}

func family(all []process, session int) (pids []int) {
	if session <= 1 {
		return nil
	}
	outsiders := map[int][]int{} // by parent
	for _, p := range all {
		if p.session == session || p.pid == session { // under a scheduler the supervisor may lead no session
			pids = append(pids, p.pid)
		} else {
			outsiders[p.parent] = append(outsiders[p.parent], p.pid)
		}
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, outsiders[pids[i]]...)
	}
	return pids
}
