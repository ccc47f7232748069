package store

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const leftoverSchemaVersion = "hfpipe/gc-leftover/v1"

// Leftover is something other than a bundle that takes room in a store, and that no run needs.
type Leftover struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/gc-leftover/v1"`
	// Kind is "toolkit", or "upload" for the parts of one that was cut and not continued.
	Kind        string    `json:"kind" jsonschema:"enum=toolkit,enum=upload"`
	URI         string    `json:"uri"`
	StoredBytes int64     `json:"stored_bytes" jsonschema:"minimum=0"`
	StoredAt    time.Time `json:"stored_at,omitzero"`
	Action      Outcome   `json:"action" jsonschema:"enum=kept,enum=would_delete,enum=deleted"`
	Reason      string    `json:"reason" jsonschema:"enum=unreachable,enum=grace"`
}

// SweepOptions adjusts [Store.Sweep].
type SweepOptions struct {
	// Grace protects what is younger, and every toolkit while a younger run is still being submitted.
	Grace time.Duration
	// Delete is needed for anything to be deleted.
	Delete bool
}

// Sweep passes each leftover to report, and with Delete removes it: the toolkits that no run's record names,
// and unfinished uploads. It never touches a bundle, a run or its results.
func (s *Store) Sweep(ctx context.Context, opts SweepOptions, report func(Leftover) error) error {
	w := sweep{s, opts, report}
	if err := w.toolkits(ctx); err != nil {
		return err
	}
	resumer, ok := s.objects.(objects.Resumer)
	if !ok {
		return nil
	}
	uploads, err := resumer.Unfinished(ctx)
	for _, upload := range uploads {
		// The rest of a bucket that is used without a prefix may be another program's.
		if err == nil && storepath.IsOurs(upload.Key) {
			err = w.settle("upload", upload.Key, []objects.Info{upload}, false, func(o objects.Info) error { return resumer.Abandon(ctx, o) })
		}
	}
	return err
}

type sweep struct {
	*Store
	SweepOptions
	report func(Leftover) error
}

// settle reports one leftover, after it has removed its objects if it may.
func (w sweep) settle(kind, key string, members []objects.Info, protected bool, remove func(objects.Info) error) error {
	l := Leftover{SchemaVersion: leftoverSchemaVersion, Kind: kind, URI: w.objects.URI(key), Action: WouldDelete, Reason: "unreachable"}
	l.StoredBytes, l.StoredAt = measure(members)
	if protected || inGrace(w.Grace, l.StoredAt) {
		l.Action, l.Reason = Kept, "grace"
	} else if w.Delete {
		l.Action = Deleted
		for _, member := range members {
			if err := remove(member); err != nil {
				return err
			}
		}
	}
	return w.report(l)
}

func (w sweep) toolkits(ctx context.Context) error {
	unused, err := w.listByName(ctx, storepath.Toolkits)
	maps.DeleteFunc(unused, func(hash string, _ []objects.Info) bool { return !canonical.IsSHA256(hash) })
	if err != nil || len(unused) == 0 {
		return err
	}
	// A submit stores its inputs, then its toolkit, then its record. Listed in this order, a run shows in one place or the other.
	inputs, err := w.listByName(ctx, storepath.Inputs)
	if err != nil {
		return err
	}
	runs, err := w.listByName(ctx, storepath.Runs)
	if err != nil {
		return err
	}
	submitting := false
	for runID, input := range inputs {
		_, newest := measure(input)
		submitting = submitting || runs[runID] == nil && inGrace(w.Grace, newest)
	}
	for _, records := range runs {
		if err := w.dropNamed(ctx, unused, records); err != nil {
			return err
		}
	}
	for _, hash := range slices.Sorted(maps.Keys(unused)) {
		err := w.settle("toolkit", storepath.Toolkits+"/"+hash, unused[hash], submitting, func(o objects.Info) error { return w.objects.Delete(ctx, o.Key) })
		if err != nil {
			return err
		}
	}
	return nil
}

// dropNamed removes from toolkits each one whose hash stands anywhere in the records of a run.
func (w sweep) dropNamed(ctx context.Context, toolkits map[string][]objects.Info, records []objects.Info) error {
	for _, record := range records {
		if len(toolkits) == 0 || !record.Link && !strings.HasSuffix(record.Key, ".json") {
			continue
		}
		data, err := objects.ReadAll(ctx, w.objects, record.Key, maxRecordBytes)
		if err != nil && !errors.Is(err, objects.ErrNotFound) { // else its run was deleted meanwhile
			unreadable := &fault.Error{Kind: fault.KindOf(err), Code: "record_unreadable", Err: err}
			return unreadable.WithHint("it may name any toolkit, so none is collected: restore it, or delete its run")
		}
		maps.DeleteFunc(toolkits, func(hash string, _ []objects.Info) bool { return bytes.Contains(data, []byte(hash)) })
	}
	return nil
}

// listByName groups the objects below folder by the next part of their keys.
func (s *Store) listByName(ctx context.Context, folder string) (map[string][]objects.Info, error) {
	all, err := s.objects.List(ctx, folder)
	groups := map[string][]objects.Info{}
	for _, object := range all {
		name, _, _ := strings.Cut(strings.TrimPrefix(object.Key, folder+"/"), "/")
		groups[name] = append(groups[name], object)
	}
	return groups, err
}
