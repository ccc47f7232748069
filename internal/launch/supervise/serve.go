package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/sys/proc"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/internal/text/redact"
)

const scratchPrefix = "hfpipe-job."

// drainLimit is how long the log waits for a process that could not be ended, such as one of another user.
const drainLimit = 2 * time.Second

// supervisor is one Job, from the inside.
type supervisor struct {
	order
	folder  folder
	scratch *stagedir.Scratch // the Job's TMPDIR
	lock    *os.File
}

// Serve is the supervisor. It reads the order of [Jobs.Start], answers it, and returns when the Job has ended.
// Cancelling ctx cancels the Job.
func Serve(ctx context.Context, orders io.Reader, answers io.Writer) error {
	var s supervisor
	if err := decode(orders, &s.order); err != nil {
		return fmt.Errorf("no order on stdin: %w", err)
	}
	closeInherited()
	// A lost answer changes nothing: the next submit finds the Job by its labels.
	reply := func(a answer) { _ = encode(answers, a) }
	switch err := s.claim(); {
	case errors.Is(err, fs.ErrExist):
		reply(answer{Adopted: true})
		return nil
	case err != nil:
		reply(answer{Error: err.Error()})
		return err
	}
	defer s.lock.Close()
	reply(answer{})
	ended := s.run(ctx)
	s.scratch.Close()
	return s.folder.writeEnd(ended)
}

// Foreground supervises p in this process, for a scheduler that has started it, and appends to the log in dir.
// Cancelling ctx cancels the Job. If p still runs from an earlier call, on any machine that shares dir, it waits for that.
func Foreground(ctx context.Context, dir string, p Process) End {
	scratch, err := stagedir.NewScratch(os.TempDir(), scratchPrefix)
	if err != nil {
		return Failure(launch.NotStarted, "it could not start: %v", err)
	}
	defer scratch.Close()
	s := supervisor{order: order{Process: p}, folder: folder(dir), scratch: scratch}
	return s.run(ctx)
}

// closeInherited lets go of what the submitter's shell had open, such as a pipe that somebody reads to its end, or a lock.
// Go's own descriptors are all close-on-exec.
func closeInherited() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

// claim creates the Job's folder, or fails with [fs.ErrExist].
func (s *supervisor) claim() (err error) {
	if err := os.MkdirAll(string(s.Jobs), 0o700); err != nil {
		return err
	}
	dir, err := stagedir.NewScratch(string(s.Jobs), ".new-")
	if err != nil {
		return err
	}
	defer dir.Close()
	if s.scratch, err = stagedir.NewScratch(cmp.Or(s.TempDir, os.TempDir()), scratchPrefix); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			s.scratch.Close()
		}
	}()
	draft := folder(dir.Path())
	if s.lock, err = draft.hold(supervisorLock); err != nil {
		return err
	}
	began := start{"hfpipe/local-job/v1", s.Labels, time.Now().UTC(), os.Getpid(), s.scratch.Path(), s.Grace}
	if err := cmp.Or(os.WriteFile(draft.path(LogName), nil, 0o600), draft.reserveEnd(), draft.write(startName, began)); err != nil {
		return err
	}
	s.folder = s.Jobs.folder(ID(s.Labels))
	return os.Rename(dir.Path(), string(s.folder))
}

func (s *supervisor) run(ctx context.Context) End {
	failed := func(err error) End { return Failure(launch.NotStarted, "it could not start: %v", err) }
	log, err := os.OpenFile(s.folder.path(LogName), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return failed(err)
	}
	defer log.Close()
	output, input, err := os.Pipe()
	if err != nil {
		return failed(err)
	}
	defer output.Close()
	runtime.LockOSThread() // the signal for a parent's death is tied to the thread that forked
	defer runtime.UnlockOSThread()
	pid, err := s.spawn(input)
	input.Close()
	if err != nil {
		return failed(err)
	}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		masked := redact.New(slices.Collect(maps.Values(s.Secrets))...).Writer(log)
		_, _ = io.Copy(masked, output)
		masked.Close()
		_, _ = io.Copy(io.Discard, output) // a log that cannot be written must not stall the Job
	}()
	ended := s.watch(ctx, pid)
	killAll(os.Getpid())
	_ = output.SetReadDeadline(time.Now().Add(drainLimit))
	<-copied
	ended.Time = time.Now().UTC()
	return ended
}

func (s *supervisor) spawn(output *os.File) (pid int, err error) {
	scratch := s.scratch.Path()
	environment := map[string]string{"HOME": filepath.Join(scratch, "home")}
	maps.Copy(environment, s.Environment)
	maps.Copy(environment, s.Secrets)
	environment["JOB_ID"], environment["TMPDIR"] = ID(s.Labels), scratch
	if err := errors.Join(os.Mkdir(filepath.Join(scratch, "home"), 0o700), os.Setenv("PATH", environment["PATH"])); err != nil {
		return 0, err
	}
	lock, err := s.folder.hold(processLock)
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	if len(s.Command) == 0 {
		return 0, errors.New("the command is empty")
	}
	cmd := exec.Command(s.Command[0], s.Command[1:]...)
	cmd.Dir = cmp.Or(s.Dir, scratch)
	for _, name := range slices.Sorted(maps.Keys(environment)) {
		cmd.Env = append(cmd.Env, name+"="+environment[name])
	}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = output, output, []*os.File{lock, s.scratch.Lock()}
	cmd.SysProcAttr = bindToSupervisor()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

// watch returns when the Job's first process has ended, by itself or because it had to.
func (s *supervisor) watch(ctx context.Context, pid int) End {
	exited := make(chan syscall.WaitStatus, 1)
	go reap(pid, exited)
	var timeout <-chan time.Time
	if s.Timeout > 0 {
		timeout = time.After(s.Timeout)
	}
	ticks := time.Tick(4 * pollInterval)
	for {
		select {
		case status := <-exited:
			s.awaitOrphans()
			return endOf(status)
		case <-timeout:
			return s.stop(pid, exited, Failure(launch.TimedOut, "it passed its timeout of %v", s.Timeout))
		case <-ctx.Done():
			return s.stop(pid, exited, End{State: launch.Cancelled, Message: "its supervisor was told to stop"})
		case <-ticks:
			if _, err := os.Stat(s.folder.path(CancelName)); err == nil {
				return s.stop(pid, exited, End{State: launch.Cancelled})
			}
			if _, err := os.Stat(string(s.folder)); errors.Is(err, fs.ErrNotExist) { // nothing could ever cancel it
				return s.stop(pid, exited, End{State: launch.Cancelled})
			}
		}
	}
}

// awaitOrphans gives the grace period to the process groups that the Job's first process has left in this session.
// Harbor is one: it gets SIGTERM when its parent dies, and then stops its sandboxes. A second signal would interrupt that.
func (s *supervisor) awaitOrphans() {
	session, _ := unix.Getsid(0)
	awaitExit(s.Grace, func(p process) bool { return p.parent == os.Getpid() && p.session == session && p.group == p.pid })
}

func (s *supervisor) stop(group int, exited <-chan syscall.WaitStatus, reason End) End {
	_ = proc.Group(group).Terminate()
	select {
	case <-exited:
	case <-time.After(s.Grace):
	}
	return reason
}

// reap collects every child, adopted ones too, and reports the end of one.
func reap(pid int, exited chan<- syscall.WaitStatus) {
	for {
		var status syscall.WaitStatus
		switch child, err := syscall.Wait4(-1, &status, 0, nil); {
		case child == pid:
			exited <- status
		case err != nil && !errors.Is(err, syscall.EINTR):
			return
		}
	}
}

func endOf(status syscall.WaitStatus) End {
	switch {
	case status.Signaled():
		return Failure(launch.Signalled, "it died of signal %d (%v)", int(status.Signal()), status.Signal())
	case status.ExitStatus() != 0:
		return Failure(launch.Exited, "it exited with %d", status.ExitStatus())
	}
	return End{State: launch.Succeeded}
}
