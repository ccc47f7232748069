package anongit

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// BlameFullDisk returns err, unless that is a [*Failure] for want of room under [Session.Scratch].
// Git does not always give the cause, and a failed fetch would pass for a fault of the network.
func (s *Session) BlameFullDisk(err error) error {
	failure, ok := errors.AsType[*Failure](err)
	if !ok {
		return err
	}
	cause := fsys.TryWriting(s.dir.Path(), 4, 16<<10) // more than git gives back when it removes its lock files
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT} {
		if errors.Is(cause, errno) || failure.blames(errno) {
			return scratchFault(filepath.Dir(s.dir.Path()), errno)
		}
	}
	return err
}

// blames passes over what the server said, whose disk is not ours.
func (f *Failure) blames(errno syscall.Errno) bool {
	for line := range strings.Lines(strings.ToLower(f.Stderr)) {
		if strings.Contains(line, errno.Error()) && !strings.Contains(line, "remote") {
			return true
		}
	}
	return false
}

func scratchFault(dir string, err error) error {
	return fault.Env("scratch", "git cannot keep its files here: %w", err).At(dir).WithHint("set TMPDIR to a writable directory with room")
}
