package launcher

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/run/layout"
)

// entrypoint is the command of a request that nobody has edited. Only it promises a heartbeat and a completion marker.
const entrypoint = "hf-job"

const noMarker = "it ended without a completion marker"

// Status asks the target about each Job, and reads what the Job has written of itself.
func (h *Handle) Status(ctx context.Context) (*runreport.Status, error) {
	slots, err := h.slots(ctx)
	if err != nil {
		return nil, err
	}
	return h.statusOf(ctx, slots)
}

func (h *Handle) statusOf(ctx context.Context, slots []slot) (*runreport.Status, error) {
	status := &runreport.Status{
		RunID: h.run.RunID, PlanDigest: h.run.PlanDigest, SourceLockDigest: h.run.Requests[0].SourceLock.Digest(),
		Target: h.run.Target, Store: h.run.Store.URI(""), Output: h.run.Output, LoadOnly: h.run.Requests[0].LoadOnly,
	}
	present := map[launch.State]bool{}
	for _, slot := range slots {
		job, err := h.jobStatus(ctx, slot)
		if err != nil {
			return nil, err
		}
		status.Jobs, present[job.State] = append(status.Jobs, job), true
		status.Trials.Planned += job.Trials.Planned
		status.Trials.Completed += job.Trials.Completed
		status.Trials.Failed += job.Trials.Failed
	}
	precedence := []launch.State{launch.Running, launch.Pending, launch.Failed, launch.Cancelled, launch.Missing, launch.Succeeded}
	status.State = precedence[slices.IndexFunc(precedence, func(s launch.State) bool { return present[s] })]
	return status, nil
}

func (h *Handle) jobStatus(ctx context.Context, s slot) (runreport.JobStatus, error) {
	job, request := s.job(), s.request
	status := runreport.JobStatus{
		Name: request.Name, ID: job.ID, Attempt: s.attempt(), State: job.State, Message: job.Message, URL: job.URL,
		Trials: layout.Counts{Planned: request.TrialCount},
	}
	if job.State == launch.Missing || job.State == launch.Pending {
		return status, nil
	}
	place, promised := layout.Job{RunID: request.RunID, Wave: request.Wave, LoadOnly: request.LoadOnly}, request.Command[0] == entrypoint
	if job.State.Ended() {
		marker, found, err := readOutput(ctx, h.target, place.Completion(s.attempt()), layout.ParseCompletion)
		if err != nil {
			return status, err
		}
		if job.State == launch.Succeeded && (found && !marker.OK() || !found && promised) {
			status.State = launch.Failed
			if !found {
				status.Message = noMarker
			}
		}
		if found {
			status.Trials, status.Problems = marker.Trials, marker.Problems
			return status, nil
		}
	}
	beat, found, err := readOutput(ctx, h.target, place.Heartbeat(s.attempt()), layout.ParseHeartbeat)
	if found {
		status.Heartbeat, status.Trials = beat.Time, beat.Trials
	} else {
		beat.StaleAfterSeconds = request.Policy.StaleAfterSeconds
	}
	// A Job has as long for its first heartbeat as for any other.
	beat.Time = slices.MaxFunc([]time.Time{beat.Time, job.Created, job.Started}, time.Time.Compare)
	status.Stale = job.State == launch.Running && (found || promised) && beat.Stale(time.Now())
	return status, err
}

// readOutput reads a record that does not parse once more, since it may have been caught half written.
func readOutput[T any](ctx context.Context, target launch.Target, name string, parse func([]byte) (T, error)) (record T, found bool, _ error) {
	for range 2 {
		data, err := target.ReadOutput(ctx, name)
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
