package launcher

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Fetch copies the run's results into dest, which is absent or empty, and appears only when it is whole.
// merge adds the summaries of the whole run to the copy, and returns their names in it.
func (h *Handle) Fetch(ctx context.Context, dest string, merge func(context.Context, string) ([]string, error)) (*runreport.Fetched, error) {
	status, err := h.Status(ctx) // first: a run that ends during the copy must not make it look complete
	if err != nil {
		return nil, err
	}
	dir, err := stagedir.Begin(dest)
	if err != nil {
		return nil, err
	}
	defer dir.Abort()
	if err := h.target.FetchOutput(ctx, dir.Path()); err != nil {
		return nil, cmp.Or(unwritable(dest, err), err)
	}
	fetched := &runreport.Fetched{RunID: h.run.RunID, State: status.State, Dir: dest, Summaries: []string{}}
	summaries, err := merge(ctx, dir.Path())
	if fatal := cmp.Or(ctx.Err(), unwritable(dest, err)); fatal != nil {
		return nil, fatal
	}
	if err != nil { // a Job's damaged summary must not keep its other results from the user
		h.Warn(fault.Reject("summaries_unmerged", "the summaries of the Jobs cannot be merged: %w", err))
	}
	for _, summary := range summaries {
		fetched.Summaries = append(fetched.Summaries, filepath.Join(fsys.Clean(dest), summary))
	}
	if status.State != launch.Succeeded {
		h.Warn(fault.Reject("run_incomplete", "the state of run %s is %s, so these may not be all of its results", h.run.RunID, status.State))
	}
	if err := dir.Commit(); err != nil {
		return nil, err
	}
	return fetched, nil
}

// unwritable returns nil unless this machine ran out of something. It names dest, where err names a hidden directory.
func unwritable(dest string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	if !slices.Contains([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EMFILE, syscall.ENFILE}, errno) {
		return nil
	}
	return fault.Env("io", "cannot write the results: %w", errno).At(dest).WithHint("make room, or name another directory, and fetch again")
}
