package layout

import (
	"time"

	"github.com/hfpipe/hfpipe/internal/text/record"
)

// Schema versions of the records.
const (
	HeartbeatSchema  = "hfpipe/heartbeat/v1"
	CompletionSchema = "hfpipe/completion/v1"
	TrySchema        = "hfpipe/try/v1"
	BatchSchema      = "hfpipe/batch/v1"
)

// MaxRecordBytes is more than any record takes, even a marker that names 10,000 summaries. A reader need not fetch more.
const MaxRecordBytes = 4 << 20

// Counts says how far a Job's trials are. The rest, Planned less Completed and Failed, is pending.
type Counts struct {
	Planned   int `json:"planned"`
	Completed int `json:"completed"` // have a reward, which may be 0
	Failed    int `json:"failed"`    // have no score, and only retry --failed runs them again
}

// Pending returns how many trials another attempt would run.
func (c Counts) Pending() int { return c.Planned - c.Completed - c.Failed }

// Attempt says which Job wrote a record.
type Attempt struct {
	RunID   string `json:"run_id"`
	Wave    string `json:"wave,omitempty"`
	Attempt int    `json:"attempt" jsonschema:"minimum=1"`
	JobID   string `json:"job_id,omitempty"`
}

// Heartbeat shows that a Job lives, and how far it is.
type Heartbeat struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/heartbeat/v1"`
	Attempt
	Time              time.Time `json:"time"`
	StaleAfterSeconds int       `json:"stale_after_seconds" jsonschema:"minimum=1"`
	Trials            Counts    `json:"trials"`

	// Sequence grows with each heartbeat of an attempt. A reader that sees it stand still for StaleAfterSeconds by its
	// own clock needs no agreement with the Job's. Like the fields below, it is absent in outputs of the first release.
	Sequence        int    `json:"sequence,omitempty"`
	IntervalSeconds int    `json:"interval_seconds,omitempty"` // the longest time between two heartbeats
	PlanDigest      string `json:"plan_digest,omitempty"`
	// ElapsedSeconds and FinishedNow give the rate: how long this attempt has run, and how many trials it has finished.
	ElapsedSeconds float64  `json:"elapsed_seconds,omitempty"`
	FinishedNow    int      `json:"finished_now,omitempty"`
	Progress       Progress `json:"progress,omitzero"`
	// SpentTokens and SpentUSD are what the Job's budget has been charged, over all attempts.
	SpentTokens int64   `json:"spent_tokens,omitempty"`
	SpentUSD    float64 `json:"spent_usd,omitempty"`
}

// Stale reports whether a live Job would have written another heartbeat by now.
func (h Heartbeat) Stale(now time.Time) bool {
	return now.Sub(h.Time) > time.Duration(h.StaleAfterSeconds)*time.Second
}

// Status is how an attempt ended.
type Status string

// The ends of an attempt.
const (
	Succeeded Status = "succeeded" // every planned trial has a reward
	Loaded    Status = "loaded"    // a load-only run did all that it does
	Failed    Status = "failed"
)

// Completion is the marker that an attempt ran to its end, and that its other files are whole.
type Completion struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/completion/v1"`
	Attempt
	Status           Status    `json:"status" jsonschema:"enum=succeeded,enum=loaded,enum=failed"`
	PlanDigest       string    `json:"plan_digest"`
	SourceLockDigest string    `json:"source_lock_digest"`
	Time             time.Time `json:"time"`
	Trials           Counts    `json:"trials"`
	Progress         Progress  `json:"progress,omitzero"`
	// Summaries names the summary of each execution, from the top of the output.
	Summaries []string `json:"summaries,omitempty"`
	// MaskedFiles counts the files of this attempt in which a secret value was masked.
	MaskedFiles int       `json:"masked_files,omitempty"`
	Problems    []Problem `json:"problems,omitempty"`
}

// OK reports whether the attempt did what it was started for.
func (c Completion) OK() bool { return c.Status == Succeeded || c.Status == Loaded }

// Problem is one reason for a failure. Its text is redacted and bounded.
type Problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}

// ParseHeartbeat reads a heartbeat. It may meet one half written, and a later read then succeeds.
func ParseHeartbeat(data []byte) (h Heartbeat, err error) {
	err = parse(data, &h, HeartbeatSchema)
	return h, err
}

// ParseCompletion reads a completion marker.
func ParseCompletion(data []byte) (c Completion, err error) {
	err = parse(data, &c, CompletionSchema)
	return c, err
}

// BadRecord is the code of a record that is truncated, and so counts as not written.
const BadRecord = "bad_record"

func parse(data []byte, v any, version string) error {
	return record.Parse(data, v, BadRecord, "unknown_schema", version)
}
