// Package layout names and types what a Job writes under its output.
//
//	runs/RUN_ID/JOB/                      JOB is "controller" or a wave id, under load-only/ for a run that only loads
//	  results/EXECUTION/TRIAL/            the last try of each trial; results/EXECUTION reads as a Harbor job directory
//	  results/EXECUTION/summary.json      its evidence
//	  trials/TRIAL_ID.TRY.json            a [Try], written after the files that it names
//	  attempt-N/heartbeat.json            a [Heartbeat]
//	  attempt-N/calls/CALL/               each call of Harbor: its config, its logs, and the tries that were not kept
//	  attempt-N/complete.json             a [Completion], written last; an interrupted Job writes none
//
// The output may be a Bucket mount, so nothing here relies on a rename, a link or a lock. Each record is one JSON
// object, which does not parse when it is cut: a reader takes such a file as not yet written.
// Names are relative to the output and separated by /.
package layout

import (
	"fmt"
	"path"
	"strconv"
	"strings"
)

// Names of the records.
const (
	HeartbeatName  = "heartbeat.json"
	CompletionName = "complete.json"
	SummaryName    = "summary.json"
)

// Names in the folder of a call.
const (
	ConfigName = "config.json"
	JobDirName = "job"
	LogName    = "harbor.log" // written last
)

// RunDir returns the folder that holds all that the Jobs of a run write.
func RunDir(runID string) string { return path.Join("runs", runID) }

// Job is the place of one controller or wave, over all its attempts.
type Job struct {
	RunID    string
	Wave     string // empty for a controller, which runs every wave
	LoadOnly bool
}

// Dir returns the Job's folder.
func (j Job) Dir() string {
	dir := RunDir(j.RunID)
	if j.LoadOnly {
		dir = path.Join(dir, "load-only")
	}
	if j.Wave == "" {
		return path.Join(dir, "controller")
	}
	return path.Join(dir, j.Wave)
}

// Heartbeat returns the file that a running attempt keeps rewriting. Attempts count from 1.
func (j Job) Heartbeat(attempt int) string { return path.Join(j.attemptDir(attempt), HeartbeatName) }

// Completion returns the file that an attempt writes last.
func (j Job) Completion(attempt int) string { return path.Join(j.attemptDir(attempt), CompletionName) }

// CallsDir returns the folder of every [Job.Call] of an attempt.
func (j Job) CallsDir(attempt int) string { return path.Join(j.attemptDir(attempt), "calls") }

// Call returns the folder of one call of Harbor.
func (j Job) Call(attempt int, name string) string { return path.Join(j.CallsDir(attempt), name) }

// ResultsDir returns the folder that holds [Job.Results] of each execution.
func (j Job) ResultsDir() string { return path.Join(j.Dir(), "results") }

// Results returns the folder of the trials that count for an execution.
func (j Job) Results(executionID string) string { return path.Join(j.ResultsDir(), executionID) }

// Summary returns the file of an execution's evidence, as far as this Job ran it.
func (j Job) Summary(executionID string) string {
	return path.Join(j.Results(executionID), SummaryName)
}

// TriesDir returns the folder of every [Job.Try].
func (j Job) TriesDir() string { return path.Join(j.Dir(), "trials") }

// Try returns the file that records one try of a trial. Tries count from 1.
func (j Job) Try(trialID string, try int) string {
	return path.Join(j.TriesDir(), fmt.Sprintf("%s.%d.json", trialID, try))
}

const attemptPrefix = "attempt-"

func (j Job) attemptDir(attempt int) string {
	return path.Join(j.Dir(), attemptPrefix+strconv.Itoa(attempt))
}

// AttemptOf returns the attempt to which an entry of [Job.Dir] belongs, or 0.
func AttemptOf(name string) int {
	number, named := strings.CutPrefix(name, attemptPrefix)
	if attempt, err := strconv.Atoi(number); named && err == nil {
		return max(attempt, 0)
	}
	return 0
}
