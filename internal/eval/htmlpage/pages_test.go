package htmlpage

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/collect"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/gate"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
)

func trial(task string, reward, cost float64, exceptions ...string) *evidence.Observation {
	o := evidencetest.Scored(task, reward)
	o.Usage.CostUSD = &cost
	evidencetest.Raise(o, exceptions...)
	return o
}

func summarize(spec identity.Spec, attempts int, trials ...*evidence.Observation) *evidence.Summary {
	spec.Attempts = attempts
	return evidencetest.Summarize(spec.Context(), identity.DefaultContract(), trials...)
}

func gridOf(page []byte) (rows []string) {
	_, grid, _ := strings.Cut(string(page), `<div class="grid">`)
	for _, row := range regexp.MustCompile(`<p><b>([^<]*)</b>([^<]*)`).FindAllStringSubmatch(grid, -1) {
		rows = append(rows, row[2]+" "+row[1])
	}
	return rows
}

func TestGrids(t *testing.T) {
	t.Parallel()
	spec := evidencetest.Spec("1", "easy", "hard", "broken")
	before := summarize(spec, 2, trial("easy", 1, 1), trial("easy", 1, 1), trial("hard", 0.5, 2), trial("hard", 0, 4, "AgentTimeoutError"), trial("broken", 1, 0, "HealthcheckError"))
	after := summarize(spec, 2, trial("easy", 0, 1), trial("hard", 1, 2), trial("broken", 1, 1))
	page := Summary(before)
	if got, want := gridOf(page), []string{"broken ×²·", "hard ◐○¹", "easy ●●"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, want := range []string{
		"<b>¹</b>AgentTimeoutError", "<b>²</b>HealthcheckError",
		`<circle class="dot" cx="62.5%"`,          // the mean, on an axis from 0 to 1
		`d="M263 12m-4 0a4 4 0 1 0 0-.1M676 192m`, // easy at $1 and 1, hard at $3 and 0.25
	} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the page lacks %s:\n%s", want, page)
		}
	}
	page = Comparison(gate.Compare(before, after, ""), before, after)
	if got, want := gridOf(page), []string{"easy ●● → ○·", "hard ◐○¹ → ●·", "broken ×²· → ●·"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTextStaysText(t *testing.T) {
	t.Parallel()
	const markup = `<script src="x">'&`
	spec := evidencetest.Spec(markup, markup)
	spec.Agent.ID, spec.DatasetID, spec.Model.Model, spec.Settings = markup, markup, markup, identity.Settings{markup: markup}
	o := trial(markup, 1, 1, markup)
	o.Exceptions[0].Message, o.Dataset, o.Run, o.Rewards[markup] = markup+"\u202e", markup, markup, evidence.Reward{Valid: true}
	s, other := summarize(spec, 1, o), summarize(evidencetest.Spec("1", markup), 1, trial(markup, 0, 1))
	s.Flaws = []evidence.Flaw{{Message: markup}}
	ours := regexp.MustCompile(`^</?(!doctype|html|meta|link|title|style|h1|h2|p|b|div|table|thead|tbody|tfoot|tr|th|td|svg|line|circle|text|path|details|summary)$`)
	for _, page := range [][]byte{
		Summary(s), Comparison(gate.Compare(other, s, ""), other, s), Comparison(gate.Compare(s, s, markup), s, s),
		Jobs(markup, []collect.Listing{{Path: markup, Cell: markup, Model: markup}}),
	} {
		for _, tag := range regexp.MustCompile(`<[^ >]*`).FindAll(page, -1) {
			if !ours.Match(tag) {
				t.Errorf("the page has %s", tag)
			}
		}
		if found := regexp.MustCompile(`src="|href="[^d]|url\(|@import|%!|NaN|\x{202e}`).Find(page); found != nil || !strings.Contains(string(page), "&lt;script") {
			t.Errorf("the page has %q, or lacks the text", found)
		}
	}
}

func TestThirtyFiveThousandTrialsFit(t *testing.T) {
	t.Parallel()
	const trials = 35_000
	spec := evidencetest.Spec("1")
	s := evidence.New(spec.Context(), identity.DefaultContract())
	s.Context.Dataset.Attempts = 1
	for i := range trials {
		task := fmt.Sprintf("%s-%05d", strings.Repeat("a&", 40), i)
		s.Context.Dataset.Tasks = append(s.Context.Dataset.Tasks, identity.Task{Name: task, Digest: task})
		s.Ledger = append(s.Ledger, evidence.Entry{
			Task: task, Status: evidence.Completed, Scores: map[string]float64{"reward": float64(i%97) / 96}, Exception: fmt.Sprint("Error", i%9),
			Facts: evidence.Facts{Usage: evidence.Usage{CostUSD: new(float64(i % 101))}},
		})
	}
	if page := Summary(s); len(page) > MaxBytes || len(gridOf(page)) != trials || !strings.Contains(string(page), "34999") {
		t.Errorf("%d bytes show %d tasks", len(page), len(gridOf(page)))
	}
	if page := Comparison(gate.Compare(s, s, ""), s, s); len(page) > MaxBytes || len(gridOf(page)) < trials && !strings.Contains(string(page), "no room") {
		t.Errorf("%d bytes compare %d tasks", len(page), len(gridOf(page)))
	}
}
