// Package evidencetest makes Harbor job directories and summaries for tests.
package evidencetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// TaskDigest is the digest that a task of this name has throughout.
func TaskDigest(name string) string { return canonical.Digest([]byte(name)) }

// Spec returns a pinned run in Docker of one version of an agent, with one attempt at each task.
func Spec(version string, tasks ...string) identity.Spec {
	lock := source.NewLock(source.Source{Type: source.Bundle, ContentDigest: TaskDigest("content"), ManifestSHA256: canonical.SHA256(nil)})
	s := identity.Spec{
		DatasetID: "bench", SourceLock: &lock, Attempts: 1,
		Agent:       identity.Agent{ID: "solver", Name: "solver", Version: version},
		Model:       identity.Model{Provider: "router", Model: "acme/small", Transport: "direct", Protocol: "chat-completions"},
		Environment: identity.Place{Type: identity.Docker, Controller: "local", Images: []string{"alpine@" + TaskDigest("image")}},
		Runtime:     identity.Runtime{HarborVersion: "0.22.0", IntegrationVersion: "1"},
	}
	for _, task := range tasks {
		s.Tasks = append(s.Tasks, identity.Task{Name: task, Digest: TaskDigest(task)})
	}
	return s
}

// Scored returns a flawless trial of a task. More metrics follow the reward as name, value, ….
func Scored(task string, reward float64, more ...any) *evidence.Observation {
	o := &evidence.Observation{
		Job: "job", Task: task, TaskDigest: TaskDigest(task), AgentRan: true, Verified: true, Integrated: true, Rendered: true, WellFormed: true,
		Rewards: map[string]evidence.Reward{"reward": {Value: reward, Valid: true}},
	}
	for pair := range slices.Chunk(more, 2) {
		value, _ := pair[1].(float64)
		o.Rewards[fmt.Sprint(pair[0])] = evidence.Reward{Value: value, Valid: true}
	}
	return o
}

// Raise ends a trial in exceptions of the given types, one in each step, and reads them as those of a real result.
func Raise(o *evidence.Observation, types ...string) {
	result := harbor.TrialResult{Attempted: harbor.Attempted{Verifier: &harbor.VerifierResult{Rewards: map[string]harbor.Number{}}}}
	for name, reward := range o.Rewards {
		result.Verifier.Rewards[name] = harbor.Number{Value: reward.Value, Valid: reward.Valid}
	}
	for _, name := range types {
		result.Steps = append(result.Steps, harbor.StepResult{Attempted: harbor.Attempted{Exception: &harbor.Exception{Type: name}}})
	}
	usage := o.Usage
	o.Conclude(&result)
	o.Usage = usage
}

// Summarize seals the summary of some trials, and numbers those that have no name.
func Summarize(context *identity.Context, contract identity.Contract, trials ...*evidence.Observation) *evidence.Summary {
	terms := *context
	terms.Use(identity.RoleContract, contract.Component())
	s, assessor := evidence.New(&terms, contract), evidence.NewAssessor(terms.Dataset, contract, nil)
	for i, o := range trials {
		named := *o
		named.Trial = cmp.Or(o.Trial, fmt.Sprintf("%s__%d", o.Task, i))
		if err := s.Add(assessor.Assess(&named), time.Time{}); err != nil {
			panic(err)
		}
	}
	s.Seal()
	return s
}

// Job is a job directory as Harbor writes it.
type Job struct {
	Version, Model, Environment string // by default 1.0, openai/small and docker
	Attempts                    int
	Trials                      []Trial
	// Settings is laid over the sections of each trial's lock and config.
	Settings map[string]map[string]any
	// Usage is each trial's agent_result. By default that has only input tokens.
	Usage string
}

// Trial is one folder of a [Job].
type Trial struct {
	Task, Agent string // the agent is solver by default
	Rewards     string // a JSON object; without one there is no verifier result
	Exception   string // TYPE: MESSAGE
}

// Name returns the folder of the i-th trial.
func (j Job) Name(i int) string { return fmt.Sprintf("%s__%07d", filepath.Base(j.Trials[i].Task), i) }

type object = map[string]any

// Write creates the job in dir.
func (j Job) Write(dir string) error {
	var locks []object
	for i, t := range j.Trials {
		agent := cmp.Or(t.Agent, "solver")
		lock := object{
			"schema_version": 2, "task": object{"name": t.Task, "type": "local", "digest": TaskDigest(t.Task), "source": "bench", "path": "/data/bench/" + t.Task},
			"agent": object{"name": agent, "model_name": cmp.Or(j.Model, "openai/small")}, "environment": object{"type": cmp.Or(j.Environment, "docker")},
		}
		for name, settings := range j.Settings {
			section, _ := lock[name].(object)
			section = maps.Collect(maps.All(section))
			maps.Copy(section, settings)
			lock[name] = section
		}
		result := object{
			"id": fmt.Sprintf("00000000-0000-4000-8000-%012d", i), "task_name": "acme/" + t.Task, "trial_name": j.Name(i),
			"trial_uri": "file:///data/jobs/j/" + j.Name(i), "config": lock, "agent_info": object{"name": agent, "version": cmp.Or(j.Version, "1.0")},
			"agent_result": json.RawMessage(cmp.Or(j.Usage, `{"n_input_tokens":1200}`)), "verifier_result": nil, "exception_info": nil,
			"started_at": "2026-08-01T10:00:01.5Z", "finished_at": "2026-08-01T10:00:09.5Z",
		}
		if t.Rewards != "" {
			result["verifier_result"] = object{"rewards": json.RawMessage(t.Rewards)}
		}
		if kind, message, _ := strings.Cut(t.Exception, ": "); kind != "" {
			result["exception_info"] = object{"exception_type": kind, "exception_message": message, "exception_traceback": "Traceback\n" + message}
		}
		locks = append(locks, lock)
		if err := writeAll(filepath.Join(dir, j.Name(i)), object{"lock.json": lock, "result.json": result}); err != nil {
			return err
		}
	}
	return writeAll(dir, object{
		"config.json": object{"n_attempts": max(j.Attempts, 1)},
		"lock.json":   object{"schema_version": 3, "harbor": object{"version": "0.22.0"}, "trials": locks},
		"result.json": object{"id": "job", "n_total_trials": len(j.Trials), "started_at": "2026-08-01T10:00:00.428212"},
	})
}

func writeAll(dir string, files object) error {
	err := os.MkdirAll(dir, 0o755)
	for name, content := range files {
		var data []byte
		if err == nil {
			data, err = json.MarshalIndent(content, "", "    ")
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), data, 0o644)
		}
	}
	return err
}
