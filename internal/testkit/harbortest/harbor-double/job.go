package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
)

// object is JSON that is only ever written.
type object = map[string]any

type job struct {
	*double
	config  *config
	dir     string
	id      string
	started time.Time
	planned []*trial
	done    []*trial
}

func (d *double) runJob(ctx context.Context, c *config, text []byte, tasks []*task) error {
	dir, err := filepath.Abs(filepath.Join(c.JobsDir, c.JobName))
	if err != nil {
		return err
	}
	if exists(dir, "config.json") {
		return errors.New("the job exists, and the double does not resume one")
	}
	j := &job{double: d, config: c, dir: dir, id: newUUID(), started: time.Now()}
	var locks []object
	for range c.Attempts {
		for _, t := range tasks {
			for _, a := range c.Agents {
				next := &trial{job: j, task: *t, agent: a}
				j.planned, locks = append(j.planned, next), append(locks, next.lock())
			}
		}
	}
	err = errors.Join(
		writeFile(filepath.Join(dir, "config.json"), text),
		writeFile(filepath.Join(dir, "job.log"), fmt.Appendf(nil, "Running %d trials\n", len(j.planned))),
		writeJSON(filepath.Join(dir, "lock.json"), object{
			"schema_version": 3, "created_at": j.started.UTC(), "harbor": object{"version": release},
			"n_concurrent_trials": c.Concurrent, "retry": c.Retry, "trials": locks,
		}),
		j.writeResult(nil),
	)
	for _, t := range j.planned {
		if err == nil {
			err = j.runTrial(ctx, t)
		}
	}
	if err != nil {
		return errors.Join(err, j.writeResult(nil))
	}
	fmt.Printf("%d/%d trials\nResults written to %s\n", len(j.done), len(j.planned), filepath.Join(dir, "result.json"))
	return j.writeResult(time.Now().Format(zoneless))
}

func (j *job) runTrial(ctx context.Context, t *trial) error {
	switch {
	case ctx.Err() != nil:
		return errInterrupted
	case j.fires(control.Crash, t.task.Name):
		return errors.New("crashed on purpose")
	case j.fires(control.MissingTrial, t.task.Name):
		return nil
	}
	runs := []*trial{t}
	if j.fires(control.ExtraTrial, t.task.Name) {
		runs = append(runs, &trial{job: j, task: t.task, agent: t.agent})
	}
	for _, run := range runs {
		if err := run.run(ctx); err != nil {
			return err
		}
		j.done = append(j.done, run)
	}
	if count := len(j.done); count&(count-1) != 0 { // Harbor rewrites it after each trial, which is too slow at scale
		return nil
	}
	return j.writeResult(nil)
}

const zoneless = "2006-01-02T15:04:05.000000"

type eval struct {
	Trials     int                            `json:"n_trials"`
	Errors     int                            `json:"n_errors"`
	Metrics    [1]map[string]float64          `json:"metrics"`
	Rewards    map[string]map[string][]string `json:"reward_stats"`
	Exceptions map[string][]string            `json:"exception_stats"`
	sum, count float64
}

func (j *job) writeResult(finished any) error {
	evals, errored := map[string]*eval{}, 0
	for _, t := range j.done {
		key := t.agentName() + "__"
		if _, model, ok := strings.Cut(t.agent.ModelName, "/"); ok {
			key += model + "__"
		}
		key += t.task.Source
		if evals[key] == nil {
			evals[key] = &eval{Rewards: map[string]map[string][]string{"reward": {}}, Exceptions: map[string][]string{}}
		}
		e := evals[key]
		if e.count++; t.reward != nil {
			e.Trials++
			e.sum += *t.reward
			value := strconv.FormatFloat(*t.reward, 'f', 1, 64)
			e.Rewards["reward"][value] = append(e.Rewards["reward"][value], t.name)
		}
		if t.exception != "" {
			errored++
			e.Errors++
			e.Exceptions[t.exception] = append(e.Exceptions[t.exception], t.name)
		}
		e.Metrics[0] = map[string]float64{"mean": e.sum / e.count}
	}
	return writeJSON(filepath.Join(j.dir, "result.json"), object{
		"id": j.id, "started_at": j.started.Format(zoneless), "finished_at": finished, "n_total_trials": len(j.planned),
		"stats": object{
			"n_completed_trials": len(j.done), "n_errored_trials": errored, "n_running_trials": 0,
			"n_pending_trials": max(0, len(j.planned)-len(j.done)), "n_cancelled_trials": 0, "n_retries": 0, "evals": evals,
		},
	})
}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
