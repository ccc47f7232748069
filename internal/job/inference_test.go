package job

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
)

func (r *rig) wantJSON(v any, want string) {
	r.Helper()
	if got, _ := json.Marshal(v); string(got) != want {
		r.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestProviderRunOnTheHub(t *testing.T) {
	r := newRig(t)
	for _, task := range r.tasks() {
		pinned := "[environment]\ndocker_image = 'debian@" + task.Digest + "'"
		harbortest.Files{task.Name + "/task.toml": pinned}.Write(t, r.Source)
	}
	r.plan(judge + models + provider + openclaw + providerRest)
	r.env["HFPIPE_TARGET"] = "hf"
	marker := r.expect("", 3, 0)
	r.wantCalls("hello word-count | primes")
	r.wantModelRequests(3, "/router/v1/", `"model":"acme/m:fastest"`)

	plain, judged := r.configs()[0], r.configs()[1]
	r.wantJSON(plain.Agents, `[{"name":"openclaw","model_name":"openai/acme/m:fastest","kwargs":{"thinking":"off","version":"2026.6.11"},`+
		`"extra_allowed_hosts":["127.0.0.1"]}]`)
	r.wantJSON(plain.Environment, `{"type":"hf-sandbox","kwargs":{"flavor":"cpu-upgrade","job_timeout":3600}}`)
	r.wantJSON([]any{plain.Attempts, plain.ConcurrentTrials, plain.AgentSetupTimeoutMultiplier, plain.Artifacts, plain.Verifier},
		`[1,2,2.0,[{"source":"/app","destination":"workspace/app"}],{}]`)
	r.wantJSON(judged.Verifier.Env,
		`{"AGENT_JUDGE_API_KEY":"${AGENT_JUDGE_API_KEY}","AGENT_JUDGE_API_URL":"https://api.openai.com/v1/chat/completions","AGENT_JUDGE_MODEL":"j"}`)
	// The judge's secret and the agent's variable have one name.
	if env := r.harborEnv(1); env["OPENAI_API_KEY"] != hubSecret || env["AGENT_JUDGE_API_KEY"] != judgeSecret || env["HF_TOKEN"] != hubSecret {
		t.Errorf("got %v", env)
	}
	if env := fmt.Sprint(r.harborEnv(0)); strings.Contains(env, judgeSecret) {
		t.Errorf("tasks without a judge saw its key: %s", env)
	}
	if e := r.summary(marker.Summaries[0]).Context.Environment; e.Kind != "hf-sandbox" || e.Controller != "hf-job" || e.ImageIdentity == "" {
		t.Errorf("got %+v", e)
	}
}

func TestJudgeModelStaysText(t *testing.T) {
	r := newRig(t).plan("  task_names: [primes]\n" + strings.Replace(judge, "model: j", `model: "${OPENAI_API_KEY}"`, 1) + oracle)
	r.env["HFPIPE_JUDGE_URL"] = r.services.URL
	r.expect("", 1, 0)
	env := r.configs()[0].Verifier.Env
	if env["AGENT_JUDGE_MODEL"] != "${AGENT_JUDGE_MODEL}" || r.harborEnv(0)["AGENT_JUDGE_MODEL"] != "${OPENAI_API_KEY}" || env["AGENT_JUDGE_API_URL"] != r.services.URL {
		t.Errorf("got %v", env)
	}
}

func TestEndpointWavesAreJobsOfTheirOwn(t *testing.T) {
	r := newRig(t).plan(models + endpoint + openclaw + "execution: {max_trials_per_shard: 2, max_shards_per_wave: 1}")
	r.services.set("scaledToZero", 1)
	for i, wave := range r.Options.Run.Lock.Waves {
		r.Wave = wave.ID
		r.expect("", 2-i, 0)
	}
	r.wantCalls("hello primes | word-count")
	r.wantModelRequests(3, "/small/v1/", `"model":"/repository"`)
}

func TestImportedAgentIsKnownByItsPath(t *testing.T) {
	r := newRig(t).plan(models + endpoint + `  agents: [{id: h, name: hermes, import_path: "agents.x:Other", revision: abc, revision_kind: git}]`)
	r.expect("", 3, 0)
	if agent := r.configs()[0].Agents[0]; agent.Name != "" || agent.ImportPath != "agents.x:Other" || agent.Kwargs["version"] != "abc" {
		t.Errorf("got %+v", agent)
	}
}

func TestBrokerKeepsTheKeyFromHarbor(t *testing.T) {
	t.Parallel()
	for name, rest := range map[string]string{
		"an agent inside Harbor": terminus + providerRest,
		"a host environment":     openclaw + strings.Replace(providerRest, "execution:\n", "execution:\n  environment: {type: host, import_path: \"a.b:Host\"}\n", 1),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).plan(models + provider + rest)
			r.services.set("running", 1) // limits.max_attempts hides it from the agent
			r.expect("", 3, 0)
			r.wantCalls(all)
			r.wantModelRequests(3, `"model":"acme/m:fastest"`, `"temperature":0.2`, `"reasoning_effort":"low"`)
			if agent := r.configs()[0].Agents[0]; agent.Name == "terminus-2" && (agent.ExtraAllowedHosts != nil || agent.Kwargs["version"] != nil) {
				t.Errorf("an agent inside Harbor has nothing to install, and needs no way out of the sandbox: %+v", agent)
			}
			env := r.harborEnv(0)
			if strings.Contains(fmt.Sprint(env), hubSecret) || env["NO_PROXY"] != "127.0.0.1" {
				t.Errorf("Harbor saw %v", env)
			}
			if response, err := http.Get(env["OPENAI_BASE_URL"]); err == nil {
				response.Body.Close()
				if response.StatusCode == http.StatusOK {
					t.Error("the lease outlived its call")
				}
			}
		})
	}
}

func TestHarborsEnvironmentIsAnAllowlist(t *testing.T) {
	r := newRig(t).plan(oracle)
	maps.Copy(r.env, map[string]string{"GITHUB_TOKEN": "x", "GH_TOKEN": "x", "SSH_AUTH_SOCK": "x", "AWS_SECRET_ACCESS_KEY": "x", "HOME": "x", "TZ": "UTC"})
	r.expect("", 3, 0)
	var names []string
	for name, value := range r.harborEnv(0) {
		fromShell := slices.Contains([]string{"PWD", "OLDPWD", "SHLVL", "_", "__CF_USER_TEXT_ENCODING"}, name)
		if value == "x" || !fromShell && !strings.HasPrefix(name, "GIT_") && !strings.HasPrefix(name, "XDG_") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	if got := strings.Join(names, " "); got != "COLUMNS HARBOR_TELEMETRY HOME PATH PYTHONPATH PYTHONUNBUFFERED SSH_ASKPASS TYPER_STANDARD_TRACEBACK TZ" || r.harborEnv(0)["HARBOR_TELEMETRY"] != "0" || r.harborEnv(0)["HOME"] == "x" {
		t.Errorf("Harbor saw %s", got)
	}
}

func TestSecretsAreMaskedOnTheWayToTheOutput(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Leak}, control.Fault{Kind: control.Exception, Task: "hello"}).plan(judge + models + endpoint + openclaw)
	r.env["HTTPS_PROXY"] = strings.Replace(r.services.URL, "//", "//me:proxy-secret-40c1@", 1)
	marker := r.expect("trial_failed", 2, 1)
	r.wantNowhere(hubSecret, judgeSecret, "proxy-secret-40c1")
	leaked := r.fetched("results/*/primes*/verifier/test-stdout.txt")[0]
	if !strings.Contains(leaked, "AGENT_JUDGE_API_KEY=[redacted]\n") || marker.MaskedFiles == 0 || !strings.Contains(r.said.String(), "harbor: HOME=") {
		t.Errorf("the double did not leak: %s\n%s", leaked, r.said)
	}
	if links := r.fetched("results/*/*/artifacts/link"); len(links) > 0 || !strings.Contains(r.said.String(), "[file_not_unpacked]") {
		t.Errorf("links were followed: %v", links)
	}
}

func TestWhatCannotBeEnforcedIsSaidOnce(t *testing.T) {
	r := newRig(t).plan(judge + models + provider + terminus + providerRest)
	r.env["HFPIPE_TARGET"], r.env["OPENAI_API_KEY"] = "hf", "7 chars"
	r.expect("", 3, 0)
	for _, code := range []string{"[key_not_hidden]", "[agent_version]", "[secret_too_short]"} {
		if strings.Count(r.said.String(), code) != 1 {
			t.Errorf("want one %s in\n%s", code, r.said)
		}
	}
}

func TestTheShortestSecretThatIsMasked(t *testing.T) {
	r := newRig(t, control.Fault{Kind: control.Leak}).plan("  task_names: [primes]\n" + judge + oracle)
	r.env["OPENAI_API_KEY"] = "eight-ch"
	r.expect("", 1, 0)
	r.wantNowhere("eight-ch", "secret_too_short")
}

func TestProviderTokenOfItsOwn(t *testing.T) {
	r := newRig(t).plan(models + strings.Replace(provider, "id: d,", "id: d, token_secret_name: HF_INFERENCE_TOKEN,", 1) + terminus + providerRest)
	r.env["HFPIPE_TARGET"], r.env["HF_TOKEN"], r.env["HF_INFERENCE_TOKEN"] = "hf", "sandbox-secret-0e4d", hubSecret
	r.expect("", 3, 0)
	if env := fmt.Sprint(r.harborEnv(0)); strings.Contains(env, hubSecret) || strings.Contains(r.said.String(), "[key_not_hidden]") {
		t.Errorf("Harbor saw %s\n%s", env, r.said)
	}
}

func TestARefusedLoginStopsTheRunAndCostsNoTry(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusUnauthorized, http.StatusPaymentRequired} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			r := newRig(t).plan(models + provider + terminus + providerRest)
			r.services.refusal = status
			for attempt := range layout.MaxTries {
				r.nextAttempt(attempt + 1)
				r.expect("run_stopped", 0, 0)
			}
			r.wantCalls(all + " | " + all + " | " + all)
			r.services.mu.Lock()
			r.services.refusal = 0
			r.services.mu.Unlock()
			r.expect("", 3, 0)
		})
	}
}

func TestAServerThatWantsAKeyGetsTheHintToNameOne(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer server.Close()
	r := newRig(t).plan(fmt.Sprintf("matrix: {models: [{name: openai/m, base_url: %q}], agents: [terminus-2]}\n", server.URL+"/v1"))
	if problem := r.expect("run_stopped", 0, 0).Problems[0]; !strings.Contains(problem.Hint, "--api-key-name") {
		t.Errorf("got %+v", problem)
	}
}

func TestTheBrokersBudgetHoldsAcrossAttempts(t *testing.T) {
	r := newRig(t).plan(models + provider + terminus + strings.Replace(providerRest, "execution:\n", "execution:\n  budget: {max_tokens: 150}\n", 1))
	r.expect("budget_exhausted", 2, 0)
	r.nextAttempt(2)
	r.expect("budget_exhausted", 2, 0)
	r.wantCalls(all)
	r.wantModelRequests(2)
}
