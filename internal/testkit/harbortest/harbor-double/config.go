package main

import (
	"encoding/json"
	"time"
)

// config is what the double uses of Harbor's. Whether Harbor accepts a config is tested on real Harbor.
type config struct {
	JobsDir     string         `json:"jobs_dir"`
	JobName     string         `json:"job_name"`
	Attempts    int            `json:"n_attempts"`
	Concurrent  int            `json:"n_concurrent_trials"`
	Retry       object         `json:"retry"`
	Agents      []agent        `json:"agents"`
	Environment object         `json:"environment"`
	Verifier    verifierConfig `json:"verifier"`
	Artifacts   []struct {
		Destination string `json:"destination"`
	} `json:"artifacts"`
	Datasets []dataset `json:"datasets"`
}

type verifierConfig struct {
	Env     map[string]string `json:"env,omitempty"`
	Disable bool              `json:"disable"`
}

type agent struct {
	Name       string            `json:"name,omitempty"`
	ImportPath string            `json:"import_path,omitempty"`
	ModelName  string            `json:"model_name,omitempty"`
	Kwargs     object            `json:"kwargs,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
}

type dataset struct {
	Path    string   `json:"path"`
	Repo    string   `json:"repo"`
	Name    string   `json:"name"`
	Include []string `json:"task_names"`
}

func parseConfig(text []byte) (*config, error) {
	c := &config{JobsDir: "jobs", JobName: time.Now().Format("2006-01-02__15-04-05"), Attempts: 1, Concurrent: 4, Retry: object{"max_retries": 0}}
	err := json.Unmarshal(text, c)
	if len(c.Agents) == 0 {
		c.Agents = []agent{{Name: "oracle"}}
	}
	if c.Environment == nil {
		c.Environment = object{"type": "docker"}
	}
	return c, err
}
