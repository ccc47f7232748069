// Package planreport is what an operator reads and approves: the plan document, its report for a terminal,
// what is odd about a source's tasks, and how a plan differs from an approved one. It does no I/O.
package planreport

import (
	"bytes"
	"fmt"
	"path"
	"slices"

	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/internal/run/targetkind"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const planVersion = "hfpipe/plan/v1"

// Identity names a run and its source. It is what `hf-plan pack` and `hf-plan check` print, with the input digest.
type Identity struct {
	RunID            string `json:"run_id"`
	PlanDigest       string `json:"plan_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	ManifestDigest   string `json:"manifest_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	SourceLockDigest string `json:"source_lock_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$"`
	// SourceType is the type of the lock, so a directory shows as a bundle.
	SourceType source.Type `json:"source_type" jsonschema:"enum=bundle,enum=git,enum=package"`
	Mode       plan.Mode   `json:"mode" jsonschema:"enum=provider,enum=endpoint,enum=no-inference"`
	LoadOnly   bool        `json:"load_only"`
	TaskCount  int         `json:"task_count"`
	TrialCount int         `json:"trial_count"`
	// ReusedCount is how many of the trials are carried over from other runs.
	ReusedCount int `json:"reused_count"`
}

// Identify returns the identity of a run.
func Identify(lock *plan.RunLock) Identity {
	return Identity{
		RunID: lock.RunID, PlanDigest: lock.PlanDigest, ManifestDigest: lock.ManifestDigest, SourceLockDigest: lock.SourceLockDigest,
		SourceType: lock.SourceLock.Source.Type, Mode: lock.Mode, LoadOnly: lock.LoadOnly,
		TaskCount: len(lock.Tasks), TrialCount: lock.TrialCount(), ReusedCount: lock.ReusedCount(),
	}
}

// Plan is plan.json.
type Plan struct {
	SchemaVersion string `json:"schema_version" jsonschema:"enum=hfpipe/plan/v1"`
	Identity

	RequestedType source.Type `json:"requested_type" jsonschema:"enum=bundle,enum=directory,enum=git,enum=package"`
	SourceLock    source.Lock `json:"source_lock"`
	// ContentDigest is a bundle's. Its sizes are there if the bundle, or its summary, was read.
	ContentDigest         string `json:"content_digest,omitempty"`
	EntryCount            *int   `json:"entry_count,omitempty"`
	FileCount             *int   `json:"file_count,omitempty"`
	TotalBytes            *int64 `json:"total_bytes,omitempty"`
	StoredBundleInspected bool   `json:"stored_bundle_inspected"`
	// TasksVerified says that the task digests were computed from the source, not taken from the manifest.
	TasksVerified bool `json:"tasks_verified"`

	ExecutionCount int    `json:"execution_count"`
	ShardCount     int    `json:"shard_count"`
	WaveCount      int    `json:"wave_count"`
	JobCount       int    `json:"job_count"`
	PlannedSeconds int    `json:"planned_seconds,omitempty"`
	Cells          []Cell `json:"cells"`
	// HarborVersion is the release that the run is pinned to, by its manifest or by the trials that it reuses.
	HarborVersion string          `json:"harbor_version,omitempty"`
	Budget        manifest.Budget `json:"budget,omitzero"`
	// Reuse is there if trials of other runs were offered.
	Reuse *Reuse `json:"reuse,omitempty"`

	// These depend on the target, which is no part of the plan digest.
	Environment  string            `json:"environment"`
	SecretNames  []string          `json:"secret_names"`
	SecretUses   []SecretUse       `json:"secret_uses"`
	Broker       bool              `json:"broker"` // for any cell
	UnusedFields []manifest.Unused `json:"unused_fields"`
	Warnings     []Warning         `json:"warnings"`

	// SettingDigests lets a later comparison name the block of the manifest that changed.
	SettingDigests map[string]string `json:"setting_digests"`
	// EntryDigests lets it name the paths that changed. Only a bundle of up to 20,000 entries has them.
	EntryDigests map[string]string `json:"entry_digests,omitempty"`
	RunLock      *plan.RunLock     `json:"run_lock"`
}

// Cell is one execution of a plan.
type Cell struct {
	Model      string `json:"model,omitempty"`
	Deployment string `json:"deployment,omitempty"`
	Agent      string `json:"agent"`
	// ProfileDigest covers the three profiles without the source.
	ProfileDigest string `json:"profile_digest"`
	// Broker says that the agent gets a capability in place of the model key.
	Broker bool `json:"broker"`

	// HarborModel is the name that Harbor is given, and Provider who really serves it.
	HarborModel string `json:"harbor_model,omitempty"`
	Provider    string `json:"provider,omitempty"`
	// Secret names the model's key, if it needs one.
	Secret string `json:"secret,omitempty"`
	// AgentCode is the content digest of the agent's folder.
	AgentCode string `json:"agent_code,omitempty"`
}

func (c Cell) name() string { return path.Join(c.Model, c.Deployment, c.Agent) }

// Warning is something that may not be what the operator wants.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	// BlocksLaunch says that trials would fail on it, so submit refuses the run.
	BlocksLaunch bool `json:"blocks_launch,omitempty"`

	stands int // for so many others, if it only counts them
}

func warning(code, hint, format string, args ...any) Warning {
	return Warning{Code: code, Message: fmt.Sprintf(format, args...), Hint: hint}
}

func (w Warning) blocking() Warning {
	w.BlocksLaunch = true
	return w
}

// Fault returns w as a command reports it.
func (w Warning) Fault() *fault.Error {
	return fault.Reject(w.Code, "%s", w.Message).WithHint("%s", w.Hint)
}

// Request is all that a plan is made from.
type Request struct {
	Manifest *plan.Manifest
	Lock     source.Lock
	Options  plan.Options    // without Tasks and Target
	Tasks    *Tasks          // nil trusts the manifest's
	Summary  *bundle.Summary // optional
	Entries  []bundle.Entry  // optional
	Stored   bool            // a stored bundle was inspected
	Target   string
}

// New plans a run and describes it.
func New(r Request) (*Plan, *plan.Run, error) {
	summary, err := r.summary()
	if err != nil {
		return nil, nil, err
	}
	if r.Tasks != nil {
		if r.Options.Tasks, err = r.Tasks.forPlanning(r.Manifest); err != nil {
			return nil, nil, err
		}
	}
	r.Options.Target = r.Target
	run, err := plan.New(r.Manifest, r.Lock, r.Options)
	if err != nil {
		return nil, nil, r.Tasks.explain(err)
	}
	m, lock, onHub := r.Manifest, run.Lock, r.Target == string(targetkind.Hub)
	p := &Plan{
		SchemaVersion: planVersion, Identity: Identify(lock), RunLock: lock,
		RequestedType: m.Request().Type, SourceLock: r.Lock, ContentDigest: r.Lock.Source.ContentDigest,
		StoredBundleInspected: r.Stored, TasksVerified: r.Tasks != nil,
		ExecutionCount: len(lock.Executions), WaveCount: len(lock.Waves), JobCount: max(1, len(lock.Parts)), PlannedSeconds: lock.PlannedSeconds,
		Environment: m.Environment(onHub).Type, UnusedFields: m.Unused(onHub), SettingDigests: settingDigests(run),
		HarborVersion: run.HarborVersion(), Budget: m.Budget(), EntryDigests: entryDigests(r.Entries),
	}
	if p.SecretNames, err = run.SecretNames(r.Target); err != nil {
		return nil, nil, err
	}
	if summary != nil {
		p.EntryCount, p.FileCount, p.TotalBytes = &summary.EntryCount, &summary.FileCount, &summary.TotalBytes
	}
	if lock.Mode == plan.Endpoint && len(lock.Parts) == 0 {
		p.JobCount = len(lock.Waves)
	}
	cells := cellsOf(run)
	for i, cell := range cells {
		e, b := lock.Executions[i], m.Bind(cell, p.Environment)
		p.Cells = append(p.Cells, Cell{e.Model, e.Deployment, e.Agent, cell.Digest(""), b.Brokered, b.HarborModel, b.Provider, b.Secret, cell.AgentCode})
		p.Broker, p.ShardCount = p.Broker || b.Brokered, p.ShardCount+len(e.Shards)
	}
	if r.Options.Reuse != nil {
		p.Reuse = explainReuse(run, r.Options.Reuse, p.Environment)
	}
	c := checker{p, m, cells, onHub}
	p.SecretUses, p.Warnings = c.secretUses(), append([]Warning{}, slices.Concat(c.manifestWarnings(), c.taskWarnings(r.Tasks))...)
	lock.OtherReleases = c.otherReleases(r.Tasks)
	return p, run, nil
}

// cellsOf returns the cell of each execution, with the digest of its agent's folder.
func cellsOf(run *plan.Run) []plan.Cell {
	cells := run.Manifest.Matrix.Cells()
	for i, cell := range cells {
		if cell.Agent.Source != nil {
			cells[i] = run.Cell(&run.Lock.Executions[i])
		}
	}
	return cells
}

// summary returns the sizes of the locked bundle, and refuses facts that come from another one.
// The encoding may differ, since the lock may be that of a stored copy.
func (r Request) summary() (*bundle.Summary, error) {
	locked := r.Lock.Source
	if r.Summary != nil && r.Summary.ContentDigest != locked.ContentDigest {
		return nil, fault.Reject("lock_mismatch", "the bundle summary is of %s, which the source lock does not pin", r.Summary.ContentDigest)
	}
	if r.Stored && locked.Type != source.Bundle {
		return nil, fault.Usage("--stored speaks of a bundle, and the source lock is of type %s", locked.Type)
	}
	if r.Tasks == nil || r.Tasks.Bundle == nil || locked.Type != source.Bundle {
		return r.Summary, nil
	}
	if r.Tasks.Bundle.ContentDigest != locked.ContentDigest {
		return nil, fault.Reject("lock_mismatch", "the tasks were read from bundle %s, and the source lock pins %s", r.Tasks.Bundle.ContentDigest, locked.ContentDigest).
			WithHint("bundle the directory once, and take both the lock and the tasks from that bundle")
	}
	return r.Tasks.Bundle, nil
}

func settingDigests(run *plan.Run) map[string]string {
	m := run.Manifest
	return map[string]string{
		"metadata": manifest.Digest(m.Metadata), "benchmark.dataset": manifest.Digest(run.Lock.Dataset),
		"benchmark.judge": manifest.Digest(m.Benchmark.Judge), "execution": manifest.Digest(m.Execution),
		"artifacts": manifest.Digest(m.Artifacts), "publishing": manifest.Digest(m.Publishing), "remote": manifest.Digest(m.Remote),
	}
}

// Brief returns p without its run lock, which is nearly all of its size.
func (p *Plan) Brief() *Plan {
	brief := *p
	brief.RunLock = nil
	return &brief
}

// Line returns plan.json in pieces, which together are one line of canonical JSON.
func (p *Plan) Line() [][]byte {
	const key = `"run_lock":`
	text, _ := canonical.MarshalLine(p.Brief()) // strings and integers always encode
	before, after, _ := bytes.Cut(text, []byte(key+"null"))
	return [][]byte{before, []byte(key), p.RunLock.AppendJSON(nil), after}
}
