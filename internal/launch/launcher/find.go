package launcher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// latest stands for the run that this machine submitted last, unless a run has that id.
const latest = "latest"

// Find opens a recorded run. name is its id, a prefix of just one id, or "latest". store may be "".
func (l *Launcher) Find(ctx context.Context, name, store string) (*Handle, error) {
	found, record, err := l.read(ctx, name, store)
	if fault.CodeOf(err) == "run_unknown" {
		found, record, err = l.readAbbreviated(ctx, name, store, err)
	}
	if err != nil {
		return nil, err
	}
	return l.openStored(ctx, found, record)
}

func (l *Launcher) read(ctx context.Context, runID, store string) (found objects.Store, record runstore.Record, err error) {
	found, err = l.locate(ctx, runID, store, func(s objects.Store) (err error) {
		record, err = runstore.Read(ctx, s, runID)
		return err
	})
	return found, record, err
}

func (l *Launcher) readAbbreviated(ctx context.Context, name, store string, unknown error) (objects.Store, runstore.Record, error) {
	ids, err := l.IDs(ctx, store)
	if err != nil {
		return nil, runstore.Record{}, err
	}
	if name == latest {
		ids = ids[:min(len(ids), 1)]
	} else {
		ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, name) })
	}
	switch {
	// A script that names a run which it has deleted does not mean a longer id.
	case len(ids) == 0 || l.Index.WasDeleted(name):
		return nil, runstore.Record{}, unknown
	case len(ids) > 1:
		return nil, runstore.Record{}, fault.Reject("run_ambiguous", "%d runs begin with %s: %s", len(ids), name, abridge(ids, 5)).
			WithHint("type more of the id")
	}
	l.Note("run_resolved", "%s is run %s", name, ids[0])
	return l.read(ctx, ids[0], store)
}

// locate returns the first store for which look does not fail with [objects.ErrNotFound].
// Without a named store it tries $HFPIPE_STORE, the index, and the default store, in that order.
func (l *Launcher) locate(ctx context.Context, runID, store string, look func(objects.Store) error) (objects.Store, error) {
	if !manifest.IsRunID(runID) {
		return nil, fault.Usage("%q is no run id", runID).WithHint("hf-run submit prints it as run_id")
	}
	candidates := []string{store}
	if store == "" {
		note, _ := l.Index.Lookup(runID)
		candidates = slices.DeleteFunc([]string{l.Getenv("HFPIPE_STORE"), note.Store}, func(s string) bool { return s == "" })
		candidates = append(candidates, "")
	}
	var searched []string
	for _, location := range candidates {
		s, err := l.OpenStore(ctx, location)
		if err != nil {
			return nil, err
		}
		if slices.Contains(searched, s.URI("")) {
			continue
		}
		searched = append(searched, s.URI(""))
		if err := look(s); !errors.Is(err, objects.ErrNotFound) {
			return s, err
		}
	}
	return nil, fault.Reject("run_unknown", "there is no run %s in %s", runID, strings.Join(searched, " or ")).
		WithHint("name its store with --store; hf-run ls shows the runs of a store")
}

// IDs returns the runs that [Launcher.Find] can find: first those submitted from this machine, then the store's others,
// each the newest first. Without a named store, this machine's runs in every store count.
func (l *Launcher) IDs(ctx context.Context, store string) ([]string, error) {
	s, err := l.OpenStore(ctx, cmp.Or(store, l.Getenv("HFPIPE_STORE")))
	if err != nil {
		return nil, err
	}
	entries, err := runstore.List(ctx, s)
	if err != nil {
		return nil, err
	}
	unlisted := map[string]bool{}
	for _, entry := range entries {
		unlisted[entry.RunID] = true
	}
	var ids []string
	for _, note := range l.Index.Notes() {
		if here := note.Store == s.URI(""); here && unlisted[note.RunID] || !here && store == "" {
			ids, unlisted[note.RunID] = append(ids, note.RunID), false
		}
	}
	for _, entry := range entries {
		if unlisted[entry.RunID] {
			ids = append(ids, entry.RunID)
		}
	}
	return ids, nil
}

// abridge lists the first names.
func abridge(names []string, limit int) string {
	if len(names) > limit {
		return strings.Join(names[:limit], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}
