package job

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/eval/tries"
	"github.com/hfpipe/hfpipe/internal/job/ledger"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// history is what earlier attempts have left in the Job's folder.
type history struct {
	tries []layout.Try
	// sequence is that of this attempt's last heartbeat.
	sequence int
	// retryFailed is the last attempt that was to give fresh tries to the trials without a score.
	retryFailed int
	spentTokens int64
	spentUSD    float64
}

func (j *job) folder() results.Folder {
	return results.Folder{Dir: j.out.Path(layout.RunDir(j.place.RunID)), RunID: j.place.RunID}
}

func (j *job) readTries(ctx context.Context) (recorded []layout.Try, err error) {
	err = j.out.Retry(ctx, func() (err error) {
		recorded, err = j.folder().Read(ctx, j.Run.Lock.PlanDigest, j.place)
		return err
	})
	return recorded, cmp.Or(err, j.ledger.Check(recorded))
}

// readHistory comes before the first write, so that the output of another plan stays as it is.
func (j *job) readHistory(ctx context.Context) (h history, err error) {
	entries, err := j.out.List(j.place.Dir())
	if err != nil {
		return h, err
	}
	for _, entry := range entries {
		attempt := layout.AttemptOf(entry.Name())
		if attempt == 0 {
			continue
		}
		// A record that is missing or truncated says nothing.
		beat, _ := readRecord(j.out.Path(j.place.Heartbeat(attempt)), layout.ParseHeartbeat)
		marker, _ := readRecord(j.out.Path(j.place.Completion(attempt)), layout.ParseCompletion)
		for _, digest := range []string{beat.PlanDigest, marker.PlanDigest} {
			if digest != "" && digest != j.Run.Lock.PlanDigest {
				return h, ledger.Foreign(j.place.Dir())
			}
		}
		if attempt == j.attempt.Attempt {
			h.sequence = beat.Sequence
		}
		if _, err := os.Lstat(j.out.Path(j.place.RetryFailed(attempt))); err == nil && attempt <= j.attempt.Attempt {
			h.retryFailed = max(h.retryFailed, attempt)
		}
		h.spentTokens, h.spentUSD = max(h.spentTokens, beat.SpentTokens), max(h.spentUSD, beat.SpentUSD)
	}
	h.tries, err = j.readTries(ctx)
	return h, err
}

func readRecord[T any](path string, parse func([]byte) (T, error)) (T, error) {
	return tries.ReadFile(filepath.Dir(path), filepath.Base(path), parse)
}

// recall takes over the tries of earlier attempts, and those that a launcher has carried over from other runs.
func (j *job) recall(ctx context.Context, h history) error {
	if j.Getenv(layout.RetryFailedVariable) == "1" {
		h.retryFailed = j.attempt.Attempt
		if err := j.out.Write(ctx, j.place.RetryFailed(h.retryFailed), []byte("1\n")); err != nil {
			return err
		}
	}
	recovered, err := j.spool.Recover(ctx)
	if err == nil && recovered > 0 {
		j.Messages.Note("recovered", "sent %d tries that an earlier attempt had finished and not stored", recovered)
		h.tries, err = j.readTries(ctx)
	}
	if err == nil {
		h.tries, err = j.spool.DropLost(ctx, j.folder().Open, h.tries)
	}
	if err == nil {
		err = tries.Rejudge(j.folder(), h.tries)
	}
	if err != nil {
		return err
	}
	j.ledger.Recall(h.tries, h.retryFailed)

	// The broker also counts what no trial reported, and a trial can have ended after the last heartbeat.
	counts, progress, _ := j.ledger.Progress()
	tokens, usd := j.budget.Spent()
	j.budget.Spend(max(0, progress.InputTokens+progress.OutputTokens-tokens), max(0, progress.CostUSD-usd))
	if missing := len(j.Run.Carried(j.Wave)) - progress.Reused; missing > 0 && h.retryFailed == 0 {
		j.out.Warn(fault.Env("reuse_missing", "%d trials that the plan reuses are not in the output, so this run pays for them", missing))
	}
	if len(h.tries) > 0 {
		j.Messages.Note("resumed", "%d of %d trials have completed, %d of them in other runs; %d are pending", counts.Completed, counts.Planned, progress.Reused, counts.Pending())
	}
	return nil
}
