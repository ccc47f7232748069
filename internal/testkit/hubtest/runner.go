package hubtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// stopGrace is how long a Job may outlive its SIGTERM.
const stopGrace = 20 * time.Second

// run takes a Job from SCHEDULING to its end.
func (s *Server) run(ctx context.Context, j *job, gate chan struct{}) {
	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
		}
	}
	seconds := defaultTimeoutSeconds
	if j.Spec.TimeoutSeconds != nil {
		seconds = *j.Spec.TimeoutSeconds
	}
	limited, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
	defer cancel()
	log := &jobLog{server: s, job: j}
	cmd, err := s.prepare(limited, j)
	if err == nil {
		fmt.Fprintf(log, "===== Job started at %s =====\n", time.Now().UTC().Format(time.DateTime))
		err = runGroup(cmd, log)
	}
	if len(log.partial) > 0 {
		fmt.Fprintln(log)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range j.writesTo {
		s.absorb(b)
		b.shared.writers--
	}
	switch exit, failed := errors.AsType[*exec.ExitError](err); {
	case j.Ended():
	case ctx.Err() != nil:
		j.end("CANCELED", "")
	case limited.Err() != nil:
		j.end("ERROR", "Job timeout")
	case failed:
		j.end("ERROR", fmt.Sprintf("Job failed with exit code: %d", exit.ExitCode()))
	case err != nil:
		j.end("ERROR", err.Error())
	default:
		j.end("COMPLETED", "")
	}
}

// runGroup runs cmd as a container would: when it ends, so does its process group.
func runGroup(cmd *exec.Cmd, log io.Writer) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopGrace
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = input, input
	err = cmd.Start()
	input.Close()
	if err != nil {
		return err
	}
	copied := make(chan struct{})
	go func() {
		_, _ = output.WriteTo(log)
		close(copied)
	}()
	err = cmd.Wait()
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	_ = output.SetReadDeadline(time.Now().Add(stopGrace))
	<-copied
	return err
}

// prepare lays the volumes out and returns the Job's command. Nothing is really mounted: an argument or
// a variable that is a mount path, or a path below one, is pointed at that volume's directory.
func (s *Server) prepare(ctx context.Context, j *job) (*exec.Cmd, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	root, err := s.newDir()
	if err != nil {
		return nil, err
	}
	mounts := map[string]string{}
	for _, volume := range j.Spec.Volumes {
		if mounts[volume.MountPath], err = s.mount(j, volume); err != nil {
			return nil, fmt.Errorf("cannot mount %s: %w", volume.MountPath, err)
		}
	}
	locate := func(text string) string {
		for mountPath, dir := range mounts {
			if strings.HasPrefix(text+"/", mountPath+"/") {
				return dir + text[len(mountPath):]
			}
		}
		return text
	}
	for _, name := range []string{"home", "tmp"} {
		if err := os.Mkdir(filepath.Join(root, name), 0o700); err != nil {
			return nil, err
		}
	}
	// env looks the command up on the Job's PATH, not on ours.
	cmd := exec.CommandContext(ctx, "/usr/bin/env")
	for _, arg := range slices.Concat(j.Spec.Command, j.Spec.Arguments) {
		cmd.Args = append(cmd.Args, locate(arg))
	}
	cmd.Dir = filepath.Join(root, "home")
	cmd.Env = append([]string{"HOME=" + cmd.Dir, "TMPDIR=" + filepath.Join(root, "tmp")}, s.Image...)
	cmd.Env = append(cmd.Env, "JOB_ID="+j.ID, "ACCELERATOR=none", "CPU_CORES=2", "MEMORY=16Gi")
	for _, name := range slices.Sorted(maps.Keys(j.Spec.Environment)) {
		cmd.Env = append(cmd.Env, name+"="+locate(j.Spec.Environment[name]))
	}
	for name, value := range j.Spec.Secrets {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	j.Stage, j.started = "RUNNING", time.Now()
	j.announce()
	return cmd, nil
}

// jobLog turns a Job's output into lines.
type jobLog struct {
	server  *Server
	job     *job
	partial []byte
}

func (l *jobLog) Write(p []byte) (int, error) {
	l.server.mu.Lock()
	defer l.server.mu.Unlock()
	l.partial = append(l.partial, p...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			l.job.announce()
			return len(p), nil
		}
		l.job.Log, l.job.logged, l.partial = append(l.job.Log, string(line)), append(l.job.logged, time.Now()), rest
	}
}
