// Package tries turns Harbor's result of a try into what its record says of it.
package tries

import (
	"errors"
	"io"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const maxClassChars = 100

// Outcome returns the verdict and the figures of a result.
func Outcome(result *harbor.TrialResult) layout.Outcome {
	read := result.Outcome()
	outcome := layout.Outcome{
		Fault: string(read.Fault), StartedAt: result.StartedAt.UTC(), FinishedAt: result.FinishedAt.UTC(),
		Usage: layout.Usage{
			InputTokens: int64(read.Usage.InputTokens.Value), CacheTokens: int64(read.Usage.CacheTokens.Value),
			OutputTokens: int64(read.Usage.OutputTokens.Value), CostUSD: read.Usage.CostUSD.Value,
		},
	}
	if read.Exception != nil {
		outcome.Exception = redact.Head(read.Exception.Type, maxClassChars)
	}
	switch {
	case read.Next == harbor.Stop:
		outcome.Verdict = layout.Void
	case read.Next == harbor.Retry:
		outcome.Verdict = layout.Retryable
	case !read.Counts:
		outcome.Verdict = layout.Unscored
	default:
		outcome.Verdict = layout.Scored
		if name := result.Verifier.PrimaryReward(); name != "" {
			outcome.Reward = new(result.Verifier.Rewards[name].Value)
		}
	}
	return outcome
}

// Rejudge gives the tries that the first release recorded an outcome by today's rules, from their files in folder.
// One whose result is gone or damaged can be tried again. Only a failure of this machine is an error.
func Rejudge(folder results.Folder, tries []layout.Try) error {
	for i := range tries {
		t := &tries[i]
		// Any other problem says that there is no result, or that Harbor ran something else than was planned.
		if t.Verdict != "" || t.Dir == "" || t.Problem != nil && t.Problem.Code != "trial_exception" && t.Problem.Code != "no_reward" {
			continue
		}
		result, err := ReadFile(folder.Path(t.Dir), harbor.ResultName, harbor.ParseTrialResult)
		switch {
		case harbor.IsMachineFault(err):
			return fault.Env("io", "cannot read a kept trial: %w", err).At(t.Dir)
		case err == nil:
			if t.Outcome = Outcome(result); t.Verdict == layout.Scored {
				t.Problem = nil
			} else if t.Problem == nil {
				t.Problem = &layout.Problem{Code: "trial_exception", Message: t.Exception}
			}
		case t.Problem == nil:
			t.Verdict, t.Problem = layout.Retryable, &layout.Problem{Code: "result_lost", Message: "its kept result is gone or damaged"}
		}
	}
	return nil
}

// ReadFile parses a file that Harbor wrote. It takes a regular file only: a task's container may have written into dir.
func ReadFile[T any](dir, name string, parse func([]byte) (T, error)) (parsed T, err error) {
	file, err := fsys.OpenRegular(filepath.Join(dir, name))
	if err != nil {
		return parsed, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, harbor.MaxResultBytes+1))
	if err != nil {
		return parsed, err
	}
	if len(data) > harbor.MaxResultBytes {
		return parsed, errors.New("it is larger than 64 MiB")
	}
	return parse(data)
}
