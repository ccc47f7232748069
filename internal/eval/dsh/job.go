// Package dsh reads what harbor-dsh-evolution adds to a Harbor job: its context, contract, scores and seal.
//
// All of that only adds to Harbor's own record. Whatever is missing or has changed since the job was sealed is a flaw,
// which the summary carries to the gate.
package dsh

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// The files at the top of a job.
const (
	ContextName  = "evaluation-context.json"
	SummaryName  = "evaluation-summary.json"
	SealName     = "job-bundle-manifest.json"
	contractName = "evaluation-contract.json"
	specName     = "evaluation-spec.json"
	doctorName   = "architecture-doctor.json"
	assessments  = "trial-assessments"
)

// identityFiles must all be there for a job to be promoted.
var identityFiles = []string{
	"candidate-manifest.json", "dataset-manifest.json", "evaluation-stack-manifest.json", "population-report.json",
	ContextName, specName, doctorName, contractName,
}

// Files is a job's folder. FS only lists it; Read returns a regular file and follows no link.
type Files struct {
	fs.FS
	Read func(name string) ([]byte, error)
}

// Job is a job that ran with the plugin.
type Job struct {
	// Contract is nil if the job has none that can be used.
	Contract *identity.Contract
	Flaws    []evidence.Flaw

	files       Files
	context     *Context
	measurement string
	assessed    map[string]*assessment // by the trial's name
}

// assessment is the plugin's sealed verdict on one trial.
type assessment struct {
	Trial string `json:"trial_name"`
	Score struct {
		Valid   bool     `json:"valid"`
		Reasons []string `json:"invalid_reasons"`
	} `json:"score"`
	Requirements map[string]bool          `json:"requirements"`
	Metrics      map[string]harbor.Number `json:"evaluator_metrics"`
}

// Open reads a job. It returns nil for one that ran without the plugin.
func Open(files Files) *Job {
	exists := func(name string) bool { _, err := fs.Lstat(files.FS, name); return err == nil }
	if !slices.ContainsFunc([]string{ContextName, SummaryName, SealName}, exists) {
		return nil
	}
	j := &Job{files: files, assessed: map[string]*assessment{}}
	if problem := checkSeal(files); problem != "" {
		j.flaw(evidence.Changed, "%s", problem)
	}
	j.readContext()
	j.readContract()
	names, _ := fs.Glob(files.FS, assessments+"/*.json") // only a bad pattern fails
	for _, name := range names {
		if a := new(assessment); j.decode(name, a) {
			j.assessed[a.Trial] = a
		}
	}
	if j.context != nil && j.context.Protocol != "" { // a Historical job, which nothing can promote
		return j
	}
	for _, name := range identityFiles {
		if !exists(name) {
			j.flaw(evidence.Malformed, "%s is missing", name)
		}
	}
	j.checkReports()
	return j
}

func (j *Job) flaw(code, format string, args ...any) {
	j.Flaws = append(j.Flaws, evidence.Flaw{Code: code, Message: evidence.Text(nil, fmt.Sprintf(format, args...))})
}

// decode reports whether it has filled v. A file that is there and cannot be read is a flaw.
func (j *Job) decode(name string, v any) bool {
	if _, err := fs.Lstat(j.files.FS, name); err != nil {
		return false
	}
	data, err := j.files.Read(name)
	if err == nil {
		err = json.Unmarshal(harbor.StrictJSON(data), v)
	}
	if err != nil {
		j.flaw(evidence.Malformed, "%s cannot be read", evidence.Label(nil, name))
	}
	return err == nil
}

func (j *Job) readContext() {
	if c := new(Context); j.decode(ContextName, c) {
		if problem := c.problem(); problem != "" {
			j.flaw(evidence.Malformed, "%s: %s", ContextName, problem)
			return
		}
		j.context = c
		if eligible := c.Dataset.Eligible; eligible != nil && !*eligible {
			j.flaw(evidence.IneligibleDataset, "its dataset is a draft without ground truth")
		}
	}
}

func (j *Job) readContract() {
	var file identity.ContractFile
	var whole any
	if !j.decode(contractName, &file) || !j.decode(contractName, &whole) {
		return
	}
	file.ID, file.Version = evidence.Label(nil, file.ID), evidence.Label(nil, file.Version)
	file.ScoredExceptions, file.SourceDigest = []string{}, identity.Hash("dsh-contract/v1", whole) // the plugin scores no exception
	contract := file.Contract()
	if problems := contract.Validate(); len(problems) > 0 {
		j.flaw(evidence.Malformed, "%s: %s", contractName, problems[0])
		return
	}
	// The primary metric is the mean of all the others.
	primary := slices.IndexFunc(contract.Metrics, func(m identity.Metric) bool { return m.ID == contract.PrimaryMetric })
	for _, m := range contract.Metrics {
		if m.ID != contract.PrimaryMetric {
			contract.Metrics[primary].MeanOf = append(contract.Metrics[primary].MeanOf, m.ID)
		}
	}
	j.Contract = &contract
}

func (j *Job) checkReports() {
	var spec struct {
		Measurement string `json:"measurement_digest"`
	}
	if j.decode(specName, &spec) && !canonical.IsDigest(spec.Measurement) {
		j.flaw(evidence.Malformed, "%s has no measurement_digest", specName)
	}
	j.measurement = spec.Measurement
	var doctor struct {
		Ready bool `json:"promotion_ready"`
	}
	if j.decode(doctorName, &doctor); !doctor.Ready {
		j.flaw(evidence.DoctorFailed, "%s does not say promotion_ready", doctorName)
	}
	var context any
	var summary struct {
		Context    any `json:"evaluation_context"`
		Validation struct {
			Valid bool `json:"valid"`
		} `json:"artifact_validation"`
	}
	if !j.decode(SummaryName, &summary) || !summary.Validation.Valid {
		j.flaw(evidence.Malformed, "%s does not say that the artifacts are valid", SummaryName)
	} else if j.decode(ContextName, &context) && !reflect.DeepEqual(context, summary.Context) {
		j.flaw(evidence.Changed, "%s has another context than %s", SummaryName, ContextName)
	}
}

// Confirm holds a trial to the plugin's verdict on it. The seal covers that, and not the evaluator's own file.
// It returns a flaw if the two give other scores.
func (j *Job) Confirm(o *evidence.Observation) *evidence.Flaw {
	a := j.assessed[o.Trial]
	if a == nil { // the job has not ended, and its seal says so
		return nil
	}
	o.Rendered = a.Requirements[identity.RendererValid]
	if match, checked := a.Requirements[identity.EvaluatorIdentityMatch]; checked {
		o.EvaluatorMatch = &match
	}
	if !a.Score.Valid {
		o.Refused = "harbor-dsh-evolution gave it no score: " + strings.Join(a.Score.Reasons, ", ")
		return nil
	}
	agree := true
	for name, reward := range o.Rewards {
		agree = agree && (!reward.Valid || a.Metrics[name].Valid)
	}
	for name, sealed := range a.Metrics {
		const rounding = 1e-6 // the plugin keeps six decimals
		agree = agree && o.Rewards[name].Valid && math.Abs(o.Rewards[name].Value-sealed.Value) <= rounding
	}
	if agree {
		return nil
	}
	o.Refused = "its scores are not the sealed ones"
	return &evidence.Flaw{Code: evidence.Changed, Message: "the scores of " + evidence.Label(nil, o.Trial) + " are not the sealed ones"}
}
