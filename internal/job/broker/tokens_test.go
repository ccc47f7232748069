package broker

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/job/budget"
)

// countIn passes an answer through a counter in pieces of the given size.
func countIn(answer string, size int, hideUsage bool) (sum budget.Tokens, relayed string) {
	var out bytes.Buffer
	c := tokenCounter{out: &out, streamed: !strings.HasPrefix(answer, "{"), hideUsage: hideUsage, spend: func(t budget.Tokens) {
		sum.Input, sum.Cached, sum.Output = sum.Input+t.Input, sum.Cached+t.Cached, sum.Output+t.Output
	}}
	for piece := range slices.Chunk([]byte(answer), size) {
		_, _ = c.Write(piece)
	}
	_ = c.finish()
	return sum, out.String()
}

var answers = map[string]string{
	"chat":      `{"choices":[{"message":{"content":"\"usage\":{\"prompt_tokens\":9}"}}],"usage":{"prompt_tokens":30,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":20}}}`,
	"responses": `{"usage":{"input_tokens":30,"output_tokens":7,"input_tokens_details":{"cached_tokens":20}}}`,
	"messages":  `{"usage":{"input_tokens":4,"cache_creation_input_tokens":6,"cache_read_input_tokens":20,"output_tokens":7}}`,
	"streamed chat": "data: {\"choices\":[{}],\"usage\":null}\n\n" +
		`data: {"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":20}}}` + "\n\ndata: [DONE]\n\n",
	"streamed responses": "event: response.completed\r\n" +
		`data:{"response":{"usage":{"input_tokens":30,"output_tokens":7,"input_tokens_details":{"cached_tokens":20}}}}`,
	"streamed messages": `data: {"message":{"usage":{"input_tokens":10,"cache_read_input_tokens":20,"output_tokens":1}}}` + "\r\n\r\n" +
		`data: {"usage":{"output_tokens":3}}` + "\n\n" + `data: {"usage":{"input_tokens":10,"output_tokens":7}}` + "\n\n",
}

func TestEveryKindOfAnswerIsCounted(t *testing.T) {
	for name, answer := range answers {
		for _, size := range []int{1, 7, len(answer)} {
			if got, relayed := countIn(answer, size, false); got != (budget.Tokens{Input: 30, Cached: 20, Output: 7}) || relayed != answer {
				t.Errorf("%s in pieces of %d: %+v, %q", name, size, got, relayed)
			}
		}
	}
}

// However an answer is cut into pieces, it passes unchanged and counts the same, and no count is negative.
func FuzzTokens(f *testing.F) {
	for _, answer := range answers {
		f.Add(answer, uint8(3))
	}
	f.Fuzz(func(t *testing.T, answer string, size uint8) {
		whole, hiddenWhole := countIn(answer, len(answer)+1, true)
		pieces, relayed := countIn(answer, int(size)+1, false)
		_, hiddenPieces := countIn(answer, int(size)+1, true)
		if whole != pieces || relayed != answer || hiddenWhole != hiddenPieces || min(whole.Input, whole.Cached, whole.Output) < 0 {
			t.Fatalf("%+v and %+v; %q", whole, pieces, relayed)
		}
	})
}

func TestABudgetHoldsForAStreamThatAsksForNoUsage(t *testing.T) {
	for name, o := range map[string]Options{
		"tokens":  {Budget: &budget.Budget{MaxTokens: 74}},
		"dollars": {Budget: &budget.Budget{MaxUSD: 200}, Prices: budget.Prices{Input: 1e6, Cached: 1e6, Output: 1e7}},
	} {
		t.Run(name, func(t *testing.T) {
			l := start(t, o, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), `"include_usage":true`) {
					_, _ = io.WriteString(w, answers["streamed chat"])
				}
			})
			unasked := post(l, `{"messages":[],"stream":true}`)
			if unasked.body != "data: {\"choices\":[{}],\"usage\":null}\n\n\ndata: [DONE]\n\n" {
				t.Errorf("a caller that asked for no usage got %q", unasked.body)
			}
			if asked := post(l, `{"messages":[],"stream":true,"stream_options":{"include_usage":true}}`); asked.body != answers["streamed chat"] {
				t.Errorf("a caller that asked for usage got %q", asked.body)
			}
			past := post(l, hello)
			if u := l.Usage(); past.status != http.StatusPaymentRequired || u.OverBudget != 1 || u.Total() != 74 || l.Unanswered(time.Time{}, time.Now()) {
				t.Errorf("past the budget: %+v, %+v", past, u)
			}
		})
	}
}
