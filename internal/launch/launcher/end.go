package launcher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// cancelLimit is how long a target may take to end a Job that it was told to cancel.
const cancelLimit = 5 * time.Minute

// Cancel ends every Job of the run, and returns the status once they have ended.
func (h *Handle) Cancel(ctx context.Context) (*runreport.Status, error) {
	var unstopped error // which must not leave the Jobs running
	if h.run.MaxInFlight > 0 {
		unstopped = runstore.DeleteQueue(ctx, h.run.Store, h.run.RunID)
	}
	if preparer, ok := h.target.(launch.Preparer); ok {
		unstopped = cmp.Or(preparer.StopStart(ctx), unstopped)
	}
	histories, err := h.histories(ctx)
	if err != nil {
		return nil, err
	}
	if histories, err = h.end(ctx, histories, func(history) bool { return true }); err != nil || unstopped != nil {
		return nil, cmp.Or(err, unstopped)
	}
	return h.statusOf(ctx, histories)
}

// end cancels the live Jobs of the chosen histories, and returns the listing in which they have ended.
func (h *Handle) end(ctx context.Context, histories []history, chosen func(history) bool) ([]history, error) {
	cancelled := map[string]bool{}
	var failures []error
	for _, job := range liveJobs(slices.DeleteFunc(slices.Clone(histories), func(s history) bool { return !chosen(s) })) {
		cancelled[job.ID] = true
		failures = append(failures, h.target.Cancel(ctx, job.ID)) // one that fails must not leave the others running
	}
	if err := errors.Join(failures...); err != nil || len(cancelled) == 0 {
		return histories, err
	}
	for began := time.Now(); time.Since(began) < cancelLimit; {
		histories, err := h.histories(ctx)
		if err != nil || !slices.ContainsFunc(liveJobs(histories), func(j launch.Job) bool { return cancelled[j.ID] }) {
			return histories, err
		}
		if err := h.pause(ctx, began); err != nil {
			return nil, err
		}
	}
	return nil, fault.Env("cancel_pending", "a Job of run %s has not ended %v after it was cancelled", h.run.RunID, cancelLimit)
}

// Archive runs the target's cleanup, if it has one, and then ends the run's Jobs. The record stays.
func (h *Handle) Archive(ctx context.Context) (*runreport.Status, error) {
	status, _, err := h.archive(ctx)
	return status, err
}

func (h *Handle) archive(ctx context.Context) (_ *runreport.Status, cleanupErr, _ error) {
	if cleaner, ok := h.target.(launch.Cleaner); ok {
		if err := h.vouchForOptions(ctx); err != nil {
			return nil, nil, err
		}
		if cleanupErr = cleaner.Cleanup(ctx); cleanupErr != nil {
			h.Warn(fault.Env("cleanup_failed", "%w", cleanupErr))
		}
		// Whoever has cleaned up under a Job does not leave it running, even after Ctrl-C.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cancelLimit)
		defer cancel()
	}
	status, err := h.Cancel(ctx)
	return status, cleanupErr, err
}

// Delete removes the run's record and input package, and so frees its bundle for collection. With results, those go too.
func (h *Handle) Delete(ctx context.Context, results bool) (*runreport.Deleted, error) {
	if err := h.finish(ctx); err != nil {
		return nil, err
	}
	kept := h.run.Output
	if results {
		if err := h.target.DeleteOutput(ctx, layout.RunDir(h.run.RunID)); err != nil {
			return nil, err
		}
		kept = ""
	}
	if forgetter, ok := h.target.(launch.Forgetter); ok {
		if err := forgetter.Forget(ctx); err != nil {
			return nil, err
		}
	}
	if err := h.Index.NoteDeleted(h.run.Store.URI(""), h.run.Record); err != nil {
		h.Warn(fault.Env("index_unwritable", "cannot note where the run's results are: %w", err).WithHint("hf-run gc will not find them"))
	}
	return h.erase(ctx, h.run.Store, h.run.RunID, kept)
}

// ForceDelete removes what the store has of a run without asking its target, and so leaves any Job running.
// It is for a host that is gone, a damaged record, and the input package of a submit that died before its record.
// It takes only a whole id.
func (l *Launcher) ForceDelete(ctx context.Context, runID, store string) (*runreport.Deleted, error) {
	found, err := l.locate(ctx, runID, store, func(s objects.Store) error { return runstore.Stat(ctx, s, runID) })
	if err != nil {
		return nil, err
	}
	record, _ := runstore.Read(ctx, found, runID) // only for the report
	return l.erase(ctx, found, runID, record.Output)
}

func (l *Launcher) erase(ctx context.Context, store objects.Store, runID, output string) (*runreport.Deleted, error) {
	if err := runstore.Delete(ctx, store, runID); err != nil {
		return nil, err
	}
	l.Index.Forget(runID, store.URI(""))
	return &runreport.Deleted{RunID: runID, Output: output}, nil
}

// finish archives the run where the target has a cleanup step. Elsewhere it refuses a run that has a live Job.
func (h *Handle) finish(ctx context.Context) error {
	if _, ok := h.target.(launch.Cleaner); ok {
		_, cleanupErr, err := h.archive(ctx)
		if err == nil && fault.CodeOf(cleanupErr) == "secret_missing" { // the record has the only copy of the script
			return fault.Reject("secret_missing", "the Jobs have ended, but the run is kept, since its cleanup script could not be started").
				WithHint("export the variable and delete again, or pass --force to go without the cleanup")
		}
		return err
	}
	return h.refuseLive(ctx)
}

func (h *Handle) refuseLive(ctx context.Context) error {
	histories, err := h.histories(ctx)
	if live := liveJobs(histories); len(live) > 0 {
		return fault.Reject("run_live", "run %s has not finished: its Job %s is %s", h.run.RunID, live[0].ID, live[0].State).
			WithHint("`hf-run wait %s` for it, or `hf-run cancel %[1]s` first", h.run.RunID)
	}
	return err
}
