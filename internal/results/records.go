package results

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Read returns the tries that the named files record, in batches or one by one; other names are ignored.
// A record that is truncated or gone counts as not written. A batch of another plan than planDigest is refused,
// unless that is "".
func Read(ctx context.Context, open Opener, names []string, planDigest string) ([]layout.Try, error) {
	found := make([][]layout.Try, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readsInFlight)
	for i, name := range names {
		if kind, _ := layout.Classify(name); kind != layout.BatchRecord && kind != layout.TryRecord {
			continue
		}
		group.Go(func() (err error) {
			found[i], err = readRecord(ctx, open, name, planDigest)
			if fault.CodeOf(err) == layout.BadRecord || errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil {
				return fmt.Errorf("%s: %w", fault.Quote(name), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	tries := slices.Concat(found...)
	markLost(tries)
	return tries, nil
}

func readRecord(ctx context.Context, open Opener, name, planDigest string) ([]layout.Try, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	file, err := open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, layout.MaxRecordBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > layout.MaxRecordBytes {
		return nil, fault.Reject("record_invalid", "it is larger than any record")
	}
	if kind, job := layout.Classify(name); kind == layout.TryRecord {
		try, err := layout.ParseTry(data)
		if err != nil {
			return nil, err
		}
		try.Job = job
		if try.Dir == "" {
			return []layout.Try{try}, nil
		}
		// The reader may know the run by another id than the record does.
		if parts := strings.SplitN(try.Dir, "/", 3); len(parts) == 3 {
			try.Dir, try.ProducedBy = layout.RunDir(job.RunID)+"/"+parts[2], cmp.Or(try.ProducedBy, parts[1])
		}
		if try.Dir != path.Clean(try.Dir) || !strings.HasPrefix(try.Dir, job.Dir()+"/") {
			return nil, fault.Reject("record_invalid", "it names a folder outside that of its Job")
		}
		return []layout.Try{try}, nil
	}
	batch, err := layout.ParseBatch(name, data)
	if err != nil {
		return nil, err
	}
	if planDigest != "" && batch.PlanDigest != planDigest {
		return nil, fault.Reject("foreign_output", "it holds results of the plan %s, and this run's is %s", fault.Quote(batch.PlanDigest), planDigest).
			WithHint("another plan was run under this run id; choose another id or another output")
	}
	return batch.Tries, nil
}

// markLost is for records of the first release, which ran a scored trial again only when its files were lost.
func markLost(tries []layout.Try) {
	last := map[string]int{}
	for _, t := range tries {
		last[t.TrialID] = max(last[t.TrialID], t.Try)
	}
	for i, t := range tries {
		if t.Verdict == "" && t.Problem == nil && t.Try < last[t.TrialID] {
			tries[i].Verdict, tries[i].Dir = layout.Retryable, ""
			tries[i].Problem = &layout.Problem{Code: "result_lost", Message: "its files were lost, and the trial was run again"}
		}
	}
}

// Folder is one run on this machine: runs/RUN_ID of an output, or what fetch wrote.
type Folder struct{ Dir, RunID string }

// Path returns where a file of the run's output lies.
func (f Folder) Path(name string) string {
	return filepath.Join(f.Dir, filepath.FromSlash(strings.TrimPrefix(name, layout.RunDir(f.RunID))))
}

// Open is an [Opener].
func (f Folder) Open(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(f.Path(name))
}

// Read is [Read] for the records of the given Jobs, or with none, of all.
func (f Folder) Read(ctx context.Context, planDigest string, jobs ...layout.Job) ([]layout.Try, error) {
	if len(jobs) == 0 {
		entries, err := listDir(f.Dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() {
				jobs = append(jobs, layout.Job{RunID: f.RunID, Wave: entry.Name()})
			}
		}
	}
	var names []string
	for _, job := range jobs {
		for _, dir := range []string{job.BatchesDir(), job.TriesDir()} {
			entries, err := listDir(f.Path(dir))
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				if entry.Type().IsRegular() {
					names = append(names, path.Join(dir, entry.Name()))
				}
			}
		}
	}
	return Read(ctx, f.Open, names, planDigest)
}

func listDir(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
