package collect

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/dsh"
	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/harbor/trialconfig"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// FolderOf returns the folder that an operand stands for, or "" for a file to be read by itself. The context, summary and seal
// that harbor-dsh-evolution leaves in a job stand for that job.
func FolderOf(operand string) string {
	info, err := os.Stat(operand)
	switch {
	case err != nil:
		return ""
	case info.IsDir():
		return operand
	case slices.Contains([]string{dsh.ContextName, dsh.SummaryName, dsh.SealName}, filepath.Base(operand)):
		if _, err := os.Lstat(filepath.Join(filepath.Dir(operand), dsh.SealName)); err == nil {
			return filepath.Dir(operand)
		}
	}
	return ""
}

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
		t, _ := observe(job, "", name)
		return t != nil && (t.result != nil || t.lock != nil)
	}), err
}

// harborJob is the trials of one agent in a job that hfpipe did not run. Its context follows from its files.
type harborJob struct {
	dir    string
	plan   *harborPlan
	agent  *agentPlan
	key    string   // of that agent, if the job has several
	plugin *dsh.Job // nil unless harbor-dsh-evolution ran it

	seen  *setups
	evals evalTallies
	flaws []evidence.Flaw
}

func harborCells(dir string, o Options) ([]*cell, error) {
	plan, err := readHarborPlan(dir, o)
	if err != nil {
		return nil, err
	}
	top, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	plugin := dsh.Open(dsh.Files{FS: os.DirFS(dir), Read: func(name string) ([]byte, error) { return top.read(name, evidence.MaxSummaryBytes) }})
	agents := plan.agents
	if len(agents) == 0 {
		agents = map[string]*agentPlan{"": {record: new(trialconfig.Record)}}
	}
	var cells []*cell
	named := map[string]int{}
	keys := slices.Sorted(maps.Keys(agents))
	for _, key := range keys {
		j := &harborJob{dir: dir, plan: plan, agent: agents[key], plugin: plugin, seen: newSetups(), evals: evalTallies{}}
		if len(agents) > 1 {
			j.key = key
		}
		agent, model := plan.describeAgent(j.agent.record.Agent)
		c := &cell{dirs: []string{dir}, context: j.context(), contract: identity.DefaultContract(), trials: j}
		if c.name = strings.TrimSuffix(cmp.Or(agent.Name, identity.Unknown)+"."+model.Model, "."); plugin != nil && plugin.Contract != nil {
			c.contract = *plugin.Contract
		}
		cells = append(cells, c)
		named[c.name]++
	}
	for i, c := range cells {
		if named[c.name] > 1 {
			c.name += "." + canonical.SHA256([]byte(keys[i]))[:8]
		}
	}
	return cells, nil
}

// context is complete once the trials have been read: only they say all of how they were set up.
func (j *harborJob) context() *identity.Context {
	spec := j.plan.spec(j.agent, j.seen)
	if j.plugin != nil {
		return j.plugin.Context(spec)
	}
	return spec.Context()
}

// each passes a trial of which neither lock nor config can be read to every agent of its job.
func (j *harborJob) each(ctx context.Context, got func(*trialFiles) error) error {
	return eachFolder(ctx, j.dir, func(t *trialFiles) error {
		var config []byte
		if t.result != nil {
			config = t.result.Config
		}
		t.record = j.plan.records.Read(t.lockData, config)
		if j.key != "" && len(t.record.Agent) > 0 && agentKey(t.record) != j.key {
			return nil
		}
		if j.plan.join(t); j.plugin != nil {
			t.flaw = j.plugin.Confirm(&t.Observation)
		}
		return got(t)
	})
}

func (j *harborJob) note(t *trialFiles, trial *evidence.Trial, metric string) {
	if t.flaw != nil {
		j.flaws = append(j.flaws, *t.flaw)
	}
	if t.result != nil {
		j.seen.add(t.record, t.result.Agent.Version)
		j.evals.add(t.result, trial, metric)
	}
}

func (j *harborJob) finish(s *evidence.Summary, o Options) (recorded *identity.Context) {
	recorded = j.context()
	s.HarborMeans, s.Flaws = j.evals.beside(j.plan.result, s.Contract.PrimaryMetric, o.Redactor), j.flaws
	if j.plugin != nil {
		s.Flaws = append(s.Flaws, j.plugin.Flaws...)
		return recorded
	}
	// The agent itself printed its version, so it may hold anything. No digest that runs are compared by has the masked text.
	if shown := evidence.Label(o.Redactor, oneOf(j.seen.versions)); shown != "" && shown != recorded.Candidate.Version {
		generator := recorded.Stack.Components[identity.RoleGenerator]
		recorded.Candidate.Version, generator.Version = shown, shown
		recorded.Use(identity.RoleGenerator, generator)
	}
	if o.Vouch {
		recorded.Mode = identity.PromotionEligible
	}
	if o.Context == nil {
		return recorded
	}
	// A context of the first release did not cover all of an agent's settings.
	early := j.plan.spec(j.agent, j.seen).Agent
	if early.Extras = nil; o.Context.Subject().Digest == early.Digest() {
		candidate := *s.Context.Candidate
		candidate.Digest = recorded.Candidate.Digest
		s.Context.Candidate = &candidate
	}
	return recorded
}
