// Package budget adds up what a Job spends on models, and says when that is enough.
package budget

import "sync"

// Tokens are what one answer or one trial used.
type Tokens struct {
	Input  int64 `json:"input_tokens"` // the cached ones included
	Cached int64 `json:"cached_tokens"`
	Output int64 `json:"output_tokens"`
}

// Total is what a token budget counts.
func (t Tokens) Total() int64 { return t.Input + t.Output }

// Prices are in US dollars for a million tokens.
type Prices struct{ Input, Cached, Output float64 }

// Cost returns the price of t in US dollars.
func (p Prices) Cost(t Tokens) float64 {
	cached := min(t.Cached, t.Input)
	return (float64(t.Input-cached)*p.Input + float64(cached)*p.Cached + float64(t.Output)*p.Output) / 1e6
}

// Budget is safe for concurrent use. A limit of zero is no limit, and a nil Budget has none.
type Budget struct {
	MaxTokens int64
	MaxUSD    float64

	mu     sync.Mutex
	tokens int64
	usd    float64
}

// Limited reports whether there is anything to enforce.
func (b *Budget) Limited() bool { return b != nil && (b.MaxTokens > 0 || b.MaxUSD > 0) }

// Spend records tokens and dollars.
func (b *Budget) Spend(tokens int64, usd float64) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tokens, b.usd = b.tokens+tokens, b.usd+usd
}

// Spent returns the sums so far.
func (b *Budget) Spent() (tokens int64, usd float64) {
	if b == nil {
		return 0, 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tokens, b.usd
}

// Exhausted reports whether a limit has been reached.
func (b *Budget) Exhausted() bool {
	tokens, usd := b.Spent()
	return b != nil && (b.MaxTokens > 0 && tokens >= b.MaxTokens || b.MaxUSD > 0 && usd >= b.MaxUSD)
}
