package trialconfig

import (
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

// printKeys lists each key of a trial's config and lock, one level into the objects, and the records of a plain trial.
const printKeys = `
import json
from harbor.models.job.lock import TrialLock
from harbor.models.trial.config import TrialConfig
keys = {}
for model in TrialConfig, TrialLock:
    schema = model.model_json_schema(mode="serialization")
    for name, field in schema["properties"].items():
        inner = keys.setdefault(name, [])
        for option in field.get("anyOf", [field]):
            if "$ref" in option:
                inner += schema["$defs"][option["$ref"].split("/")[-1]].get("properties", {})
config = TrialConfig(task={"path": "a"})
lock = TrialLock(task={"name": "a", "type": "local", "digest": "sha256:" + "0" * 64}, agent=config.agent, environment=config.environment, verifier={})
print(json.dumps({"keys": keys, "config": config.model_dump(mode="json"), "lock": lock.model_dump(mode="json")}))`

func TestTheTableHasEveryKeyAndDefaultOfHarbor(t *testing.T) {
	t.Parallel()
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		var printed struct {
			Keys         map[string][]string
			Config, Lock json.RawMessage
		}
		clitest.Must(t, json.Unmarshal(h.Python(t, printKeys), &printed))
		checked := 0
		for name, inner := range printed.Keys {
			role, known := RoleOf(name)
			if !known {
				t.Errorf("the table lacks %s", name)
			}
			for i := 0; role == section && i < len(inner); i, checked = i+1, checked+1 {
				if _, known := RoleOf(name + "." + inner[i]); !known {
					t.Errorf("the table lacks %s.%s", name, inner[i])
				}
			}
		}
		want := Values{"agent.name": `"oracle"`, "environment.type": `"docker"`}
		if got := new(Reader).Read(printed.Lock, printed.Config).Values; !maps.Equal(got, want) || checked < 50 {
			t.Errorf("after %d keys, a trial with Harbor's defaults has %v", checked, got)
		}
	})
}

func TestRead(t *testing.T) {
	t.Parallel()
	var reader Reader
	for _, c := range []struct{ lock, config, want string }{
		{``, `[]`, `map[]`},
		{`{"timeout_multiplier":1.0,"task":{"name":"a"},"agent":{"n_concurrent":2,"kwargs":{}}}`, ``, `map[]`},
		{`{"environment":{"override_gpus":0}}`, `{"environment":{"override_gpus":8,"override_cpus":2}}`, `map[environment.override_cpus:2 environment.override_gpus:0]`},
		{`{"new":false,"verifier":{"newer":{"b":1,"a":2}},"unset":null}`, ``, `map[new:false verifier.newer:{"a":2,"b":1}]`},
		{`{"agent":"not an object"}`, ``, `map[agent:"not an object"]`},
		{`{"timeout_multiplier":1e999}`, ``, `map[timeout_multiplier:"1e999"]`},
		// A key's value is spelt by the shell that ran Harbor.
		{`{"agent":{"env":{"MY_KEY":"${MY_KEY}"}}}`, `{"verifier":{"env":{"auth":"sk-****abc"}}}`, `map[]`},
		{`{"agent":{"env":{"MY_KEY":"x","MAX_TOKENS":"100","MODE":"fast"}}}`, ``, `map[agent.env:{"MAX_TOKENS":"100","MODE":"fast"}]`},
		// A file counts by its digest if the lock has one, and else by its path.
		{`{"skills":[{"name":"s","source":"/a","digest":"d"}],"agent":{"skills":["/a"]}}`, `{"agent":{"skills":["/a"]}}`, `map[skills:[{"digest":"d","name":"s"}]]`},
		{`{"bridge_inputs":{"x":{"path":"/a","digest":"d"}}}`, `{"extra_instruction_paths":["a.md"]}`, `map[bridge_inputs:{"x":{"digest":"d"}} extra_instruction_paths:["a.md"]]`},
		{`{"agent":{"kwargs":{"digest":"d","path":"/a"}}}`, ``, `map[agent.kwargs:{"digest":"d","path":"/a"}]`},
		{`{"source_trial":{"action":"regrade","trial_id":"1"}}`, ``, `map[source_trial.action:"regrade"]`},
	} {
		if got := fmt.Sprint(reader.Read([]byte(c.lock), []byte(c.config)).Values); got != c.want {
			t.Errorf("%s and %s:\ngot  %s\nwant %s", c.lock, c.config, got, c.want)
		}
	}
}

func TestRoles(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]Role{
		"agent.kwargs": Candidate, "agent.base_url": Model, "agent.override_timeout_sec": Terms, "agent.n_concurrent": Neither,
		"user_agent.kwargs": Terms, "user_agent.model_name": Terms, "user_agent.n_concurrent": Neither, "agent.never_heard_of": Terms,
	} {
		if got, _ := RoleOf(name); got != want {
			t.Errorf("%s has the role %d, want %d", name, got, want)
		}
	}
}

func TestTrialsThatWereSetUpAlikeShareARecord(t *testing.T) {
	t.Parallel()
	var reader Reader
	read := func(task string, cpus int) *Record {
		return reader.Read(nil, fmt.Appendf(nil, `{"trial_name":%q,"agent":{"name":"a"},"environment":{"override_cpus":%d}}`, task, cpus))
	}
	if first := read("a", 1); first != read("b", 1) || first == read("a", 2) || !maps.Equal(first.Agent, Values{"agent.name": `"a"`}) {
		t.Errorf("got %+v", first)
	}
	for i := range 3 * maxRemembered {
		read("a", i)
	}
	if len(reader.seen) > maxRemembered {
		t.Errorf("it remembers %d records", len(reader.seen))
	}
}

// FuzzRead checks that a record holds only JSON, and is the same whether it comes from a lock or from a lock and its copy.
func FuzzRead(f *testing.F) {
	f.Add([]byte(`{"agent":{"env":{"A":"b"},"skills":["/a"]},"skills":[{"digest":"d"}],"x":[1,{}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		record := new(Reader).Read(data, nil)
		for name, value := range record.Values {
			if !json.Valid([]byte(value)) {
				t.Errorf("%s is %s", name, value)
			}
		}
		if again := new(Reader).Read(data, data); !maps.Equal(record.Values, again.Values) {
			t.Errorf("%v, and with its copy %v", record.Values, again.Values)
		}
	})
}
