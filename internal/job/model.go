package job

import (
	"context"
	"time"

	"github.com/hfpipe/hfpipe/internal/job/budget"
	"github.com/hfpipe/hfpipe/internal/job/inference"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// model is the way to the model of one execution in one wave. All its calls share it, so that a lease's limits hold for
// them together.
type model struct {
	inference.Access
	binding manifest.Binding
	// servedUntil is the last moment at which no call had been refused.
	servedUntil time.Time
}

// refusedAny reports whether a call has been refused for the login, the credit or the budget.
func (m *model) refusedAny() bool {
	if m.Lease == nil {
		return false
	}
	now, usage := time.Now(), m.Lease.Usage()
	if usage.Denied+usage.OverBudget > 0 {
		return true
	}
	m.servedUntil = now
	return false
}

// refused reports whether a try may have met a refusal. The broker cannot tell whose call it was, and some agents
// exit 0 after one, so this goes by when the agent ended and not by how.
func (m *model) refused(f *ledger.Finding) bool {
	if !m.refusedAny() {
		return false
	}
	var ended time.Time
	for _, window := range f.Agent {
		if window.To.After(ended) {
			ended = window.To
		}
	}
	return ended.After(m.servedUntil) || ended.IsZero() && f.Try.Verdict != layout.Scored
}

type modelKey struct{ wave, execution string }

func newBudget(limits manifest.Budget) *budget.Budget {
	b := &budget.Budget{MaxTokens: limits.MaxTokens}
	if limits.MaxSpendUSD != "" {
		b.MaxUSD = limits.MaxSpendUSD.Value().InexactFloat64()
	}
	return b
}

func (s *schedule) openModel(ctx context.Context, g *ledger.Group) (*model, error) {
	key := modelKey{g.Wave, g.Execution}
	if open := s.models[key]; open != nil {
		return open, nil
	}
	trials := 0
	for _, other := range s.ledger.Groups {
		if (modelKey{other.Wave, other.Execution}) == key {
			trials += other.Waiting()
		}
	}
	m := &model{binding: s.setup.Bind(g.Cell)}
	var err error
	if m.Access, err = s.upstreams.Open(ctx, m.binding, trials*layout.MaxTries); err != nil {
		return nil, err
	}
	if m.Lease != nil {
		s.out.AlsoMask(m.Key)
	}
	s.models[key] = m
	return m, nil
}

// closeIdleModels ends the leases that no trial will use again.
func (s *schedule) closeIdleModels(all bool) {
	needed := map[modelKey]bool{}
	for _, c := range s.calls {
		needed[modelKey{c.Wave, c.Execution}] = true
	}
	for _, g := range s.ledger.Groups {
		if g.Waiting() > 0 {
			needed[modelKey{g.Wave, g.Execution}] = true
		}
	}
	for key, m := range s.models {
		if needed[key] && !all {
			continue
		}
		if delete(s.models, key); m.Lease == nil {
			continue
		}
		m.Lease.Close()
		usage := m.Lease.Usage()
		s.Messages.Note("broker", "the broker took %d model requests with %d tokens; %d failed upstream", usage.Requests, usage.Total(), usage.UpstreamFailures)
		if usage.Refused+usage.CutResponses > 0 {
			s.out.Warn(fault.Env("broker_limit", "the broker refused %d requests and cut %d answers at its limits", usage.Refused, usage.CutResponses))
		}
		if usage.Uncounted > 0 && s.budget.Limited() {
			s.out.Warn(fault.Env("tokens_uncounted", "%d answers reported no tokens, so the budget does not count them", usage.Uncounted))
		}
	}
}

// denied returns a fault once a provider has refused the key or the bill. An agent would ask dozens of times more.
func (s *schedule) denied() error {
	for _, m := range s.models {
		if !m.refusedAny() || m.Lease.Usage().Denied == 0 {
			continue
		}
		if m.binding.Secret == "" {
			return fault.Env("run_stopped", "%s wants a key for %s, and the run sends none", m.binding.Provider, m.binding.Model).
				WithHint("name it in the model's api_key_name; with flags, --api-key-name NAME --secret NAME")
		}
		return fault.Env("run_stopped", "%s refused the key, the credit or the access to %s", m.binding.Provider, m.binding.Model).
			WithHint("mend that; hf-run retry %s then runs the pending trials", s.attempt.RunID)
	}
	return nil
}

// charge prices a try's tokens, and takes them from the budget unless the broker already has.
func (j *job) charge(m *model, usage *layout.Usage) {
	tokens := usage.InputTokens + usage.OutputTokens
	if prices := m.binding.Prices; prices != nil && tokens > 0 {
		usage.CostUSD = prices.Cost(usage.InputTokens, usage.CacheTokens, usage.OutputTokens).InexactFloat64()
	}
	switch {
	case m.Lease == nil:
		j.budget.Spend(tokens, usage.CostUSD)
	case m.binding.Prices == nil: // the broker knows no cost then
		j.budget.Spend(0, usage.CostUSD)
	}
}

func (j *job) overBudget() *fault.Error {
	tokens, usd := j.budget.Spent()
	return fault.Reject("budget_exhausted", "the budget is used up, at %d tokens and %.2f USD, so no further trial was started", tokens, usd).
		WithHint("raise execution.budget and submit with --reuse %s, which keeps the finished trials", j.attempt.RunID)
}
