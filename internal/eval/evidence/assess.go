package evidence

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/text/redact"
)

// MaxScore bounds the size of a reward, so that no sum or square of rewards overflows.
const MaxScore = 1e100

// Observation is what a trial's files say, unredacted and unjudged.
type Observation struct {
	Job, Trial, ID   string
	Task, TaskDigest string
	Unreadable       string // why there is no result, if there is none
	Refused          string // why the Job gave it no score, if it gave none
	// Exceptions has the one that decided the outcome first. Voided says that by Harbor's rules it voids the reward.
	Exceptions []Exception
	Voided     bool
	AgentRan   bool
	Verified   bool
	Rewards    map[string]Reward
	Primary    string // the reward that stands for the trial, if any does
	Integrated bool   // Harbor ran the locked agent to the trial's end
	Rendered   bool   // the artifacts were collected
	WellFormed bool   // the lock and the result parse
	// EvaluatorMatch is nil unless an evaluator of harbor-dsh-evolution gave the rewards.
	EvaluatorMatch *bool
	Files          []Item
	Finished       time.Time
	Facts
}

// Conclude takes the exceptions and the usage from Harbor's result.
func (o *Observation) Conclude(result *harbor.TrialResult) {
	outcome := result.Outcome()
	o.Usage, o.Exceptions, o.Voided = UsageOf(outcome.Usage), nil, outcome.Exception != nil && !outcome.Counts
	for _, step := range append([]harbor.StepResult{{Attempted: result.Attempted}}, result.Steps...) {
		e, place := step.Exception, len(o.Exceptions)
		if e == outcome.Exception {
			place = 0
		}
		if e != nil {
			o.Exceptions = slices.Insert(o.Exceptions, place, Exception{e.Type, e.Message, step.Name, harbor.FaultOf(e.Type)})
		}
	}
}

// Reward is a value that a verifier wrote. The zero Reward is a null.
type Reward struct {
	Value float64
	Valid bool
	Other string // the JSON text of what is neither a finite number nor null
	// Why is what the verifier said of it, if anything.
	Why *Explanation
}

// Explanation is an evaluator's words on one criterion.
type Explanation struct {
	Reason, Recommendation string
	Cites                  []string
}

// Assessor judges trials by a plan and a contract. It is safe for concurrent use.
type Assessor struct {
	contract identity.Contract
	pinned   map[string]string
	redactor *redact.Redactor
}

// NewAssessor returns an Assessor that masks the values that r knows.
func NewAssessor(dataset identity.Dataset, contract identity.Contract, r *redact.Redactor) *Assessor {
	a := &Assessor{contract: contract, pinned: make(map[string]string, len(dataset.Tasks)), redactor: r}
	for _, task := range dataset.Tasks {
		a.pinned[task.Name] = task.Digest
	}
	return a
}

func (a *Assessor) label(name string) string { return Label(a.redactor, name) }

// Assess returns the evidence of one trial.
func (a *Assessor) Assess(o *Observation) *Trial {
	t := &Trial{
		Ref: Ref{Kind: KindTrial, Job: a.label(o.Job), Trial: a.label(o.Trial)}, ID: a.label(o.ID), Task: o.Task,
		Evidence: append([]Item{}, o.Files...), Problem: a.line(o.Unreadable),
		Facts: Facts{Dataset: a.label(o.Dataset), Run: Label(nil, o.Run), Usage: o.Usage},
	}
	// A planned name is in the context already. Masking it for what this machine calls a secret would void the trial.
	if a.pinned[t.Task] == "" {
		if t.Task = Label(nil, o.Task); a.pinned[t.Task] == "" {
			t.Task = a.label(o.Task)
		}
	}
	digest, planned := a.pinned[t.Task]
	if o.Verified {
		t.Evidence = append(t.Evidence, verifierResult)
	}
	a.readCriteria(t, o)
	wellScored := !slices.ContainsFunc(t.Criteria, func(c Criterion) bool { return c.Status == criterionError })
	exception, broken := a.exception(o, t.criterion(a.contract.PrimaryMetric).Score != nil)
	if exception != nil {
		t.Exception = &Exception{a.label(exception.Type), a.line(exception.Message), a.label(exception.Step), exception.Fault}
		t.Evidence = append(t.Evidence, exceptionInfo)
	}
	t.Requirements = map[string]bool{
		identity.InputIntegrity:      planned && digest == Label(nil, o.TaskDigest),
		identity.AgentCompleted:      !broken && (o.AgentRan || exception != nil),
		identity.JudgeCompleted:      !broken && o.Verified,
		identity.IntegrationValid:    o.Integrated,
		identity.RendererValid:       o.Rendered,
		identity.ArtifactSchemaValid: o.WellFormed && wellScored,
	}
	if o.EvaluatorMatch != nil || a.contract.Binds(identity.EvaluatorIdentityMatch) {
		t.Requirements[identity.EvaluatorIdentityMatch] = o.EvaluatorMatch != nil && *o.EvaluatorMatch
	}
	if broken {
		for i := range t.Criteria {
			t.Criteria[i].Status, t.Criteria[i].Score = criterionError, nil
		}
	}
	t.Status, t.Score.InvalidReasons = a.verdict(t, o, broken)
	if t.Status == Completed && o.Refused != "" {
		t.Status, t.Score.InvalidReasons, t.Problem = EvaluationError, []string{"refused-by-job"}, a.line(o.Refused)
	}
	if t.Status == Completed {
		t.Score.Valid, t.Score.Value = true, t.criterion(a.contract.PrimaryMetric).Score
	}
	return t
}

// line redacts all of the text before it takes the first line: a secret may span several.
func (a *Assessor) line(text string) string {
	return redact.Head(redact.FirstLine(Text(a.redactor, text)), maxExceptionLine)
}

// exception returns the exception to tell of, and whether it voids the trial.
func (a *Assessor) exception(o *Observation, rewarded bool) (e *Exception, voids bool) {
	all := o.Exceptions
	if len(all) == 0 {
		return nil, false
	}
	if a.contract.FollowsHarbor() {
		return &all[0], o.Voided || !rewarded
	}
	if i := slices.IndexFunc(all, func(e Exception) bool { return !slices.Contains(a.contract.ScoredExceptions, e.Type) }); i >= 0 {
		return &all[i], true
	}
	return &all[0], !rewarded
}

func (a *Assessor) verdict(t *Trial, o *Observation, broken bool) (Status, []string) {
	faults, abstentions := []string{}, []string{}
	for _, m := range a.contract.Metrics {
		primary := m.ID == a.contract.PrimaryMetric
		switch status := t.criterion(m.ID).Status; {
		case status == scored || !primary && !m.Required:
		case status == notApplicable || status == insufficientEvidence:
			abstentions = append(abstentions, "criterion-unscored:"+m.ID)
		case primary:
			faults = append(faults, "primary-metric-missing:"+m.ID)
		default:
			faults = append(faults, "required-metric-missing:"+m.ID)
		}
	}
	for _, requirement := range identity.Requirements {
		if holds, checked := t.Requirements[requirement]; checked && !holds && a.contract.Binds(requirement) {
			faults = append(faults, "requirement-failed:"+requirement)
		}
	}
	switch {
	case broken:
		return InfrastructureError, append([]string{string(InfrastructureError)}, faults...)
	case o.Unreadable != "":
		return EvaluationError, append([]string{"result-unreadable", "evaluation-not-completed"}, faults...)
	case !o.Verified:
		return EvaluationError, append([]string{"evaluation-not-completed"}, faults...)
	case len(faults) > 0:
		return QualityFailed, append(faults, abstentions...)
	case len(abstentions) > 0:
		return Unscored, abstentions
	}
	return Completed, faults
}

func (a *Assessor) readCriteria(t *Trial, o *Observation) {
	rewards := o.Rewards
	// Under the name "reward" a contract asks for whichever reward stands for the trial, unless it lists that one itself.
	if own, has := rewards[o.Primary]; has && o.Primary != "" && a.contract.PrimaryMetric == harbor.DefaultReward && !a.contract.Knows(o.Primary) {
		rewards = maps.Clone(rewards)
		rewards[harbor.DefaultReward] = own
	}
	names := contractFirst(a.contract, slices.Collect(maps.Keys(rewards)))
	names, t.OmittedCriteria = Bound(names)
	refs := []string{verifierResult.ID}
	for _, item := range []Item{Evaluation, VerifierOutput} {
		if slices.Contains(o.Files, item) {
			refs = append(refs, item.ID)
		}
	}
	t.Criteria = make([]Criterion, len(names))
	for i, name := range names {
		id := a.label(name)
		t.Criteria[i] = Criterion{Ref: Ref{Kind: KindCriterion, Job: t.Ref.Job, Trial: t.Ref.Trial, Criterion: id}, ID: id, EvidenceRefs: refs}
		t.Criteria[i].Status, t.Criteria[i].Score = rewards[name].criterion()
		a.explain(&t.Criteria[i], rewards[name].Why)
	}
}

func (a *Assessor) explain(c *Criterion, why *Explanation) {
	if why == nil {
		return
	}
	const maxCited = 20
	c.Reason, c.Recommendation = redact.Head(Text(a.redactor, why.Reason), maxExceptionLine), redact.Head(Text(a.redactor, why.Recommendation), maxExceptionLine)
	for _, name := range why.Cites[:min(len(why.Cites), maxCited)] {
		c.Cites = append(c.Cites, a.label(name))
	}
}

func (r Reward) criterion() (status string, score *float64) {
	switch {
	case r.Valid && math.Abs(r.Value) <= MaxScore:
		return scored, new(r.Value + 0) // the sum turns -0 into 0
	case !r.Valid && r.Other == "" || r.Other == `"`+insufficientEvidence+`"`:
		return insufficientEvidence, nil
	case r.Other == `"`+notApplicable+`"`:
		return notApplicable, nil
	}
	return criterionError, nil
}

func (t *Trial) criterion(id string) Criterion {
	for _, c := range t.Criteria {
		if c.ID == id {
			return c
		}
	}
	return Criterion{}
}

// contractFirst sorts metrics so that a bound never cuts one that the contract lists.
func contractFirst(contract identity.Contract, names []string) []string {
	var listed, rest []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		if contract.Knows(name) {
			listed = append(listed, name)
		} else {
			rest = append(rest, name)
		}
	}
	return append(listed, rest...)
}

// Bound returns the start of a list, never nil, and how many entries it left out.
func Bound[T any](list []T) (kept []T, omitted int) {
	n := min(len(list), identity.MaxListed)
	return append([]T{}, list[:n]...), len(list) - n
}
