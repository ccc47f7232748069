package collect

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/eval/tries"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// anyRun stands for the run's id in the names of its files: a fetched folder may have any name.
const anyRun = "run"

// runTrials is the trials of one execution of a run of ours. The records of its tries say which folders count.
// Where those records were not kept, every folder does.
type runTrials struct {
	dirs    []string          // results/EXECUTION of each Job
	stored  *evidence.Summary // what the Jobs summarized, merged
	records *recordCache
	earlier []evidence.Try
}

// recordCache keeps the tries of the Jobs that were read last, since the cells of a run share them.
type recordCache struct {
	jobs  string
	tries map[string][]layout.Try // by execution
}

// jobsOf returns the folder of a run and the Jobs in it that the execution folders belong to.
func jobsOf(dirs []string) (run string, jobs []layout.Job, err error) {
	for _, dir := range dirs {
		if dir, err = fsys.Abs(dir); err != nil {
			return "", nil, err
		}
		job := filepath.Dir(filepath.Dir(dir))
		if run != "" && run != filepath.Dir(job) {
			return "", nil, fault.Reject(SeveralRuns, "it holds the results of several runs").At(dirs[0]).WithHint("name the folder of one")
		}
		if filepath.Base(filepath.Dir(dir)) == resultsName {
			run, jobs = filepath.Dir(job), append(jobs, layout.Job{RunID: anyRun, Wave: filepath.Base(job)})
		}
	}
	return run, jobs, nil
}

var resultsName = path.Base(layout.Job{}.ResultsDir())

// take returns the tries of one execution, and forgets them: they are most of what a large run takes in memory.
func (c *recordCache) take(ctx context.Context, run results.Folder, jobs []layout.Job, execution string) ([]layout.Try, error) {
	key := run.Dir
	for _, job := range jobs {
		key += "/" + job.Wave
	}
	if c.jobs != key {
		all, err := run.Read(ctx, "", jobs...)
		if err != nil {
			return nil, err
		}
		c.jobs, c.tries = key, map[string][]layout.Try{}
		for _, try := range all {
			c.tries[try.ExecutionID] = append(c.tries[try.ExecutionID], try)
		}
	}
	own := c.tries[execution]
	delete(c.tries, execution)
	return own, tries.Rejudge(run, own)
}

func (r *runTrials) each(ctx context.Context, got func(*trialFiles) error) error {
	top, jobs, err := jobsOf(r.dirs)
	if err != nil {
		return err
	}
	run, execution := results.Folder{Dir: top, RunID: anyRun}, nameOf(r.dirs[0])
	var all []layout.Try
	if len(jobs) > 0 {
		if all, err = r.records.take(ctx, run, jobs, execution); err != nil {
			return err
		}
	}
	if len(all) == 0 {
		for _, dir := range r.dirs {
			err = cmp.Or(err, eachFolder(ctx, dir, got))
		}
		return err
	}
	if slices.ContainsFunc(all, func(t layout.Try) bool { return t.Files != nil && t.Files.Archive != "" && t.Dir == "" }) {
		return r.eachArchived(ctx, run, all, got)
	}
	return r.eachRecorded(ctx, run, all, got)
}

// eachArchived reads a Job's own output, which holds archives, from a temporary copy that is laid out as fetch would.
func (r *runTrials) eachArchived(ctx context.Context, run results.Folder, all []layout.Try, got func(*trialFiles) error) error {
	scratch, err := os.MkdirTemp("", "hf-evidence-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	unpacker := results.Unpacker{Open: run.Open, Dest: results.Folder{Dir: scratch, RunID: anyRun}, Warn: func(*fault.Error) {}}
	if err := unpacker.Unpack(ctx, results.Trials(all)); err != nil {
		return err
	}
	if all, err = unpacker.Dest.Read(ctx, ""); err != nil {
		return err
	}
	return r.eachRecorded(ctx, unpacker.Dest, all, got)
}

func (r *runTrials) eachRecorded(ctx context.Context, run results.Folder, all []layout.Try, got func(*trialFiles) error) error {
	top, err := openFolder(run.Dir)
	if err != nil {
		return err
	}
	defer top.Close()
	var counted []*layout.Try
	r.earlier = nil
	for _, trial := range results.Trials(all) {
		for i := range trial.Tries {
			if try := &trial.Tries[i]; try == trial.Counted {
				counted = append(counted, try)
			} else {
				replaced := i+1 < len(trial.Tries) && trial.Tries[i+1].Round > try.Round
				r.earlier = append(r.earlier, earlierTry(try, replaced))
			}
		}
	}
	return concurrently(ctx, counted, func(try *layout.Try) error {
		t, err := observeRecorded(top, try)
		if err != nil {
			return err
		}
		return got(t)
	})
}

func observeRecorded(run folder, try *layout.Try) (t *trialFiles, err error) {
	if try.Dir != "" {
		if t, err = observe(run, try.ExecutionID, strings.TrimPrefix(try.Dir, layout.RunDir(anyRun)+"/")); err != nil {
			return nil, err
		}
	}
	if t == nil {
		t = &trialFiles{Observation: evidence.Observation{
			Job: try.ExecutionID, Trial: try.TrialID, Task: try.TaskName, TaskDigest: try.TaskDigest, Unreadable: "its result is missing",
		}}
		if try.Problem != nil {
			t.Unreadable = try.Problem.Message
		}
		if try.Exception != "" {
			t.Exceptions, t.Voided = []evidence.Exception{{Type: try.Exception, Message: t.Unreadable, Fault: harbor.FaultOf(try.Exception)}}, true
		}
	}
	if t.Run = try.ProducedBy; results.VerdictOf(try) != layout.Scored {
		t.Refused = causeOf(try)
		if try.Problem != nil {
			t.Refused = try.Problem.Message
		}
	}
	return t, nil
}

func causeOf(try *layout.Try) string {
	switch {
	case try.Exception != "" && results.VerdictOf(try) != layout.Scored:
		return try.Exception
	case try.Problem != nil:
		return try.Problem.Code
	}
	return "superfluous" // an earlier try had decided the trial
}

func earlierTry(try *layout.Try, replacedOnRequest bool) evidence.Try {
	reported := func(value float64) harbor.Number { return harbor.Number{Value: value, Valid: value > 0} }
	usage := harbor.Usage{AgentResult: harbor.AgentResult{
		InputTokens: reported(float64(try.InputTokens)), CacheTokens: reported(float64(try.CacheTokens)),
		OutputTokens: reported(float64(try.OutputTokens)), CostUSD: reported(try.CostUSD),
	}, Time: harbor.Span{StartedAt: harbor.Time{Time: try.StartedAt}, FinishedAt: harbor.Time{Time: try.FinishedAt}}.Duration()}
	earlier := evidence.Try{
		Task: evidence.Label(nil, try.TaskName), Attempt: try.LogicalAttempt, Try: try.Try,
		Cause: evidence.Label(nil, causeOf(try)), OnRequest: replacedOnRequest, Usage: evidence.UsageOf(usage),
	}
	if try.Dir != "" {
		earlier.Trial = evidence.Label(nil, path.Base(try.Dir))
	}
	return earlier
}

func (r *runTrials) note(*trialFiles, *evidence.Trial, string) {}

func (r *runTrials) finish(s *evidence.Summary, o Options) (recorded *identity.Context) {
	s.EarlierTries, s.Parts = r.earlier, r.stored.Parts
	r.compareWithStored(s, o)
	return new(r.stored.Context)
}

// compareWithStored looks for trials that have changed since their Job summarized them. More may have finished since.
func (r *runTrials) compareWithStored(s *evidence.Summary, o Options) {
	then, replaced := r.stored.Index(), map[string]bool{}
	for _, try := range r.earlier {
		replaced[try.Trial] = try.Cause != "result_lost"
	}
	sameContract := s.Contract.Component() == r.stored.Contract.Component()
	edited := false
	for _, now := range s.Ledger {
		was := then[now.Ref()]
		if was == nil {
			continue
		}
		delete(then, now.Ref())
		for metric, score := range was.Scores {
			current, scored := now.Scores[metric]
			edited = edited || scored && current != score || !scored && sameContract
		}
		// The first release voided trials that count today.
		edited = edited || sameContract && r.stored.Figures != nil && was.Status != now.Status
	}
	maps.DeleteFunc(then, func(ref evidence.Ref, e *evidence.Entry) bool {
		return replaced[ref.Trial] || e.Status != evidence.Completed
	})
	if edited {
		s.Flaws = append(s.Flaws, evidence.Flaw{Code: evidence.Changed, Message: "a trial has other scores than its Job summarized"})
	}
	if edited || len(then) > 0 {
		o.warn(fault.Reject("results_changed", "the trials are not those that the run's Jobs summarized").At(r.dirs[0]).
			WithHint("a file was changed or lost; fetch the run into a new folder"))
	}
}
