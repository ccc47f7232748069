// Package collect reads Harbor's output into evidence: one job directory, ours or anyone's, or all the Jobs of a run.
//
// It follows no link below the folder that it is given, and opens only files that Harbor, a Job's records or a seal name.
// A file that is cut or unreadable makes its trial invalid; only a fault of this machine stops the reading.
package collect

import (
	"cmp"
	"context"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Options change how results are read. The zero value takes them as they were recorded.
type Options struct {
	Cell     string
	Context  *identity.Context  // in place of the recorded or derived one
	Contract *identity.Contract // in place of the default
	// Vouch makes a plain Harbor job eligible for promotion, although nothing pinned its source.
	Vouch bool
	// Redactor masks free text. Named, which knows only the secrets that the user named, masks identities too.
	Redactor, Named *redact.Redactor
	Warn            func(*fault.Error)
	Progress        func(done, total int64)
}

func (o Options) warn(f *fault.Error) {
	if o.Warn != nil {
		o.Warn(f)
	}
}

// cell is the trials that make one summary.
type cell struct {
	name string
	dirs []string // job directories
	// context and contract are as the files give them, before any trial is read.
	context  *identity.Context
	contract identity.Contract
	trials   trialSource
}

// trialSource is a run of ours, or another's Harbor job.
type trialSource interface {
	// each calls got concurrently. It may be called once.
	each(ctx context.Context, got func(*trialFiles) error) error
	// note is told of each assessed trial, one at a time.
	note(files *trialFiles, trial *evidence.Trial, metric string)
	// finish adds to s what no single trial says, and returns the context that the files record.
	finish(s *evidence.Summary, o Options) (recorded *identity.Context)
}

// Summarize assesses the trials in dir: a Harbor job directory, or the results of a run.
func Summarize(ctx context.Context, dir string, o Options) (*evidence.Summary, error) {
	cells, err := findCells(dir, o)
	if err != nil {
		return nil, err
	}
	c, err := choose(cells, dir, o.Cell)
	if err != nil {
		return nil, err
	}
	return c.summarize(ctx, o)
}

// CellsOfTwo returns the cell to read on each side of a comparison, from the names that a user gave.
func CellsOfTwo(names []string) (cells [2]string, err error) {
	if len(names) > len(cells) {
		return cells, fault.Usage("--cell may be given twice: for the baseline, and for the candidate")
	}
	if len(names) > 0 {
		cells = [2]string{names[0], names[len(names)-1]}
	}
	return cells, nil
}

func choose(cells []*cell, dir, name string) (*cell, error) {
	var names []string
	for _, c := range cells {
		names = append(names, c.name)
	}
	slices.Sort(names)
	listed, _ := evidence.Bound(names)
	if name != "" {
		cells = slices.DeleteFunc(slices.Clone(cells), func(c *cell) bool { return c.name != name })
	}
	switch {
	case len(cells) == 1:
		return cells[0], nil
	case len(cells) == 0:
		return nil, fault.Usage("there is no cell %q", name).At(dir).WithHint("--cell takes one of: %s", strings.Join(listed, ", "))
	case len(slices.Compact(slices.Clone(names))) < len(names):
		return nil, fault.Reject(SeveralRuns, "it holds the results of several runs").At(dir).WithHint("name the folder of one")
	}
	return nil, fault.Usage("it holds %d cells, and a summary tells of one", len(cells)).At(dir).
		WithHint("choose with --cell: %s", strings.Join(listed, ", "))
}

// terms returns the context and the contract that the cell's trials are held to.
func (c *cell) terms(o Options) (*identity.Context, identity.Contract, error) {
	terms, contract := *cmp.Or(o.Context, c.context), *cmp.Or(o.Contract, &c.contract)
	if o.Context == nil || o.Contract != nil {
		terms.Use(identity.RoleContract, contract.Component())
	}
	if terms.Stack.Components[identity.RoleContract] != contract.Component() {
		return nil, contract, fault.Usage("the context was made for another contract than the default").WithHint("give it with --contract")
	}
	return &terms, contract, terms.Validate().Err("context_invalid", c.dirs[0])
}

func (c *cell) summarize(ctx context.Context, o Options) (*evidence.Summary, error) {
	terms, contract, err := c.terms(o)
	if err != nil {
		return nil, err
	}
	s, assessor := evidence.New(terms, contract), evidence.NewAssessor(terms.Dataset, contract, o.Redactor)
	s.Cell = c.name
	var mu sync.Mutex
	var bytes int64
	err = c.trials.each(ctx, func(files *trialFiles) error {
		trial := assessor.Assess(&files.Observation)
		mu.Lock()
		defer mu.Unlock()
		if bytes += files.bytes; o.Progress != nil {
			o.Progress(bytes, 0)
		}
		c.trials.note(files, trial, contract.PrimaryMetric)
		return s.Add(trial, files.Finished)
	})
	if err != nil {
		return nil, err
	}
	recorded := c.trials.finish(s, o)
	if o.Context == nil {
		s.Context = *recorded
		s.Context.Use(identity.RoleContract, contract.Component())
	} else if err := s.Context.Honor(recorded).Err("context_mismatch", c.dirs[0]); err != nil {
		return nil, err
	}
	s.Seal()
	c.explainNoScore(s, o)
	return s, nil
}

// explainNoScore warns when trials were rewarded, but under other names than the contract's.
func (c *cell) explainNoScore(s *evidence.Summary, o Options) {
	if s.Valid > 0 || len(s.Trials) == 0 {
		return
	}
	t := s.Trials[len(s.Trials)-1]
	if !slices.Contains(t.Score.InvalidReasons, "primary-metric-missing:"+s.Contract.PrimaryMetric) {
		return
	}
	if i := slices.IndexFunc(t.Criteria, func(c evidence.Criterion) bool { return c.Score != nil }); i >= 0 {
		o.warn(fault.Reject("primary_metric_missing", "the trials have rewards, and none is named %q", s.Contract.PrimaryMetric).At(c.dirs[0]).
			WithHint(`choose one with --contract: {"contract_id":"mine","version":"1","primary_metric":%q}`, t.Criteria[i].ID))
	}
}

// eachFolder calls got concurrently with each trial that lies directly in dir.
func eachFolder(ctx context.Context, dir string, got func(*trialFiles) error) error {
	names, err := subfolders(dir)
	if err != nil {
		return err
	}
	job, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer job.Close()
	jobName := nameOf(dir)
	return concurrently(ctx, names, func(name string) error {
		t, err := observe(job, jobName, name)
		if err != nil || t == nil {
			return err
		}
		return got(t)
	})
}

func concurrently[T any](ctx context.Context, items []T, read func(T) error) error {
	const batch = 64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8)) // each holds three descriptors
	for chunk := range slices.Chunk(items, batch) {
		group.Go(func() error {
			for _, item := range chunk {
				if err := read(item); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
		if ctx.Err() != nil {
			break
		}
	}
	return group.Wait()
}

// nameOf returns a job directory's name, also when it is given as ".".
func nameOf(dir string) string {
	if absolute, err := fsys.Abs(dir); err == nil {
		dir = absolute
	}
	return filepath.Base(dir)
}
