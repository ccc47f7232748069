package launcher

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

func TestARunIsNamedByAPrefixOrAsLatest(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for i, id := range []string{"cand-1", "cand-10", "base", "cand-2"} {
		f.planWith(twoWaves, plan.Options{RunID: id})
		_, err := f.submit()
		f.must(err)
		at := time.Now().Add(time.Duration(i-10) * time.Minute)
		f.must(os.Chtimes(filepath.Join(string(f.Index), id), at, at))
		f.must(os.Chtimes(f.store.URI(runstore.Key(id)), at, at))
	}
	finds := func(store string, cases map[string]string) {
		t.Helper()
		for name, want := range cases {
			h, err := f.Find(t.Context(), name, store)
			if err != nil && fault.CodeOf(err) != want || err == nil && h.RunID() != want {
				t.Errorf("%s: got %v, %v, want %s", name, h, err, want)
			}
		}
	}
	finds("", map[string]string{"b": "base", "cand-1": "cand-1", "cand": "run_ambiguous", "x": "run_unknown", "latest": "cand-2"})

	f.planWith(twoWaves, plan.Options{RunID: "cand-1"})
	adopted, _, err := f.Submit(t.Context(), f.Submission)
	f.must(err)
	finds("", map[string]string{"latest": "cand-1"})
	_, err = adopted.Cancel(t.Context())
	f.must(err)
	_, err = adopted.Delete(t.Context(), false)
	f.must(err)
	finds("", map[string]string{"cand-1": "run_unknown", "latest": "cand-2"})

	f.moveToAnotherMachine()
	finds(f.store.URI(""), map[string]string{"b": "base", "latest": "cand-2"})
	runs, err := f.List(t.Context(), f.store, true)
	if f.must(err); len(runs) != 3 || runs[0].RunID != "cand-2" || runs[2].RunID != "cand-10" || runs[0].State != launch.Running || runs[0].Submitted.IsZero() {
		t.Errorf("got %+v", runs)
	}
}

func TestAListingGoesOnWithoutItsTarget(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.started()
	f.service.away = 1
	if runs, err := f.List(t.Context(), f.store, true); err != nil || len(runs) != 1 || runs[0].State != "" || f.count("state_unknown") != 1 {
		t.Errorf("got %+v, %v", runs, err)
	}
}
