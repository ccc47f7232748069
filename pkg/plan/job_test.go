package plan

import (
	"fmt"
	"math"
	"strings"
	"testing"

	sample "github.com/hfpipe/hfpipe/internal/testkit/manifesttest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

func jobsOf(t *testing.T, run *Run, target string) []Job {
	t.Helper()
	jobs, err := run.Jobs(target)
	if err != nil {
		t.Fatal(err)
	}
	return jobs
}

func TestControllerJob(t *testing.T) {
	run := planned(t, Options{}, sample.Provider, "artifacts.bucket: hf://buckets/acme/eval-runs",
		"remote.harbor.source.repository: https://github.com/harbor-framework/harbor.git",
		"execution.controller.heartbeat_seconds: 40", "execution.controller.max_attempts: 2")
	lock, input := run.Lock, run.Pack().Digest()
	equal(t, "jobs", jobsOf(t, run, "hf"), []Job{{
		SchemaVersion: "hfpipe/job-request/v1", Name: "controller", RunID: lock.RunID, PlanDigest: lock.PlanDigest,
		InputDigest: input, SourceLock: bundleLock, TrialCount: 4,
		Command: []string{"hf-job", "--input-digest", input},
		Environment: map[string]string{
			"HFPIPE_INPUT": "/input", "HFPIPE_SOURCE": "/benchmark-source", "HFPIPE_OUTPUT": "/output",
			"HFPIPE_ATTEMPT": "1", "HFPIPE_ENVIRONMENT": "hf-sandbox", "HFPIPE_TARGET": "hf",
		},
		SecretNames: []string{"HF_TOKEN", "OPENAI_API_KEY"},
		Volumes: []Volume{
			{"input", "/input", true, "HFPIPE_INPUT", "job-inputs/" + lock.RunID + "/" + input[7:], "acme/jobs-artifacts"},
			{"benchmark-source", "/benchmark-source", true, "HFPIPE_SOURCE", "benchmark-bundles/sha256/" + bundleLock.Source.ContentDigest[7:], "acme/jobs-artifacts"},
			{"output", "/output", false, "HFPIPE_OUTPUT", "", "acme/eval-runs"},
		},
		Labels: map[string]string{
			"harbor-hf-role": "run-controller", "harbor-hf-run": lock.RunID, "harbor-hf-plan": lock.PlanDigest[7:23],
			"harbor-hf-controller-attempt": "1", "harbor-hf-attempt": "1",
		},
		TimeoutSeconds: 9000, Policy: Policy{40, 180, 2},
		Namespace: "acme", Image: run.Manifest.Remote.Job.Image, Flavor: "cpu-basic",
		HarborRepository: "harbor-framework/harbor", HarborRevision: "e347660d52d87798674d406f8c820aa07835b0be",
	}})
}

func TestWaveJobs(t *testing.T) {
	run := planned(t, Options{LoadOnly: true}, sample.Endpoint)
	jobs := jobsOf(t, run, "ssh://box")
	equal(t, "jobs", len(jobs), 3)
	for i, endpoint := range []string{"acme/small-h200", "acme/small-h200", "acme/small-l40s"} {
		job, wave := jobs[i], run.Lock.Waves[i].ID
		equal(t, "command", job.Command, []string{"hf-job", "--input-digest", run.InputDigest(), "--wave", wave, "--load-only"})
		equal(t, "labels", job.Labels, map[string]string{
			"harbor-hf-wave": wave, "harbor-hf-endpoint": canonical.SHA256([]byte(endpoint))[:32], "harbor-hf-run": run.Lock.RunID, "harbor-hf-attempt": "1",
			"harbor-hf-plan": run.Lock.PlanDigest[len("sha256:"):][:16],
		})
		equal(t, "environment", job.Environment, map[string]string{
			"HFPIPE_INPUT": "/input", "HFPIPE_OUTPUT": "/output", "HFPIPE_ATTEMPT": "1", "HFPIPE_ENVIRONMENT": "docker", "HFPIPE_TARGET": "ssh",
		})
		equal(t, "the rest", fmt.Sprint(job.Name, job.TrialCount, job.LoadOnly, job.SecretNames, job.Policy, len(job.Volumes), job.Volumes[0].Bucket),
			fmt.Sprint(wave, 6, true, []string{}, Policy{60, 180, 3}, 2, ""))
	}
}

func TestAttempt(t *testing.T) {
	first := jobsOf(t, planned(t, Options{RunID: "v1.2"}, sample.Provider), "")[0]
	third := first.Attempt(3)
	equal(t, "third", []string{third.Labels["harbor-hf-attempt"], third.Labels["harbor-hf-controller-attempt"], third.Environment["HFPIPE_ATTEMPT"]}, []string{"3", "3", "3"})
	equal(t, "first", first.Labels["harbor-hf-attempt"]+first.Environment["HFPIPE_ATTEMPT"], "11")
	equal(t, "label without a dot", first.Labels["harbor-hf-run"], "_"+canonical.SHA256([]byte("v1.2"))[:32])
}

func TestTimeoutWithoutRemote(t *testing.T) {
	const twoWaves = "execution: {max_trials_per_shard: 1, max_shards_per_wave: 1, timeout_seconds: %d}"
	for want, run := range map[int]*Run{
		2 * 70:        planned(t, tasksNamed("a", "b"), sample.Oracle, fmt.Sprintf(twoWaves, 70)),
		math.MaxInt32: planned(t, tasksNamed("a", "b"), sample.Oracle, fmt.Sprintf(twoWaves, math.MaxInt32)),
		3600 + 900:    planned(t, Options{}, sample.Provider, "remote"),
		3600:          planned(t, Options{}, sample.Endpoint, "remote"),
	} {
		equal(t, "timeout", jobsOf(t, run, "local")[0].TimeoutSeconds, want)
	}
}

func TestSecretNames(t *testing.T) {
	const gemini = "benchmark.judge: {model: m, api_key_secret_name: GEMINI_API_KEY, api_url: 'https://generativelanguage.googleapis.com/v1beta/openai/chat/completions'}"
	const ownToken = "matrix.deployments.0.token_secret_name: HF_INFERENCE_TOKEN"
	for _, c := range []struct {
		run          *Run
		target, want string
	}{
		{planned(t, tasksNamed("a"), sample.Oracle), "local", ""},
		{planned(t, tasksNamed("a"), sample.Oracle), "hf", "HF_TOKEN"},
		{planned(t, tasksNamed("a"), sample.Oracle, "execution.environment: hf-sandbox"), "local", "HF_TOKEN"},
		{planned(t, tasksNamed("a"), sample.Oracle, gemini), "local", "GEMINI_API_KEY"},
		{planned(t, tasksNamed("a"), sample.Oracle, gemini, "benchmark.judge.exclude_task_names: [a]"), "local", ""},
		{planned(t, Options{}, sample.Provider, ownToken), "local", "HF_INFERENCE_TOKEN OPENAI_API_KEY"},
		{planned(t, Options{}, sample.Provider, ownToken, gemini), "hf", "HF_TOKEN GEMINI_API_KEY HF_INFERENCE_TOKEN"},
		{planned(t, Options{}, sample.Package, "matrix.deployments.0.engine.secret_names: [GITHUB_TOKEN, OTHER]"), "local", "HF_TOKEN"},
		{planned(t, Options{LoadOnly: true}, sample.Provider), "hf", ""},
	} {
		names, err := c.run.SecretNames(c.target)
		expect(t, err)
		equal(t, "secrets", strings.Join(names, " "), c.want)
	}
	equal(t, "variables", SecretVariable("HF_TOKEN")+" "+SecretVariable("OPENAI_API_KEY"), "HARBOR_HF_JOB_TOKEN HARBOR_HF_JOB_OPENAI_API_KEY")
}

func TestJobsNeedWhatTheTargetUses(t *testing.T) {
	oracle := planned(t, tasksNamed("a"), sample.Oracle)
	_, err := oracle.Jobs("hf")
	expect(t, err, "artifacts is required to run on Hugging Face Jobs", "remote is required")
	_, err = oracle.Jobs("ftp://box")
	expect(t, err, "usage")
	_, err = oracle.SecretNames("ftp://box")
	expect(t, err, "usage")
	_, err = planned(t, Options{}, sample.Endpoint, "matrix.deployments.1.endpoint").Jobs("local")
	expect(t, err, "matrix.deployments[1].endpoint is required to launch")
	_, err = planned(t, Options{}, sample.Package, "remote.job.image: https://me:canary@registry.example/x@"+canonical.Digest(nil)).Jobs("hf")
	expect(t, err, "git_credential")
}

func TestValidateRefusesGitCredentials(t *testing.T) {
	run := planned(t, Options{}, sample.Provider)
	refused := func(want string, change func(*Job)) {
		t.Helper()
		job := jobsOf(t, run, "hf")[0]
		change(&job)
		err := job.Validate()
		if expect(t, err, want); err != nil && strings.Contains(err.Error(), "canary") {
			t.Errorf("the message repeats a value: %v", err)
		}
	}
	for name := range strings.FieldsSeq(`GITHUB_TOKEN GH_TOKEN GIT_ASKPASS SSH_ASKPASS SSH_AUTH_SOCK GIT_SSH GIT_SSH_COMMAND
		gh_token GIT_CONFIG_COUNT HARBOR_HF_JOB_GITHUB_TOKEN`) {
		refused("git_credential: the Job request has "+name, func(j *Job) { j.SecretNames = append(j.SecretNames, name) })
		refused("git_credential: the Job request has "+name, func(j *Job) { j.Environment[name] = "canary" })
		refused("git_credential: word 1", func(j *Job) { j.Command[0] = name + "=canary" })
	}
	for _, value := range []string{
		"https://canary@github.com/a/b", "git@github.com:canary/b", "credential.helper=canary", "credential.https://github.com.helper=canary",
		"http.extraHeader=canary", "url.ssh://canary/.insteadOf=x", "core.sshCommand=canary",
	} {
		refused("git_credential: the Job's variable X", func(j *Job) { j.Environment["X"] = value })
		refused("git_credential: word 4", func(j *Job) { j.Command = append(j.Command, value) })
		refused("git_credential", func(j *Job) { j.HarborRepository = value })
	}
	refused("job_invalid: not a Job request", func(j *Job) { j.SchemaVersion = "" })
	refused("job_invalid", func(j *Job) { j.RunID = "../x" })
	refused("job_invalid", func(j *Job) { j.Command = nil })
	refused("job_invalid", func(j *Job) { j.Labels = nil })
	refused("job_invalid", func(j *Job) { j.Environment = nil })
}
