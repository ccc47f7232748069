package evidence

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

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

func spell(e Estimate) string {
	text := fmt.Sprint(e.Tasks)
	for _, v := range []*float64{e.Mean, e.Lower, e.Upper} {
		if v != nil {
			text += fmt.Sprintf(" %.4f", *v)
		}
	}
	return text
}

func eachItsOwnTask(values ...float64) TaskScores {
	scores := TaskScores{}
	for i, v := range values {
		scores[fmt.Sprint(i)] = []float64{v}
	}
	return scores
}

func TestEstimates(t *testing.T) {
	for _, c := range []struct {
		scores TaskScores
		want   string
	}{
		// Student's sleep data of 1908, whose interval is known.
		{eachItsOwnTask(1.2, 2.4, 1.3, 1.3, 0, 1, 1.8, 0.8, 4.6, 1.4), "10 1.5800 0.7001 2.4599"},
		{nil, "0"},
		{TaskScores{"a": {0, 1}}, "1 0.5000"},
		// More attempts at the same tasks are no more tasks: this is the interval of 2, 4 and 6.
		{TaskScores{"a": {1, 3}, "b": {4, 4}, "c": {5, 7}}, "3 4.0000 -0.9683 8.9683"},
		// The mean is over trials. The residuals are -3 and 3, so the error is sqrt(18 * 2) / 4.
		{TaskScores{"a": {2, 2, 2}, "b": {6}}, "2 3.0000 -16.0593 22.0593"},
		{eachItsOwnTask(0, 1), "2 0.5000 0.0000 1.0000"},
		{eachItsOwnTask(-0.5, 0.5), "2 0.0000 -6.3531 6.3531"},
		// Wilson's interval for 0 and for 10 of 10.
		{eachItsOwnTask(make([]float64, 10)...), "10 0.0000 0.0000 0.2775"},
		{eachItsOwnTask(slices.Repeat([]float64{1}, 10)...), "10 1.0000 0.7225 1.0000"},
	} {
		if got := spell(c.scores.Estimate()); got != c.want {
			t.Errorf("%v: got %s, want %s", c.scores, got, c.want)
		}
	}
	if e := EstimateOf([][]float64{{2 * MaxScore}, {-2 * MaxScore}}); math.IsInf(*e.Upper, 0) {
		t.Error("the largest differences overflow")
	}
}

func TestPassAtK(t *testing.T) {
	for want, scores := range map[string]TaskScores{
		// One pass in six: k draws find it with the chance k/6. The other task never passes.
		"[{1 0.083} {2 0.167} {4 0.333} {5 0.417} {6 0.500}]": {"a": {0, 0, 1, 0, 0, 0}, "b": make([]float64, 7)},
		"[{1 0.667} {2 1.000} {3 1.000}]":                     {"a": {1, 0, 1}},
		"[]":                                                  {"a": {1, 0.5}},
	} {
		var got []string
		for _, pass := range scores.passAtK() {
			got = append(got, fmt.Sprintf("{%d %.3f}", pass.K, pass.Value))
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	if all := (TaskScores{"a": make([]float64, 500)}).passAtK(); all[len(all)-1].K != maxK || (TaskScores{}).passAtK() != nil {
		t.Errorf("got %v", all)
	}
}
