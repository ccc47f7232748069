package models

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/harbor/hostenv"
	"github.com/hfpipe/hfpipe/internal/job/broker"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

func TestTerminusScoresThroughTheBroker(t *testing.T) {
	t.Parallel()
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		u, model := newUser(t), newScriptedModel(t, modelKey)
		if h.Release == harbortest.Oldest {
			u.submit(modelKey, 0, model.URL+"/v1", "--min-reward=1")
		} else {
			// A wrong key stops the run and costs no try, so a retry with the right one finishes it.
			if status := u.submit("a-key-that-is-wrong", 1, model.URL+"/v1"); !strings.Contains(status, "refused the key") || model.failures.Load() > 3 {
				t.Errorf("after %d refused calls: %s", model.failures.Load(), status)
			}
			u.run(modelKey, 0, "retry", "latest", "--secret=MODEL_KEY")
			u.run("", 0, "wait", "latest", "--min-reward=1")
		}
		u.assertTokens(model.answers.Load()*inputTokens, model.answers.Load()*outputTokens)
	})
}

// One job of plain Harbor runs each fault twice: with the server's address, and with the broker's.
func TestAProvidersFaultEndsInTheSameExceptionThroughTheBroker(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, h harbortest.Real) {
		clitest.Need(t, "tmux")
		lease, err := broker.Start(t.Context(), broker.Options{
			Upstream: newScriptedModel(t, modelKey).URL + "/v1", Key: modelKey, Model: "scripted", ModelOnly: true, Trials: len(providerFaults),
		})
		clitest.Must(t, err)
		defer lease.Close()
		direct, brokered := newScriptedModel(t, lease.Token()).URL+"/v1", lease.BaseURL()

		cmd := h.Command(t, "run", "--config", "job.yaml", "--yes", "--quiet")
		cmd.Env = append(cmd.Env, "PYTHONPATH="+filepath.Join(cmd.Dir, "python"), "OPENAI_API_KEY="+lease.Token())
		clitest.Must(t, hostenv.Write(filepath.Join(cmd.Dir, "python")))
		config := fmt.Sprintf("datasets: [{path: tasks}]\nn_concurrent_trials: 32\nenvironment: {import_path: %q}\nagents:\n", hostenv.ImportPath)
		for _, address := range []string{direct, brokered} {
			config += fmt.Sprintf("- {name: terminus-2, model_name: openai/scripted, kwargs: "+
				"{api_base: %q, record_terminal_session: false, enable_summarize: false}}\n", address)
		}
		harbortest.Files{"job.yaml": config}.Write(t, cmd.Dir)
		for name := range providerFaults {
			writeTask(t, filepath.Join(cmd.Dir, "tasks", name), "PLAY-"+name)
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}

		classes := map[string]map[string]string{direct: {}, brokered: {}}
		results, _ := filepath.Glob(filepath.Join(cmd.Dir, "jobs", "*", "*", "result.json"))
		for _, name := range results {
			var result struct {
				Task   string `json:"task_name"`
				Config struct {
					Agent struct {
						Kwargs struct {
							Address string `json:"api_base"`
						}
					}
				}
				Exception struct {
					Type string `json:"exception_type"`
				} `json:"exception_info"`
			}
			data, err := os.ReadFile(name)
			clitest.Must(t, err)
			clitest.Must(t, json.Unmarshal(data, &result))
			classes[result.Config.Agent.Kwargs.Address][result.Task] = result.Exception.Type
		}
		if !maps.Equal(classes[direct], classes[brokered]) || len(classes[direct]) != len(providerFaults) {
			t.Errorf("directly: %v\nbrokered: %v", classes[direct], classes[brokered])
		}
		for task, want := range map[string]string{
			"key": "AuthenticationError", "rate": "RateLimitError", "gateway": "BadGatewayError", "context": "ContextLengthExceededError",
		} {
			if got := classes[brokered][task]; got != want {
				t.Errorf("%s ended in %q, want %s", task, got, want)
			}
		}
	})
}
