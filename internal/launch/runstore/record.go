// Package runstore is what a store holds of a run: its record, with the Job requests, and its input package.
//
// The record is written last and removed last, so it implies the rest. Neither holds the value of a secret.
package runstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/text/record"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

const (
	recordSchema    = "hfpipe/launch/v1"
	maxOptionsBytes = 16 << 20
)

// Record is runs/RUN_ID/launch.json.
type Record struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/launch/v1"`
	RunID         string `json:"run_id"`
	PlanDigest    string `json:"plan_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	// Target is local, hf or ssh://….
	Target string `json:"target"`
	// Options belong to the target, and hold no secret.
	Options json.RawMessage `json:"options,omitempty"`
	Output  string          `json:"output"`
	// Toolkit is the hash of the toolkit that the first Jobs mounted from the store, if they needed one.
	Toolkit string `json:"toolkit_sha256,omitempty" jsonschema:"pattern=^[0-9a-f]{64}$"`
	// Mirror stands in for https://github.com. It is in the requests' commands already.
	Mirror string `json:"mirror,omitempty"`
	// Requests are those of the first attempt. There is at least one.
	Requests []plan.Job `json:"requests"`
	// MaxInFlight is how many Jobs may be pending or running at once; 0 is all of them.
	MaxInFlight int `json:"max_in_flight,omitempty" jsonschema:"minimum=1"`

	digest string // of the stored bytes
}

// Digest returns the SHA-256 of the record as it was read, or as [Write] would store it.
func (r Record) Digest() string {
	if r.digest != "" {
		return r.digest
	}
	data, _ := canonical.MarshalLine(r) // its options are canonical JSON already
	return canonical.Digest(data)
}

// WithOptions returns the record with other options for its target.
func (r Record) WithOptions(options json.RawMessage) Record {
	r.Options, r.digest = options, ""
	return r
}

// Key returns the object that holds a run's record.
func Key(runID string) string { return "runs/" + runID + "/launch.json" }

// Parse reads a record, and refuses one whose requests could not be started as they stand.
func Parse(data []byte) (Record, error) {
	r := Record{digest: canonical.Digest(data)}
	if err := record.Parse(data, &r, "record_invalid", "record_invalid", recordSchema); err != nil {
		return Record{}, err
	}
	if err := checkRequests(r.Requests); err != nil {
		return Record{}, err
	}
	if first := r.Requests[0]; first.RunID != r.RunID || first.PlanDigest != r.PlanDigest {
		return Record{}, fault.Reject("record_invalid", "the record and its requests name different runs")
	}
	if r.Toolkit != "" && !canonical.IsSHA256(r.Toolkit) {
		return Record{}, fault.Reject("record_invalid", "toolkit_sha256 must be 64 lower-case hex digits")
	}
	return r, nil
}

// Read fails with [objects.ErrNotFound] if the store has no such run.
func Read(ctx context.Context, store objects.Store, runID string) (Record, error) {
	data, err := objects.ReadAll(ctx, store, Key(runID), MaxRequestBytes+maxOptionsBytes)
	if err != nil {
		return Record{}, err
	}
	r, err := Parse(data)
	if err == nil && r.RunID != runID {
		err = fault.Reject("record_invalid", "the record is that of run %s", r.RunID)
	}
	if f, ok := errors.AsType[*fault.Error](err); ok {
		return Record{}, f.At(store.URI(Key(runID))).WithHint("`hf-run delete %s --force` removes the record", runID)
	}
	return r, err
}

// Write fails with [objects.ErrExists] if the run has a record.
func Write(ctx context.Context, store objects.Store, r Record) error {
	data, err := canonical.MarshalLine(r)
	if err != nil {
		return err
	}
	return store.Put(ctx, Key(r.RunID), objects.Bytes(data))
}

// Replace swaps a run's record for r. If it is cut short the run has none, and the next submit writes it.
func Replace(ctx context.Context, store objects.Store, r Record) error {
	if err := store.Delete(ctx, Key(r.RunID)); err != nil {
		return err
	}
	return Write(ctx, store, r)
}

// Delete removes a run's input packages, and its record last, so that a delete that was cut short can be repeated.
func Delete(ctx context.Context, store objects.Store, runID string) error {
	if err := DeleteInputs(ctx, store, runID); err != nil {
		return err
	}
	if err := DeleteQueue(ctx, store, runID); err != nil {
		return err
	}
	return store.Delete(ctx, Key(runID))
}

// Stat fails with [objects.ErrNotFound] if the store has nothing of a run, not even a part.
func Stat(ctx context.Context, store objects.Store, runID string) error {
	if inputs, err := store.List(ctx, inputsFolder(runID)); err != nil || len(inputs) > 0 {
		return err
	}
	_, err := store.Stat(ctx, Key(runID))
	return err
}

// Entry is a run that a store records.
type Entry struct {
	RunID    string
	Recorded time.Time // by the store's clock; zero if it does not say
}

// List returns the runs that a store records, the newest first.
func List(ctx context.Context, store objects.Store) (entries []Entry, _ error) {
	found, err := store.List(ctx, "runs")
	for _, object := range found {
		if runID, _, _ := strings.Cut(strings.TrimPrefix(object.Key, "runs/"), "/"); object.Key == Key(runID) && manifest.IsRunID(runID) {
			entries = append(entries, Entry{runID, object.Modified})
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return b.Recorded.Compare(a.Recorded) })
	return entries, err
}

// Admits fails unless a submit of other may adopt r. The two may differ in the bytes of their input packages,
// in their toolkits, and in their options, which the caller judges.
func (r Record) Admits(other Record) error {
	conflict := func(format string, args ...any) error {
		return fault.Reject("run_conflict", "run %s exists %s", r.RunID, fmt.Sprintf(format, args...)).
			WithHint("make a new run beside it with --rerun LABEL, or another --run-id if you chose this one; --reuse %s keeps its finished trials", r.RunID)
	}
	switch {
	case r.PlanDigest != other.PlanDigest:
		return conflict("with the plan %s, and this one is %s", r.PlanDigest, other.PlanDigest)
	case r.Target != other.Target:
		return conflict("on the target %s, not on %s", r.Target, other.Target)
	case len(r.Requests) != len(other.Requests):
		return conflict("with %d Jobs, not %d", len(r.Requests), len(other.Requests))
	}
	for i, request := range r.Requests {
		if fields := differingFields(request, other.Requests[i]); len(fields) > 0 {
			return conflict("with another %s for the Job %s", strings.Join(fields, " and "), request.Name)
		}
	}
	if r.Mirror != other.Mirror {
		return conflict("with another mirror")
	}
	if other.MaxInFlight != 0 && other.MaxInFlight != r.MaxInFlight {
		return conflict("with another --max-in-flight")
	}
	return nil
}

// differingFields compares two requests as if they had the same input package.
func differingFields(a, b plan.Job) (names []string) {
	fieldsOf := func(request plan.Job) (fields map[string]json.RawMessage) {
		data, _ := canonical.Marshal(request) // a request was parsed from JSON
		hex := strings.TrimPrefix(request.InputDigest, canonical.DigestPrefix)
		_ = json.Unmarshal(bytes.ReplaceAll(data, []byte(hex), nil), &fields)
		return fields
	}
	ours, theirs := fieldsOf(a), fieldsOf(b)
	all := maps.Clone(ours)
	maps.Copy(all, theirs)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !bytes.Equal(ours[name], theirs[name]) {
			names = append(names, name)
		}
	}
	return names
}
