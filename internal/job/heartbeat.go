package job

import (
	"time"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// minBeatGap keeps quick trials from rewriting the heartbeat, which on a Bucket is an upload, without pause.
const minBeatGap = time.Second

// startHeartbeat writes the first heartbeat, which proves that the output can be written, and keeps on until stop.
func (j *job) startHeartbeat() (stop func(), err error) {
	policy := j.Run.Lock.Policy()
	beat := func() error {
		return j.out.Rewrite(j.place.Heartbeat(j.attempt.Attempt), layout.Heartbeat{
			SchemaVersion: layout.HeartbeatSchema, Attempt: j.attempt, Time: now(),
			StaleAfterSeconds: policy.StaleAfterSeconds, Trials: j.ledger.Counts(),
		})
	}
	if err := beat(); err != nil {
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
			if err := beat(); err != nil {
				j.Messages.Warn(fault.Env("heartbeat_failed", "cannot write the heartbeat: %w", err))
			}
		}
	}()
	return func() { close(done); <-ended }, nil
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
