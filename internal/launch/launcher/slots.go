package launcher

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// slot is a request with the Jobs that answer it.
type slot struct {
	request plan.Job
	// attempts[n-1] holds the Jobs of attempt n, the winner first. The last is not empty.
	attempts [][]launch.Job
}

// attempt returns the number of the latest attempt, or 0.
func (s slot) attempt() int { return len(s.attempts) }

// job returns the Job that counts.
func (s slot) job() launch.Job {
	if len(s.attempts) == 0 {
		return launch.Job{State: launch.Missing}
	}
	return s.attempts[len(s.attempts)-1][0]
}

func (s slot) all() []launch.Job { return slices.Concat(s.attempts...) }

// slots lists the Jobs. known stands in for those that the listing does not have yet.
func (h *Handle) slots(ctx context.Context, known ...launch.Job) ([]slot, error) {
	jobs, err := h.target.List(ctx)
	if err != nil {
		return nil, err
	}
	return assign(h.run.Requests, append(jobs, known...)), nil
}

// assign gives each request the Jobs that have all of its labels. Of two with one id the first is kept.
func assign(requests []plan.Job, jobs []launch.Job) []slot {
	seen := map[string]bool{}
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j launch.Job) bool {
		defer func() { seen[j.ID] = true }()
		return seen[j.ID]
	})
	slices.SortFunc(jobs, func(a, b launch.Job) int { return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID)) })
	names := slices.Sorted(maps.Keys(requests[0].Attempt(1).Labels)) // the same for all Jobs of a run
	key := func(labels map[string]string) string {
		values := make([]string, len(names))
		for i, name := range names {
			values[i] = labels[name]
		}
		return strings.Join(values, "\x00")
	}
	byLabels := map[string][]launch.Job{}
	for _, job := range jobs {
		byLabels[key(job.Labels)] = append(byLabels[key(job.Labels)], job)
	}
	slots := make([]slot, len(requests))
	for i, request := range requests {
		var attempts [][]launch.Job
		for n := 1; n <= request.Policy.MaxAttempts; n++ {
			if attempts = append(attempts, byLabels[key(request.Attempt(n).Labels)]); len(attempts[n-1]) > 0 {
				slots[i].attempts = attempts
			}
		}
		slots[i].request = request
	}
	return slots
}

func liveJobs(slots []slot) (live []launch.Job) {
	for _, slot := range slots {
		live = append(live, slices.DeleteFunc(slot.all(), func(j launch.Job) bool { return j.State.Ended() })...)
	}
	return live
}

// until lists the Jobs again and again, and returns the first listing that is done.
func (h *Handle) until(ctx context.Context, done func([]slot) (bool, error)) ([]slot, error) {
	for began := time.Now(); ; {
		slots, err := h.slots(ctx)
		if err != nil {
			return nil, err
		}
		if ok, err := done(slots); ok || err != nil {
			return slots, err
		}
		if err := retry.Sleep(ctx, min(max(time.Since(began)/10, minPoll), maxPoll)); err != nil {
			return nil, err
		}
	}
}
