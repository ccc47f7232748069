package collect

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Listing is one line about a job or a summary.
type Listing struct {
	Path string `json:"path"`
	Cell string `json:"cell,omitempty"`
	identity.Candidate
	Model      string         `json:"model"`
	Dataset    string         `json:"dataset_id"`
	FinishedAt string         `json:"finished_at,omitempty" jsonschema:"format=date-time"`
	Planned    int            `json:"n_trials"`
	Valid      int            `json:"n_valid_scores"`
	Coverage   float64        `json:"coverage"`
	Complete   bool           `json:"coverage_complete"`
	Metrics    evidence.Means `json:"metrics"`
	// Primary estimates the contract's primary metric.
	Primary evidence.Estimate `json:"primary"`
	evidence.Activity
	Digest string `json:"summary_digest"`
}

func listingOf(path string, s *evidence.Summary) Listing {
	figures := s.Refigure()
	l := Listing{
		Path: path, Cell: s.Cell, Candidate: s.Context.Subject(), Dataset: s.Context.Dataset.ID, FinishedAt: s.FinishedAt,
		Planned: s.Planned, Valid: s.Valid, Coverage: s.Coverage, Complete: s.Complete, Metrics: s.Metrics,
		Primary: figures.Primary, Activity: figures.Activity, Digest: s.Digest,
	}
	if s.Context.Model != nil {
		l.Model = s.Context.Model.Model
	}
	return l
}

// ListJobs returns a line for each cell of each Harbor job and fetched run directly in dir.
// A job that cannot be summarized gets a warning.
func ListJobs(ctx context.Context, dir string, o Options) (lines []Listing, err error) {
	dir = fsys.Clean(dir)
	names, err := subfolders(dir)
	for _, name := range names {
		path := filepath.Join(dir, name)
		if isJob, _ := isJobDir(path); !isJob && !isFetchedRun(path) || strings.HasPrefix(name, ".") {
			continue
		}
		if err := eachSummary(ctx, path, o, func(s *evidence.Summary) { lines = append(lines, listingOf(path, s)) }); err != nil {
			return nil, err
		}
	}
	return lines, err
}

func isFetchedRun(dir string) bool {
	info, err := os.Lstat(filepath.Join(dir, SummariesDir))
	return err == nil && info.IsDir()
}

// eachSummary summarizes each cell of a job. What is wrong with the job is a warning, and only a fault of this machine an error.
func eachSummary(ctx context.Context, dir string, o Options, got func(*evidence.Summary)) error {
	cells, err := findCells(dir, o)
	for i := 0; i < len(cells) && err == nil; i++ {
		var s *evidence.Summary
		if o.Cell != "" && o.Cell != cells[i].name {
			continue
		}
		if s, err = cells[i].summarize(ctx, o); err == nil {
			got(s)
		}
	}
	if err != nil && ctx.Err() == nil && fault.KindOf(err) != fault.Environment {
		o.warn(fault.Reject("job_passed_over", "passed over: it cannot be summarized").At(dir).WithHint("hf-evidence FOLDER says why"))
		return nil
	}
	return err
}
