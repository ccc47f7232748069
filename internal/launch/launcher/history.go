package launcher

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// history is a request with the Jobs that were started for it.
type history struct {
	request plan.Job
	// attempts[n-1] holds the Jobs of attempt n, the winner first. The last is not empty.
	attempts [][]launch.Job
	// next is the request's entry in the run's queue, if it has one.
	next runstore.Start
}

// attempt returns the number of the latest attempt, or 0.
func (h history) attempt() int { return len(h.attempts) }

// job returns the Job that counts.
func (h history) job() launch.Job {
	if len(h.attempts) == 0 {
		return launch.Job{State: launch.Missing}
	}
	return h.attempts[len(h.attempts)-1][0]
}

func (h history) all() []launch.Job { return slices.Concat(h.attempts...) }

func (h history) live() bool { return !h.job().State.Ended() }

// queued reports whether the request's next attempt waits for a place.
func (h history) queued() bool {
	return !h.live() && h.next.Attempt == h.attempt()+1 && h.next.Attempt <= h.request.Policy.MaxAttempts
}

// histories lists the Jobs. known stands in for those that the listing does not have yet.
func (h *Handle) histories(ctx context.Context, known ...launch.Job) ([]history, error) {
	jobs, err := h.target.List(ctx)
	if err != nil {
		return nil, err
	}
	histories := assign(h.run.Requests, append(jobs, known...))
	if h.run.MaxInFlight == 0 {
		return histories, nil
	}
	queue, err := runstore.ReadQueue(ctx, h.run.Store, h.run.RunID)
	for i := range histories {
		histories[i].next = queue[histories[i].request.Name]
	}
	return histories, err
}

// assign gives each request the Jobs that have all of its labels. Of two with one id the first is kept.
func assign(requests []plan.Job, jobs []launch.Job) []history {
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
	histories := make([]history, len(requests))
	for i, request := range requests {
		var attempts [][]launch.Job
		for n := 1; n <= request.Policy.MaxAttempts; n++ {
			if attempts = append(attempts, byLabels[key(request.Attempt(n).Labels)]); len(attempts[n-1]) > 0 {
				histories[i].attempts = attempts
			}
		}
		histories[i].request = request
	}
	return histories
}

func liveJobs(histories []history) (live []launch.Job) {
	for _, history := range histories {
		live = append(live, slices.DeleteFunc(history.all(), func(j launch.Job) bool { return j.State.Ended() })...)
	}
	return live
}
