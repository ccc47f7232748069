package broker

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hfpipe/hfpipe/internal/job/budget"
)

// Usage counts what a lease has seen.
type Usage struct {
	Requests         int64 `json:"requests"` // POSTs within the limit, failed ones included
	Refused          int64 `json:"refused"`  // POSTs past it
	OverBudget       int64 `json:"over_budget"`
	UpstreamFailures int64 `json:"upstream_failures"`
	// Denied counts the failures with status 401, 402 or 403, which no retry will mend.
	Denied       int64 `json:"denied"`
	CutResponses int64 `json:"cut_responses"`
	// Uncounted counts the answers that reported no tokens.
	Uncounted int64 `json:"uncounted_responses"`
	budget.Tokens
}

// history is what a lease remembers of its calls.
type history struct {
	mu    sync.Mutex
	usage Usage
	// unanswered holds the start of each call that the upstream has not answered with success, by its number.
	unanswered map[int64]time.Time
}

func (h *history) update(change func(*Usage)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.usage)
}

// admit counts a POST, and returns its number if it is within the limit.
func (h *history) admit(limit int64) (number int64, ok bool) {
	h.update(func(u *Usage) {
		if ok = u.Requests < limit; ok {
			u.Requests++
		} else {
			u.Refused++
		}
		number = u.Requests
	})
	return number, ok
}

func (h *history) began(number int64) {
	h.update(func(*Usage) { h.unanswered[number] = time.Now() })
}

func (h *history) answered(number int64) {
	h.update(func(*Usage) { delete(h.unanswered, number) })
}

// Usage returns the counts so far.
func (l *Lease) Usage() (usage Usage) {
	l.history.update(func(u *Usage) { usage = *u })
	return usage
}

// Unanswered reports whether a call that began between from and to is still waiting, was given up,
// or failed for a reason of the provider's. It tells an agent that ran out of time from one that got no answer.
func (l *Lease) Unanswered(from, to time.Time) bool {
	var starts []time.Time
	l.history.update(func(*Usage) { starts = slices.Collect(maps.Values(l.history.unanswered)) })
	return slices.ContainsFunc(starts, func(start time.Time) bool { return !start.Before(from) && !start.After(to) })
}

func (l *Lease) spend(t budget.Tokens) {
	l.options.Budget.Spend(t.Total(), l.options.Prices.Cost(t))
	l.history.update(func(u *Usage) { u.Input, u.Cached, u.Output = u.Input+t.Input, u.Cached+t.Cached, u.Output+t.Output })
}
