package gate

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
)

func near(a, b float64) bool { return math.Abs(a-b) < 1e-4 }

// The density is integrated here, so the quantiles are held to their definition and not to a table.
func TestStudent(t *testing.T) {
	for _, degrees := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 30, 500, 50_000} {
		v := float64(degrees)
		upper, _ := math.Lgamma((v + 1) / 2)
		lower, _ := math.Lgamma(v / 2)
		const steps = 20_000
		area, width := 0.0, student(degrees)/steps
		for i := range steps {
			x := (float64(i) + 0.5) * width
			area += width * math.Exp(upper-lower) / math.Sqrt(v*math.Pi) * math.Pow(1+x*x/v, -(v+1)/2)
		}
		if math.Abs(area-0.475) > 5e-7 {
			t.Errorf("%d degrees: %v encloses %v", degrees, student(degrees), 2*area)
		}
	}
}

func TestPair(t *testing.T) {
	// Student's sleep data of 1908, whose interval is known to be 0.7001 to 2.4599.
	if p := pair([]float64{1.2, 2.4, 1.3, 1.3, 0, 1, 1.8, 0.8, 4.6, 1.4}); p.Tasks != 10 || !near(*p.Mean, 1.58) || !near(*p.Lower, 0.7001) || !near(*p.Upper, 2.4599) {
		t.Errorf("%v in %v to %v", *p.Mean, *p.Lower, *p.Upper)
	}
	if p := pair([]float64{3}); *p.Mean != 3 || p.Lower != nil || p.Upper != nil {
		t.Errorf("one task: %+v", p)
	}
	if p := pair(nil); p != (Paired{}) {
		t.Errorf("no task: %+v", p)
	}
	if p := pair([]float64{2 * evidence.MaxScore, -2 * evidence.MaxScore}); math.IsInf(*p.Upper, 0) {
		t.Error("the largest scores overflow")
	}
}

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
