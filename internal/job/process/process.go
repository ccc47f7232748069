package process

import (
	"bufio"
	_ "embed" // for the plugin
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/hfpipe/hfpipe/internal/sys/proc"
)

//go:embed hfpipe_gate.py
var gatePlugin []byte

const (
	gateFile, gateClass = "hfpipe_gate.py", "hfpipe_gate:Gate"
	// drainTime bounds the wait for output that a process outside Harbor's group still holds open.
	drainTime     = 5 * time.Second
	maxEventBytes = 1 << 20
)

// EventKind says what has happened in Harbor.
type EventKind string

// The events. All but the last come from the plugin.
const (
	Asked   EventKind = "ask"     // a trial waits for [Process.Admit]
	Unbuilt EventKind = "unbuilt" // Harbor could not set an admitted trial up; Ended follows
	Ended   EventKind = "end"     // Harbor has done with an admitted trial and its folder
	Exited  EventKind = "exit"    // nothing of Harbor's process group is left, and its log is complete
)

// Event is one thing that has happened in Harbor.
type Event struct {
	Kind  EventKind `json:"event"`
	Trial string    `json:"trial"` // the name of its folder
	// For Unbuilt.
	Task      string `json:"task"`
	Exception string `json:"exception"`
	Message   string `json:"message"`
	// For Exited.
	Err error `json:"-"`
}

// Process is Harbor, in a process group of its own so that its children can be ended with it.
type Process struct {
	cmd    *exec.Cmd
	gate   *os.File
	exited chan struct{}
	stop   sync.Once
}

// Start runs cmd, with both its streams going to log. report gets its events in order, of which the last is [Exited].
func Start(cmd *exec.Cmd, log io.Writer, report func(Event)) (*Process, error) {
	output, theirOutput, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirOutput.Close()
	gate, theirGate, err := socketPair()
	if err != nil {
		output.Close()
		return nil, err
	}
	defer theirGate.Close()
	// The kernel stops Harbor if this process is killed, so that no sandbox is paid for unwatched.
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = theirOutput, theirOutput, []*os.File{theirGate}, proc.Bound()
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, output.Close(), gate.Close())
	}
	p := &Process{cmd: cmd, gate: gate, exited: make(chan struct{})}
	var readers sync.WaitGroup
	readers.Go(func() {
		_, _ = io.Copy(log, output)
		_, _ = io.Copy(io.Discard, output) // a log that fails must not block Harbor
	})
	readers.Go(func() { readEvents(gate, report) })
	go func() {
		err := cmd.Wait()
		close(p.exited)
		proc.Group(cmd.Process.Pid).Kill()
		_ = output.SetReadDeadline(time.Now().Add(drainTime))
		_ = syscall.Shutdown(int(gate.Fd()), syscall.SHUT_RD) // what was sent can still be read
		readers.Wait()
		output.Close()
		report(Event{Kind: Exited, Err: err})
		gate.Close()
	}()
	return p, nil
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "gate"), os.NewFile(uintptr(fds[1]), "gate"), nil
}

func readEvents(gate io.Reader, report func(Event)) {
	lines := bufio.NewScanner(gate)
	lines.Buffer(nil, maxEventBytes)
	for lines.Scan() {
		var event Event
		if json.Unmarshal(lines.Bytes(), &event) == nil && event.Kind != Exited {
			report(event)
		}
	}
}

// Admit lets a trial that has asked begin.
func (p *Process) Admit(trial string) {
	_ = json.NewEncoder(p.gate).Encode(trial) // if Harbor has gone, Exited follows
}

// Stop asks Harbor to take its sandboxes down, and kills its group after grace. It does not wait.
func (p *Process) Stop(grace time.Duration) {
	// Only Harbor gets the signal, and only once: its children and a second signal could cut its cleanup short.
	p.stop.Do(func() {
		_ = p.cmd.Process.Signal(syscall.SIGTERM)
		go func() {
			select {
			case <-p.exited:
			case <-time.After(grace):
				proc.Group(p.cmd.Process.Pid).Kill()
			}
		}()
	})
}
