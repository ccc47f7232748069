package launcher

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Collect reports, and with opts.Delete frees, what the machines of a store's runs hold for no run: this one,
// those on which runs that were deleted from here ran, and also, if it names a target. One that fails does not stop the others.
func (l *Launcher) Collect(ctx context.Context, store objects.Store, also runstore.Record, opts launch.CollectOptions, report func(launch.Leftover) error) error {
	deleted := l.Index.Deleted(store.URI(""))
	records := []runstore.Record{{Target: string(targetkind.Local)}}
	if also.Target != "" {
		records = append(records, also)
	}
	outcomes := map[string]error{} // by machine
	var faults fault.List
	for _, record := range slices.Concat(records, deleted) {
		// The Hub has no machine, only the output of each run.
		machine := record.Target
		if machine == string(targetkind.Hub) {
			machine = record.Output
		}
		err, visited := outcomes[machine]
		if !visited {
			err = l.collectFrom(ctx, store, record, opts, report)
			outcomes[machine] = err
			for _, f := range faultsOf(err) {
				faults.Add(f)
			}
		}
		if err == nil && record.RunID != "" && opts.Delete && opts.Results && l.hasNoResults(ctx, store, record) {
			l.Index.ForgetDeleted(store.URI(""), record.RunID)
		}
	}
	return faults.Err()
}

func (l *Launcher) collectFrom(ctx context.Context, store objects.Store, record runstore.Record, opts launch.CollectOptions, report func(launch.Leftover) error) error {
	h, err := l.open(ctx, store, record, true)
	if err != nil {
		return err
	}
	defer h.Close()
	collect := h.collectResults
	if collector, ok := h.target.(launch.Collector); ok {
		collect = collector.Collect
	}
	leftovers, err := collect(ctx, opts)
	for _, leftover := range leftovers {
		if err := report(leftover); err != nil {
			return err
		}
	}
	return err
}

// collectResults is [launch.Collector.Collect] for the output of one deleted run.
func (h *Handle) collectResults(ctx context.Context, opts launch.CollectOptions) ([]launch.Leftover, error) {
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
	if opts.Delete && opts.Results && !young {
		err = h.target.DeleteOutput(ctx, folder)
		leftover.Deleted = err == nil
	}
	return []launch.Leftover{leftover}, err
}

func (l *Launcher) hasNoResults(ctx context.Context, store objects.Store, record runstore.Record) bool {
	h, err := l.open(ctx, store, record, true)
	if err != nil {
		return false
	}
	defer h.Close()
	names, err := h.outputNames(ctx)
	return err == nil && len(names) == 0
}
