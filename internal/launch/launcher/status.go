package launcher

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/fetch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/run/layout"
)

// Status asks the target about each Job, and reads what the Job has written of itself.
func (h *Handle) Status(ctx context.Context) (*runreport.Status, error) {
	histories, err := h.histories(ctx)
	if err != nil {
		return nil, err
	}
	return h.statusOf(ctx, histories)
}

// jobStatus is a Job's line of the report, with its share of the run's progress.
type jobStatus struct {
	runreport.JobStatus
	progress layout.Progress
	rate     float64 // trials a second, while it runs
}

func (h *Handle) statusOf(ctx context.Context, histories []history) (*runreport.Status, error) {
	jobs := make([]jobStatus, len(histories))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readsInFlight)
	for i, history := range histories {
		group.Go(func() (err error) {
			jobs[i], err = h.jobStatus(ctx, history)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	status := &runreport.Status{
		RunID: h.run.RunID, PlanDigest: h.run.PlanDigest, SourceLockDigest: h.run.Requests[0].SourceLock.Digest(),
		Target: h.run.Target, Store: h.run.Store.URI(""), Output: h.run.Output, LoadOnly: h.run.Requests[0].LoadOnly,
	}
	present := map[launch.State]bool{}
	for _, job := range jobs {
		status.Jobs, present[job.State] = append(status.Jobs, job.JobStatus), true
		status.Trials.Planned += job.Trials.Planned
		status.Trials.Completed += job.Trials.Completed
		status.Trials.Failed += job.Trials.Failed
	}
	precedence := []launch.State{launch.Running, launch.Pending, launch.Failed, launch.Cancelled, launch.Missing, launch.Succeeded}
	status.State = precedence[slices.IndexFunc(precedence, func(s launch.State) bool { return present[s] })]
	status.Progress = progressOf(jobs)
	return status, nil
}

func progressOf(jobs []jobStatus) runreport.Progress {
	var sum layout.Progress
	var rate float64
	var pending int
	for _, job := range jobs {
		sum.Add(job.progress)
		if rate += job.rate; !job.State.Ended() {
			pending += job.Trials.Pending()
		}
	}
	progress := runreport.Progress{Reused: sum.Reused, FailedTasks: append([]string{}, sum.FailedTasks...)}
	if sum.Rewards > 0 {
		progress.MeanReward = &sum.MeanReward
	}
	if sum.CostUSD > 0 {
		progress.CostUSD = &sum.CostUSD
	}
	if rate > 0 {
		progress.TrialsPerMinute, progress.SecondsLeft = math.Round(rate*6000)/100, int(min(math.Ceil(float64(pending)/rate), math.MaxInt32))
	}
	return progress
}

func (h *Handle) jobStatus(ctx context.Context, s history) (jobStatus, error) {
	job, request := s.job(), s.request
	status := jobStatus{JobStatus: runreport.JobStatus{
		Name: request.Name, ID: job.ID, Attempt: s.attempt(), AttemptsLeft: request.Policy.MaxAttempts - s.attempt(),
		State: job.State, Reason: job.Reason, Message: job.Message, URL: job.URL, Trials: layout.Counts{Planned: request.TrialCount},
	}}
	marked, err := h.readAttempt(ctx, &status, s)
	// Until an attempt has counted the finished trials, they stand as an earlier one left them.
	for attempt := s.attempt() - 1; attempt > 0 && !marked && status.Trials.Completed == 0 && err == nil; attempt-- {
		var beat layout.Heartbeat
		beat, _, err = readOutput(ctx, h.target, placeOf(request).Heartbeat(attempt), layout.ParseHeartbeat)
		if beat.Trials.Completed > 0 {
			status.Trials, status.progress = beat.Trials, beat.Progress
		}
	}
	if s.queued() {
		status.State, status.Reason, status.Problems = launch.Pending, runreport.Queued, nil
		status.Message = "it waits for a place among the Jobs in flight, and `hf-run wait` starts it"
	}
	return status, err
}

// readAttempt adds what the latest attempt has written, and reports whether that is its completion marker.
func (h *Handle) readAttempt(ctx context.Context, status *jobStatus, s history) (marked bool, _ error) {
	job, place, promised := s.job(), placeOf(s.request), s.request.Command[0] == runstore.Entrypoint
	if job.State == launch.Missing || job.State == launch.Pending {
		return false, nil
	}
	if job.State.Ended() {
		marker, found, err := readOutput(ctx, h.target, place.Completion(s.attempt()), layout.ParseCompletion)
		switch {
		case err != nil:
			return false, err
		case found:
			if job.State == launch.Succeeded && !marker.OK() {
				status.State = launch.Failed
			}
			status.Trials, status.Problems, status.progress = marker.Trials, marker.Problems, marker.Progress
			return true, nil
		case job.State != launch.Succeeded || !promised:
		case h.timeSinceEnd(job) < h.target.Timing().OutputLag:
			status.State, status.Reason, status.Message = launch.Running, runreport.Flushing, "it has exited, and its output is still being written"
		default:
			status.State, status.Reason, status.Message = launch.Failed, runreport.NoMarker, "it ended without a completion marker"
		}
	}
	name := place.Heartbeat(s.attempt())
	beat, found, err := readOutput(ctx, h.target, name, layout.ParseHeartbeat)
	if found {
		status.Heartbeat, status.Trials, status.progress = beat.Time, beat.Trials, beat.Progress
	} else {
		beat.StaleAfterSeconds = s.request.Policy.StaleAfterSeconds
	}
	if err != nil || job.State != launch.Running || !found && !promised {
		return false, err
	}
	if beat.ElapsedSeconds > 0 {
		status.rate = float64(beat.FinishedNow) / beat.ElapsedSeconds
	}
	status.Stale, err = h.isStale(ctx, job, name, beat)
	return false, err
}

// isStale measures by the target's clock, never the operator's. The Job's own clock may be behind the target's,
// so a heartbeat that looks old gets the benefit of its file's date.
func (h *Handle) isStale(ctx context.Context, job launch.Job, name string, beat layout.Heartbeat) (bool, error) {
	now := observed(job)
	// A Job has as long for its first heartbeat as for any other.
	if beat.Time = slices.MaxFunc([]time.Time{beat.Time, job.Created, job.Started}, time.Time.Compare); !beat.Stale(now) {
		return false, nil
	}
	file, err := h.target.StatOutput(ctx, name)
	if err != nil && !errors.Is(err, objects.ErrNotFound) {
		return false, err
	}
	beat.Time = file.Modified
	return beat.Stale(now), nil
}

func observed(job launch.Job) time.Time { return cmp.Or(job.Observed, time.Now()) }

// timeSinceEnd is endless if neither the target nor this command has seen when the Job ended.
func (h *Handle) timeSinceEnd(job launch.Job) time.Duration {
	if !job.Ended.IsZero() {
		return max(observed(job).Sub(job.Ended), 0)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.firstSeenEnded == nil {
		return math.MaxInt64
	}
	if _, seen := h.firstSeenEnded[job.ID]; !seen {
		h.firstSeenEnded[job.ID] = time.Now()
	}
	return time.Since(h.firstSeenEnded[job.ID])
}

// readOutput reads a record that does not parse once more, since it may have been caught half written.
func readOutput[T any](ctx context.Context, target launch.Volumes, name string, parse func([]byte) (T, error)) (record T, found bool, _ error) {
	for range 2 {
		data, err := readRecord(ctx, fetch.Opener(target), name)
		if errors.Is(err, objects.ErrNotFound) {
			break
		}
		if err != nil {
			return record, false, err
		}
		if parsed, err := parse(data); err == nil {
			return parsed, true, nil
		}
		if err := retry.Sleep(ctx, minPoll); err != nil {
			return record, false, err
		}
	}
	return record, false, nil
}
