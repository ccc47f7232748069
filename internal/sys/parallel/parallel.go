// Package parallel spreads work over the cores that -j allows.
package parallel

import (
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// maxWorkers bounds the buffers and descriptors in use. Past it, one SHA-256 over the payload sets the pace anyway.
const maxWorkers = 16

// Workers returns how many goroutines keep the cores busy.
func Workers() int { return min(runtime.GOMAXPROCS(0), maxWorkers) }

// Run runs n copies of work and returns the first error, which also cancels the others.
func Run(ctx context.Context, n int, work func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for range n {
		group.Go(func() error { return work(ctx) })
	}
	return group.Wait()
}

// Each hands out the indexes below count, in order. Every worker gets its own function from newWorker,
// so that it can keep buffers.
func Each(ctx context.Context, count int, newWorker func() func(context.Context, int) error) error {
	var next atomic.Int64
	return Run(ctx, min(Workers(), count), func(ctx context.Context) error {
		do := newWorker()
		for ctx.Err() == nil {
			i := int(next.Add(1) - 1)
			if i >= count {
				return nil
			}
			if err := do(ctx, i); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}

// Turn is one place in a queue of goroutines that must take some step in order. The zero Turn has nobody behind it.
type Turn struct{ start, done chan struct{} }

// Next returns the place after t.
func (t Turn) Next() Turn { return Turn{start: t.done, done: make(chan struct{})} }

// Take waits for the place before, runs step, and lets the next place go if step succeeded.
func (t Turn) Take(ctx context.Context, step func() error) error {
	if t.start != nil {
		select {
		case <-t.start:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := step(); err != nil {
		return err
	}
	if t.done != nil {
		close(t.done)
	}
	return nil
}
