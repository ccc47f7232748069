package gate

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
)

func near(a, b float64) bool { return math.Abs(a-b) < 1e-4 }

func TestEqualityPassesAtTheToleranceItself(t *testing.T) {
	if !atLeast(0, epsilon) || atLeast(0, math.Nextafter(epsilon, 1)) {
		t.Error("the tolerance is not 1e-9")
	}
}

func TestChangesAreByTaskAndLargestFirst(t *testing.T) {
	s := promotable()
	s.both(func(r *run) { r.spec.Tasks, r.trials = nil, nil })
	add := func(task string, before float64, after ...float64) {
		s.both(func(r *run) {
			r.spec.Tasks = append(r.spec.Tasks, identity.Task{Name: task, Digest: scored(task, 0).TaskDigest})
		})
		s.baseline.trials = append(s.baseline.trials, scored(task, before))
		for _, reward := range after {
			s.candidate.trials = append(s.candidate.trials, scored(task, reward))
		}
	}
	add("absent", 1)
	add("down", 1, 0.25, 0.75)
	add("far-down", 1, 0)
	add("same", 0.3, 0.1+0.2+1e-12)
	for i := range 201 {
		add(fmt.Sprintf("up-%03d", i), 0, 1)
	}
	r := s.decide()
	if want := []Change{{"far-down", 1, 0, -1}, {"down", 1, 0.5, -0.5}}; !slices.Equal(r.Regressed, want) || r.RegressedTasks != 2 {
		t.Errorf("regressed: %v", r.Regressed)
	}
	if len(r.Improved) != 200 || r.ImprovedTasks != 201 || r.Improved[199].Task != "up-199" || r.Paired.Tasks != 204 {
		t.Errorf("%d of %d improved, %d paired", len(r.Improved), r.ImprovedTasks, r.Paired.Tasks)
	}
	s.policy.PrimaryDirection = identity.Minimize
	if r := s.decide(); r.ImprovedTasks != 2 || r.RegressedTasks != 201 {
		t.Errorf("minimized: %d improved, %d regressed", r.ImprovedTasks, r.RegressedTasks)
	}
}
