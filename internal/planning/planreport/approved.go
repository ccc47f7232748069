package planreport

import (
	"encoding/hex"
	"errors"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// Approved is the part of an earlier plan.json that a new plan must equal.
type Approved struct {
	SchemaVersion  string            `json:"schema_version"`
	RunID          string            `json:"run_id"`
	PlanDigest     string            `json:"plan_digest"`
	SourceLock     source.Lock       `json:"source_lock"`
	TrialCount     int               `json:"trial_count"`
	Cells          []Cell            `json:"cells"`
	SettingDigests map[string]string `json:"setting_digests"`
	EntryDigests   map[string]string `json:"entry_digests"`
	ReusedCount    int               `json:"reused_count"`
	RunLock        *struct {
		Rerun      string      `json:"rerun"`
		RunIDGiven bool        `json:"run_id_given"`
		LoadOnly   bool        `json:"load_only"`
		Tasks      []plan.Task `json:"tasks"`
		Reuse      *plan.Reuse `json:"reuse"`
	} `json:"run_lock"`

	name string
}

// ParseApproved reads a plan.json, which messages call name.
func ParseApproved(name string, data []byte) (*Approved, error) {
	a := &Approved{name: name}
	err := parse(data, a, &a.SchemaVersion, planVersion)
	if err == nil && a.RunLock == nil {
		err = errors.New("it has no run_lock")
	}
	if err != nil {
		return nil, fault.Reject("plan_invalid", "not a plan: %w", err).At(name).WithHint("hf-run plan MANIFEST > plan.json writes one")
	}
	return a, nil
}

// Name makes options ask for the approved run, unless they name one themselves.
// A given id is taken only by a run of the same kind, so that a load-only run never occupies it.
func (a *Approved) Name(options *plan.Options) {
	if options.Rerun != "" || options.RunID != "" {
		return
	}
	if options.Rerun = a.RunLock.Rerun; a.RunLock.RunIDGiven && a.RunLock.LoadOnly == options.LoadOnly {
		options.RunID = a.RunID
	}
}

// Compare reports each way in which p differs from the approved plan.
func (a *Approved) Compare(p *Plan) error {
	var faults fault.List
	report := func(code, format string, args ...any) { faults.Add(fault.Reject(code, format, args...).At(a.name)) }
	was, now := a.SourceLock.Source, p.SourceLock.Source
	switch {
	case a.SourceLock == p.SourceLock:
	case was.Type == source.Bundle && was.ContentDigest == now.ContentDigest:
		report("source_changed", "the bundle has the approved content in another encoding: its manifest is %s, not %s", now.ManifestSHA256, was.ManifestSHA256)
	default:
		report("source_changed", "the source is now %s, and %s was approved", describe(now), describe(was))
	}
	if len(a.EntryDigests) > 0 && len(p.EntryDigests) > 0 {
		compare(a.EntryDigests, p.EntryDigests, func(path, how string) { report("source_changed", "%s %s", fault.Quote(path), how) })
	} else {
		a.compareFiles(p, func(task string) {
			report("task_changed", "task %s has other files or modes, outside Harbor's digest", fault.Quote(task))
		})
	}
	compare(a.SettingDigests, p.SettingDigests, func(block, _ string) { report("plan_changed", "the manifest's %s has changed", fault.Quote(block)) })
	compare(cellDigests(a.Cells), cellDigests(p.Cells), func(cell, how string) { report("plan_changed", "cell %s %s", fault.Quote(cell), how) })
	compare(taskDigests(a.RunLock.Tasks), taskDigests(p.RunLock.Tasks), func(task, how string) { report("task_changed", "task %s %s", fault.Quote(task), how) })
	if a.TrialCount != p.TrialCount {
		report("plan_changed", "the run has %d trials, and %d were approved", p.TrialCount, a.TrialCount)
	}
	if a.ReusedCount != p.ReusedCount {
		report("plan_changed", "the run reuses %d trials, and the approved plan %d: give --reuse the same runs", p.ReusedCount, a.ReusedCount)
	} else if was, now := a.RunLock.Reuse, p.RunLock.Reuse; was != nil && now != nil && !slices.EqualFunc(was.Carried, now.Carried, sameOrigin) {
		report("plan_changed", "the run reuses other trials than the approved plan: give --reuse the same runs")
	}
	if a.RunLock.LoadOnly && !p.RunLock.LoadOnly {
		report("plan_changed", "the run would start its trials, and only --load-only was approved")
	}
	if faults.Err() == nil && a.PlanDigest != p.PlanDigest {
		report("plan_changed", "the plan digest is %s, and %s was approved", p.PlanDigest, a.PlanDigest)
	}
	if n := len(faults.Faults); n > 0 {
		faults.Faults[n-1].Hint = "undo the change, or plan again and approve the new plan"
	}
	return faults.Err()
}

func sameOrigin(a, b plan.Carried) bool { return a.FromRun == b.FromRun && a.FromTrial == b.FromTrial }

// compareFiles calls differs for each task whose digest is the approved one, and whose files are not.
func (a *Approved) compareFiles(p *Plan, differs func(task string)) {
	approved := make(map[string]plan.Task, len(a.RunLock.Tasks))
	for _, task := range a.RunLock.Tasks {
		approved[task.Name] = task
	}
	for _, now := range p.RunLock.Tasks {
		if was := approved[now.Name]; was.Digest == now.Digest && was.FilesDigest != "" && now.FilesDigest != "" && was.FilesDigest != now.FilesDigest {
			differs(now.Name)
		}
	}
}

// maxNamedEntries keeps a plan within about a megabyte of its size without paths.
const maxNamedEntries = 20_000

// entryDigests gives each path a short mark of its kind, mode and content. The marks only explain a change: the source lock detects it.
func entryDigests(entries []bundle.Entry) map[string]string {
	if len(entries) > maxNamedEntries {
		return nil
	}
	marks := make(map[string]string, len(entries))
	for _, e := range entries {
		switch mark := hex.EncodeToString(e.SHA256[:4]); {
		case e.Dir:
			marks[e.Path+"/"] = ""
		case e.Executable:
			marks[e.Path] = mark + "x"
		default:
			marks[e.Path] = mark
		}
	}
	return marks
}

// compare calls differs, in order of name, for each digest that was added, removed or changed.
func compare(was, now map[string]string, differs func(name, how string)) {
	all := maps.Clone(now)
	maps.Copy(all, was)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		before, approved := was[name]
		switch after, planned := now[name]; {
		case !approved:
			differs(name, "was added")
		case !planned:
			differs(name, "was removed")
		case before != after:
			differs(name, "has changed")
		}
	}
}

func cellDigests(cells []Cell) map[string]string {
	digests := map[string]string{}
	for _, cell := range cells {
		digests[cell.name()] = cell.ProfileDigest
	}
	return digests
}

func taskDigests(tasks []plan.Task) map[string]string {
	digests := make(map[string]string, len(tasks))
	for _, task := range tasks {
		digests[task.Name] = task.Digest
	}
	return digests
}
