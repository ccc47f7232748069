package launcher

import (
	"context"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// openStored opens a record that came from a store. It refuses one that has taken the place of this machine's run.
func (l *Launcher) openStored(ctx context.Context, store objects.Store, record runstore.Record) (*Handle, error) {
	trust := l.trust(ctx, store, record)
	if trust == runstore.Replaced {
		return nil, untrusted(store, record, "this machine submitted another plan or target as run "+record.RunID)
	}
	return l.open(ctx, store, record, trust == runstore.Trusted)
}

func (l *Launcher) trust(ctx context.Context, store objects.Store, record runstore.Record) runstore.Trust {
	if l.Approved == record.Digest() {
		l.approve(store, record)
		return runstore.Trusted
	}
	return l.Index.Trust(store.URI(""), record, func() time.Time {
		info, _ := store.Stat(ctx, runstore.Key(record.RunID)) // without a date, the record is unknown
		return info.Modified
	})
}

func (l *Launcher) approve(store objects.Store, record runstore.Record) {
	if err := l.Index.Approve(store.URI(""), record); err != nil {
		l.Warn(fault.Env("index_unwritable", "cannot note that the run's record is trusted: %w", err).
			WithHint("later commands may ask for --approve"))
	}
}

// vouch fails unless what the record says may be run: this machine wrote it, the user approved it,
// or it holds only what its plan gives. Whoever can write to a store could otherwise run programs with the operator's secrets.
func (h *Handle) vouch(ctx context.Context) error {
	if h.trusted {
		return nil
	}
	run, err := h.plan(ctx)
	if err != nil {
		return err
	}
	unplanned, err := h.record.Unplanned(run)
	if err != nil || len(unplanned) == 0 {
		return err
	}
	return untrusted(h.run.Store, h.record, "this machine did not write the record, and the plan does not give its "+strings.Join(unplanned, " or "))
}

// vouchForOptions is [Handle.vouch] for a command that starts no Job, and so runs only the target's own scripts.
func (h *Handle) vouchForOptions(ctx context.Context) error {
	if h.record.Options == nil {
		return nil
	}
	return h.vouch(ctx)
}

func untrusted(store objects.Store, record runstore.Record, why string) error {
	return fault.Reject("record_untrusted", "%s", why).At(store.URI(runstore.Key(record.RunID))).
		WithHint("read that file; if you trust what it would run, repeat the command with --approve %s", record.Digest())
}
