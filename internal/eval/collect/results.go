// Package collect reads Harbor's output into evidence: one job directory, ours or anyone's, or all the Jobs of a run.
//
// It opens only files of fixed names, and follows no link below the folder that it is given.
// A file that is cut or unreadable makes its trial invalid; only a fault of this machine stops the reading.
package collect

import (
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
	Redactor *redact.Redactor
	Warn     func(*fault.Error)
	Progress func(done, total int64)
}

func (o Options) warn(f *fault.Error) {
	if o.Warn != nil {
		o.Warn(f)
	}
}

// cell is the trials that make one summary.
type cell struct {
	name    string
	dirs    []string          // job directories
	stored  *evidence.Summary // as the Jobs wrote it; nil for another's job
	context *identity.Context

	// For another's job, whose context follows from its files.
	spec  *identity.Spec
	agent string // the key of the one agent whose trials count, if the job has several
}

// Summarize assesses the trials in dir: a Harbor job directory, or the fetched results of a run.
func Summarize(ctx context.Context, dir string, o Options) (*evidence.Summary, error) {
	cells, err := findCells(dir, o)
	if err != nil {
		return nil, err
	}
	c, err := choose(cells, dir, o.Cell)
	if err != nil {
		return nil, err
	}
	s, err := c.summarize(ctx, o)
	if err != nil || c.stored == nil {
		return s, err
	}
	asStored := s
	if o.Context != nil || o.Contract != nil {
		if asStored, err = c.summarize(ctx, Options{Redactor: o.Redactor}); err != nil {
			return nil, err
		}
	}
	if asStored.OutcomeDigest() != c.stored.OutcomeDigest() {
		o.warn(fault.Reject("results_changed", "the trials are not those that the run's Jobs summarized").At(dir).
			WithHint("a file was changed or lost, or a Job was killed before it wrote its summary; fetch the run again to tell"))
	}
	return s, nil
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
		return nil, fault.Reject("several_runs", "it holds the results of several runs").At(dir).WithHint("name the folder of one")
	}
	return nil, fault.Usage("it holds %d cells, and a summary tells of one", len(cells)).At(dir).
		WithHint("choose with --cell: %s", strings.Join(listed, ", "))
}

// terms returns the context and the contract that the cell's trials are held to.
func (c *cell) terms(o Options) (*identity.Context, identity.Contract, error) {
	terms, contract := *c.context, identity.DefaultContract()
	if o.Context != nil {
		terms = *o.Context
	} else if c.stored != nil {
		contract = c.stored.Contract
	}
	if o.Contract != nil {
		contract = *o.Contract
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
	versions := map[string]bool{}
	err = c.eachTrial(ctx, func(seen *sighting) error {
		trial := assessor.Assess(&seen.Observation)
		mu.Lock()
		defer mu.Unlock()
		if bytes += seen.bytes; o.Progress != nil {
			o.Progress(bytes, 0)
		}
		if seen.result != nil {
			versions[seen.result.Agent.Version] = true
		}
		return s.Add(trial, seen.Finished)
	})
	if err != nil {
		return nil, err
	}
	recorded := c.context
	if c.spec != nil { // only the results say which version of the agent ran
		c.spec.Agent.Version = oneOf(o.Redactor, versions)
		recorded = c.spec.Context()
	}
	if o.Context != nil {
		if err := o.Context.Contradictions(recorded).Err("context_mismatch", c.dirs[0]); err != nil {
			return nil, err
		}
	} else if c.spec != nil {
		s.Context = *recorded
		s.Context.Use(identity.RoleContract, contract.Component())
	}
	s.Seal()
	return s, nil
}

// eachTrial calls got concurrently. A trial whose lock is unreadable counts against every agent of its job.
func (c *cell) eachTrial(ctx context.Context, got func(*sighting) error) error {
	for _, dir := range c.dirs {
		err := eachTrialOf(ctx, dir, func(seen *sighting) error {
			if c.agent != "" && seen.lock != nil && agentKey(seen.lock) != c.agent {
				return nil
			}
			return got(seen)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func eachTrialOf(ctx context.Context, dir string, got func(*sighting) error) error {
	names, err := subfolders(dir)
	if err != nil {
		return err
	}
	job, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer job.Close()
	const batch = 64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8)) // each holds three descriptors
	jobName := nameOf(dir)
	for chunk := range slices.Chunk(names, batch) {
		group.Go(func() error {
			for _, name := range chunk {
				seen, err := observe(job, jobName, name)
				if err == nil && seen != nil {
					err = got(seen)
				}
				if err != nil {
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
