package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"
)

// timing is what one run of a shell command cost.
type timing struct {
	wall, cpu time.Duration
	peakMiB   float64 // of its largest process
}

// over returns t's wall time as a multiple of the peer's.
func (t timing) over(peer timing) float64 { return t.wall.Seconds() / peer.wall.Seconds() }

// command returns a bash command for the work directory, with env added to the environment.
func (b *bench) command(command string, env ...string) *exec.Cmd {
	cmd := exec.Command("bash", "-eo", "pipefail", "-c", command)
	cmd.Dir = b.work
	cmd.Env = append(append(os.Environ(), "TMPDIR="+b.work, "HFPIPE_CACHE=off"), env...)
	return cmd
}

// shell times a [bench.command], and drops its stdout.
func (b *bench) shell(command string, env ...string) (timing, error) {
	cmd := b.command(command, env...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	forgetPeakMemory()
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return timing{}, fmt.Errorf("%s: %w\n%s", command, err, stderr.Bytes())
	}
	t := timing{wall: time.Since(start), cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		t.peakMiB = float64(usage.Maxrss) / (1 << 10)
		if runtime.GOOS == "darwin" { // which counts bytes
			t.peakMiB /= 1 << 10
		}
	}
	return t, nil
}

// forgetPeakMemory keeps this process's own peak out of a child's, which Linux starts from its parent's.
func forgetPeakMemory() {
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}

// race runs the commands in turns, each after an untimed reset, and returns each one's best time and worst memory.
func (b *bench) race(reset string, commands []string, env ...string) ([]timing, error) {
	best := make([]timing, len(commands))
	for run := range b.runs {
		for i, command := range commands {
			if _, err := b.shell(reset, env...); err != nil {
				return nil, err
			}
			t, err := b.shell(command, env...)
			if err != nil {
				return nil, err
			}
			peak := max(t.peakMiB, best[i].peakMiB)
			if run == 0 || t.wall < best[i].wall {
				best[i] = t
			}
			best[i].peakMiB = peak
		}
	}
	return best, nil
}
