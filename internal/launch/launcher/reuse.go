package launcher

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// offer is a finished trial with its key.
type offer struct {
	plan.Reusable
	trial results.Trial
}

// Reusable returns the trials that another run may carry over, by id: those that are done, whatever came of them.
// One that the sandbox or the provider failed on each try is not done.
// A live run is refused, since both runs would pay for the trials that it has yet to finish.
func (h *Handle) Reusable(ctx context.Context) ([]plan.Reusable, error) {
	if err := h.refuseLive(ctx); fault.CodeOf(err) == "run_live" { // an output can be readable where the target is not
		return nil, err
	}
	output, err := h.readFinished(ctx, false)
	if err != nil {
		return nil, err
	}
	defer output.close()
	offers, err := h.offers(ctx, output.trials)
	var lines []plan.Reusable
	for _, id := range slices.Sorted(maps.Keys(offers)) {
		lines = append(lines, offers[id].Reusable)
	}
	return lines, err
}

func (h *Handle) offers(ctx context.Context, trials []results.Trial) (map[string]offer, error) {
	run, err := h.plan(ctx)
	if err != nil {
		return nil, err
	}
	first := h.run.Requests[0]
	if first.Command[0] != runstore.Entrypoint {
		return nil, fault.Reject("not_reusable", "run %s has an entrypoint of its own, so its plan does not say how its trials ran", h.run.RunID)
	}
	offers, byVersion := map[string]offer{}, map[string]map[string]plan.Reusable{}
	for _, trial := range trials {
		try := trial.Counted
		if try == nil || try.Verdict != layout.Scored && try.Verdict != layout.Unscored {
			continue
		}
		if byVersion[try.HarborVersion] == nil {
			byVersion[try.HarborVersion] = run.Reusables(first.Environment[environmentVariable], try.HarborVersion)
		}
		if reusable, planned := byVersion[try.HarborVersion][try.TrialID]; planned {
			offers[try.TrialID] = offer{reusable, trial}
		}
	}
	return offers, nil
}

// carry is the tries that a new run takes from other runs, checked and not yet copied.
type carry struct {
	to      *Handle
	sources []*carrySource
}

// carrySource is what one run gives.
type carrySource struct {
	from   *Handle
	output *finishedOutput
	tries  []layout.Try // under their new ids, each with its new Job
}

// openCarried finds each trial that the plan reuses, and fails unless it is still there with the key that the plan names.
func (h *Handle) openCarried(ctx context.Context) (_ *carry, err error) {
	c := &carry{to: h}
	run, err := h.plan(ctx)
	if err != nil || run.Lock.LoadOnly || len(run.Carried("")) == 0 {
		return c, err
	}
	planned, err := h.plannedTrials(ctx)
	if err != nil {
		return nil, err
	}
	byRun := map[string][]plan.Carried{}
	for _, carried := range run.Carried("") {
		byRun[carried.FromRun] = append(byRun[carried.FromRun], carried)
	}
	for _, runID := range slices.Sorted(maps.Keys(byRun)) {
		source := &carrySource{}
		c.sources = append(c.sources, source)
		if source.from, err = h.findReused(ctx, runID); err == nil {
			err = h.checkSameServers(source.from)
		}
		if err == nil {
			err = source.choose(ctx, byRun[runID], planned)
		}
		if err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

// checkCarried fails as [Handle.openCarried] does.
func (h *Handle) checkCarried(ctx context.Context) error {
	c, err := h.openCarried(ctx)
	if err == nil {
		c.close()
	}
	return err
}

// findReused looks in the new run's store first.
func (h *Handle) findReused(ctx context.Context, runID string) (*Handle, error) {
	store, record, err := h.read(ctx, runID, h.run.Store.URI(""))
	if fault.CodeOf(err) == "run_unknown" {
		store, record, err = h.read(ctx, runID, "")
	}
	if f, ok := errors.AsType[*fault.Error](err); ok && f.Code == "run_unknown" {
		f.Hint = "the plan reuses its trials: plan again, with another --reuse or none"
	}
	if err != nil {
		return nil, err
	}
	return h.openStored(ctx, store, record)
}

// checkSameServers refuses trials that another server answered. --env can replace one, and is in no plan and no key.
func (h *Handle) checkSameServers(from *Handle) error {
	for _, name := range []string{"HFPIPE_ROUTER_URL", "HFPIPE_ENDPOINTS_URL", "HFPIPE_JUDGE_URL"} {
		if from.run.Requests[0].Environment[name] != h.run.Requests[0].Environment[name] {
			return fault.Reject("reuse_mismatch", "run %s had another %s, so another server answered its trials", from.run.RunID, name).
				WithHint("give the same --env, or leave out --reuse %s", from.run.RunID)
		}
	}
	return nil
}

func (s *carrySource) choose(ctx context.Context, wanted []plan.Carried, planned map[string]plannedTrial) (err error) {
	if s.output, err = s.from.readFinished(ctx, true); err != nil {
		return err
	}
	offers, err := s.from.offers(ctx, s.output.trials)
	if err != nil {
		return err
	}
	for _, carried := range wanted {
		offered, trial := offers[carried.FromTrial], planned[carried.TrialID]
		if offered.trial.Counted == nil || offered.Key.Digest() != carried.Key {
			return fault.Reject("reuse_mismatch", "run %s has no finished trial of %s with the key that the plan reuses", carried.FromRun, fault.Quote(trial.TaskName)).
				WithHint("plan again with --reuse %s", carried.FromRun)
		}
		for _, try := range offered.trial.Tries { // the earlier ones too, or the summary would hide them
			try.Job, try.TrialID, try.TrialDigest, try.ExecutionID = trial.job, trial.ID, trial.Digest, trial.executionID
			try.ReuseKey, try.ProducedBy = carried.Key, cmp.Or(try.ProducedBy, carried.FromRun)
			try.JobAttempt, try.Call = 1, ""
			s.tries = append(s.tries, try)
		}
	}
	return nil
}

func (c *carry) close() {
	for _, source := range c.sources {
		if source.output != nil {
			source.output.close()
		}
		if source.from != nil {
			source.from.Close()
		}
	}
}
