package harbor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"syscall"
	"time"
)

// Files that Harbor writes into the directory of a job and of each trial.
const (
	ResultName = "result.json"
	LockName   = "lock.json"
)

// MaxResultBytes is the most that a reader takes of a result or a lock.
const MaxResultBytes = 64 << 20

// IsMachineFault reports whether a failure to read tells of this machine rather than of the file,
// and so must not count against a trial.
func IsMachineFault(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EIO)
}

// ErrNotATrial is the error for a result.json without agent_info, such as a job's own.
var ErrNotATrial = errors.New("it is not the result of a trial: it has no agent_info")

// TrialResult is the part of a trial's result.json that hfpipe reads.
type TrialResult struct {
	ID        string `json:"id"`
	TrialName string `json:"trial_name"`
	// TaskName is a label. Join a trial to a plan by its [TrialLock].
	TaskName   string     `json:"task_name"`
	Agent      *AgentInfo `json:"agent_info"`
	StartedAt  Time       `json:"started_at"`
	FinishedAt Time       `json:"finished_at"`
	Attempted
	Steps []StepResult `json:"step_results"`
	// Source is the task's dataset. Checksum is a hash of its folder, and not the digest in a lock.
	Source   string          `json:"source"`
	Checksum string          `json:"task_checksum"`
	Config   json.RawMessage `json:"config"`
}

// StepResult is one step of a trial that has several.
type StepResult struct {
	Name string `json:"step_name"`
	Attempted
}

// Attempted is what Harbor records alike of a trial and of a step. A part that never ran is nil.
type Attempted struct {
	AgentResult  *AgentResult    `json:"agent_result"`
	Verifier     *VerifierResult `json:"verifier_result"`
	Exception    *Exception      `json:"exception_info"`
	AgentTime    Span            `json:"agent_execution"`
	VerifierTime Span            `json:"verifier"`
}

// Span is when something began and ended.
type Span struct {
	StartedAt  Time `json:"started_at"`
	FinishedAt Time `json:"finished_at"`
}

// Duration is 0 unless both ends are known and in order.
func (s Span) Duration() time.Duration {
	if s.StartedAt.IsZero() {
		return 0
	}
	return max(0, s.FinishedAt.Sub(s.StartedAt.Time))
}

// AgentInfo says who ran a trial.
type AgentInfo struct {
	Name    string     `json:"name"`
	Version string     `json:"version"`
	Model   *ModelInfo `json:"model_info"`
}

// ModelInfo is an agent's model_name, cut at its first slash.
type ModelInfo struct {
	Name     string `json:"name"`
	Provider string `json:"provider"`
}

// AgentResult is there once the agent has run. Any figure may be missing.
type AgentResult struct {
	InputTokens  Number `json:"n_input_tokens"` // cached ones included
	CacheTokens  Number `json:"n_cache_tokens"`
	OutputTokens Number `json:"n_output_tokens"`
	CostUSD      Number `json:"cost_usd"`
}

// VerifierResult holds the rewards by name. The content of reward.txt is under "reward".
type VerifierResult struct {
	Rewards map[string]Number `json:"rewards"`
}

// Exception is what stopped a trial or a step.
type Exception struct {
	Type    string `json:"exception_type"`
	Message string `json:"exception_message"`
	// Override is what the job's override_error_policy says of this type, from Harbor 0.26.
	Override PolicyOverride `json:"policy_override"`
}

// PolicyOverride replaces what Harbor would conclude from an exception's type. A nil field changes nothing.
type PolicyOverride struct {
	Retry        *bool `json:"should_retry"`
	RewardCounts *bool `json:"has_valid_reward"`
}

// Exceptions returns that of the trial, then those of its steps.
func (r *TrialResult) Exceptions() (all []Exception) {
	if r.Exception != nil {
		all = append(all, *r.Exception)
	}
	for _, step := range r.Steps {
		if step.Exception != nil {
			all = append(all, *step.Exception)
		}
	}
	return all
}

// Number is a JSON value that should be a number. Null, a boolean, a string, NaN and an infinity are not Valid.
type Number struct {
	Value float64
	Valid bool
	Other string // the JSON text of a value that is neither Valid nor null
}

// UnmarshalJSON never fails.
func (n *Number) UnmarshalJSON(data []byte) error {
	*n = Number{}
	if value, err := strconv.ParseFloat(string(data), 64); err == nil && !math.IsInf(value, 0) && !math.IsNaN(value) {
		*n = Number{Value: value, Valid: true}
	} else if string(data) != "null" {
		n.Other = string(data)
	}
	return nil
}

// Time is a moment as Harbor writes it: without a zone it is taken as UTC, and anything else is the zero time.
type Time struct{ time.Time }

// UnmarshalJSON never fails.
func (t *Time) UnmarshalJSON(data []byte) error {
	text := string(bytes.Trim(data, `"`))
	var err error
	if t.Time, err = time.Parse(time.RFC3339Nano, text); err != nil {
		t.Time, _ = time.Parse("2006-01-02T15:04:05.999999999", text)
	}
	return nil
}

// ParseTrialResult reads a trial's result.json, of any release: unknown keys are passed over.
func ParseTrialResult(data []byte) (*TrialResult, error) {
	result, err := parseLenient[TrialResult](data)
	if err == nil && result.Agent == nil {
		return nil, ErrNotATrial
	}
	return result, err
}

// TrialLock is the part of a trial's lock.json that hfpipe reads.
type TrialLock struct {
	Task struct {
		Name   string `json:"name"` // the directory's name, or org/name in a package
		Type   string `json:"type"` // local, git or package
		Digest string `json:"digest"`
		Source string `json:"source"`
		Commit string `json:"git_commit_id"`
	} `json:"task"`
	Agent struct {
		Name       string         `json:"name"`
		ImportPath string         `json:"import_path"`
		ModelName  string         `json:"model_name"`
		Kwargs     map[string]any `json:"kwargs"`
	} `json:"agent"`
	Environment struct {
		Type       string `json:"type"`
		ImportPath string `json:"import_path"`
	} `json:"environment"`
}

// ParseTrialLock reads a trial's lock.json.
func ParseTrialLock(data []byte) (*TrialLock, error) {
	lock, err := parseLenient[TrialLock](data)
	if err == nil && (lock.Task.Name == "" || lock.Task.Digest == "") {
		return nil, errors.New("it lacks task.name or task.digest")
	}
	return lock, err
}

// JobLock is the part of a job's lock.json that hfpipe reads.
type JobLock struct {
	Harbor struct {
		Version string `json:"version"`
	} `json:"harbor"`
	Trials []TrialLock `json:"trials"`
}

// ParseJobLock reads a job's lock.json.
func ParseJobLock(data []byte) (*JobLock, error) { return parseLenient[JobLock](data) }

// JobConfig is the part of a job's config.json that can change its rewards, beyond what the locks say.
type JobConfig struct {
	Attempts           int     `json:"n_attempts"`
	Multiplier         float64 `json:"timeout_multiplier"`
	AgentMultiplier    float64 `json:"agent_timeout_multiplier"`
	SetupMultiplier    float64 `json:"agent_setup_timeout_multiplier"`
	VerifierMultiplier float64 `json:"verifier_timeout_multiplier"`
	Verifier           struct {
		Env map[string]string `json:"env"`
	} `json:"verifier"`
	Retry RetryPolicy `json:"retry"`
	// Orchestrator holds the retry policy in the earliest releases.
	Orchestrator struct {
		Retry RetryPolicy `json:"retry"`
	} `json:"orchestrator"`
}

// RetryPolicy says which failed trials Harbor runs again. It deletes the earlier tries.
type RetryPolicy struct {
	Max     int      `json:"max_retries"`
	Include []string `json:"include_exceptions"`
	Exclude []string `json:"exclude_exceptions"`
}

// ParseJobConfig reads a job's config.json.
func ParseJobConfig(data []byte) (*JobConfig, error) { return parseLenient[JobConfig](data) }

// ArtifactCopy is an entry of a trial's artifacts/manifest.json.
type ArtifactCopy struct {
	Status string `json:"status"`
}

// ParseArtifactManifest reads a trial's artifacts/manifest.json.
func ParseArtifactManifest(data []byte) (*[]ArtifactCopy, error) {
	return parseLenient[[]ArtifactCopy](data)
}

// JobResult is the part of a job's own result.json that hfpipe reads.
type JobResult struct {
	ID         string `json:"id"`
	Planned    int    `json:"n_total_trials"`
	StartedAt  Time   `json:"started_at"`
	FinishedAt Time   `json:"finished_at"`
	Stats      struct {
		// Evals is by [TrialResult.EvalKey].
		Evals map[string]struct {
			Metrics []map[string]Number `json:"metrics"`
		} `json:"evals"`
	} `json:"stats"`
}

// EvalKey returns the name under which a job's result averages the trial.
func (r *TrialResult) EvalKey() string {
	key := r.Agent.Name
	if model := r.Agent.Model; model != nil && model.Name != "" {
		key += "__" + model.Name
	}
	return key + "__" + cmp.Or(r.Source, "adhoc")
}

// ParseJobResult reads a job's own result.json.
func ParseJobResult(data []byte) (*JobResult, error) { return parseLenient[JobResult](data) }

// StrictJSON returns one of Harbor's files without what Python may write and JSON does not have.
func StrictJSON(data []byte) []byte {
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	if !bytes.Contains(data, []byte("NaN")) && !bytes.Contains(data, []byte("Infinity")) {
		return data
	}
	return nullNonFinite(data)
}

func parseLenient[T any](data []byte) (*T, error) {
	var value *T
	err := json.Unmarshal(StrictJSON(data), &value)
	if err != nil || value == nil {
		return nil, cmp.Or(err, errors.New("it holds null"))
	}
	return value, nil
}

const byteOrderMark = "\ufeff"

// nullNonFinite replaces the NaN and Infinity that Python writes, which JSON does not have.
func nullNonFinite(data []byte) []byte {
	out := make([]byte, 0, len(data))
	inString := false
scan:
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case inString && c == '\\' && i+1 < len(data):
			out = append(out, c)
			i++
		case c == '"':
			inString = !inString
		case !inString && (c == 'N' || c == 'I' || c == '-'):
			for _, word := range []string{"NaN", "Infinity", "-Infinity"} {
				if bytes.HasPrefix(data[i:], []byte(word)) {
					out = append(out, "null"...)
					i += len(word) - 1
					continue scan
				}
			}
		}
		out = append(out, data[i])
	}
	return out
}
