package collect

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Baselines finds the sound summaries and the Harbor jobs, in or below places, that can be the baseline of a run in the given
// context. Complete runs come first, and among them the latest. A copy is listed once.
func Baselines(ctx context.Context, run *identity.Context, vary identity.Vary, places []string, o Options) ([]Listing, error) {
	search := baselineSearch{run: run, vary: vary, options: o, listed: map[string]bool{}}
	for _, place := range places {
		info, err := os.Stat(place)
		if err != nil {
			return nil, fault.Reject("not_found", "there is no such file or folder").At(place)
		}
		if !info.IsDir() {
			search.visitFile(place)
		} else if err := search.walk(ctx, fsys.Clean(place)); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(search.found, func(a, b Listing) int {
		return cmp.Or(cmp.Compare(b.Coverage, a.Coverage), strings.Compare(b.FinishedAt, a.FinishedAt), strings.Compare(a.Path, b.Path))
	})
	return search.found, nil
}

type baselineSearch struct {
	run     *identity.Context
	vary    identity.Vary
	options Options
	listed  map[string]bool // by the summary's digest
	found   []Listing
}

func (b *baselineSearch) consider(path string, s *evidence.Summary) {
	if !b.listed[s.Digest] && len(s.Flaws) == 0 && s.Context.IsBaselineFor(b.run, b.vary) &&
		s.Contract.Component() == b.run.Stack.Components[identity.RoleContract] {
		b.listed[s.Digest] = true
		b.found = append(b.found, listingOf(path, s))
	}
}

func (b *baselineSearch) visitFile(path string) {
	if s, problem := readIfSummary(path); problem != nil {
		b.options.warn(problem)
	} else if s != nil {
		b.consider(path, s)
	}
}

// walk stays out of trials, where an agent could plant a summary, and out of a run's Jobs once they are merged.
func (b *baselineSearch) walk(ctx context.Context, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		b.options.warn(fault.Env("io", "%w", err))
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	if result, _ := os.Lstat(filepath.Join(dir, harbor.ResultName)); result != nil && (has("trial.log") || has("agent") || has("verifier") || has("steps")) {
		return nil
	}
	var below []string
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.Type().IsRegular() && strings.HasSuffix(path, ".json") {
			b.visitFile(path)
		} else if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && (!has(SummariesDir) || !isJobOutput(path)) {
			below = append(below, path)
		}
	}
	if isJob, _ := isJobDir(dir); isJob && ranInJob(dir) == nil {
		return eachSummary(ctx, dir, b.options, func(s *evidence.Summary) { b.consider(dir, s) })
	}
	for _, path := range below {
		if err := b.walk(ctx, path); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func isJobOutput(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, filepath.Base(layout.Job{}.TriesDir())))
	return err == nil
}

// readIfSummary passes over other JSON in silence. It complains only of a summary that is not sound.
func readIfSummary(path string) (*evidence.Summary, *fault.Error) {
	if info, err := os.Stat(path); err != nil || info.Size() > evidence.MaxSummaryBytes {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil || !evidence.Resembles(data) {
		return nil, nil
	}
	s, err := evidence.Parse(data, path)
	if err != nil {
		return nil, fault.Reject("summary_edited", "passed over: it is not a sound summary").At(path).WithHint("hf-evidence FILE says why")
	}
	return s, nil
}
