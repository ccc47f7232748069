package job

import (
	"context"
	"time"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// minBeatGap keeps quick trials from rewriting the heartbeat, which on a Bucket is an upload, without pause.
const minBeatGap = time.Second

// startHeartbeat writes the first heartbeat, which proves that the output can be written, and keeps on until stop.
// sequence is that of the last heartbeat of this attempt, if a scheduler has started it before.
func (j *job) startHeartbeat(ctx context.Context, sequence int) (stop func(), err error) {
	policy, name, began := j.Run.Lock.Policy(), j.place.Heartbeat(j.attempt.Attempt), time.Now()
	next := func() layout.Heartbeat {
		sequence++
		beat := layout.Heartbeat{
			SchemaVersion: layout.HeartbeatSchema, Attempt: j.attempt, Time: now(), PlanDigest: j.Run.Lock.PlanDigest,
			Sequence: sequence, IntervalSeconds: policy.HeartbeatSeconds, StaleAfterSeconds: policy.StaleAfterSeconds,
			ElapsedSeconds: time.Since(began).Round(time.Millisecond).Seconds(),
		}
		beat.Trials, beat.Progress, beat.FinishedNow = j.ledger.Progress()
		beat.SpentTokens, beat.SpentUSD = j.budget.Spent()
		return beat
	}
	if err := j.out.WriteJSON(ctx, name, next()); err != nil {
		return nil, err
	}
	done, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for running := true; running; {
			select {
			case <-done:
				running = false
			case <-time.After(time.Duration(policy.HeartbeatSeconds) * time.Second):
			case <-j.ledger.Changed():
				select {
				case <-done:
					running = false
				case <-time.After(minBeatGap):
				}
			}
			if err := j.out.Rewrite(name, next()); err != nil {
				j.Messages.Warn(fault.Env("heartbeat_failed", "cannot write the heartbeat: %w", err))
			}
		}
	}()
	return func() { close(done); <-ended }, nil
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
