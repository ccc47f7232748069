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

// Baseline is a run that another can be compared with.
type Baseline struct {
	Path string `json:"path"`
	identity.Candidate
	Model      string         `json:"model"`
	FinishedAt string         `json:"finished_at,omitempty" jsonschema:"format=date-time"`
	Coverage   float64        `json:"coverage"`
	Complete   bool           `json:"coverage_complete"`
	Metrics    evidence.Means `json:"metrics"`
	Digest     string         `json:"summary_digest"`
}

// Baselines finds the sound summaries in or below places that can be the baseline of a run in the given context.
// Complete runs come first, and among them the latest. A copy is listed once.
func Baselines(ctx context.Context, run *identity.Context, vary identity.Vary, places []string, warn func(*fault.Error)) ([]Baseline, error) {
	var found []Baseline
	listed := map[string]bool{}
	visit := func(path string) {
		s, problem := readIfSummary(path)
		if problem != nil {
			warn(problem)
		}
		if s != nil && !listed[s.Digest] && s.Context.IsBaselineFor(run, vary) &&
			s.Contract.Component() == run.Stack.Components[identity.RoleContract] {
			listed[s.Digest] = true
			found = append(found, Baseline{path, s.Context.Subject(), s.Context.Model.Model, s.FinishedAt, s.Coverage, s.Complete, s.Metrics, s.Digest})
		}
	}
	for _, place := range places {
		info, err := os.Stat(place)
		if err != nil {
			return nil, fault.Reject("not_found", "there is no such file or folder").At(place)
		}
		if !info.IsDir() {
			visit(place)
		} else if err := walkSummaries(ctx, fsys.Clean(place), visit, warn); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(found, func(a, b Baseline) int {
		return cmp.Or(cmp.Compare(b.Coverage, a.Coverage), strings.Compare(b.FinishedAt, a.FinishedAt), strings.Compare(a.Path, b.Path))
	})
	return found, nil
}

// walkSummaries stays out of trials, where an agent could plant a summary, and out of a run's Jobs once they are merged.
func walkSummaries(ctx context.Context, dir string, visit func(path string), warn func(*fault.Error)) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		warn(fault.Env("io", "%w", err))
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
			visit(path)
		} else if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && (!has(SummariesDir) || !isJobOutput(path)) {
			below = append(below, path)
		}
	}
	for _, path := range below {
		if err := walkSummaries(ctx, path, visit, warn); err != nil {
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
