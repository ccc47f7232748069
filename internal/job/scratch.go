package job

import (
	"cmp"
	"os"

	"github.com/hfpipe/hfpipe/internal/job/output"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// scratchPrefix is one that nobody would choose: a directory that has it, and no live owner, is removed.
	scratchPrefix = "hf-harbor-unmasked-"
	// A disk that cannot take this many files of this size counts as full.
	probeFiles, probeBytes = 16, 64 << 10
)

// openScratch makes the directory in which Harbor works and the summaries are made, and clears those of Jobs that were killed.
func (j *job) openScratch() (closeScratch func(), err error) {
	parent, err := fsys.Abs(cmp.Or(j.Scratch, os.TempDir()))
	if err == nil {
		err = os.MkdirAll(parent, 0o700)
	}
	var scratch *stagedir.Scratch
	if err == nil {
		scratch, err = stagedir.NewScratch(parent, scratchPrefix)
	}
	if err != nil {
		return nil, blameScratch(err)
	}
	j.setup.WorkDir = scratch.Path()
	if full := j.scratchFull(); full != nil {
		scratch.Close()
		return nil, full
	}
	return func() {
		if err := scratch.Close(); err != nil {
			j.out.Warn(fault.Env("scratch_left", "cannot be removed, and its secrets are not masked: %w", err).At(scratch.Path()))
		}
		stagedir.ClearScratch(parent, scratchPrefix) // the Harbor of a killed Job may have written on after this one began
	}, nil
}

func blameScratch(err error) *fault.Error {
	code := "io"
	if output.IsFull(err) {
		code = "scratch_full"
	}
	return fault.Env(code, "cannot use Harbor's scratch directory: %w", err).WithHint("make room, or name another place with --work")
}

// scratchFull returns a fault if the scratch directory has no room.
func (j *job) scratchFull() *fault.Error {
	if err := fsys.TryWriting(j.setup.WorkDir, probeFiles, probeBytes); output.IsFull(err) {
		return blameScratch(err)
	}
	return nil
}
