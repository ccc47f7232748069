package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// DryRun runs the checks of a submit and describes the rest. It writes nothing, and only warns of a secret that is
// not set and of a machine that cannot run the Jobs. A bundle that is in conflict with the store's gives both a report and an error.
func (l *Launcher) DryRun(ctx context.Context, s Submission) (*runreport.DryRun, error) {
	a, err := l.admit(ctx, s, true)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	if !a.recorded {
		if err := a.rehearseNewRun(ctx); err != nil {
			return nil, err
		}
	}
	kit, err := a.openToolkit(ctx)
	if err != nil {
		return nil, err
	}
	kit.close()
	receipt, conflict := a.putBundles(ctx, s.Bundles, true)
	if conflict != nil && fault.CodeOf(conflict) != "store_conflict" {
		return nil, conflict
	}
	preview, err := a.target.Preview(ctx, a.run.Requests)
	if err != nil {
		return nil, err
	}
	run, err := a.plan(ctx)
	if err != nil {
		return nil, err
	}
	lock := a.run.Requests[0].SourceLock
	report := &runreport.DryRun{
		DryRun: true, RunID: a.run.RunID, PlanDigest: a.run.PlanDigest, SourceLock: lock, SourceLockDigest: lock.Digest(),
		Target: a.run.Target, Store: s.Store.URI(""), Output: a.target.Output(), Recorded: a.recorded, Toolkit: a.run.Toolkit, Receipt: receipt,
		Secrets: l.secretUses(a.run.Requests, a.secrets), GitCredentialCheck: "passed", MaxCostUSD: preview.MaxCostUSD,
		TrialCount: run.Lock.TrialCount(), ReusedCount: len(run.Carried("")),
	}
	for _, secret := range report.Secrets {
		if !secret.Set {
			l.Warn(l.secretSource().Missing(secret.Name))
		}
	}
	for i, request := range a.run.Requests {
		job := runreport.PlannedJob{
			Name: request.Name, Command: request.Command, SecretNames: append([]string{}, request.SecretNames...), TimeoutSeconds: request.TimeoutSeconds,
			Mounts: preview.Jobs[i].Mounts, Request: preview.Jobs[i].Request,
		}
		if job.Request == nil {
			if job.Request, err = json.Marshal(request); err != nil {
				return nil, err
			}
		}
		report.Jobs = append(report.Jobs, job)
	}
	if conflict != nil {
		conflict = fmt.Errorf("a submit would fail: %w", conflict)
	}
	return report, conflict
}

func (l *Launcher) secretUses(requests []plan.Job, secrets launch.Secrets) []runreport.SecretUse {
	uses := []runreport.SecretUse{}
	for _, name := range launch.SecretNames(requests) {
		uses = append(uses, runreport.SecretUse{Name: name, Variable: l.secretSource().Variable(name), Set: secrets[name] != ""})
	}
	return uses
}

func (a *admission) rehearseNewRun(ctx context.Context) error {
	for _, f := range faultsOf(a.examine(ctx, rehearsal)) {
		a.Warn(f)
	}
	if err := a.checkCarried(ctx); err != nil {
		return err
	}
	// To read the output of an SSH host, a toolkit would have to be left there.
	if kind, _ := targetkind.Of(a.run.Target); kind == targetkind.SSH || ctx.Err() != nil {
		return ctx.Err()
	}
	return a.checkOutputIsFree(ctx)
}

// faultsOf returns each fault in err, which may be nil.
func faultsOf(err error) []*fault.Error {
	if list, ok := errors.AsType[*fault.List](err); ok {
		faults, _ := list.All()
		return faults
	}
	if f, ok := errors.AsType[*fault.Error](err); ok {
		return []*fault.Error{f}
	}
	if err != nil {
		return []*fault.Error{fault.Env("io", "%w", err)}
	}
	return nil
}
