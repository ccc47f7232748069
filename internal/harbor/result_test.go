package harbor

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"testing"
	"time"
)

const trialResult = `{"id":"u","task_name":"acme/hello","trial_name":"hello__Ab3dE7f","new_key":[{}],
"agent_info":{"name":"a","version":"1","model_info":{"name":"org/m:fastest","provider":"openai"}},
"verifier_result":{"rewards":{"reward":0,"nan":NaN,"low":-Infinity,"huge":1e999,"flag":true,"text":"1","none":null}},
"exception_info":{"exception_type":"A","exception_message":"NaN \" Infinity"},
"step_results":[{"step_name":"s","exception_info":null},{"step_name":"t","exception_info":{"exception_type":"B"}}],
"started_at":"2026-08-01T10:00:01.5","finished_at":"2026-08-01T12:00:09+02:00"}`

func TestTrialResult(t *testing.T) {
	t.Parallel()
	r, err := ParseTrialResult([]byte(byteOrderMark + trialResult))
	if err != nil {
		t.Fatal(err)
	}
	if len(r.Verifier.Rewards) != 7 {
		t.Errorf("rewards: %+v", r.Verifier.Rewards)
	}
	for name, reward := range r.Verifier.Rewards {
		if reward.Valid != (name == "reward") {
			t.Errorf("reward %s: %+v", name, reward)
		}
	}
	if want := []Exception{{Type: "A", Message: `NaN " Infinity`}, {Type: "B"}}; !reflect.DeepEqual(r.Exceptions(), want) {
		t.Errorf("exceptions: %+v", r.Exceptions())
	}
	if took := r.FinishedAt.Sub(r.StartedAt.Time); took != 7500*time.Millisecond || r.Agent.Model.Name != "org/m:fastest" {
		t.Errorf("got %+v after %s", r.Agent, took)
	}
}

func TestWhatIsNoResult(t *testing.T) {
	t.Parallel()
	for cut := range len(trialResult) {
		if _, err := ParseTrialResult([]byte(trialResult[:cut])); err == nil {
			t.Fatalf("the first %d bytes were accepted", cut)
		}
	}
	if _, err := ParseTrialResult([]byte(`{"n_total_trials":1}`)); !errors.Is(err, ErrNotATrial) {
		t.Errorf("a job's result: %v", err)
	}
	for _, text := range []string{"null", "[]", "{}", `{"task":{"name":"a"}}`} {
		if _, err := ParseTrialLock([]byte(text)); err == nil {
			t.Errorf("the lock %s was accepted", text)
		}
	}
}

// FuzzTrialResult checks that leniency changes no real JSON, and lets no reward through that is not finite.
func FuzzTrialResult(f *testing.F) {
	f.Add([]byte(trialResult))
	f.Add([]byte(`{"agent_info":{},"id":"\\","task_name":"NaN"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if json.Valid(data) && !bytes.Equal(nullNonFinite(data), data) {
			t.Error("valid JSON was rewritten")
		}
		if r, err := ParseTrialResult(data); err == nil && r.Verifier != nil {
			for _, reward := range r.Verifier.Rewards {
				if math.IsNaN(reward.Value) || math.IsInf(reward.Value, 0) {
					t.Errorf("got %+v", reward)
				}
			}
		}
	})
}
