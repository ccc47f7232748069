// Package plan turns a run manifest, a source lock and task digests into a run: its lock, its input package
// and its Job requests.
//
// A run is a pure function of those three. This package does no I/O, reads no clock and draws no random number.
// The source lock is in every identity; the operator's directory is in none but the manifest digest.
package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/checkup"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const (
	// MaxTrials bounds cells × tasks × attempts.
	MaxTrials = 500_000
	// MaxJobs bounds [Options.Jobs].
	MaxJobs = 1000
	// maxTaskNameBytes is what a file system allows a directory's name.
	maxTaskNameBytes = 255
)

// Manifest is a parsed and validated run manifest, to be passed to [New].
// Its fields and methods are internal, and no release promises them.
type Manifest = manifest.Manifest

// ParseManifest reads a run manifest, which messages call name, and reports all that is wrong with it.
func ParseManifest(name string, data []byte) (*Manifest, error) { return manifest.Parse(name, data) }

// Options are what decides a run, beside its manifest and source lock.
type Options struct {
	// Tasks are all tasks of the source. If it is nil, the manifest's task_digests are trusted.
	Tasks []Task
	// Rerun is a label that gives the same plan a new run id.
	Rerun string
	// RunID replaces the id that would follow from the plan.
	RunID string
	// LoadOnly asks for Jobs that stop before Harbor starts. Such a run has an id of its own.
	LoadOnly bool
	// AgentLocks pin the bundle of each agent that has a folder, by the agent's id.
	AgentLocks map[string]source.Lock
	// Jobs spreads the trials over that many Jobs. 0 and 1 leave the run as its mode has it.
	Jobs int
	// Reuse offers finished trials of other runs. Of several with one key the first is taken.
	Reuse []Reusable
	// Target decides the default environment, which is in the key of a trial. Only Reuse needs it.
	Target string
}

// Run is a planned run. Its fields are not to be changed.
type Run struct {
	Manifest *Manifest
	Lock     *RunLock

	cells       []manifest.Cell // one for each of Lock.Executions
	inputDigest string          // known if the run came from a package
	owners      [][]int32       // the part of each trial, by execution and place; nil without parts
}

// New plans the run that m asks for, of the source that lock pins.
func New(m *Manifest, lock source.Lock, options Options) (*Run, error) {
	return newRun(m, lock, options, nil)
}

// newRun plans. stated is the run lock that is being reproduced, if any, whose reuse is checked in place of an offer.
func newRun(m *Manifest, lock source.Lock, options Options, stated *RunLock) (*Run, error) {
	if err := cmp.Or(options.check(), answers(lock, m)); err != nil {
		return nil, err
	}
	found, err := digestsByName(options.Tasks)
	if err != nil {
		return nil, err
	}
	selection, err := m.Select(found)
	if err != nil {
		return nil, err
	}
	dataset, _, _ := strings.Cut(m.Benchmark.Dataset, "@")
	r := &Run{Manifest: m, cells: m.Matrix.Cells(), Lock: &RunLock{
		SchemaVersion: runLockVersion, RunIDGiven: options.RunID != "", Rerun: options.Rerun, LoadOnly: options.LoadOnly,
		ManifestDigest: manifest.Digest(m), SourceLock: lock, SourceLockDigest: lock.Digest(),
		Dataset: dataset, DatasetDigest: cmp.Or(m.Benchmark.DatasetDigest, lock.Source.ContentDigest),
		Tasks: selection.Tasks, ExcludedTasks: selection.Excluded,
	}}
	if stated != nil {
		r.noteFiles(stated.Tasks)
	} else {
		r.noteFiles(options.Tasks)
	}
	if err := cmp.Or(r.checkSize(), r.lockAgents(options.AgentLocks)); err != nil {
		return nil, err
	}
	r.setMode()
	r.expand()
	if stated != nil {
		r.Lock.OtherReleases = stated.OtherReleases
		r.carryStated(stated.Reuse)
	} else if err := r.carry(options.Reuse, options.Target); err != nil {
		return nil, err
	}
	waves := r.cutWaves()
	if err := r.budget(waves); err != nil {
		return nil, err
	}
	r.Lock.PlanDigest = r.planDigest(waves)
	r.assignIDs(cmp.Or(options.RunID, r.derivedRunID()), waves)
	if err := r.cutParts(options.Jobs); err != nil {
		return nil, err
	}
	return r, nil
}

// noteFiles copies what was read from the selected tasks' files, beside Harbor's digest.
func (r *Run) noteFiles(tasks []Task) {
	for _, task := range tasks {
		i, selected := r.taskIndex(task.Name)
		if selected && canonical.IsDigest(task.FilesDigest) {
			r.Lock.Tasks[i].FilesDigest = task.FilesDigest
		}
		if selected && manifest.IsPinnedImage(task.PinnedImage) {
			r.Lock.Tasks[i].PinnedImage = task.PinnedImage
		}
	}
}

func (r *Run) taskIndex(name string) (int, bool) {
	return slices.BinarySearchFunc(r.Lock.Tasks, name, func(t Task, name string) int { return strings.Compare(t.Name, name) })
}

// lockAgents records the bundle of each agent that has a folder and a cell.
func (r *Run) lockAgents(locks map[string]source.Lock) error {
	ids := r.Manifest.AgentSources()
	for _, id := range slices.Sorted(maps.Keys(locks)) {
		if !slices.Contains(ids, id) {
			return fault.Usage("there is a lock for agent %s, and no agent of that id runs from a folder", fault.Quote(id))
		}
	}
	for n, id := range ids {
		code := locks[id].Source
		if code.Type != source.Bundle || code.Validate() != nil {
			return fault.Usage("agent %s has a source, so planning needs the lock of its bundle", id).
				WithHint("hf-plan source MANIFEST --agent %s | hf-bundle --request - --emit lock writes it; plan with --agent-lock %[1]s=FILE", id)
		}
		r.Lock.Agents = append(r.Lock.Agents, AgentCode{id, code, "HFPIPE_AGENT_" + strconv.Itoa(n+1)})
		for i, cell := range r.cells {
			if cell.Agent.ID == id {
				r.cells[i].AgentCode = code.ContentDigest
			}
		}
	}
	return nil
}

// Checkup returns what a machine must have to run the Jobs in a type of environment. Its fields are internal.
func (r *Run) Checkup(environment string) checkup.Request {
	return checkup.Request{
		HarborVersion: catalog.Release(r.HarborVersion()), Environment: environment,
		Custom: r.Manifest.Environment(false).ImportPath != "", Tasks: r.Lock.OtherReleases,
	}
}

// HarborVersion returns the release of Harbor that the run's Jobs must use, or "" if any will do.
func (r *Run) HarborVersion() string {
	if r.Lock.Reuse != nil {
		return r.Lock.Reuse.HarborVersion
	}
	return r.Manifest.Execution.HarborVersion
}

func (o Options) check() error {
	const want = "1 to 100 letters, digits and ._-, starting with a letter or digit"
	switch {
	case o.RunID != "" && !manifest.IsRunID(o.RunID):
		return fault.Usage("a run id is %s", want)
	case o.Rerun != "" && !manifest.IsRunID(o.Rerun):
		return fault.Usage("a rerun label is %s", want)
	case o.Jobs < 0 || o.Jobs > MaxJobs:
		return fault.Usage("a run is spread over 1 to %d Jobs", MaxJobs)
	case o.RunID != "" && o.Rerun != "":
		return fault.Usage("a rerun label changes the derived run id, so it cannot go with a given one")
	}
	return nil
}

// answers reports why lock is not a resolution of what m asks for.
func answers(lock source.Lock, m *Manifest) error {
	if _, err := source.ParseLock(lock.Bytes()); err != nil {
		return err
	}
	want, exact := m.Lock()
	if exact && lock == want || !exact && lock.Source.Type == source.Bundle {
		return nil
	}
	field, found, wanted := "benchmark.source", string(lock.Source.Type), string(m.Request().Type)
	if m.Benchmark.Source == nil {
		field = "benchmark.dataset"
	}
	if exact && lock.Source.Type == want.Source.Type {
		found, wanted = describe(lock.Source), describe(want.Source)
	}
	return m.Fault(field, "lock_mismatch", "asks for %s, and the source lock pins %s", wanted, found).
		WithHint("resolve the source again from this manifest")
}

func describe(s source.Source) string {
	switch s.Type {
	case source.Git:
		return fault.Quote(s.Repository + "@" + s.Revision + ":" + s.Path)
	case source.Bundle:
		return s.ContentDigest + " with manifest " + s.ManifestSHA256
	}
	return s.Reference
}

func digestsByName(tasks []Task) (map[string]string, error) {
	if tasks == nil {
		return nil, nil
	}
	if len(tasks) == 0 {
		return nil, fault.Reject("no_tasks", "the source has no tasks")
	}
	digests := make(map[string]string, len(tasks))
	for _, task := range tasks {
		if _, repeated := digests[task.Name]; repeated || task.Name == "" || !utf8.ValidString(task.Name) || !canonical.IsDigest(task.Digest) {
			return nil, fault.Reject("tasks_invalid", "task %q is listed twice, or lacks a name in UTF-8 or a digest", task.Name)
		}
		digests[task.Name] = task.Digest
	}
	return digests, nil
}

func (r *Run) checkSize() error {
	for _, task := range r.Lock.Tasks {
		if len(task.Name) > maxTaskNameBytes {
			return fault.Reject("too_large", "the name of task %.60q… is over %d bytes", task.Name, maxTaskNameBytes)
		}
	}
	cells, tasks, attempts := len(r.cells), len(r.Lock.Tasks), r.Manifest.Execution.Attempts
	if attempts > MaxTrials/(cells*tasks) {
		return r.Manifest.Fault("execution.attempts", "too_large", "is %d, and with %d tasks in %d cells that is over the %d trials that a run may have",
			attempts, tasks, cells, MaxTrials).WithHint("split it into several runs")
	}
	return nil
}

func (r *Run) setMode() {
	switch first := r.cells[0]; {
	case first.Endpoint() != nil:
		r.Lock.Mode = Endpoint
		return
	case first.Model != nil:
		r.Lock.Mode = Provider
	default:
		r.Lock.Mode = NoInference
	}
	r.Lock.Controller = new(defaultPolicy)
	if c := r.Manifest.Execution.Controller; c != nil {
		*r.Lock.Controller = Policy{c.HeartbeatSeconds, c.StaleAfterSeconds, c.MaxAttempts}
	}
}
