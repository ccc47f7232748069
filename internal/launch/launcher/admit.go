package launcher

import (
	"bytes"
	"context"
	"errors"
	"maps"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// Submission asks for a run.
type Submission struct {
	runstore.Draft
	Store objects.Store
	// Bundles are the paths of bundles to stage. One that is left out must be in the store already.
	Bundles []string
}

// admission is a submission that has passed the checks that need neither a write nor the target's machine.
type admission struct {
	*Handle
	secrets    launch.Secrets
	input      plan.Package // nil if the run's is another one, stored earlier
	recorded   bool
	newOptions bool // they differ from the stored record's
}

func (l *Launcher) secretSource() launch.SecretSource {
	return launch.SecretSource{Getenv: l.Getenv, Own: l.OwnSecrets}
}

// admit verifies a submission, and opens the run that it would create or adopt.
func (l *Launcher) admit(ctx context.Context, s Submission, secretsMayBeUnset bool) (*admission, error) {
	ours, err := s.Verify(ctx, s.Store)
	if err != nil {
		return nil, err
	}
	a := &admission{input: ours.Input}
	if a.secrets, err = l.checkedSecrets(ours, secretsMayBeUnset); err != nil {
		return nil, err
	}
	if err := s.Store.ProvePrivate(ctx, false); err != nil {
		return nil, err
	}
	record, trusted, err := a.reconcile(ctx, l, s.Store, ours.Record)
	if err != nil {
		return nil, err
	}
	if a.Handle, err = l.open(ctx, s.Store, record, trusted); err != nil {
		return nil, err
	}
	if a.input != nil {
		a.planned = ours.Plan
	}
	if err := a.target.Check(ctx); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// checkedSecrets reads the run's secrets, and makes sure that no file that is to be stored holds one.
func (l *Launcher) checkedSecrets(run runstore.Verified, mayBeUnset bool) (launch.Secrets, error) {
	from := l.secretSource()
	if err := from.CheckOwn(run.Record.Requests); err != nil {
		return nil, err
	}
	secrets, err := from.Read(run.Record.Requests, mayBeUnset)
	if err != nil {
		return nil, err
	}
	files := maps.Clone(run.Input)
	if files["launch.json"], err = canonical.Marshal(run.Record); err != nil {
		return nil, err
	}
	return secrets, secrets.CheckAbsent(files, from)
}

// reconcile returns the record that the run will have: the stored one if there is one, else ours.
func (a *admission) reconcile(ctx context.Context, l *Launcher, store objects.Store, ours runstore.Record) (_ runstore.Record, trusted bool, _ error) {
	stored, err := runstore.Read(ctx, store, ours.RunID)
	if errors.Is(err, objects.ErrNotFound) {
		return ours, true, nil
	}
	if err == nil {
		err = stored.Admits(ours)
	}
	if err != nil {
		return runstore.Record{}, false, err
	}
	a.recorded = true
	if stored.Requests[0].InputDigest != ours.Requests[0].InputDigest {
		a.input = nil
	}
	// The stored requests are ours, so only options that the user has not typed again can be someone else's.
	switch {
	case bytes.Equal(ours.Options, stored.Options):
		return stored, true, nil
	case ours.Options != nil:
		a.newOptions = true
		return stored.WithOptions(ours.Options), true, nil
	}
	return stored, l.trust(ctx, store, stored) == runstore.Trusted, nil
}
