package job

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// scratchPrefix is one that nobody would choose: a directory that has it, and no live owner, is removed.
	scratchPrefix = "hf-harbor-unmasked-"
	// A disk that cannot take this many files of this size counts as full.
	probeFiles, probeBytes = 16, 64 << 10
)

func (j *job) scratchParent() (string, error) { return fsys.Abs(cmp.Or(j.Scratch, os.TempDir())) }

// openScratch makes Harbor's working directory, and clears those of Jobs that were killed.
func (j *job) openScratch() (scratch *stagedir.Scratch, err error) {
	parent, err := j.scratchParent()
	if err == nil {
		err = os.MkdirAll(parent, 0o700)
	}
	if err == nil {
		scratch, err = stagedir.NewScratch(parent, scratchPrefix)
	}
	if err != nil {
		return nil, blameScratch(err)
	}
	j.harbor.WorkDir = scratch.Path()
	if full := j.scratchFull(); full != nil {
		scratch.Close()
		return nil, full
	}
	return scratch, nil
}

func blameScratch(err error) *fault.Error {
	code := "io"
	if isFull(err) {
		code = "scratch_full"
	}
	return fault.Env(code, "cannot use Harbor's scratch directory: %w", err).WithHint("make room, or name another place with --work")
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// scratchFull returns a fault if the scratch directory has no room.
func (j *job) scratchFull() *fault.Error {
	if err := fsys.TryWriting(j.harbor.WorkDir, probeFiles, probeBytes); isFull(err) {
		return blameScratch(err)
	}
	return nil
}

// closeScratch removes the directory, or sets it aside if it holds the only copy of a result.
func (j *job) closeScratch(scratch *stagedir.Scratch) {
	if j.stranded {
		kept := j.strandedPrefix() + strings.TrimPrefix(filepath.Base(scratch.Path()), scratchPrefix)
		if kept = filepath.Join(filepath.Dir(scratch.Path()), kept); os.Rename(scratch.Path(), kept) != nil {
			kept = scratch.Path()
		} else {
			scratch.Close()
		}
		j.out.Warn(fault.Env("results_stranded", "holds results that did not reach the output; their secrets are not masked").At(kept))
		return
	}
	if err := scratch.Close(); err != nil {
		j.out.Warn(fault.Env("scratch_left", "cannot be removed, and its secrets are not masked: %w", err).At(scratch.Path()))
	}
	if j.ledger.Counts().Pending() == 0 {
		j.clearLeftovers()
	}
}

// strandedPrefix is this Job's alone, so that no other one takes its results for a leftover.
func (j *job) strandedPrefix() string {
	place, _ := fsys.Abs(j.out.Path(j.place.Dir())) // without a working directory, the output was not written either
	return "hf-harbor-stranded-" + canonical.SHA256([]byte(place))[:12] + "-"
}

// clearLeftovers is for a Job with no trial pending, to which the results that it once stranded are of no more use.
// It clears after killed Jobs too: their Harbor may have written on after this one began.
func (j *job) clearLeftovers() {
	parent, err := j.scratchParent()
	if err != nil {
		return
	}
	entries, _ := os.ReadDir(parent)
	prefix := j.strandedPrefix()
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			os.RemoveAll(filepath.Join(parent, entry.Name()))
		}
	}
	stagedir.ClearScratch(parent, scratchPrefix)
}
