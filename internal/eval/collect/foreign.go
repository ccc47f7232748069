package collect

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// isJobDir reports whether dir holds a trial, or a job's own files and no trial yet.
func isJobDir(dir string) (bool, error) {
	job, err := openFolder(dir)
	if err != nil {
		return false, err
	}
	defer job.Close()
	if result, _ := parse(job, harbor.ResultName, harbor.ParseJobResult); result != nil && result.Planned > 0 {
		return true, nil
	}
	names, err := subfolders(dir)
	return slices.ContainsFunc(names, func(name string) bool {
		seen, _ := observe(job, "", name)
		return seen != nil && (seen.result != nil || seen.lock != nil)
	}), err
}

// foreignJob is what Harbor recorded of a job as a whole. What is missing is zero.
type foreignJob struct {
	lock    harbor.JobLock
	config  *harbor.JobConfig
	planned int
}

func readForeignJob(dir string, o Options) (j foreignJob, err error) {
	job, err := openFolder(dir)
	if err != nil {
		return j, err
	}
	defer job.Close()
	lock, err := parse(job, harbor.LockName, harbor.ParseJobLock)
	if err == nil {
		j.lock = *lock
	} else if !errors.Is(err, fs.ErrNotExist) {
		o.warn(fault.Reject("job_lock_unreadable", "cannot read the job's %s: %s", harbor.LockName, evidence.Text(o.Redactor, err.Error())).At(dir))
	}
	j.config, _ = parse(job, "config.json", harbor.ParseJobConfig)
	if result, _ := parse(job, harbor.ResultName, harbor.ParseJobResult); result != nil {
		j.planned = min(result.Planned, identity.MaxTrials+1)
	}
	j.lock.Trials = slices.DeleteFunc(j.lock.Trials, func(l harbor.TrialLock) bool { return l.Task.Name == "" || l.Task.Digest == "" })
	if len(j.lock.Trials) > 0 {
		j.planned = max(j.planned, len(j.lock.Trials))
		return j, nil
	}
	if j.planned == 0 && o.Context == nil {
		o.warn(fault.Reject("plan_unknown", "the job does not say what it planned, so a task without any trial cannot be missed").At(dir).
			WithHint("give the plan with --context"))
	}
	names, err := subfolders(dir)
	for _, name := range names {
		if lock, err := parse(job, name+"/"+harbor.LockName, harbor.ParseTrialLock); err == nil {
			j.lock.Trials = append(j.lock.Trials, *lock)
		}
	}
	return j, err
}

func agentKey(l *harbor.TrialLock) string {
	a := l.Agent
	key := a.Name + "\x00" + a.ImportPath + "\x00" + a.ModelName
	if len(a.Kwargs) > 0 {
		key += identity.Hash("kwargs/v1", a.Kwargs)
	}
	return key
}

// foreignCells derives a context for each agent of a job that hfpipe did not run.
func foreignCells(dir string, o Options) ([]*cell, error) {
	job, err := readForeignJob(dir, o)
	if err != nil {
		return nil, err
	}
	byAgent := map[string][]*harbor.TrialLock{}
	for i := range job.lock.Trials {
		lock := &job.lock.Trials[i]
		key := agentKey(lock)
		byAgent[key] = append(byAgent[key], lock)
	}
	if len(byAgent) == 0 {
		byAgent[""] = nil
	}
	var cells []*cell
	named := map[string]int{}
	for _, key := range slices.Sorted(maps.Keys(byAgent)) {
		spec := job.spec(byAgent[key], len(byAgent), o.Redactor)
		c := &cell{dirs: []string{dir}, spec: &spec, context: spec.Context()}
		c.name = strings.TrimSuffix(c.context.Candidate.ID+"."+spec.Model.Model, ".")
		if len(byAgent) > 1 {
			c.agent = key
		}
		cells = append(cells, c)
		named[c.name]++
	}
	for _, c := range cells {
		if named[c.name] > 1 {
			c.name += "." + canonical.SHA256([]byte(c.agent))[:8]
		}
	}
	return cells, nil
}

// spec describes the trials of one of the job's agents.
func (j foreignJob) spec(locks []*harbor.TrialLock, agents int, r *redact.Redactor) identity.Spec {
	label := func(s string) string { return evidence.Label(r, s) }
	s := identity.Spec{Attempts: 1, Runtime: identity.Runtime{HarborVersion: label(j.lock.Harbor.Version), IntegrationVersion: "none"}}
	digests, trials := map[string]string{}, map[string]int{}
	sources, types, classes := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, l := range locks {
		name := l.Task.Name
		digests[name] = min(cmp.Or(digests[name], l.Task.Digest), l.Task.Digest)
		trials[name]++
		s.Attempts = max(s.Attempts, trials[name])
		sources[l.Task.Source], types[l.Environment.Type], classes[l.Environment.ImportPath] = true, true, true
	}
	for name, digest := range digests {
		s.Tasks = append(s.Tasks, identity.Task{Name: label(name), Digest: label(digest)})
	}
	s.DatasetID = oneOf(r, sources)
	// A class of one's own overrides the type beside it, and nothing is known of its isolation.
	if s.Environment.ImportPath = oneOf(r, classes); s.Environment.ImportPath == "" {
		s.Environment.Type = cmp.Or(oneOf(r, types), identity.Host)
	}
	if c := j.config; c != nil {
		s.Attempts = min(cmp.Or(max(c.Attempts, 0), s.Attempts), identity.MaxTrials+1)
		s.Limits = []any{cmp.Or(c.Multiplier, 1), c.AgentMultiplier, c.SetupMultiplier, c.VerifierMultiplier}
		s.Judge.Model = label(c.Verifier.Env["AGENT_JUDGE_MODEL"])
	}
	perTask := s.Attempts * agents
	s.TaskCount = max(1, (j.planned+perTask-1)/perTask)
	if len(locks) > 0 {
		a := locks[0].Agent
		s.Agent = identity.Agent{Name: label(cmp.Or(a.Name, a.ImportPath)), Profile: a.ImportPath}
		if len(a.Kwargs) > 0 {
			s.Agent.Profile = []any{a.ImportPath, a.Kwargs}
		}
		s.Model.Model = label(a.ModelName)
		if provider, model, has := strings.Cut(a.ModelName, "/"); has && model != "" {
			s.Model.Provider, s.Model.Model = label(provider), label(model)
		}
	}
	return s
}

// oneOf names a set that should have one member. A mixed job gets a name that no other has.
func oneOf(r *redact.Redactor, set map[string]bool) string {
	delete(set, "")
	return evidence.Label(r, strings.Join(slices.Sorted(maps.Keys(set)), "+"))
}
