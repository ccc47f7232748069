package broker

import (
	"context"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
)

// pace holds calls back to a provider's limits on concurrency and rate.
type pace struct {
	slots    chan struct{} // nil without a limit
	interval time.Duration
	last     chan time.Time // holds the last start; whoever has taken it out is next
}

func newPace(concurrent int, interval time.Duration) *pace {
	p := &pace{interval: interval, last: make(chan time.Time, 1)}
	if concurrent > 0 {
		p.slots = make(chan struct{}, concurrent)
	}
	p.last <- time.Time{}
	return p
}

// enter waits for a slot, which leave gives back.
func (p *pace) enter(ctx context.Context) (leave func(), err error) {
	if p.slots == nil {
		return func() {}, nil
	}
	select {
	case p.slots <- struct{}{}:
		return func() { <-p.slots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// turn waits until the interval has passed since the last call that it let go.
func (p *pace) turn(ctx context.Context) error {
	if p.interval == 0 {
		return nil
	}
	select {
	case last := <-p.last:
		err := retry.Sleep(ctx, time.Until(last.Add(p.interval)))
		if err == nil {
			last = time.Now()
		}
		p.last <- last
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
