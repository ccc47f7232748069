// Package proc runs a child in a process group of its own, and ends the group: SIGTERM, a grace period, then SIGKILL.
package proc

import (
	"context"
	"os/exec"
	"syscall"
	"time"
)

// Group is the process group that a child leads, named by the child's pid.
type Group int

// Terminate sends SIGTERM to every member.
func (g Group) Terminate() error { return syscall.Kill(-int(g), syscall.SIGTERM) }

// Kill sends SIGKILL to every member that is left.
func (g Group) Kill() { _ = syscall.Kill(-int(g), syscall.SIGKILL) }

// Stop terminates the group, waits at most grace for exited to be closed, and kills what is left.
func (g Group) Stop(exited <-chan struct{}, grace time.Duration) {
	_ = g.Terminate() // it may be gone already
	select {
	case <-exited:
	case <-time.After(grace):
	}
	g.Kill()
}

// Cmd is a command in a session of its own, so it has no terminal to prompt on and gets no Ctrl-C.
// Its Wait, Run and Output leave nothing of its group behind.
type Cmd struct{ *exec.Cmd }

// Command is [exec.CommandContext] for a whole group. When ctx ends the group gets SIGTERM, and after grace SIGKILL.
// grace also bounds the wait for a grandchild that keeps the command's pipes open.
func Command(ctx context.Context, grace time.Duration, name string, args ...string) Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return Group(cmd.Process.Pid).Terminate() }
	cmd.WaitDelay = grace
	return Cmd{cmd}
}

// Wait is [exec.Cmd.Wait].
func (c Cmd) Wait() error {
	defer c.killGroup()
	return c.Cmd.Wait()
}

// Run is [exec.Cmd.Run].
func (c Cmd) Run() error {
	defer c.killGroup()
	return c.Cmd.Run()
}

// Output is [exec.Cmd.Output].
func (c Cmd) Output() ([]byte, error) {
	defer c.killGroup()
	return c.Cmd.Output()
}

func (c Cmd) killGroup() {
	if c.Process != nil {
		Group(c.Process.Pid).Kill()
	}
}
