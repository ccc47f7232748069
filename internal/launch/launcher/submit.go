package launcher

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// Check fails if the submission would, for any reason but a missing bundle. It writes nothing.
func (l *Launcher) Check(ctx context.Context, s Submission) error {
	a, err := l.admit(ctx, s, false)
	if err != nil {
		return err
	}
	defer a.Close()
	if a.recorded {
		return nil
	}
	if err := a.checkNewRun(ctx); err != nil {
		return err
	}
	return a.checkCarried(ctx)
}

// checkNewRun makes the checks of a run that is not recorded yet which need the target's machine or its output.
func (a *admission) checkNewRun(ctx context.Context) error {
	if err := a.examine(ctx, beforePrepare); err != nil {
		return err
	}
	return a.checkOutputIsFree(ctx)
}

// Submit stores all that the run needs, and starts each of its Jobs that does not exist.
// It returns the run open, for a caller that goes on to wait, and closes it.
func (l *Launcher) Submit(ctx context.Context, s Submission) (*Handle, *runreport.Launch, error) {
	for overtaken := false; ; overtaken = true {
		a, err := l.admit(ctx, s, false)
		if err != nil {
			return nil, nil, err
		}
		launched, err := a.submit(ctx, s.Bundles)
		if err == nil {
			return a.Handle, launched, nil
		}
		if a.Close(); overtaken || !errors.Is(err, errOvertaken) {
			return nil, nil, err
		}
	}
}

var errOvertaken = errors.New("another submit recorded the run first")

func (a *admission) submit(ctx context.Context, bundles []string) (*runreport.Launch, error) {
	stage := a.stageNew
	if a.recorded {
		stage = a.stageRecorded
	}
	histories, receipt, err := stage(ctx, bundles)
	if err != nil {
		return nil, err
	}
	if err := a.Index.Remember(a.run.RunID, a.run.Store.URI("")); err != nil {
		a.Warn(fault.Env("index_unwritable", "cannot note the run's store: %w", err).WithHint("give --store to the commands that follow"))
	}
	wanted := unstarted(histories)
	if len(wanted) > 0 {
		if err := a.target.Stage(ctx, a.run.Requests); err != nil {
			return nil, err
		}
		if err := a.examine(ctx, afterPrepare); err != nil {
			return nil, err
		}
	}
	launched, err := a.launch(ctx, histories, wanted, a.secrets)
	if err == nil {
		launched.Receipt = receipt
	}
	return launched, err
}

func unstarted(histories []history) starts {
	wanted := starts{}
	for _, history := range histories {
		if history.attempt() == 0 {
			wanted[history.request.Name] = runstore.Start{Attempt: 1}
		}
	}
	return wanted
}

// stageNew stores a new run. The record comes last, so that it implies the rest.
func (a *admission) stageNew(ctx context.Context, bundles []string) ([]history, *store.Receipt, error) {
	if err := a.checkNewRun(ctx); err != nil {
		return nil, nil, err
	}
	kit, err := a.openToolkit(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer kit.close()
	carried, err := a.openCarried(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer carried.close()
	receipt, err := a.putBundles(ctx, bundles, false)
	if err != nil {
		return nil, nil, err
	}
	if err := a.storeInput(ctx); err != nil {
		return nil, nil, err
	}
	if err := kit.stage(ctx); err != nil {
		return nil, nil, err
	}
	if err := carried.copy(ctx); err != nil {
		return nil, nil, err
	}
	if err := a.writeRecord(ctx, runstore.Write); errors.Is(err, objects.ErrExists) {
		return nil, nil, fmt.Errorf("%w: %w", errOvertaken, err)
	} else if err != nil {
		return nil, nil, err
	}
	histories, err := a.histories(ctx)
	return histories, receipt, err
}

func (a *admission) storeInput(ctx context.Context) error {
	if err := a.statBundles(ctx); err != nil {
		return err
	}
	if err := a.run.Store.ProvePrivate(ctx, true); err != nil {
		return err
	}
	if err := runstore.WriteInput(ctx, a.run.Store, a.run.Requests[0], a.input); err != nil {
		return err
	}
	// This is the check that counts: from now on the input package keeps the collector away.
	return a.checkBundles(ctx)
}

// writeRecord notes the record as trusted first, so that a submit which dies between the two has not disowned its run.
func (a *admission) writeRecord(ctx context.Context, write func(context.Context, objects.Store, runstore.Record) error) error {
	a.run.Output = a.target.Output()
	a.record = a.run.Record
	a.approve(a.run.Store, a.record)
	return write(ctx, a.run.Store, a.record)
}

// stageRecorded adopts a run, and puts back what it lacks for any Job that is still to start.
func (a *admission) stageRecorded(ctx context.Context, bundles []string) ([]history, *store.Receipt, error) {
	histories, err := a.histories(ctx)
	if err != nil {
		return nil, nil, err
	}
	if a.newOptions && slices.ContainsFunc(histories, func(h history) bool { return h.attempt() > 0 }) {
		return nil, nil, fault.Reject("run_conflict", "run %s was started with other options for its target", a.run.RunID).
			WithHint("leave them out to adopt it, or make a new run with --rerun LABEL")
	}
	starting := len(unstarted(histories)) > 0
	if starting {
		if err := a.vouch(ctx); err != nil {
			return nil, nil, err
		}
		if err := a.examine(ctx, beforePrepare); err != nil {
			return nil, nil, err
		}
	}
	receipt, err := a.putBundles(ctx, bundles, false)
	if err != nil {
		return nil, nil, err
	}
	if a.newOptions { // so that a start that failed, say in its prepare script, can be tried with others
		err = a.writeRecord(ctx, runstore.Replace)
	} else if a.trusted {
		a.approve(a.run.Store, a.record)
	}
	if err == nil && starting {
		err = a.restage(ctx, a.input)
	}
	return histories, receipt, err
}
