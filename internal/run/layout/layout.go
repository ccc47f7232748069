// Package layout names and types what a Job writes under its output.
//
//	runs/RUN_ID/JOB/                      JOB is "controller", a wave or a part, under load-only/ for a run that only loads
//	  batches/NAME.tar.zst                the files of some finished tries
//	  batches/NAME.json                   a [Batch], written after its archive
//	  results/EXECUTION/summary.json      the evidence of an execution
//	  attempt-N/heartbeat.json            a [Heartbeat]
//	  attempt-N/calls/CALL/               each start of Harbor: its config and its logs
//	  attempt-N/complete.json             a [Completion], written last; an interrupted Job writes none
//
// A fetched run has the tries unpacked in place of batches/. The first release wrote its output in that form too:
//
//	results/EXECUTION/TRIAL/            the try that counts; results/EXECUTION is a Harbor job directory
//	attempt-N/calls/CALL/job/TRIAL/     any other try
//	trials/TRIAL_ID.N.json              a [Try], written after the files that it names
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

const (
	batchesName   = "batches"
	triesName     = "trials"
	recordSuffix  = ".json"
	archiveSuffix = ".tar.zst"
)

// RunDir returns the folder that holds all that the Jobs of a run write.
func RunDir(runID string) string { return path.Join("runs", runID) }

// Job is the place of one controller or wave, over all its attempts.
type Job struct {
	RunID    string
	Wave     string // a wave or a part; empty for a controller, which runs every wave
	LoadOnly bool
}

// Dir returns the Job's folder.
func (j Job) Dir() string {
	dir := RunDir(j.RunID)
	if j.LoadOnly {
		dir = path.Join(dir, "load-only")
	}
	if j.Wave == "" {
		return path.Join(dir, controllerName)
	}
	return path.Join(dir, j.Wave)
}

// Heartbeat returns the file that a running attempt keeps rewriting. Attempts count from 1.
func (j Job) Heartbeat(attempt int) string { return path.Join(j.attemptDir(attempt), HeartbeatName) }

// Completion returns the file that an attempt writes last.
func (j Job) Completion(attempt int) string { return path.Join(j.attemptDir(attempt), CompletionName) }

// RetryFailed returns the file by which an attempt notes that it got [RetryFailedVariable], for the attempts after it.
func (j Job) RetryFailed(attempt int) string { return path.Join(j.attemptDir(attempt), "retry-failed") }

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
func (j Job) TriesDir() string { return path.Join(j.Dir(), triesName) }

// Try returns the file that records one try of a trial. Tries count from 1.
func (j Job) Try(trialID string, try int) string {
	return path.Join(j.TriesDir(), fmt.Sprintf("%s.%d.json", trialID, try))
}

// BatchesDir returns the folder of every [Job.Batch].
func (j Job) BatchesDir() string { return path.Join(j.Dir(), batchesName) }

// Batch returns the files of a batch. No two writers may use one name.
func (j Job) Batch(name string) (record, archive string) {
	stem := path.Join(j.BatchesDir(), name)
	return stem + recordSuffix, stem + archiveSuffix
}

// Kind is what a file of the output holds.
type Kind int

// The kinds of file.
const (
	OtherFile   Kind = iota
	BatchRecord      // [Job.Batch]
	Archive          // [Job.Batch]
	TryRecord        // [Job.Try]
)

// Classify says what a file of the output holds and, unless that is [OtherFile], whose it is.
func Classify(name string) (Kind, Job) {
	parts := strings.Split(name, "/")
	if len(parts) != 5 || parts[0] != "runs" || !isName(parts[1]) || !isName(parts[2]) {
		return OtherFile, Job{}
	}
	job := Job{RunID: parts[1], Wave: parts[2]}
	if job.Wave == controllerName {
		job.Wave = ""
	}
	switch folder, isRecord := parts[3], strings.HasSuffix(name, recordSuffix); {
	case folder == batchesName && isRecord:
		return BatchRecord, job
	case folder == batchesName && strings.HasSuffix(name, archiveSuffix):
		return Archive, job
	case folder == triesName && isRecord:
		return TryRecord, job
	}
	return OtherFile, Job{}
}

// isName reports whether s names an entry of a folder, and so cannot steer a write out of it.
func isName(s string) bool {
	return s != "" && s != "." && s != ".." && !strings.ContainsAny(s, "/\x00")
}

const controllerName = "controller"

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
