package launcher

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/launch/fetch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/text/fnmatch"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

func placeOf(request plan.Job) layout.Job {
	return layout.Job{RunID: request.RunID, Wave: request.Wave, LoadOnly: request.LoadOnly}
}

// outputNames lists the run's output.
func (h *Handle) outputNames(ctx context.Context) ([]string, error) {
	files, err := h.target.ListOutput(ctx, layout.RunDir(h.run.RunID))
	return fetch.Names(files), err
}

// trials returns the trials of which the output holds a try, and the names of its files.
func (h *Handle) trials(ctx context.Context) ([]results.Trial, []string, error) {
	names, err := h.outputNames(ctx)
	if err != nil {
		return nil, nil, err
	}
	tries, err := h.readTries(ctx, fetch.Opener(h.target), names)
	return results.Trials(tries), names, err
}

// readTries reads the records among an output's files. An output outlasts its run, so it refuses one that another plan wrote.
func (h *Handle) readTries(ctx context.Context, open results.Opener, names []string) ([]layout.Try, error) {
	if err := h.checkMarkers(ctx, open, names); err != nil || h.run.Requests[0].LoadOnly {
		return nil, err
	}
	tries, err := results.Read(ctx, open, names, h.run.PlanDigest)
	if fault.CodeOf(err) == "foreign_output" {
		return nil, h.foreignOutput("another plan")
	}
	// The records of the first release name no plan.
	if err == nil && slices.ContainsFunc(tries, isLoose) {
		err = h.checkPlanned(ctx, tries)
	}
	return tries, err
}

func (h *Handle) checkMarkers(ctx context.Context, open results.Opener, names []string) error {
	top, ours := path.Dir(placeOf(h.run.Requests[0]).Dir()), map[string]bool{}
	for _, request := range h.run.Requests {
		ours[placeOf(request).Dir()] = true
	}
	for _, name := range names {
		attemptDir := path.Dir(name)
		if path.Base(name) != layout.CompletionName || layout.AttemptOf(path.Base(attemptDir)) == 0 || path.Dir(path.Dir(attemptDir)) != top {
			continue
		}
		data, err := readRecord(ctx, open, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		switch marker, err := layout.ParseCompletion(data); {
		case err != nil: // it counts as not written
		case marker.PlanDigest != h.run.PlanDigest:
			return h.foreignOutput("another plan")
		case !ours[path.Dir(attemptDir)]:
			return h.foreignOutput("a run with other Jobs")
		}
	}
	return nil
}

func readRecord(ctx context.Context, open results.Opener, name string) ([]byte, error) {
	file, err := open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, layout.MaxRecordBytes))
}

// checkPlanned demands that each try is of a trial that the plan gives to the Job in whose folder it lies.
func (h *Handle) checkPlanned(ctx context.Context, tries []layout.Try) error {
	planned, err := h.plannedTrials(ctx)
	if err != nil {
		return err
	}
	for _, try := range tries {
		switch trial := planned[try.TrialID]; {
		case trial.Digest != try.TrialDigest || trial.executionID != try.ExecutionID:
			return h.foreignOutput("another plan")
		case trial.job != try.Job:
			return h.foreignOutput("a run with other Jobs")
		}
	}
	return nil
}

// plannedTrial is a trial with its place in the run.
type plannedTrial struct {
	plan.Trial
	executionID string
	job         layout.Job
}

// plannedTrials returns every trial of the run, by its id.
func (h *Handle) plannedTrials(ctx context.Context) (map[string]plannedTrial, error) {
	run, err := h.plan(ctx)
	if err != nil {
		return nil, err
	}
	planned := make(map[string]plannedTrial, run.Lock.TrialCount())
	for _, request := range h.run.Requests {
		work, err := run.Work(request.Wave)
		if err != nil {
			return nil, err
		}
		for _, assignment := range work {
			for _, trial := range assignment.Shard.Trials {
				planned[trial.ID] = plannedTrial{trial, assignment.Execution.ID, placeOf(request)}
			}
		}
	}
	return planned, nil
}

func (h *Handle) foreignOutput(whose string) error {
	return fault.Reject("foreign_output", "the output of run %s holds the results of %s", h.run.RunID, whose).At(h.target.Output()).
		WithHint("submit under another id, with --run-id or --rerun; `hf-run gc --delete --results --grace 0` deletes the results of all deleted runs")
}

// checkOutputIsFree refuses a new run whose id has led another run's results to its output. Those of the same run are continued.
func (h *Handle) checkOutputIsFree(ctx context.Context) error {
	names, err := h.outputNames(ctx)
	if err != nil {
		return err
	}
	// A run that only loads has a folder of its own.
	loadOnlyDir := path.Dir(layout.Job{RunID: h.run.RunID, LoadOnly: true}.Dir()) + "/"
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, loadOnlyDir) != h.run.Requests[0].LoadOnly })
	if len(names) == 0 {
		return nil
	}
	// An entrypoint of one's own writes no record, so only this machine's note tells whose its files are.
	if slices.ContainsFunc(h.Index.Deleted(h.run.Store.URI("")), func(r runstore.Record) bool {
		return r.Output == h.target.Output() && r.PlanDigest != h.run.PlanDigest && r.Requests[0].LoadOnly == h.run.Requests[0].LoadOnly
	}) {
		return h.foreignOutput("another plan")
	}
	tries, err := h.readTries(ctx, fetch.Opener(h.target), names)
	if err == nil {
		err = h.checkPlanned(ctx, tries)
	}
	if err != nil {
		return err
	}
	// Two plans that differ only in their settings have the same trials, and the first release named its plan only in a marker.
	hasMarker := slices.ContainsFunc(names, func(name string) bool { return path.Base(name) == layout.CompletionName })
	if h.planned.Lock.RunIDGiven && !hasMarker && slices.ContainsFunc(tries, isLoose) {
		return h.foreignOutput("a plan that it does not name")
	}
	return nil
}

// trialsOfTasks keeps the trials of the tasks that one of the patterns names, or all if there is none.
// A pattern that names no task of the plan is an error.
func (h *Handle) trialsOfTasks(ctx context.Context, trials []results.Trial, patterns []string) ([]results.Trial, error) {
	if len(patterns) == 0 {
		return trials, nil
	}
	run, err := h.plan(ctx)
	if err != nil {
		return nil, err
	}
	chosen := map[string]bool{}
	for _, pattern := range patterns {
		tasks := tasksNamed(run.Lock.Tasks, pattern)
		if len(tasks) == 0 {
			return nil, fault.Reject("task_unknown", "run %s has no task %s", h.run.RunID, fault.Quote(pattern)).
				WithHint("its first tasks are %s", abridge(tasksNamed(run.Lock.Tasks, ""), 5))
		}
		for _, task := range tasks {
			chosen[task] = true
		}
	}
	return slices.DeleteFunc(trials, func(t results.Trial) bool { return !chosen[t.Tries[0].TaskName] }), nil
}

// tasksNamed returns the task of that very name, or else those that match it as a glob, with or without their organization.
// "" names all.
func tasksNamed(tasks []plan.Task, pattern string) (names []string) {
	glob := fnmatch.Compile(pattern)
	for _, task := range tasks {
		if task.Name == pattern {
			return []string{pattern}
		}
		if pattern == "" || glob.Match(task.Name) || glob.Match(path.Base(task.Name)) {
			names = append(names, task.Name)
		}
	}
	return names
}
