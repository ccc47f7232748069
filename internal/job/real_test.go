package job

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/harbor/hostenv"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/pkg/source"
)

const (
	pass = "echo 1 >/logs/verifier/reward.txt"
	// probe is the agent of testdata/probe.py.
	probe = "matrix: {agents: [{id: p, import_path: 'probe:Probe', source: code, env: {PLAIN: hi}, secrets: [AGENT_KEY]}]}\n"
)

// newRealRig has tasks that pass if the verifier gets its variable and its secret.
func newRealRig(t *testing.T, tasks ...string) *rig {
	r := newBareRig(t)
	r.Agents, r.env["LITELLM_LOCAL_MODEL_COST_MAP"] = t.TempDir(), "True"
	r.env["AGENT_KEY"], r.env["VERIFIER_KEY"] = hubSecret, judgeSecret
	for _, name := range tasks {
		test := fmt.Sprintf("#!/bin/bash\necho \"$VERIFIER_KEY\"\n[ \"$MODE ${#VERIFIER_KEY}\" = 'strict %d' ] && %s\n", len(judgeSecret), pass)
		harbortest.MinimalTask().With(harbortest.Files{"tests/test.sh": test}).Write(t, filepath.Join(r.Source, name))
	}
	code, err := os.ReadFile("testdata/probe.py")
	r.must(err)
	harbortest.Files{"p/probe.py": string(code)}.Write(t, r.Agents)
	r.must(hostenv.Write(filepath.Join(r.Agents, "p")))
	hex := strings.Repeat("b", 64)
	r.planning.AgentLocks = map[string]source.Lock{"p": source.NewLock(source.Source{Type: source.Bundle, ContentDigest: "sha256:" + hex, ManifestSHA256: hex})}
	return r
}

func (r *rig) execution(more string) string {
	return fmt.Sprintf("execution: {env: {DIARY: %q}, verifier: {env: {MODE: strict}, secrets: [VERIFIER_KEY]}, %s}", r.diary(), more)
}

func (r *rig) planProbe(execution string) *rig { return r.plan(probe + r.execution(execution)) }

func (r *rig) diary() string { return filepath.Join(r.Agents, "diary") }

// agentRuns returns how many agents have started, and the most that ran at once.
func (r *rig) agentRuns() (started, atOnce int) {
	text, err := os.ReadFile(r.diary())
	r.must(err)
	running := 0
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "start") {
			started, running = started+1, running+1
		} else if strings.HasPrefix(line, "end") {
			running--
		}
		atOnce = max(atOnce, running)
	}
	return started, atOnce
}

func TestRealHarborKeepsItsSlotsFullAndLosesNoNeighbour(t *testing.T) {
	t.Parallel()
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		r := newRealRig(t, "asleep", "built", "flaky", "unbuilt")
		marker := r.planProbe("concurrent_trials: 2, max_trials_per_shard: 2, max_shards_per_wave: 1, environment: {import_path: 'probe:Picky'}").expect("trial_failed", 3, 1)
		r.wantTries("asleep:s built:s flaky:rs unbuilt:rrr")
		if started, atOnce := r.agentRuns(); started != 4 || atOnce != 2 {
			t.Errorf("%d agents ran, %d at once", started, atOnce)
		}
		if p := marker.Progress; p.InputTokens != 270 || p.CostUSD != 0.75 || !strings.Contains(marker.Problems[0].Message, "ValueError: this environment lacks") {
			t.Errorf("got %+v", marker)
		}
		if saw := r.fetched("results/*/built*/agent/saw.txt"); !strings.HasSuffix(saw[0], "PLAIN=hi") || !strings.Contains(strings.ToLower(saw[0]), "agent_key=[redacted]") {
			t.Errorf("the agent saw %q", saw)
		}
		r.wantNowhere(hubSecret, judgeSecret, "harbor_failed")

		const read = `import sys, pathlib
from harbor.models.job.lock import JobLock
from harbor.viewer.scanner import JobScanner
jobs = JobScanner(pathlib.Path(sys.argv[1]))
[name] = jobs.list_jobs()
result, lock = jobs.get_job_result(name), JobLock.model_validate_json((jobs.jobs_dir / name / "lock.json").read_text())
print(jobs.get_job_config(name).agents[0].import_path, result.n_total_trials, [e.metrics for e in result.stats.evals.values()], len(lock.trials), lock.harbor.version)`
		if got, want := string(h.Python(t, read, filepath.Join(r.fetch(), "results"))), "probe:Probe 3 [[{'mean': 1}]] 3 "+h.Release+"\n"; got != want {
			t.Errorf("Harbor reads the fetched job as %q, want %q", got, want)
		}
	})
}

func TestRealHarborStartsNoTrialPastTheBudget(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, _ harbortest.Real) {
		r := newRealRig(t, "a", "b")
		r.planning.Jobs = 2 // a part has unequal attempts of its tasks, and half of the budget
		harbortest.MinimalTask().Write(t, filepath.Join(r.Source, "c"))
		r.planProbe("attempts: 4, concurrent_trials: 1, environment: host, budget: {max_spend_usd: '1.20'}").Wave = "part-1"
		r.expect("budget_exhausted", 3, 0)
		r.nextAttempt(2)
		r.expect("budget_exhausted", 3, 0)
		if started, _ := r.agentRuns(); started != 3 || len(r.trials()) != 3 || len(r.glob("*/calls/*")) != 1 {
			t.Errorf("%d agents started, in %v", started, r.glob("*/calls/*"))
		}
	})
}

// probeOn is the probe with a model.
func probeOn(server *httptest.Server) string {
	return strings.Replace(probe, "{agents:", fmt.Sprintf("{models: [{name: openai/m, base_url: %q}], agents:", server.URL+"/v1"), 1)
}

// Each trial asks twice, so the budget ends within the second one.
func TestAnAgentThatIgnoresTheBudgetsRefusalGetsNoScore(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, _ harbortest.Real) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"choices":[],"usage":{"prompt_tokens":90,"completion_tokens":10}}`)
		}))
		defer server.Close()
		r := newRealRig(t, "a")
		r.plan(probeOn(server)+r.execution("environment: host, attempts: 3, concurrent_trials: 1, budget: {max_tokens: 300}")).expect("budget_exhausted", 1, 0)
		r.wantTries("a:s a:v")
	})
}

func TestALongKeyInHarborsOwnMessageIsMasked(t *testing.T) {
	t.Parallel()
	harbortest.Each(t, func(t *testing.T, _ harbortest.Real) {
		r := newRealRig(t, "a")
		r.env["AGENT_KEY"] = strings.Repeat("made-up-", 20)
		harbortest.Files{"p/probe.py": "import os\nraise ImportError('bad key ' + os.environ['AGENT_KEY'])"}.Write(t, r.Agents)
		r.planProbe("environment: host")
		stop, _ := r.start()
		r.await("Harbor's message", func() bool { return strings.Contains(r.said.String(), "[harbor_failed]") || len(r.trials()) > 0 })
		_ = stop()
		if r.wantNowhere("made-up-"); !strings.Contains(r.said.String(), "bad key [redacted]") {
			t.Errorf("the cause is not named:\n%s", r.said)
		}
	})
}

func TestAnAgentThatTimesOutWithoutAnAnswerIsTriedAgain(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, _ harbortest.Real) {
		silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
			_, _ = io.Copy(io.Discard, request.Body)
			<-request.Context().Done()
		}))
		defer silent.Close()
		r := newRealRig(t, "a")
		r.plan(strings.Replace(probeOn(silent), "id: p,", "id: p, override_timeout_sec: 4,", 1) + r.execution("environment: host"))
		stop, _ := r.start()
		r.await("a try", func() bool { return len(r.trials()) > 0 })
		_ = stop()
		if try := r.trials()[0].Tries[0]; try.Verdict != layout.Retryable || try.Exception != "AgentTimeoutError" || try.Fault != "provider" {
			t.Errorf("got %+v\n%s", try, r.said)
		}
	})
}

func TestTasksAreHeldToTheReleaseThatRuns(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Oldest, func(t *testing.T, _ harbortest.Real) {
		r := newRealRig(t)
		task := harbortest.MinimalTask().With(harbortest.Files{"tests/test.sh": "#!/bin/bash\n" + pass})
		task.With(harbortest.Files{"tests/.harborignore": "*.bin\n", "tests/a.bin": ""}).Write(t, filepath.Join(r.Source, "ignoring"))
		task.Without("environment/Dockerfile").With(harbortest.Files{"task.toml": "[environment]\ndocker_image = 'debian'"}).Write(t, filepath.Join(r.Source, "image-only"))
		r.planning.AgentLocks = nil
		marker := r.plan("matrix: {agents: [nop]}\nexecution: {environment: host}").expect("trial_failed", 1, 1)
		if s := r.summary(marker.Summaries[0]); s.Valid != 1 || !strings.Contains(marker.Problems[0].Message, "Harbor 0.22.0 does not take image-only for a task") {
			t.Errorf("got %+v and %+v", s, marker.Problems)
		}
	})
}

func TestRealHarborViewsRegradesAndDiffsAFetchedJob(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, h harbortest.Real) {
		r := newRealRig(t)
		for name, reward := range map[string]string{"a": "1", "b": "0.25"} {
			harbortest.MinimalTask().With(harbortest.Files{
				"task.toml":         "artifacts = ['/app/out']\n[task]\nname = 'acme/" + name + "'\nversion = '1.0.0'\n[verifier]\nenvironment_mode = 'separate'\n",
				"solution/solve.sh": "#!/bin/bash\nmkdir -p /app/out/empty; printf '#!/bin/sh\\necho " + reward + "' >/app/out/run; chmod +x /app/out/run\n",
				"tests/test.sh":     "#!/bin/bash\ntest -d /app/out/empty && /app/out/run >/logs/verifier/reward.txt",
				"tests/Dockerfile":  "FROM debian\n",
			}).Write(t, filepath.Join(r.Source, name))
		}
		r.planning.AgentLocks = nil
		r.plan(oracle+"execution: {environment: host, attempts: 2, concurrent_trials: 4}").expect("", 4, 0)
		job := filepath.Join(r.fetch(), "results", r.Options.Run.Lock.Executions[0].ID)

		if got, want := r.view(h, job), "[{4 map[oracle__tasks:{[{0.625}]}]}] 4"; got != want {
			t.Errorf("harbor view shows %s, want %s", got, want)
		}
		harbor := func(args ...string) (printed, jobs string) {
			jobs = t.TempDir()
			cmd := h.Command(t, append(args, "-p", r.Source, "--env", hostenv.ImportPath, "-o", jobs)...)
			cmd.Env = append(cmd.Env, "PYTHONPATH="+filepath.Join(r.Agents, "p"))
			out, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("harbor %v: %v\n%s", args, err, out)
			}
			return string(out), jobs
		}
		printed, jobs := harbor("job", "regrade", job)
		var rewards []byte
		names, _ := filepath.Glob(filepath.Join(jobs, "*/*/verifier/reward.txt"))
		for _, name := range names {
			reward, err := os.ReadFile(name)
			r.must(err)
			rewards = append(rewards, reward...)
		}
		if string(rewards) != "1\n1\n0.25\n0.25\n" {
			t.Errorf("the regrade gave %q:\n%s", rewards, printed)
		}
		printed, jobs = harbor("run", "--diff", job, "--yes", "-k", "2")
		if rerun, _ := filepath.Glob(filepath.Join(jobs, "*/*/agent")); len(rerun) > 0 || !strings.Contains(strings.ToLower(printed), "reuse") {
			t.Errorf("--diff ran %v:\n%s", rerun, printed)
		}
	})
}

// view returns what `harbor view` serves of the folder that holds a job: each job's count and means, and this one's trials.
func (r *rig) view(h harbortest.Real, job string) string {
	const port = "8080" // the test has a network of its own
	server := h.Command(r.T, "view", filepath.Dir(job), "--no-build", "--host", "127.0.0.1", "--port", port)
	r.must(server.Start())
	defer func() { _ = server.Process.Kill(); _ = server.Wait() }()
	get := func(path string, page any) {
		r.await(path, func() bool {
			response, err := http.Get("http://127.0.0.1:" + port + path)
			if err != nil {
				return false
			}
			defer response.Body.Close()
			r.must(json.NewDecoder(response.Body).Decode(page))
			return true
		})
	}
	var jobs struct {
		Items []struct {
			Trials int `json:"n_total_trials"`
			Evals  map[string]struct{ Metrics []struct{ Mean float64 } }
		}
	}
	var trials struct{ Total int }
	get("/api/jobs", &jobs)
	get("/api/jobs/"+filepath.Base(job)+"/trials", &trials)
	return fmt.Sprint(jobs.Items, trials.Total)
}
