package launchtest

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/hfpipe/hfpipe/internal/results"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

// HarborVersion is the release that [ScoredTries] names.
const HarborVersion = "0.26.0"

// ScoredTries returns a first try with the reward 1 for each trial of a wave, or with "" of the whole run.
func ScoredTries(run *plan.Run, wave string) (tries []layout.Try) {
	work, _ := run.Work(wave) // an unknown wave has no trials
	for _, assignment := range work {
		for _, trial := range assignment.Shard.Trials {
			tries = append(tries, layout.Try{
				TrialID: trial.ID, TrialDigest: trial.Digest, ExecutionID: assignment.Execution.ID, TaskName: trial.TaskName, TaskDigest: trial.TaskDigest,
				LogicalAttempt: trial.Attempt, Try: 1, JobAttempt: 1, Call: "call", HarborVersion: HarborVersion,
				Outcome: layout.Outcome{Verdict: layout.Scored, Reward: new(1.0)}, Job: layout.Job{RunID: run.Lock.RunID, Wave: wave},
			})
		}
	}
	return tries
}

// Batch returns the two files in which a Job would store tries, by their names in the output. Each try has the files of dir.
func Batch(name, planDigest string, tries []layout.Try, dir string) (map[string][]byte, error) {
	var frames, archive bytes.Buffer
	packer := results.Packer{Mask: redact.New(), Warn: func(*fault.Error) {}}
	for i, try := range tries {
		offset := int64(frames.Len())
		span, err := packer.Pack(&frames, dir, fmt.Sprintf("%s__%d", try.TrialID, try.Try))
		if err != nil {
			return nil, err
		}
		span.Archive, span.Offset = "frames", offset
		tries[i].Files = &span
	}
	open := func(context.Context, string) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(frames.Bytes())), nil
	}
	batch, err := results.Write(context.Background(), &archive, open, planDigest, tries)
	if err != nil {
		return nil, err
	}
	record, err := canonical.MarshalLine(batch)
	recordName, archiveName := tries[0].Job.Batch(name)
	return map[string][]byte{recordName: record, archiveName: archive.Bytes()}, err
}
