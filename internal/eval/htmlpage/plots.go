package htmlpage

import (
	"maps"
	"math"
	"slices"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/render"
)

// axis maps values to 0..1, between round numbers.
type axis struct{ low, high, step float64 }

// newAxis covers 0 and the values in a few steps of 1, 2 or 5 times a power of ten.
func newAxis(values ...float64) axis {
	low, high := min(0, slices.Min(append(values, 0))), max(0, slices.Max(append(values, 0)))
	if high-low < 1e-12 {
		high = 1
	}
	rough := (high - low) / 5
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough*0.999 {
			step *= factor
			break
		}
	}
	return axis{math.Floor(low/step+1e-9) * step, math.Ceil(high/step-1e-9) * step, step}
}

func (a axis) at(value float64) float64 { return (value - a.low) / (a.high - a.low) }

func (a axis) ticks() (ticks []float64) {
	for i := math.Round(a.low / a.step); i <= math.Round(a.high/a.step); i++ {
		ticks = append(ticks, i*a.step+0)
	}
	return ticks
}

type labelledMean struct {
	label string
	evidence.Estimate
}

// means plots each mean as a dot on the line of its interval, beside the figures.
func (p *page) means(all ...labelledMean) {
	all = all[:min(len(all), maxRows)]
	var values []float64
	for _, m := range all {
		for _, v := range []*float64{m.Mean, m.Lower, m.Upper} {
			if v != nil {
				values = append(values, *v)
			}
		}
	}
	x := newAxis(values...)
	p.printf(`<div class="scroll"><table class="means"><thead><tr><th><th>Mean<th>95%% interval<th><tbody>`)
	for _, m := range all {
		p.printf("\n"+`<tr><th>%s<td>%s<td>%s<td><svg aria-hidden="true">`, m.label, render.Number(m.Mean), render.Interval(m.Estimate))
		p.printf(`<line class="zero" x1="%.1f%%" x2="%.1[1]f%%" y2="100%%"/>`, 100*x.at(0))
		if m.Lower != nil {
			p.printf(`<line class="span" x1="%.1f%%" x2="%.1f%%" y1="50%%" y2="50%%"/>`, 100*x.at(*m.Lower), 100*x.at(*m.Upper))
		}
		if m.Mean != nil {
			p.printf(`<circle class="dot" cx="%.1f%%" cy="50%%" r="5"/>`, 100*x.at(*m.Mean))
		}
		p.printf("</svg>")
	}
	p.printf(`<tfoot><tr><td><td><td><td><svg aria-hidden="true">`)
	for _, tick := range x.ticks() {
		p.printf(`<text x="%.1f%%" y="14" text-anchor="middle">%s</text>`, 100*x.at(tick), render.Number(&tick))
	}
	p.printf("</svg></table></div>\n")
}

type point struct{ cost, score float64 }

// taskPoints returns the mean cost and score of each task, over its valid trials that have both.
func taskPoints(s *evidence.Summary, metric string, wanted func(task string) bool) (points []point) {
	costs, scores := map[string][]float64{}, map[string][]float64{}
	for _, e := range s.Ledger {
		if score, scored := e.Scores[metric]; scored && e.Usage.CostUSD != nil && wanted(e.Task) {
			costs[e.Task], scores[e.Task] = append(costs[e.Task], *e.Usage.CostUSD), append(scores[e.Task], score)
		}
	}
	for _, task := range slices.Sorted(maps.Keys(costs)) {
		points = append(points, point{evidence.Mean(costs[task]), evidence.Mean(scores[task])})
	}
	return points
}

// The plotting area of a scatter, inside its 704 by 300 units.
const (
	plotLeft, plotWidth = 56, 620
	plotTop, plotHeight = 12, 240
)

// scatter plots score against cost: the first series as rings, and a second as crosses.
func (p *page) scatter(metric, caption string, series ...[]point) {
	p.heading("Mean " + metric + " against cost")
	var costs, scores []float64
	for _, at := range slices.Concat(series...) {
		costs, scores = append(costs, at.cost), append(scores, at.score)
	}
	if len(costs) == 0 {
		p.aside("No valid trial reports a cost.")
		return
	}
	x, y := newAxis(costs...), newAxis(scores...)
	left := func(cost float64) int { return plotLeft + int(math.Round(plotWidth*x.at(cost))) }
	top := func(score float64) int { return plotTop + int(math.Round(plotHeight*(1-y.at(score)))) }
	p.aside(caption)
	p.printf(`<svg class="scatter" viewBox="0 0 704 300" role="img" aria-label="%s against cost">`, metric)
	for _, tick := range y.ticks() {
		p.printf(`<path class="rule" d="M%d %dh%d"/><text x="%d" y="%d" text-anchor="end">%s</text>`,
			plotLeft, top(tick), plotWidth, plotLeft-10, top(tick)+4, render.Number(&tick))
	}
	for _, tick := range x.ticks() {
		p.printf(`<text x="%d" y="%d" text-anchor="middle">$%s</text>`, left(tick), plotTop+plotHeight+22, render.Number(&tick))
	}
	p.printf(`<text x="%d" y="296" text-anchor="middle">cost of a trial</text>`, plotLeft+plotWidth/2)
	for i, points := range series {
		mark := []struct{ class, path string }{{"ring", "m-4 0a4 4 0 1 0 0-.1"}, {"cross", "m-3-3 6 6m0-6-6 6"}}[i]
		p.printf(`<path class="%s" d="`, mark.class)
		const cell = 6 // marks that would hide each other are drawn once, which bounds their number
		drawn := map[[2]int]bool{}
		for _, at := range points {
			if place := [2]int{left(at.cost) / cell, top(at.score) / cell}; !drawn[place] {
				drawn[place] = true
				p.printf("M%d %d%s", left(at.cost), top(at.score), mark.path)
			}
		}
		p.printf(`"/>`)
	}
	p.printf("</svg>\n")
}
