package collect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	// SummariesDir holds the merged summary of each cell of a fetched run.
	SummariesDir = "summaries"
	// NoResults is the code of a folder that is neither a job nor a run.
	NoResults = "no_results"
	// SeveralRuns is the code of a folder that holds more than one run.
	SeveralRuns = "several_runs"
	// maxRunDepth reaches from the top of an output to runs/RUN/JOB/results.
	maxRunDepth = 4
)

func findCells(dir string, o Options) ([]*cell, error) {
	dir = fsys.Clean(dir)
	isJob, err := isJobDir(dir)
	if err != nil {
		return nil, err
	}
	if s := ranInJob(dir); s != nil && (isJob || nameOf(filepath.Join(dir, "..")) == resultsName && isExecutionDir(dir)) {
		return []*cell{runCell([]string{dir}, s, new(recordCache))}, nil
	} else if isJob {
		return harborCells(dir, o)
	}
	if holdsHarborJob(dir) { // a search for runs would reach into its trials, where agents write
		return nil, fault.Reject(NoResults, "it holds Harbor jobs, and is none itself").At(dir).WithHint("name one job, as JOBS_DIR/JOB_NAME")
	}
	cells, err := runCells(dir)
	if err == nil && len(cells) == 0 {
		err = fault.Reject(NoResults, "it holds neither Harbor trials nor the summaries of a run's Jobs").At(dir).
			WithHint("name one job, as JOBS_DIR/JOB_NAME, or the folder that hf-run fetch wrote; a run that only loads has no trials")
	}
	return cells, err
}

// holdsHarborJob reports whether a job that hfpipe did not run lies directly in dir.
func holdsHarborJob(dir string) bool {
	names, _ := subfolders(dir) // the search for runs reports any error
	return slices.ContainsFunc(names, func(name string) bool {
		isJob, _ := isJobDir(filepath.Join(dir, name))
		return isJob && ranInJob(filepath.Join(dir, name)) == nil
	})
}

// ranInJob returns the summary that a Job of ours left in dir, or nil.
func ranInJob(dir string) *evidence.Summary {
	if s, err := readStored(dir); err == nil && s != nil && s.Context.Dataset.SourceLock != nil {
		return s
	}
	return nil
}

func runCell(dirs []string, stored *evidence.Summary, records *recordCache) *cell {
	trials := &runTrials{dirs: dirs, stored: stored, records: records}
	return &cell{name: stored.Cell, dirs: dirs, context: &stored.Context, contract: stored.Contract.WithDefaults(), trials: trials}
}

// runCells finds the results/EXECUTION folders of a run's Jobs. Their summaries give the context of each execution.
func runCells(top string) ([]*cell, error) {
	executions := map[string][]string{}
	if err := findExecutions(top, maxRunDepth, executions); err != nil {
		return nil, err
	}
	var cells []*cell
	records := new(recordCache)
	for _, id := range slices.Sorted(maps.Keys(executions)) {
		parts, err := readParts(executions[id])
		if err != nil {
			return nil, err
		} else if len(parts) == 0 {
			continue
		}
		whole, err := evidence.Merge(parts...)
		if f, ok := errors.AsType[*fault.Error](err); ok {
			return nil, f.At(top)
		}
		if slices.ContainsFunc(parts, func(s *evidence.Summary) bool { return s.Figures == nil }) {
			whole.Figures = nil // it is still by the first release's rules
		}
		cells = append(cells, runCell(executions[id], whole, records))
	}
	return cells, nil
}

func readParts(dirs []string) (parts []*evidence.Summary, err error) {
	for _, dir := range dirs {
		part, err := readStored(dir)
		if err != nil {
			return nil, err
		}
		if part != nil {
			part.Parts = part.AsParts(evidence.Label(nil, nameOf(filepath.Join(dir, "..", ".."))))
			parts = append(parts, part)
		}
	}
	// A Job that ended before its first trial may not have learnt Harbor's version, so its context differs.
	informed := slices.DeleteFunc(slices.Clone(parts), func(s *evidence.Summary) bool {
		return s.Discovered == 0 && s.Context.Runtime.HarborVersion == identity.Unknown
	})
	if len(informed) > 0 {
		return informed, nil
	}
	return parts, nil
}

func findExecutions(dir string, depth int, found map[string][]string) error {
	names, err := subfolders(dir)
	if err != nil {
		return err
	}
	isResults := nameOf(dir) == resultsName
	for _, name := range names {
		path := filepath.Join(dir, name)
		if isResults && isExecutionDir(path) {
			found[name] = append(found[name], path)
		} else if depth > 0 && layout.AttemptOf(name) == 0 {
			if err := findExecutions(path, depth-1, found); err != nil && !errors.Is(err, fs.ErrPermission) {
				return err
			}
		}
	}
	return nil
}

// isExecutionDir tells results/EXECUTION from a fetched run that the user keeps in a folder called results.
func isExecutionDir(dir string) bool {
	if isJob, _ := isJobDir(dir); isJob {
		return true
	}
	_, err := os.Lstat(filepath.Join(dir, SummariesDir))
	_, summaryErr := os.Lstat(filepath.Join(dir, layout.SummaryName))
	return err != nil && summaryErr == nil
}

// readStored returns the summary that a Job left in dir, or nil.
func readStored(dir string) (*evidence.Summary, error) {
	d, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	path := filepath.Join(dir, layout.SummaryName)
	data, err := d.read(layout.SummaryName, evidence.MaxSummaryBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fault.Reject("summary_invalid", "cannot read a Job's summary: %w", err).At(path)
	}
	if !bytes.HasSuffix(data, []byte("\n")) && !json.Valid(data) { // its Job was killed while it wrote this
		return nil, nil
	}
	return evidence.Parse(data, path)
}

// MergeRun summarizes the run below dir, which may be unfinished. It writes each cell's to
// dir/summaries/CELL.json, and that of an only cell to dir/summary.json too. It returns the files, named from dir.
func MergeRun(ctx context.Context, dir string) (written []string, err error) {
	dir = fsys.Clean(dir)
	cells, err := runCells(dir)
	if err != nil || len(cells) == 0 {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(dir, SummariesDir), 0o755); err != nil {
		return nil, err
	}
	drafts, err := stagedir.NewScratch(dir, ".hfpipe-summary-")
	if err != nil {
		return nil, err
	}
	defer drafts.Close()
	for _, c := range cells {
		// The name comes from a Job's output, so it must not steer the write.
		if c.name == "" || strings.ContainsAny(c.name, `/\`) {
			return written, fault.Reject("summary_invalid", "a Job's summary has no usable cell name").At(c.dirs[0])
		}
		names := []string{filepath.Join(SummariesDir, c.name+".json")}
		if slices.Contains(written, names[0]) {
			return written, fault.Reject(SeveralRuns, "it holds the results of several runs").At(dir)
		}
		if len(cells) == 1 {
			names = append(names, layout.SummaryName)
		}
		s, err := c.summarize(ctx, Options{})
		if err != nil {
			return written, err
		}
		data := s.Line()
		for _, name := range names {
			if err := renameio.WriteFile(filepath.Join(dir, name), data, 0o644, renameio.WithTempDir(drafts.Path())); err != nil {
				return written, err
			}
		}
		written = append(written, names...)
	}
	return written, nil
}
