package collect

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/harbor/trialconfig"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// maxJobLockBytes leaves room for the most trials that a summary takes.
const maxJobLockBytes = 1 << 30

// harborPlan is what a job that hfpipe did not run set out to do. What Harbor did not record is zero.
type harborPlan struct {
	named    *redact.Redactor
	version  string
	config   *harbor.JobConfig
	result   *harbor.JobResult
	planned  int
	records  trialconfig.Reader
	agents   map[string]*agentPlan // by agentKey
	digests  map[taskID]string
	homonyms map[string]int // how many datasets have a task of that name
	datasets map[string]bool
}

// agentPlan is the part of a plan that one of the job's agents has.
type agentPlan struct {
	record *trialconfig.Record // of its first trial
	trials map[taskID]int
}

type taskID struct{ dataset, name string }

func readHarborPlan(dir string, o Options) (*harborPlan, error) {
	job, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	defer job.Close()
	p := newHarborPlan()
	if err := job.withFile(harbor.LockName, p.readLock); err != nil && !errors.Is(err, fs.ErrNotExist) {
		o.warn(fault.Reject("job_lock_unreadable", "cannot read the job's %s: %s", harbor.LockName, evidence.Text(o.Redactor, err.Error())).At(dir))
		p = newHarborPlan()
	}
	listed := p.planned
	p.named = o.Named
	p.config, _ = parse(job, "config.json", harbor.ParseJobConfig)
	if p.result, _ = parse(job, harbor.ResultName, harbor.ParseJobResult); p.result != nil {
		p.planned = max(listed, min(p.result.Planned, identity.MaxTrials+1))
	}
	if listed > 0 {
		return p, nil
	}
	if p.planned == 0 && o.Context == nil {
		o.warn(fault.Reject("plan_unknown", "the job does not say what it planned, so a task without any trial cannot be missed").At(dir).
			WithHint("give the plan with --context"))
	}
	names, err := subfolders(dir)
	for _, name := range names {
		p.addFolder(job, name)
	}
	return p, err
}

func newHarborPlan() *harborPlan {
	return &harborPlan{agents: map[string]*agentPlan{}, digests: map[taskID]string{}, homonyms: map[string]int{}, datasets: map[string]bool{}}
}

// readLock takes the job's lock one trial at a time: it repeats the lock of each, and can be the largest file of a job.
func (p *harborPlan) readLock(fd int, _ int64) error {
	own, err := unix.Dup(fd)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(own), harbor.LockName)
	defer file.Close()
	decoder := json.NewDecoder(io.LimitReader(file, maxJobLockBytes))
	return eachMember(decoder, '{', func() error {
		key, err := decoder.Token()
		switch {
		case err != nil:
			return err
		case key == "trials":
			return eachMember(decoder, '[', func() error { return p.readLockedTrial(decoder) })
		case key == "harbor":
			var release struct{ Version string }
			err = decoder.Decode(&release)
			p.version = release.Version
			return err
		}
		return decoder.Decode(new(json.RawMessage))
	})
}

func (p *harborPlan) readLockedTrial(decoder *json.Decoder) error {
	var data json.RawMessage
	if err := decoder.Decode(&data); err != nil {
		return err
	}
	if lock, err := harbor.ParseTrialLock(data); err == nil {
		p.add(lock, p.records.Read(data, nil))
		p.planned++
	}
	return nil
}

func eachMember(decoder *json.Decoder, opening json.Delim, read func() error) error {
	if token, err := decoder.Token(); err != nil || token != opening {
		return cmp.Or(err, errors.New("it does not have the shape of a lock"))
	}
	for decoder.More() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

// addFolder plans a trial by its own files, for a job without a lock.
func (p *harborPlan) addFolder(job folder, name string) {
	data, err := job.read(name+"/"+harbor.LockName, harbor.MaxResultBytes)
	if lock, invalid := harbor.ParseTrialLock(data); invalid == nil {
		p.add(lock, p.records.Read(harbor.StrictJSON(data), nil))
	} else if errors.Is(err, fs.ErrNotExist) {
		if result, err := parse(job, name+"/"+harbor.ResultName, harbor.ParseTrialResult); err == nil {
			p.add(impliedLock(result), p.records.Read(nil, result.Config))
		}
	}
}

func (p *harborPlan) add(lock *harbor.TrialLock, record *trialconfig.Record) {
	task, key := lock.Task, agentKey(record)
	if p.agents[key] == nil {
		p.agents[key] = &agentPlan{record: record, trials: map[taskID]int{}}
	}
	if task.Name == "" || task.Digest == "" {
		return
	}
	id := taskID{task.Source, task.Name}
	p.agents[key].trials[id]++
	if p.digests[id] == "" {
		p.homonyms[task.Name]++
	}
	p.digests[id] = min(cmp.Or(p.digests[id], task.Digest), task.Digest)
	p.datasets[task.Source] = true
}

// nameOf puts the dataset before the name of a task that two datasets have.
func (p *harborPlan) nameOf(task taskID) string {
	if p.homonyms[task.name] > 1 {
		return cmp.Or(task.dataset, "adhoc") + "/" + task.name
	}
	return task.name
}

// join names the planned task of a trial. One without a lock of its own takes its digest from the job's, or has its checksum.
func (p *harborPlan) join(t *trialFiles) {
	lock := t.lock
	if !t.hasLock && t.result != nil {
		lock = impliedLock(t.result)
		t.TaskDigest, t.WellFormed, t.Integrated = lock.Task.Digest, true, t.ranAsLocked(lock)
		if planned := p.digests[taskID{lock.Task.Source, lock.Task.Name}]; canonical.IsDigest(planned) {
			t.TaskDigest = planned
		}
	}
	if lock == nil {
		return
	}
	if t.Task = p.nameOf(taskID{lock.Task.Source, lock.Task.Name}); len(p.datasets) > 1 {
		t.Dataset = cmp.Or(lock.Task.Source, "adhoc")
	}
}
