package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
)

type trial struct {
	job   *job
	task  task
	agent agent

	name      string
	started   time.Time
	reward    *float64
	exception string
	message   string
}

func (t *trial) fires(kind control.Kind) bool { return t.job.fires(kind, t.task.Name) }

func (t *trial) path(name string) string { return filepath.Join(t.job.dir, t.name, name) }

func (t *trial) lock() object {
	c := t.job.config
	return object{"schema_version": 2, "task": t.task, "agent": t.agent, "environment": c.Environment, "verifier": c.Verifier}
}

// agentName guesses what an imported class calls itself: HermesAgent is hermes.
func (t *trial) agentName() string {
	_, class, _ := strings.Cut(t.agent.ImportPath, ":")
	return cmp.Or(t.agent.Name, strings.ToLower(strings.TrimSuffix(class, "Agent")))
}

func trialName(task string) string {
	const alphabet = "23456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
	short := []rune(path.Base(task))
	name := strings.TrimRight(string(short[:min(32, len(short))]), "_-") + "__"
	for range 7 {
		name += string(alphabet[rand.IntN(len(alphabet))])
	}
	return name
}

func (t *trial) run(ctx context.Context) error {
	t.name, t.started = trialName(t.task.Name), time.Now()
	if t.fires(control.WrongDigest) {
		t.task.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(t.task.Digest)))
	}
	if t.fires(control.WrongAgent) {
		t.agent.Name, t.agent.ImportPath = "another-agent", ""
	}
	if t.fires(control.WrongModel) {
		t.agent.ModelName = "openai/another-model"
	}
	err := errors.Join(
		writeJSON(t.path("config.json"), t.config()),
		writeJSON(t.path("lock.json"), t.lock()),
		writeFile(t.path("trial.log"), []byte("Starting "+t.name+"\n")),
	)
	if err != nil {
		return err
	}
	switch {
	case t.fires(control.Hang):
		err = t.job.wait(ctx, false)
	case t.fires(control.Deaf):
		err = t.job.wait(context.Background(), false)
	case t.fires(control.Pause):
		err = t.job.wait(ctx, true)
	}
	if err != nil {
		t.exception = "CancelledError"
	} else {
		t.work(ctx)
	}
	if !exists(t.path("")) { // the test has ended
		return err
	}
	return errors.Join(err, t.writeFiles(), t.writeResult())
}

func (t *trial) work(ctx context.Context) {
	time.Sleep(time.Duration(t.job.TrialSeconds * float64(time.Second)))
	reward := 0.0
	if t.agent.Name != "nop" && (t.agent.Name != "oracle" || t.hasSolution()) {
		reward = 1
	}
	t.reward = &reward
	if t.job.AskModel && t.agent.ModelName != "" && os.Getenv("OPENAI_BASE_URL") != "" {
		if err := askModel(ctx, t.agent.ModelName); err != nil {
			t.reward, t.exception, t.message = nil, "APIError", err.Error()
			return
		}
	}
	switch {
	case t.fires(control.Exception):
		t.reward, t.exception, t.message = nil, "EnvironmentStartTimeoutError", "Environment start timed out after 600.0 seconds"
	case t.fires(control.AgentTimeout):
		reward, t.exception, t.message = 0, "AgentTimeoutError", "Agent execution timed out after 120.0 seconds"
	case t.fires(control.RewardZero):
		reward = 0
	case t.fires(control.NoReward), t.job.config.Verifier.Disable:
		t.reward = nil
	}
}

func (t *trial) hasSolution() bool {
	steps := t.task.toml.Steps
	return exists(t.task.dir, "solution/solve.sh") || len(steps) > 0 && exists(t.task.dir, "steps", steps[0].Name, "solution/solve.sh")
}

func askModel(ctx context.Context, modelName string) error {
	base := os.Getenv("OPENAI_BASE_URL")
	if err := needLoopback(base); err != nil {
		return err
	}
	_, model, _ := strings.Cut(modelName, "/")
	body, _ := json.Marshal(object{"model": model, "messages": []object{{"role": "user", "content": "Solve the task."}}})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+"/chat/completions", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("OPENAI_API_KEY"))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New("the model answered " + response.Status)
	}
	return nil
}

func (t *trial) writeFiles() error {
	said := "done\n"
	var errs []error
	if t.fires(control.Leak) {
		said = strings.Join(os.Environ(), "\n") + "\n"
		t.message += said
		fmt.Print(said)
		errs = append(errs,
			writeFile(t.path("artifacts/key-"+os.Getenv("OPENAI_API_KEY")), nil),
			writeFile(filepath.Join(t.job.dir, "job.log"), []byte(said)),
			os.Symlink(filepath.Join(t.job.dir, "config.json"), t.path("artifacts/link")))
	}
	files := map[string]string{}
	prefixes := []string{""}
	for i, step := range t.task.toml.Steps {
		prefixes = append(prefixes[:i], "steps/"+step.Name+"/")
	}
	for _, prefix := range prefixes {
		files[prefix+"agent/"+t.agentName()+".txt"] = said
		files[prefix+"artifacts/manifest.json"] = "[]"
		for _, artifact := range t.job.config.Artifacts {
			files[prefix+"artifacts/"+artifact.Destination+"/answer.txt"] = said
		}
		if t.reward != nil {
			files[prefix+"verifier/test-stdout.txt"] = said
			files[prefix+"verifier/reward.txt"] = fmt.Sprintln(*t.reward)
		}
	}
	if t.exception != "" {
		files["exception.txt"] = t.exception + ": " + t.message + "\n"
	}
	for name, text := range files {
		errs = append(errs, writeFile(t.path(name), []byte(text)))
	}
	return errors.Join(errs...)
}

func (t *trial) config() object {
	return object{"task": object{"path": t.task.Path, "source": t.task.Source}, "trial_name": t.name, "agent": t.agent, "environment": t.job.config.Environment}
}

func (t *trial) outcome(exception string) object {
	outcome := object{"agent_result": nil, "verifier_result": nil, "exception_info": nil}
	if t.reward != nil || exception == "" {
		outcome["agent_result"] = object{"n_input_tokens": nil, "n_output_tokens": nil, "cost_usd": nil}
	}
	if t.reward != nil {
		outcome["verifier_result"] = object{"rewards": object{"reward": *t.reward}}
	}
	if exception != "" {
		outcome["exception_info"] = object{
			"exception_type": exception, "exception_message": t.message,
			"exception_traceback": "Traceback (most recent call last):\n" + exception, "occurred_at": time.Now().Format(zoneless),
		}
	}
	return outcome
}

func (t *trial) writeResult() error {
	info := object{"name": t.agentName(), "version": cmp.Or[any](t.agent.Kwargs["version"], "1.0.0"), "model_info": nil}
	if provider, model, ok := strings.Cut(t.agent.ModelName, "/"); ok {
		info["model_info"] = object{"name": model, "provider": provider}
	}
	result := t.outcome(t.exception)
	maps.Copy(result, object{
		"id": newUUID(), "task_name": t.task.label(), "trial_name": t.name, "trial_uri": "file://" + t.path(""),
		"task_id": object{"path": t.task.Path}, "source": t.task.Source, "config": t.config(), "agent_info": info,
		"task_checksum": fmt.Sprintf("%x", sha256.Sum256([]byte(t.task.Name))),
		"started_at":    t.started.UTC(), "finished_at": time.Now().UTC(),
	})
	var steps []object
	for _, step := range t.task.toml.Steps {
		steps = append(steps, t.outcome(""))
		steps[len(steps)-1]["step_name"] = step.Name
	}
	if result["step_results"] = steps; len(t.task.toml.Steps) > 0 {
		result["agent_result"] = nil
	}
	data, err := json.MarshalIndent(result, "", "    ")
	if t.fires(control.CutJSON) {
		data = data[:len(data)/2]
	}
	if err == nil && t.job.Keep { // first, since the result lets the Job remove the folder
		kept := filepath.Join(t.job.double.dir, control.KeptName, t.name)
		err = errors.Join(os.CopyFS(kept, os.DirFS(t.path(""))), writeFile(filepath.Join(kept, "result.json"), data))
	}
	return errors.Join(err, writeFile(t.path("result.json"), data))
}
