package process

import (
	"context"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	// sweepInterval is how often a running Harbor's trials are looked at.
	sweepInterval = time.Second
	// drainTime bounds the wait for output that a process outside Harbor's group still holds open.
	drainTime = 5 * time.Second
)

// Process is Harbor, in a process group of its own so that its children can be ended with it.
type Process struct {
	cmd     *exec.Cmd
	pipe    *os.File
	exited  chan struct{}
	drained chan struct{}
	err     error // how it ended, once exited is closed
}

// Start runs cmd, with both its streams going to log.
func Start(cmd *exec.Cmd, log io.Writer) (*Process, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = writer, writer, ownGroup()
	if err := cmd.Start(); err != nil {
		reader.Close()
		return nil, err
	}
	p := &Process{cmd: cmd, pipe: reader, exited: make(chan struct{}), drained: make(chan struct{})}
	go func() {
		defer close(p.drained)
		_, _ = io.Copy(log, reader)
		_, _ = io.Copy(io.Discard, reader) // a log that fails must not block Harbor
	}()
	go func() {
		defer close(p.exited)
		p.err = cmd.Wait()
	}()
	return p, nil
}

// Watch calls sweep at intervals until the process ends, and stops the process if ctx ends or sweep returns false.
// It reports whether it did so. Nothing of the process group is left when it returns.
func (p *Process) Watch(ctx context.Context, grace time.Duration, sweep func() bool) (stopped bool) {
	// Once, since a second signal may cut its cleanup short; and at once, even during a long sweep.
	terminate := sync.OnceFunc(func() { _ = p.cmd.Process.Signal(syscall.SIGTERM) })
	defer context.AfterFunc(ctx, terminate)()
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for running := true; running && !stopped; {
		select {
		case <-p.exited:
			running = false
		case <-ctx.Done():
			stopped = true
		case <-ticker.C:
			stopped = !sweep()
		}
	}
	if stopped {
		terminate()
		deadline := time.After(grace)
		sweep() // whoever stops this Job may not wait as long as Harbor takes
		select {
		case <-p.exited:
		case <-deadline:
		}
	}
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
	<-p.exited
	_ = p.pipe.SetReadDeadline(time.Now().Add(drainTime))
	<-p.drained
	p.pipe.Close()
	return stopped
}

// Err returns how Harbor ended, once [Process.Watch] has returned.
func (p *Process) Err() error { return p.err }
