package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/testkit/evidencetest"
)

func init() { topics["evidence"] = benchEvidence }

// benchEvidence shows that a summary's cost grows no faster than its trials.
func benchEvidence(b *bench) error {
	var commands []string
	for _, trials := range []int{5_000, 50_000} {
		dir, err := b.harborJob(trials)
		if err != nil {
			return err
		}
		if err := os.Symlink(dir, filepath.Join(b.work, fmt.Sprint(trials))); err != nil {
			return err
		}
		commands = append(commands, fmt.Sprintf(`hf-evidence %d >%[1]d.json && grep -q '"n_discovered_trials":%[1]d,' %[1]d.json`, trials))
	}
	times, err := b.race("true", commands)
	if err != nil {
		return err
	}
	few, many := times[0], times[1]
	b.row("trials\twall\tcpu\tpeak MiB\ttime × 5,000\tmemory")
	b.row("5,000\t%.3fs\t%.3fs\t%.0f\t\t", few.wall.Seconds(), few.cpu.Seconds(), few.peakMiB)
	b.row("50,000\t%.3fs\t%.3fs\t%.0f\t%.1f %s\t%s", many.wall.Seconds(), many.cpu.Seconds(), many.peakMiB,
		many.over(few), verdict(many.over(few), 12), verdict(many.peakMiB, 256))
	return nil
}

// harborJob returns a job with one trial of each task, the shape that takes the most memory. Every fiftieth has failed.
func (b *bench) harborJob(trials int) (string, error) {
	dir, err := filepath.Abs(filepath.Join(b.corpora, fmt.Sprintf("harbor-job-with-usage-%d", trials)))
	if _, absent := os.Stat(dir); err != nil || absent == nil {
		return dir, err
	}
	job := evidencetest.Job{Usage: `{"n_input_tokens":457432,"n_cache_tokens":301877,"n_output_tokens":4283,"cost_usd":0.7753182499999999}`}
	for i := range trials {
		t := evidencetest.Trial{Task: fmt.Sprintf("owner__repository-issue-%05d", i), Rewards: fmt.Sprintf(`{"reward":%d,"steps":%d}`, i%2, i%40)}
		if i%50 == 0 {
			t.Exception = "EnvironmentStartTimeoutError: no answer from /var/lib/sandbox/socket with token=abc123 after 600 seconds"
		}
		job.Trials = append(job.Trials, t)
	}
	if err := job.Write(dir + ".partial"); err != nil {
		return "", err
	}
	return dir, os.Rename(dir+".partial", dir)
}
