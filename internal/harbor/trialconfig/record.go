// Package trialconfig sorts all that Harbor records of how a trial was set up into the candidate, its model,
// and the terms of the evaluation.
//
// Harbor's releases differ in which defaults they write, so a value at its default is left out.
package trialconfig

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Values holds settings by dotted name, each as compact JSON with sorted keys.
type Values map[string]string

// Decode returns a value, or nil.
func (v Values) Decode(name string) (value any) {
	_ = json.Unmarshal([]byte(v[name]), &value) // only an absent one fails
	return value
}

// String returns a value that is a string, or "".
func (v Values) String(name string) string {
	s, _ := v.Decode(name).(string)
	return s
}

// Record is the set-up of one trial. It is shared between trials, and must not be changed.
type Record struct {
	Values Values
	// Agent is the trial's entry in the job's list of agents. It is the same in a lock and in a config.
	Agent Values
}

// Reader reads the records of a job, and decodes each distinct one once. It is safe for concurrent use.
type Reader struct {
	mu   sync.Mutex
	seen map[string]*Record
}

const maxRemembered = 1000

// Read joins a trial's lock and the config in its result. Either may be nil, and the lock's values come first.
func (r *Reader) Read(lock, config []byte) *Record {
	var fingerprint strings.Builder
	lockFields, configFields := relevantFields(lock, &fingerprint), relevantFields(config, &fingerprint)
	r.mu.Lock()
	defer r.mu.Unlock()
	record := r.seen[fingerprint.String()]
	if record == nil {
		if r.seen == nil || len(r.seen) >= maxRemembered {
			r.seen = map[string]*Record{}
		}
		record = newRecord(flatten(lockFields), flatten(configFields))
		r.seen[fingerprint.String()] = record
	}
	return record
}

// relevantFields drops the top-level keys that differ from trial to trial, and writes the others to fingerprint.
func relevantFields(data []byte, fingerprint *strings.Builder) (fields map[string]json.RawMessage) {
	_ = json.Unmarshal(data, &fields) // what is no object has no fields
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if keys[name].role == Neither {
			delete(fields, name)
			continue
		}
		fingerprint.WriteString(strconv.Quote(name))
		fingerprint.Write(fields[name])
	}
	fingerprint.WriteByte(0)
	return fields
}

func newRecord(lock, config Values) *Record {
	record := &Record{Values: config, Agent: agentOf(lock)}
	if len(record.Agent) == 0 {
		record.Agent = agentOf(config)
	}
	maps.Copy(record.Values, lock)
	maps.DeleteFunc(record.Values, func(name, _ string) bool { return keys[name].pinnedBy != "" && lock[keys[name].pinnedBy] != "" })
	return record
}

func agentOf(values Values) Values {
	agent := maps.Clone(values)
	maps.DeleteFunc(agent, func(name, _ string) bool { return !strings.HasPrefix(name, "agent.") })
	return agent
}

func flatten(fields map[string]json.RawMessage) Values {
	values := Values{}
	for name, raw := range fields {
		var value any
		if json.Unmarshal(raw, &value) != nil {
			value = string(raw) // a number past the range of a float
		}
		values.add(name, value)
	}
	return values
}

func (v Values) add(name string, value any) {
	k := keys[name]
	object, isObject := value.(map[string]any)
	switch {
	case k.role == Neither:
		return
	case k.role == section && isObject:
		for inner, value := range object {
			v.add(name+"."+inner, value)
		}
		return
	case strings.HasSuffix(name, ".env"):
		maps.DeleteFunc(object, isCredential)
	case !strings.Contains(name, "."):
		dropLocations(value)
	}
	data, _ := json.Marshal(value) // it came from JSON
	if text := string(data); text != k.preset && text != "null" && text != "[]" && text != "{}" {
		v[name] = text
	}
}

var credentialName = regexp.MustCompile(`(?i)KEY|SECRET|TOKEN|PASSWORD|CREDENTIAL|AUTH`)

// isCredential picks the variables that Harbor writes as ${NAME}, masked or in full, depending on the shell that ran it.
// A number, as in MAX_TOKENS, is a setting.
func isCredential(name string, value any) bool {
	text, _ := value.(string)
	_, err := strconv.ParseFloat(text, 64)
	return err != nil && credentialName.MatchString(name)
}

// dropLocations forgets where a file lay if the lock has its digest.
func dropLocations(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropLocations(item)
		}
	case map[string]any:
		if _, pinned := value["digest"].(string); pinned {
			maps.DeleteFunc(value, func(name string, _ any) bool { return name != "digest" && name != "name" })
		}
		for _, item := range value {
			dropLocations(item)
		}
	}
}
