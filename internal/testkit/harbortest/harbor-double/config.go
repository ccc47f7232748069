package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

type config struct {
	JobsDir    string `json:"jobs_dir"`
	JobName    string `json:"job_name"`
	Attempts   int    `json:"n_attempts"`
	Concurrent int    `json:"n_concurrent_trials"`
	Retry      struct {
		MaxRetries int `json:"max_retries"`
	} `json:"retry"`
	Timeout           *float64    `json:"timeout_multiplier"`
	AgentTimeout      *float64    `json:"agent_timeout_multiplier"`
	AgentSetupTimeout *float64    `json:"agent_setup_timeout_multiplier"`
	VerifierTimeout   *float64    `json:"verifier_timeout_multiplier"`
	Agents            []agent     `json:"agents"`
	Environment       environment `json:"environment"`
	Verifier          struct {
		Env     map[string]string `json:"env,omitempty"`
		Disable bool              `json:"disable"`
	} `json:"verifier"`
	Artifacts []struct {
		Source      string `json:"source"`
		Destination string `json:"destination"`
	} `json:"artifacts"`
	Datasets []dataset `json:"datasets"`
}

// plugin is what an agent and an environment share.
type plugin struct {
	ImportPath   string            `json:"import_path,omitempty"`
	Kwargs       map[string]any    `json:"kwargs,omitempty"`
	Env          map[string]string `json:"env,omitempty"`
	AllowedHosts []string          `json:"extra_allowed_hosts,omitempty"`
}

type agent struct {
	Name       string `json:"name,omitempty"`
	ModelName  string `json:"model_name,omitempty"`
	Concurrent *int   `json:"n_concurrent,omitempty"`
	plugin
}

type environment struct {
	Type string `json:"type,omitempty"`
	plugin
}

type dataset struct {
	Path    string   `json:"path"`
	Repo    string   `json:"repo"`
	Name    string   `json:"name"`
	Ref     string   `json:"ref"`
	Version string   `json:"version"`
	Include []string `json:"task_names"`
	Exclude []string `json:"exclude_task_names"`
	Limit   *int     `json:"n_tasks"`
}

var (
	importPath = regexp.MustCompile(`^[A-Za-z_][\w.]*:([A-Za-z_]\w*)$`)
	hostName   = regexp.MustCompile(`^[A-Za-z0-9*][A-Za-z0-9.-]*$`)
	pinnedRepo = regexp.MustCompile(`^(?:([\w-]+/[\w.-]+)|(https://\S+\.git))@([0-9a-f]{40})$`)
	pinnedRef  = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	template   = regexp.MustCompile(`^\$\{([^}:]+)(:-.*)?\}$`)
)

// problems gathers the rules that a config breaks.
type problems []error

func (p *problems) unless(holds bool, format string, args ...any) {
	if !holds {
		*p = append(*p, fmt.Errorf(format, args...))
	}
}

func parseConfig(text []byte) (*config, error) {
	c := &config{JobsDir: "jobs", JobName: time.Now().Format("2006-01-02__15-04-05"), Attempts: 1, Concurrent: 4}
	if err := decodeStrictly(text, c); err != nil {
		return nil, err
	}
	if len(c.Agents) == 0 {
		c.Agents = []agent{{Name: "oracle"}}
	}
	if c.Environment.Type == "" && c.Environment.ImportPath == "" {
		c.Environment.Type = "docker"
	}
	var p problems
	p.unless(c.Attempts >= 1 && c.Concurrent >= 1, "n_attempts and n_concurrent_trials must be at least 1")
	p.unless(c.Retry.MaxRetries >= 0, "retry.max_retries is negative")
	p.unless(filepath.IsLocal(c.JobName) && !strings.Contains(c.JobName, "/"), "job_name %q is no file name", c.JobName)
	for _, multiplier := range []*float64{c.Timeout, c.AgentTimeout, c.AgentSetupTimeout, c.VerifierTimeout} {
		p.unless(multiplier == nil || *multiplier > 0, "a timeout multiplier is not positive")
	}
	for _, a := range c.Agents {
		p.checkAgent(a, c.Concurrent)
	}
	p.checkPlugin("environment", c.Environment.Type, c.Environment.plugin)
	p.unless(c.Environment.Type != "host", "there is no environment of type host")
	p.unless(c.Environment.Type != "hf-sandbox" || os.Getenv("HF_TOKEN") != "", "hf-sandbox needs HF_TOKEN")
	p.checkVariables(c.Verifier.Env)
	for _, a := range c.Artifacts {
		p.unless(filepath.IsAbs(a.Source) && filepath.IsLocal(a.Destination), "an artifact needs an absolute source and a relative destination")
	}
	for _, d := range c.Datasets {
		p.checkDataset(d)
	}
	return c, errors.Join(p...)
}

func (p *problems) checkAgent(a agent, concurrent int) {
	p.checkPlugin("agent", a.Name, a.plugin)
	p.unless(a.Concurrent == nil || *a.Concurrent >= 1 && *a.Concurrent <= concurrent, "n_concurrent must be from 1 to n_concurrent_trials")
	if a.Name == "oracle" || a.Name == "nop" {
		p.unless(a.ModelName == "" && a.AllowedHosts == nil, "%s takes no model and no hosts", a.Name)
		return
	}
	provider, model, _ := strings.Cut(a.ModelName, "/")
	p.unless(provider != "" && model != "" || a.ModelName == "" && a.ImportPath != "", "model_name %q is not provider/model", a.ModelName)
	if provider == "openai" {
		p.unless(os.Getenv("OPENAI_API_KEY") != "", "an openai/ model needs OPENAI_API_KEY")
		p.unless(strings.HasSuffix(os.Getenv("OPENAI_BASE_URL"), "/v1"), "OPENAI_BASE_URL must end in /v1")
	}
}

func (p *problems) checkPlugin(what, name string, g plugin) {
	p.unless((name == "") != (g.ImportPath == ""), "an %s is given by its name or by import_path, and not by both", what)
	p.unless(g.ImportPath == "" || importPath.MatchString(g.ImportPath), "import_path %q is not module:Class", g.ImportPath)
	for _, host := range g.AllowedHosts {
		p.unless(hostName.MatchString(host) || net.ParseIP(host) != nil, "allowed host %q is no bare name or address", host)
	}
	p.checkVariables(g.Env)
}

func (p *problems) checkVariables(env map[string]string) {
	for _, value := range env {
		if use := template.FindStringSubmatch(value); use != nil {
			_, set := os.LookupEnv(use[1])
			p.unless(set || use[2] != "", "environment variable %s is not set", use[1])
		}
	}
}

func (p *problems) checkDataset(d dataset) {
	p.unless((d.Path == "") != (d.Name == ""), "a dataset has a path or a name, and not both")
	p.unless(d.Version == "", "a dataset's version is not a pin")
	p.unless(d.Name == "" && d.Ref == "" || d.Name != "" && pinnedRef.MatchString(d.Ref), "ref %q does not pin a package", d.Ref)
	p.unless(d.Repo == "" || pinnedRepo.MatchString(d.Repo), "repo %q is not pinned to a commit", d.Repo)
	p.unless(d.Repo == "" || filepath.IsLocal(d.Path) && d.Path != ".", "path %q is not inside the repository", d.Path)
	p.unless(len(d.Include) > 0, "task_names is empty, which would select everything")
	p.unless(d.Limit == nil || *d.Limit >= 1, "n_tasks must be at least 1")
}
