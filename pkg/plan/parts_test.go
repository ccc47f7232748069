package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
)

func TestPartsHoldEachTrialOnceAndEquallyManyToRun(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 25 {
		s := newSetup("matrix.agents.1: oracle", fmt.Sprintf("execution: {attempts: %d, max_trials_per_shard: %d, max_shards_per_wave: 2}", 1+random.IntN(3), 1+random.IntN(5)))
		for i := range random.IntN(5) {
			s.options.Tasks = append(s.options.Tasks, Task{Name: fmt.Sprint("t", i), Digest: digestOf("t")})
		}
		offered := slices.DeleteFunc(offer(s.plan(t), "0.26.0"), func(Reusable) bool { return random.IntN(3) > 0 })
		whole := s.plan(t, offered...)
		s.options.Jobs = 2 + random.IntN(7)
		run, left := s.plan(t, offered...), whole.Lock.TrialCount()-len(offered)
		equal(t, "identities", identities(run.Lock), identities(whole.Lock))

		jobs := jobsOf(t, run, "")
		equal(t, "jobs", len(jobs), max(1, min(s.options.Jobs, left)))
		var seen, loaded []string
		for _, job := range jobs {
			trials := run.trialsOf(job.Wave)
			for _, trial := range trials {
				seen = append(seen, trial.ID)
			}
			loaded = append(loaded, run.TaskNames(job.Wave)...)
			equal(t, "counts", []int{job.TrialCount, job.ReusedCount}, []int{len(trials), len(run.Carried(job.Wave))})
			if own := job.TrialCount - job.ReusedCount; own != left/len(jobs) && own != (left+len(jobs)-1)/len(jobs) {
				t.Errorf("%s runs %d of %d trials, among %d Jobs", job.Name, own, left, len(jobs))
			}
		}
		equal(t, "trials", slices.Sorted(slices.Values(seen)), slices.Sorted(func(yield func(string) bool) {
			for _, trial := range whole.trialsOf("") {
				yield(trial.ID)
			}
		}))
		equal(t, "at most one task is shared with the next Job", slices.IsSorted(loaded) && len(loaded) < len(run.Lock.Tasks)+len(jobs), true)
	}
}

func TestPartJob(t *testing.T) {
	run := planned(t, Options{Jobs: 2}, sample.Endpoint)
	job := jobsOf(t, run, "")[1]
	equal(t, "part", []any{job.Name, job.Wave, job.Command[3:], job.Labels["harbor-hf-wave"], job.TrialCount}, []any{"part-2", "part-2", []string{"--wave", "part-2"}, "part-2", 9})
	equal(t, "tasks", [][]string{run.TaskNames("part-1"), run.TaskNames("part-2")}, [][]string{{"count-lines", "count-words"}, {"count-words", "sort-numbers"}})
	work, err := run.Work("part-1")
	expect(t, err)
	for _, assignment := range work {
		equal(t, "shard in its wave", slices.Contains(assignment.Wave.ShardIDs, assignment.Shard.ID) && len(assignment.Shard.Trials) > 0, true)
	}
	_, err = run.Work("part-3")
	expect(t, err, "unknown_wave")
	equal(t, "one Job", planned(t, Options{Jobs: 1}, sample.Endpoint).Lock, planned(t, Options{}, sample.Endpoint).Lock)
	equal(t, "most Jobs", len(planned(t, Options{Jobs: MaxJobs}, sample.Endpoint).Lock.Parts), 18)
	for _, jobs := range []int{-1, MaxJobs + 1} {
		_, err = New(run.Manifest, run.Lock.SourceLock, Options{Jobs: jobs})
		expect(t, err, "1 to 1000 Jobs")
	}
}

func TestLimitsAndBudgetAreDivided(t *testing.T) {
	shares := func(run *Run) (all []string) {
		for _, job := range jobsOf(t, run, "") {
			b, budget := run.Bind(run.cells[0], "docker", job.Wave), run.Budget(job.Wave)
			all = append(all, fmt.Sprintf("%d %d %v %d $%s", b.MaxConcurrent, run.Concurrency(run.cells[0], job.Wave), b.MinInterval, budget.MaxTokens, budget.MaxSpendUSD))
		}
		return all
	}
	s := newSetup("execution: {attempts: 2, concurrent_trials: 3, budget: {max_tokens: 1001, max_spend_usd: '10.00'}}",
		"matrix.models.0: {name: openai/m, prices: {input: 1, output: 1}, limits: {max_concurrent_requests: 7, min_request_interval_seconds: 1}}")
	whole := s.plan(t)
	equal(t, "one Job", shares(whole), []string{"7 3 1s 1001 $10.00"})
	s.options.Jobs = 3
	equal(t, "three", shares(s.plan(t)), []string{"3 3 3s 500 $5", "2 2 3s 250 $2.5", "2 2 3s 250 $2.5"})
	equal(t, "three after reuse", shares(s.plan(t, offer(whole, "0.26.0")[0])), []string{"3 3 3s 333 $3.333333333", "2 2 3s 333 $3.333333333", "2 2 3s 333 $3.333333333"})

	s = newSetup("execution: {concurrent_trials: 3, budget: {max_tokens: 1}}")
	s.options.Jobs = 2
	equal(t, "no limit stays none, and a bound stays one", shares(s.plan(t)), []string{"0 3 0s 1 $", "0 3 0s 1 $"})
	s = newSetup("matrix.models.0.limits.max_concurrent_requests: 2", "execution.attempts: 2")
	s.options.Jobs = 2
	equal(t, "no budget stays none", shares(s.plan(t)), []string{"1 1 0s 0 $", "1 1 0s 0 $"})
	s.options.Jobs = 3
	_, err := New(parse(t, sample.Oracle, s.edits...), s.source, s.options)
	expect(t, err, "too_many_jobs: model m takes 2 requests at once")
}

func TestSecretsOfEveryBlockReachTheJob(t *testing.T) {
	run := newSetup("matrix.agents.0.secrets: [AGENT]", "execution: {secrets: [TASK], verifier: {secrets: [TESTS]}, environment: {type: daytona, secrets: [DAYTONA_API_KEY]}}").plan(t)
	equal(t, "secrets", jobsOf(t, run, "")[0].SecretNames, []string{"HF_TOKEN", "AGENT", "DAYTONA_API_KEY", "OPENAI_API_KEY", "TASK", "TESTS"})
	equal(t, "mode", run.Lock.Mode, Provider)
	keyless := newSetup("benchmark.judge", "matrix.models.0.base_url: 'http://localhost:8000/v1'", "execution.environment.import_path: 'my:Cloud'").plan(t)
	equal(t, "keyless", jobsOf(t, keyless, "")[0].SecretNames, []string{})
	equal(t, "custom environment", []bool{keyless.Checkup("custom").Custom, run.Checkup("daytona").Custom}, []bool{true, false})
}
