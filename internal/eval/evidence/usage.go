package evidence

import (
	"time"

	"github.com/hfpipe/hfpipe/internal/harbor"
)

// Usage is what one try consumed. A figure that was not reported is absent.
type Usage struct {
	InputTokens  *float64 `json:"input_tokens,omitempty"` // cached ones included
	CacheTokens  *float64 `json:"cache_tokens,omitempty"`
	OutputTokens *float64 `json:"output_tokens,omitempty"`
	CostUSD      *float64 `json:"cost_usd,omitempty"`
	Seconds      *float64 `json:"seconds,omitempty"`
	AgentSeconds *float64 `json:"agent_seconds,omitempty"`
}

// UsageOf converts Harbor's figures. Times are kept to the millisecond.
func UsageOf(u harbor.Usage) Usage {
	figure := func(n harbor.Number) *float64 {
		if !n.Valid {
			return nil
		}
		return new(n.Value)
	}
	seconds := func(d time.Duration) *float64 {
		return figure(harbor.Number{Value: float64(d.Milliseconds()) / 1000, Valid: d > 0})
	}
	return Usage{figure(u.InputTokens), figure(u.CacheTokens), figure(u.OutputTokens), figure(u.CostUSD), seconds(u.Time), seconds(u.AgentTime)}
}

// The keys of [Amounts] that a reader needs by name.
const (
	Cost         = "cost_usd"
	InputTokens  = "input_tokens"
	OutputTokens = "output_tokens"
)

// UsageNames are the keys of [Amounts], in the order of the fields of a [Usage].
var UsageNames = [...]string{InputTokens, "cache_tokens", OutputTokens, Cost, "seconds", "agent_seconds"}

func (u Usage) figures() [len(UsageNames)]*float64 {
	return [...]*float64{u.InputTokens, u.CacheTokens, u.OutputTokens, u.CostUSD, u.Seconds, u.AgentSeconds}
}

// Amount sums one figure over the trials that report it.
type Amount struct {
	Total  float64 `json:"total"`
	Mean   float64 `json:"mean"`
	Trials int     `json:"n_trials"`
}

// Amounts has an entry for each figure of [Usage] that some trial reports.
type Amounts map[string]Amount

func amountsOf(usages []Usage) (amounts Amounts) {
	for i, name := range UsageNames {
		var values []float64
		for _, u := range usages {
			if v := u.figures()[i]; v != nil && *v >= 0 && *v <= MaxScore { // only an edit gives another
				values = append(values, *v)
			}
		}
		if len(values) == 0 {
			continue
		}
		if amounts == nil {
			amounts = Amounts{}
		}
		amounts[name] = Amount{sum(values), Mean(values), len(values)}
	}
	return amounts
}
