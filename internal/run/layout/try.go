package layout

import (
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// MaxTries is how many [Retryable] tries a trial gets, over all attempts of its Job, before it counts as failed.
const MaxTries = 3

// MaxBatchTries keeps the record of a batch below [MaxRecordBytes].
const MaxBatchTries = 250

// Verdict says what follows from a try.
type Verdict string

// The verdicts.
const (
	Scored    Verdict = "scored"    // it has a reward that counts, which may be 0
	Unscored  Verdict = "unscored"  // it has none, and the agent may be the cause, so the trial is done
	Retryable Verdict = "retryable" // the sandbox or the provider failed it; it uses up one of [MaxTries]
	Void      Verdict = "void"      // the run was stopped or could not go on; the trial stays pending at no charge
)

// Try records one run of a trial.
type Try struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/try/v1"`
	TrialID       string `json:"trial_id"`
	TrialDigest   string `json:"trial_digest"`
	ExecutionID   string `json:"execution_id"`
	TaskName      string `json:"task_name"`
	TaskDigest    string `json:"task_digest"`
	// LogicalAttempt is the trial's place among the manifest's execution.attempts.
	LogicalAttempt int `json:"logical_attempt" jsonschema:"minimum=1"`
	Try            int `json:"try" jsonschema:"minimum=1"`
	JobAttempt     int `json:"job_attempt" jsonschema:"minimum=1"`
	// Round counts how often retry --failed had given the trial fresh tries before this one.
	Round int `json:"round,omitempty" jsonschema:"minimum=0"`
	// Call names the start of Harbor that ran it.
	Call string `json:"call,omitempty"`
	// ReuseKey is equal for trials that may stand for each other, given the same HarborVersion.
	ReuseKey string `json:"reuse_key,omitempty"`
	// ProducedBy is the id of the run that paid for the try. Reuse keeps it.
	ProducedBy string `json:"produced_by,omitempty"`
	// HarborVersion is what Harbor said of itself.
	HarborVersion string `json:"harbor_version,omitempty"`
	Outcome
	// Problem is absent if the try has a reward, and so is the trial's result.
	Problem *Problem `json:"problem,omitempty"`
	// Files says where Harbor's files of the try lie in an archive, if it wrote any.
	Files *Span `json:"files,omitempty"`
	// Dir holds those files where they are unpacked. It is named from the top of the output.
	Dir string `json:"dir,omitempty"`

	// Job is the folder in which the record was found, and Batch the file, if that is a [Batch].
	Job   Job    `json:"-"`
	Batch string `json:"-"`
}

// Outcome is what came of a try. Records of the first release have none.
type Outcome struct {
	Verdict Verdict `json:"verdict,omitempty" jsonschema:"enum=scored,enum=unscored,enum=retryable,enum=void"`
	// Reward is the primary reward of a scored try: the one named "reward", or the only one.
	Reward *float64 `json:"reward,omitempty"`
	// Exception is the class that Harbor recorded, and Fault says whose fault that is.
	Exception string `json:"exception,omitempty"`
	Fault     string `json:"fault,omitempty"`
	Usage
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// Usage is what an agent reported of its model. InputTokens includes CacheTokens.
type Usage struct {
	InputTokens  int64   `json:"input_tokens,omitempty"`
	CacheTokens  int64   `json:"cache_tokens,omitempty"`
	OutputTokens int64   `json:"output_tokens,omitempty"`
	CostUSD      float64 `json:"cost_usd,omitempty"`
}

// Plus returns the sum.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.InputTokens + v.InputTokens, u.CacheTokens + v.CacheTokens, u.OutputTokens + v.OutputTokens, u.CostUSD + v.CostUSD}
}

// Reused reports whether another run paid for the try.
func (t *Try) Reused() bool { return t.ProducedBy != "" && t.ProducedBy != t.Job.RunID }

// Span is one zstd frame of an archive, which holds the folder Name and nothing else.
type Span struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset" jsonschema:"minimum=0"`
	Bytes  int64  `json:"bytes" jsonschema:"minimum=1"`
	// TarBytes is the size of the frame's content.
	TarBytes int64  `json:"tar_bytes" jsonschema:"minimum=1"`
	SHA256   string `json:"sha256" jsonschema:"pattern=^[0-9a-f]{64}$"`

	// Archive is the file beside the batch's record. It is empty if the span was read from a [Job.Try].
	Archive string `json:"-"`
}

// Batch records the tries of one archive. It is written after the archive, and a try counts once it is whole.
type Batch struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/batch/v1"`
	PlanDigest    string `json:"plan_digest"`
	ArchiveBytes  int64  `json:"archive_bytes"`
	ArchiveSHA256 string `json:"archive_sha256" jsonschema:"pattern=^[0-9a-f]{64}$"`
	Tries         []Try  `json:"tries"`
}

// ParseTry reads the record of a try.
func ParseTry(data []byte) (t Try, err error) {
	if err = parse(data, &t, TrySchema); err == nil {
		err = t.check()
	}
	return t, err
}

// ParseBatch reads the record of a batch, which is the file name of the output.
func ParseBatch(name string, data []byte) (b Batch, err error) {
	if err := parse(data, &b, BatchSchema); err != nil {
		return b, err
	}
	_, job := Classify(name)
	for i := range b.Tries {
		t := &b.Tries[i]
		if err := t.check(); err != nil {
			return b, err
		}
		t.Job, t.Batch, t.Dir = job, name, ""
		if t.Files != nil {
			t.Files.Archive = strings.TrimSuffix(name, recordSuffix) + archiveSuffix
		}
	}
	return b, nil
}

// check refuses a record whose names could steer a write, since a Job's output is not trusted.
func (t *Try) check() error {
	valid := isName(t.TrialID) && isName(t.ExecutionID) && (t.Call == "" || isName(t.Call)) && t.Round >= 0
	if f := t.Files; f != nil {
		valid = valid && isName(f.Name) && f.Offset >= 0 && f.Bytes > 0 && f.TarBytes > 0 && canonical.IsSHA256(f.SHA256)
	}
	switch t.Verdict {
	case "", Scored, Unscored, Retryable, Void:
	default:
		valid = false
	}
	if !valid {
		return fault.Reject("record_invalid", "the record of a try of %s has a name, a verdict or a place that no Job writes", fault.Quote(t.TaskName))
	}
	return nil
}
