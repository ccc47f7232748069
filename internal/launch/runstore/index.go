package runstore

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/drivers"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Index is a directory with a file for each run submitted from this machine, which names its store.
// It only saves typing --store. "" is no index.
type Index string

func (i Index) path(runID string) string { return filepath.Join(string(i), runID) }

// Remember notes the store of a run.
func (i Index) Remember(runID, store string) error {
	if i == "" || i.lookup(runID) == store {
		return nil
	}
	if err := os.MkdirAll(string(i), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(i.path(runID), []byte(store+"\n"), 0o600, renameio.WithTempDir(string(i)))
}

func (i Index) lookup(runID string) string {
	if i == "" {
		return ""
	}
	store, _ := os.ReadFile(i.path(runID))
	return strings.TrimSuffix(string(store), "\n")
}

// Forget removes the note of a run, if it names that store.
func (i Index) Forget(runID, store string) {
	if i.lookup(runID) == store {
		os.Remove(i.path(runID))
	}
}

// Locate returns the first store for which look does not fail with [objects.ErrNotFound].
// Without a named store it tries usual ($HFPIPE_STORE), the index, and the default store, in that order.
func (i Index) Locate(ctx context.Context, runID, store, usual string, look func(objects.Store) error) (objects.Store, error) {
	if !manifest.IsRunID(runID) {
		return nil, fault.Usage("%q is no run id", runID).WithHint("hf-run submit prints it as run_id")
	}
	candidates := []string{store}
	if store == "" {
		candidates = slices.DeleteFunc([]string{usual, i.lookup(runID)}, func(s string) bool { return s == "" })
		candidates = append(candidates, "")
	}
	var searched []string
	for _, location := range candidates {
		s, err := drivers.Open(ctx, location)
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
