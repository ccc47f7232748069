package dsh

import (
	"encoding/json"
	"errors"
	"strconv"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/harbor"
)

// Evaluation is a trial's verifier/evaluation-result.json.
type Evaluation struct {
	Protocol string `json:"protocol"`
	Criteria []struct {
		ID             string        `json:"id"`
		Status         string        `json:"status"`
		Score          harbor.Number `json:"score"`
		Reason         string        `json:"reason"`
		Recommendation string        `json:"recommendation"`
		Cites          []string      `json:"evidence_refs"`
	} `json:"criteria"`
	Aggregate struct {
		Metric string        `json:"metric_id"`
		Value  harbor.Number `json:"value"`
	} `json:"aggregate"`
	Evaluator struct {
		IdentityMatch bool `json:"identity_match"`
		Execution     struct {
			Status string `json:"status"`
		} `json:"execution"`
	} `json:"effective_evaluator"`
}

// ParseEvaluation reads an evaluation result of protocol 2.
func ParseEvaluation(data []byte) (*Evaluation, error) {
	e := new(Evaluation)
	if err := json.Unmarshal(harbor.StrictJSON(data), e); err != nil {
		return nil, err
	}
	if e.Protocol != "evaluation-result/v2" || e.Aggregate.Metric == "" {
		return nil, errors.New("it is no evaluation-result/v2 with an aggregate")
	}
	return e, nil
}

// StandsIn reports whether a trial's rewards only say that its evaluator ran. Its scores are then in its [Evaluation].
// No other trial's is read, since an agent can write that file.
func StandsIn(verifier *harbor.VerifierResult) bool {
	name := verifier.PrimaryReward()
	return name == "criterion_coverage" || name == "evaluator_identity_match"
}

// Score puts the evaluator's scores in place of the trial's rewards.
func (e *Evaluation) Score(o *evidence.Observation) {
	o.Rewards, o.Primary = map[string]evidence.Reward{}, e.Aggregate.Metric
	o.EvaluatorMatch = new(e.Evaluator.IdentityMatch && e.Evaluator.Execution.Status == "succeeded")
	o.Files = append(o.Files, evidence.Evaluation)
	judged := *o.EvaluatorMatch
	for _, c := range e.Criteria {
		reward := evidence.Reward{Value: c.Score.Value, Valid: c.Score.Valid && c.Status == "scored"}
		if !reward.Valid {
			reward.Other = strconv.Quote(c.Status)
		}
		reward.Why = &evidence.Explanation{Reason: c.Reason, Recommendation: c.Recommendation, Cites: c.Cites}
		o.Rewards[c.ID], judged = reward, judged && c.Status != "evaluation-error"
	}
	o.Rewards[o.Primary] = evidence.Reward{Value: e.Aggregate.Value.Value, Valid: e.Aggregate.Value.Valid}
	o.Verified = judged
}
