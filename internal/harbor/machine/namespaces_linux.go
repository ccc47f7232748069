package machine

import (
	"context"
	"os"
	"os/exec"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/run/checkup"
)

// checkNamespaces takes the host environment's first steps, which a locked-down kernel or a container refuses:
// it makes user, mount and pid namespaces, and mounts in them.
func (m Machine) checkNamespaces(ctx context.Context) *checkup.Finding {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", "! command -v mount >/dev/null || mount -n -t proc proc /proc")
	cmd.Env = m.environ(nil)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS, // with which Go also makes all mounts private
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if err == nil {
		return nil
	}
	return &checkup.Finding{
		Code: "host_unavailable", Message: "the host environment needs user namespaces, and this machine refuses them: " + withComplaint(err, string(out)).Error(),
		Hint: "use a container engine, or ask an administrator: the settings are the sysctls user.max_user_namespaces and, " +
			"on Ubuntu, kernel.apparmor_restrict_unprivileged_userns; a container must be privileged",
	}
}
