package launcher

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/launch/fetch"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// TaskLogs copies to w what the agent, the verifier and Harbor logged in one finished trial of a task.
// attempt chooses among the task's trials. Of those that remain it takes the first with no score, or else with the lowest reward.
func (h *Handle) TaskLogs(ctx context.Context, w io.Writer, task string, attempt int) error {
	trials, names, err := h.trials(ctx)
	if err == nil {
		trials, err = h.trialsOfTasks(ctx, trials, []string{task})
	}
	if err != nil {
		return err
	}
	var tries []*layout.Try
	for _, trial := range trials {
		if try := cmp.Or(trial.Counted, &trial.Tries[len(trial.Tries)-1]); attempt == 0 || try.LogicalAttempt == attempt {
			tries = append(tries, try)
		}
	}
	if len(tries) == 0 {
		return fault.Reject("trial_unfinished", "no such trial of %s has finished", fault.Quote(task)).
			WithHint("`hf-run logs %s` shows what its Job has printed so far", h.run.RunID)
	}
	try := slices.MinFunc(tries, func(a, b *layout.Try) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.LogicalAttempt, b.LogicalAttempt), cmp.Compare(a.TaskName, b.TaskName))
	})
	if len(tries) > 1 {
		h.Note("trial_chosen", "this is the worst of %d trials; --attempt N chooses another", len(tries))
	}
	if _, err := fmt.Fprintf(w, "==> %s, attempt %d, try %d: %s <==\n", fault.Quote(try.TaskName), try.LogicalAttempt, try.Try, describe(try)); err != nil {
		return err
	}
	return h.copyLogs(ctx, w, try, names)
}

func rank(try *layout.Try) float64 {
	switch {
	case results.VerdictOf(try) != layout.Scored:
		return math.Inf(-1)
	case try.Reward == nil:
		return 0
	}
	return *try.Reward
}

func describe(try *layout.Try) string {
	switch {
	case try.Problem != nil:
		return fault.Quote(try.Problem.Message)
	case try.Reward != nil:
		return fmt.Sprint("reward ", *try.Reward)
	}
	return "scored"
}

// copyLogs reads the try's archive, or the loose files among names that the first release wrote for it.
func (h *Handle) copyLogs(ctx context.Context, w io.Writer, try *layout.Try, names []string) error {
	open := fetch.Opener(h.target)
	if try.Files != nil {
		return results.Walk(ctx, open, try, func(name string, header *tar.Header, content io.Reader) error {
			if header.Size == 0 || !isLog(name) {
				return nil
			}
			return copyLog(w, name, content)
		})
	}
	for _, whole := range names {
		name, inside := strings.CutPrefix(whole, try.Dir+"/")
		if !inside || !isLog(name) {
			continue
		}
		file, err := open(ctx, whole)
		if err != nil {
			return err
		}
		if err := errors.Join(copyLog(w, name, file), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// isLog leaves out trajectories, recordings, rewards and what the task collected from the sandbox.
func isLog(name string) bool {
	return slices.Contains([]string{".log", ".txt", ".pane"}, path.Ext(name)) && path.Base(name) != "reward.txt" &&
		!slices.Contains(strings.Split(name, "/"), "artifacts")
}

func copyLog(w io.Writer, name string, content io.Reader) error {
	if _, err := fmt.Fprintf(w, "\n==> %s <==\n", fault.Quote(name)); err != nil {
		return err
	}
	_, err := io.Copy(w, content)
	return err
}
