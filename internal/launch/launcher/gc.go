package launcher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// CollectOptions adjust [Launcher.Collect].
type CollectOptions struct {
	launch.CollectOptions
	// Target, if set, is one more machine to look on.
	Target string
	// Keep is [store.CollectOptions.Keep].
	Keep func() ([]source.Lock, error)
}

// Collect reports, and with opts.Delete frees, what no run needs: in a store, on this machine, and on the machines of
// the store's runs that were deleted from here. A place that fails does not stop the others.
func (l *Launcher) Collect(ctx context.Context, s objects.Store, opts CollectOptions, report func(runreport.Leftover) error) error {
	records := []runstore.Record{{Target: string(targetkind.Local)}}
	if opts.Target != "" {
		if kind, err := targetkind.Of(opts.Target); err != nil || kind == targetkind.Hub {
			return cmp.Or[error](err, fault.Usage("the Hub keeps nothing but the store and the outputs, which gc looks at anyway"))
		}
		records = append(records, runstore.Record{Target: opts.Target})
	}
	// The records of deleted runs come first, since they have the options with which their machines are reached.
	records = append(l.Index.Deleted(s.URI("")), records...)
	failures, outcomes := []error{l.collectStore(ctx, s, opts, report)}, map[string]error{}
	for _, record := range records {
		place := record.Target
		switch kind, _ := targetkind.Of(place); kind {
		case targetkind.Hub:
			place = record.Output
		case targetkind.Slurm: // its volumes are this machine's
			place = string(targetkind.Local)
		case targetkind.Local, targetkind.SSH:
		}
		err, visited := outcomes[place]
		if !visited {
			err = l.collectFrom(ctx, s, record, opts.CollectOptions, report)
			outcomes[place], failures = err, append(failures, err)
		}
		if err == nil && record.RunID != "" && opts.Delete && opts.Results && l.hasNoResults(ctx, s, record) {
			l.Index.ForgetDeleted(s.URI(""), record.RunID)
		}
	}
	var faults fault.List
	for _, err := range failures {
		for _, f := range faultsOf(err) {
			faults.Add(f)
		}
	}
	return faults.Err()
}

func (l *Launcher) collectStore(ctx context.Context, s objects.Store, opts CollectOptions, report func(runreport.Leftover) error) error {
	bundles, err := store.Open(ctx, s.URI(""))
	if err != nil {
		return err
	}
	found := func(kind, uri string, bytes int64, action store.Outcome) error {
		if action == store.Kept {
			return nil
		}
		return report(runreport.Leftover{Kind: kind, URI: uri, Bytes: bytes, Deleted: action == store.Deleted})
	}
	err = bundles.Collect(ctx, store.CollectOptions{Keep: opts.Keep, Grace: opts.Grace, Delete: opts.Delete}, func(f store.Finding) error {
		return found("bundle", f.URI, f.StoredBytes, f.Action)
	})
	if err != nil {
		return err
	}
	return bundles.Sweep(ctx, store.SweepOptions{Grace: opts.Grace, Delete: opts.Delete}, func(f store.Leftover) error {
		return found(f.Kind, f.URI, f.StoredBytes, f.Action)
	})
}

func (l *Launcher) collectFrom(ctx context.Context, s objects.Store, record runstore.Record, opts launch.CollectOptions, report func(runreport.Leftover) error) error {
	h, err := l.open(ctx, s, record, true)
	if err != nil {
		return err
	}
	defer h.Close()
	leftovers, err := h.collect(ctx, opts)
	for _, leftover := range leftovers {
		if err := report(runreport.Leftover(leftover)); err != nil {
			return err
		}
	}
	return err
}

// collect asks the target's machine. A target without one has only the output of the deleted run.
func (h *Handle) collect(ctx context.Context, opts launch.CollectOptions) ([]launch.Leftover, error) {
	if collector, ok := h.target.(launch.Collector); ok {
		return collector.Collect(ctx, opts)
	}
	if h.run.RunID == "" {
		return nil, nil
	}
	if err := runstore.Stat(ctx, h.run.Store, h.run.RunID); !errors.Is(err, objects.ErrNotFound) {
		return nil, err // another machine has submitted it again
	}
	folder := layout.RunDir(h.run.RunID)
	files, err := h.target.ListOutput(ctx, folder)
	if err != nil || len(files) == 0 {
		return nil, err
	}
	leftover, young := launch.Leftover{Kind: "results", URI: h.target.Output()}, false
	for _, file := range files {
		leftover.Bytes, young = leftover.Bytes+file.Size, young || opts.Grace > 0 && time.Since(file.Modified) < opts.Grace
	}
	if young {
		return nil, nil
	}
	if opts.Delete && opts.Results {
		err = h.target.DeleteOutput(ctx, folder)
		leftover.Deleted = err == nil
	}
	return []launch.Leftover{leftover}, err
}

func (l *Launcher) hasNoResults(ctx context.Context, s objects.Store, record runstore.Record) bool {
	h, err := l.open(ctx, s, record, true)
	if err != nil {
		return false
	}
	defer h.Close()
	leftovers, err := h.collect(ctx, launch.CollectOptions{})
	return err == nil && !slices.ContainsFunc(leftovers, func(l launch.Leftover) bool { return l.URI == h.target.Output() })
}
