package job

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// settle completes a try's verdict with what only the Job knows, records it, and draws the consequences.
func (s *schedule) settle(ctx context.Context, c *call, f *ledger.Finding) {
	switch {
	case f.Mismatch:
		s.abort(f.Problem)
	case f.Try.Verdict == layout.Void:
		s.abort(fault.Env("run_stopped", "%s cannot run, and no other trial would: %w", f.Trial(), f.Problem).
			WithHint("mend the login, the credit or the set-up; hf-run retry %s then runs the pending trials", s.attempt.RunID))
	default:
		s.excuse(ctx, c, f)
	}
	s.charge(c.model, &f.Try.Usage)
	charged, err := s.record(f)
	if err != nil {
		s.abort(err)
		return
	}
	switch f.Try.Verdict {
	case layout.Retryable:
		s.groups[c.Group].notBefore = time.Now().Add(s.retryDelay * time.Duration(charged))
		s.out.Warn(fault.Env(f.Problem.Code, "%s failed try %d of %d: %w", f.Trial(), charged, layout.MaxTries, f.Problem))
	case layout.Unscored:
		s.out.Warn(fault.Env(f.Problem.Code, "%s has no score: %w", f.Trial(), f.Problem))
	case layout.Scored, layout.Void:
	}
	c.fruitful = c.fruitful || f.Try.Verdict != layout.Void
}

// excuse overrules a try whose failure was not its own.
func (s *schedule) excuse(ctx context.Context, c *call, f *ledger.Finding) {
	scored, lease := f.Try.Verdict == layout.Scored, c.model.Lease
	switch {
	case c.model.refused(f):
		f.Try.Fault = string(harbor.AccountFault)
		f.Overrule(layout.Void, fault.Env("model_refused", "its model was refused for the login, the credit or the budget"))
	case scored:
		unanswered := func(w ledger.Window) bool { return lease.Unanswered(w.From, w.To) }
		if f.Try.Exception == "AgentTimeoutError" && f.Try.OutputTokens == 0 && lease != nil && slices.ContainsFunc(f.Agent, unanswered) {
			f.Try.Fault = string(harbor.ProviderFault)
			f.Overrule(layout.Retryable, fault.Env("provider_silent", "AgentTimeoutError: the provider gave no answer in the agent's time"))
		}
	case c.stopped || ctx.Err() != nil || f.Try.Fault == string(harbor.Cancelled):
		f.Overrule(layout.Void, f.Problem)
	default:
		if full := s.scratchFull(); full != nil {
			f.Overrule(layout.Void, full)
			s.abort(full)
		}
	}
}

// record sends a try on its way to the output, and returns how many tries its trial has used up.
func (j *job) record(f *ledger.Finding) (charged int, err error) {
	if f.Problem != nil {
		f.Try.Problem = j.out.Problem(f.Problem)
	}
	f.Try.ReuseKey = j.reuseKey(&f.Try)
	if err := j.spool.Add(&f.Try, f.Dir); err != nil {
		return 0, err
	}
	if f.Dir != "" {
		os.RemoveAll(f.Dir) // or a long call would fill the disk
	}
	return j.ledger.Record(f), nil
}

func (j *job) reuseKey(try *layout.Try) string {
	if j.reusables[try.HarborVersion] == nil {
		j.reusables[try.HarborVersion] = j.Run.Reusables(j.setup.Environment.Type, try.HarborVersion)
	}
	if reusable, ok := j.reusables[try.HarborVersion][try.TrialID]; ok {
		return reusable.Key.Digest()
	}
	return ""
}
