// Package evidence turns trials into a summary that can be checked, merged and compared. It does no I/O.
//
// Validity and coverage come before any mean: only valid trials enter one, and an invalid score is null, never 0.
// Text is redacted and then bounded. Every figure of a summary follows from its ledger, whatever order that is in.
package evidence

import (
	"cmp"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
)

// Status says how a trial ended. Only a completed one is valid.
type Status string

// The statuses, by precedence.
const (
	InfrastructureError Status = "infrastructure-error"
	EvaluationError     Status = "evaluation-error"
	QualityFailed       Status = "candidate-quality-failed"
	Unscored            Status = "completed-unscored"
	Completed           Status = "completed"
)

// Statuses lists them in that order.
var Statuses = []Status{InfrastructureError, EvaluationError, QualityFailed, Unscored, Completed}

// The statuses of a criterion. Only a scored one has a score.
const (
	scored               = "scored"
	notApplicable        = "not-applicable"
	insufficientEvidence = "insufficient-evidence"
	criterionError       = "evaluation-error"
)

// Trial is all that is told of one trial.
type Trial struct {
	Ref          Ref             `json:"ref"`
	ID           string          `json:"id,omitempty"`
	Task         string          `json:"task"`
	Status       Status          `json:"status" jsonschema:"enum=infrastructure-error,enum=evaluation-error,enum=candidate-quality-failed,enum=completed-unscored,enum=completed"`
	Score        Score           `json:"score"`
	Requirements map[string]bool `json:"requirements"`
	Criteria     []Criterion     `json:"criteria"`
	// OmittedCriteria counts the rewards past the bound on a list.
	OmittedCriteria int        `json:"omitted_criteria,omitempty"`
	Evidence        []Item     `json:"evidence"`
	Exception       *Exception `json:"exception,omitempty"`
	// Problem says why the trial's files could not be read.
	Problem string `json:"problem,omitempty"`
	Facts
}

// Facts is what a trial and its entry in the ledger both say, and no score depends on.
type Facts struct {
	// Dataset is there if the job has several.
	Dataset string `json:"dataset,omitempty"`
	// Run is the id of the run that produced the trial.
	Run   string `json:"run,omitempty"`
	Usage Usage  `json:"usage,omitzero"`
}

// Score is a trial's primary metric.
type Score struct {
	Value          *float64 `json:"value" jsonschema:"nullable"`
	Valid          bool     `json:"valid"`
	InvalidReasons []string `json:"invalid_reasons"`
}

// Criterion is one reward.
type Criterion struct {
	Ref          Ref      `json:"ref"`
	ID           string   `json:"id"`
	Status       string   `json:"status" jsonschema:"enum=scored,enum=not-applicable,enum=insufficient-evidence,enum=evaluation-error"`
	Score        *float64 `json:"score" jsonschema:"nullable"`
	EvidenceRefs []string `json:"evidence_refs"`
	// An evaluator of harbor-dsh-evolution explains each score, and cites evidence by names of its own.
	Reason         string   `json:"reason,omitempty"`
	Recommendation string   `json:"recommendation,omitempty"`
	Cites          []string `json:"cites,omitempty"`
}

// Item is a piece of evidence. ArtifactRef is relative to the trial's folder.
type Item struct {
	ID              string `json:"id"`
	Kind            string `json:"kind" jsonschema:"enum=task-lock,enum=verifier-result,enum=verifier-output,enum=evaluation-result,enum=exception,enum=trajectory,enum=artifacts"`
	ArtifactRef     string `json:"artifact_ref"`
	RewardAffecting bool   `json:"reward_affecting"`
}

// The pieces of evidence that a trial can have.
var (
	TaskLock       = Item{"task-lock", "task-lock", "lock.json", false}
	VerifierOutput = Item{"verifier-output", "verifier-output", "verifier/test-stdout.txt", false}
	Trajectory     = Item{"trajectory", "trajectory", "agent/trajectory.json", false}
	Artifacts      = Item{"artifacts", "artifacts", "artifacts/manifest.json", false}
	Evaluation     = Item{"evaluation-result", "evaluation-result", "verifier/evaluation-result.json", true}
	verifierResult = Item{"verifier-result", "verifier-result", "result.json#/verifier_result", true}
	exceptionInfo  = Item{"exception", "exception", "result.json#/exception_info", true}
)

// Exception is what Harbor caught, in a trial or in one of its steps.
type Exception struct {
	Type    string       `json:"type"`
	Message string       `json:"message"`
	Step    string       `json:"step,omitempty"`
	Fault   harbor.Fault `json:"fault,omitempty"`
}

// Entry is a trial's line in the ledger: what the totals need, and no free text.
type Entry struct {
	Job    string `json:"job"`
	Trial  string `json:"trial"`
	Task   string `json:"task"`
	Status Status `json:"status"`
	// Scores is absent unless the trial is valid.
	Scores map[string]float64 `json:"scores,omitempty"`
	// Failed lists the requirements that do not hold, binding or not.
	Failed []string `json:"failed,omitempty"`
	// Exception is the type of the one that the trial ended in, whether or not it is valid.
	Exception string `json:"exception,omitempty"`
	Facts
}

// Try is a try that did not count: another replaced it, or its trial is pending.
type Try struct {
	Task    string `json:"task"`
	Attempt int    `json:"attempt"`
	Try     int    `json:"try"`
	Trial   string `json:"trial,omitempty"` // its folder, if it has one
	// Cause is the type of its exception, or else the code of its problem.
	Cause string `json:"cause"`
	// OnRequest says that it had ended its trial, until retry --failed gave that fresh tries.
	OnRequest bool  `json:"retried_on_request,omitempty"`
	Usage     Usage `json:"usage,omitzero"`
}

func (t *Trial) entry() Entry {
	e := Entry{Job: t.Ref.Job, Trial: t.Ref.Trial, Task: t.Task, Status: t.Status, Facts: t.Facts}
	if t.Exception != nil {
		e.Exception = cmp.Or(t.Exception.Type, identity.Unknown)
	}
	for _, requirement := range identity.Requirements {
		if holds, checked := t.Requirements[requirement]; !holds && (checked || requirement != identity.EvaluatorIdentityMatch) {
			e.Failed = append(e.Failed, requirement)
		}
	}
	if t.Score.Valid {
		e.Scores = make(map[string]float64, len(t.Criteria))
		for _, c := range t.Criteria {
			if c.Score != nil {
				e.Scores[c.ID] = *c.Score
			}
		}
	}
	return e
}
