package job

import (
	"context"
	"math"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/hfpipe/hfpipe/internal/job/broker"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// runWave gives each pending trial one try before any gets another, so that a short outage does not use up a trial's tries.
func (j *job) runWave(ctx context.Context, w *ledger.Wave) error {
	limit := time.Duration(j.Run.Manifest.Execution.TimeoutSeconds) * time.Second
	waveCtx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for round := 1; round <= layout.MaxTries && waveCtx.Err() == nil; round++ {
		cells := w.Pending(round)
		if len(cells) > 0 && round > 1 {
			_ = retry.Sleep(waveCtx, j.retryDelay*time.Duration(round-1)) // once the wave has ended, no call starts
		}
		for _, calls := range cells {
			if err := j.runCell(waveCtx, calls); err != nil {
				return err
			}
		}
	}
	if ctx.Err() == nil && waveCtx.Err() != nil && len(w.Pending(1)) > 0 {
		j.trouble(fault.Env("wave_timeout", "%s was stopped after %s", w.ID, limit).
			WithHint("that is execution.timeout_seconds; a retry of the run gives its pending trials as much again"))
	}
	return ctx.Err()
}

// runCell runs calls of one cell, as many at once as its concurrency has room for: with few tasks and many attempts,
// no single call could fill it.
func (j *job) runCell(ctx context.Context, calls []*ledger.Call) error {
	cell, trials := calls[0].Cell, 0
	for _, c := range calls {
		trials += c.Size()
	}
	model, err := j.upstreams.Grant(context.WithoutCancel(ctx), cell, j.harbor.Environment.Type, trials)
	if err != nil {
		return err
	}
	if model.Lease != nil {
		defer j.revoke(model.Lease)
		j.out.AlsoMask(model.Key)
	}
	concurrency := j.Run.Manifest.Concurrency(cell)
	room := semaphore.NewWeighted(int64(concurrency))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxCalls())
	for _, c := range calls {
		width := int64(min(c.Size(), concurrency))
		if room.Acquire(ctx, width) != nil {
			break
		}
		group.Go(func() error {
			if ctx.Err() != nil { // it ended while this call waited for its descriptors
				return nil
			}
			err := j.runCall(ctx, c, model)
			if err == nil { // or the next call could start before the group is cancelled
				room.Release(width)
			}
			return err
		})
	}
	return group.Wait()
}

// maxCalls is how many calls the limit on open files has room for. One holds three, and more while it starts.
func maxCalls() int {
	const ownFiles, filesPerCall = 24, 8
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt
	}
	return max(1, (int(min(limit.Cur, math.MaxInt32))-ownFiles)/filesPerCall)
}

func (j *job) revoke(lease *broker.Lease) {
	lease.Close()
	usage := lease.Usage()
	j.Messages.Note("broker", "the broker took %d model requests, of which %d failed upstream", usage.Requests, usage.UpstreamFailures)
	if usage.Refused+usage.CutResponses > 0 {
		j.out.Warn(fault.Env("broker_limit", "the broker refused %d requests and cut %d answers at its limits", usage.Refused, usage.CutResponses))
	}
}

func (j *job) trouble(f *fault.Error) {
	j.out.Warn(f)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.troubles = append(j.troubles, f)
}
