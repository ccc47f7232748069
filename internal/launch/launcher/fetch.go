package launcher

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/fetch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// FetchOptions say what to fetch, and where to.
type FetchOptions struct {
	Dest string
	// Tasks, if any, are the names or globs of the only tasks whose trials are wanted.
	Tasks []string
	// Failed keeps only the trials that have ended without a score.
	Failed bool
	// Merge adds the summaries of the whole run to a fetched directory, and returns their names in it.
	Merge func(ctx context.Context, dir string) ([]string, error)
}

// Fetch copies the run's results to a directory that is absent, empty, or an earlier fetch of the run.
// If an archive is damaged, it fetches all else and returns both the report and the error.
func (h *Handle) Fetch(ctx context.Context, opts FetchOptions) (*runreport.Fetched, error) {
	status, err := h.Status(ctx) // first: a run that ends during the copy must not make it look complete
	if err != nil {
		return nil, err
	}
	stored, err := h.run.Store.Stat(ctx, runstore.Key(h.run.RunID))
	if err != nil {
		return nil, err
	}
	fetched := &runreport.Fetched{RunID: h.run.RunID, State: status.State, Dir: opts.Dest, Summaries: []string{}}
	result, err := fetch.Fetch(ctx, fetch.Request{
		Volume: h.target, Dest: opts.Dest, Reporter: h.Reporter, ReadTries: h.readTries,
		Run: fetch.Identity{RunID: h.run.RunID, PlanDigest: h.run.PlanDigest, Output: h.run.Output, Recorded: stored.Modified.UTC()},
		Select: func(trials []results.Trial) ([]results.Trial, error) {
			trials, err := h.trialsOfTasks(ctx, trials, opts.Tasks)
			return slices.DeleteFunc(trials, func(t results.Trial) bool { return opts.Failed && !t.Failed() }), err
		},
		Finish: func(ctx context.Context, dir string) error {
			summaries, err := opts.Merge(ctx, dir)
			if ctx.Err() != nil || fetch.IsOutOfRoom(err) {
				return cmp.Or(ctx.Err(), err)
			}
			if err != nil { // a Job's damaged summary must not keep its other results from the user
				h.Warn(fault.Reject("summaries_unmerged", "the summaries of the Jobs cannot be merged: %w", err))
			}
			for _, summary := range summaries {
				fetched.Summaries = append(fetched.Summaries, filepath.Join(fsys.Clean(opts.Dest), summary))
			}
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	if !status.State.Ended() || status.State != launch.Succeeded && status.Trials.Pending() > 0 {
		h.Warn(fault.Reject("run_incomplete", "the state of run %s is %s, so these may not be all of its results", h.run.RunID, status.State).
			WithHint("a later fetch to the same directory adds what is new"))
	}
	fetched.Trials, fetched.DownloadedBytes = result.Trials, result.DownloadedBytes
	return fetched, result.Damage
}
