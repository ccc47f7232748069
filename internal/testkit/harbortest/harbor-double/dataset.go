package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// task is a directory that Harbor would run. Its exported fields are those of a lock.
type task struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Digest string `json:"digest"`
	Source string `json:"source"`
	Path   string `json:"path,omitempty"`
	GitURL string `json:"git_url,omitempty"`
	Commit string `json:"git_commit_id,omitempty"`

	dir  string
	toml taskTOML
}

type variables struct {
	Env map[string]string `toml:"env"`
}

type verifierTOML struct {
	variables
	Mode        string     `toml:"environment_mode"`
	Environment *variables `toml:"environment"`
}

func (v verifierTOML) separate() bool { return v.Mode == "separate" || v.Environment != nil }

type taskTOML struct {
	Task *struct {
		Name string `toml:"name"`
	} `toml:"task"`
	Environment struct {
		variables
		DockerImage string `toml:"docker_image"`
		OS          string `toml:"os"`
	} `toml:"environment"`
	Verifier verifierTOML `toml:"verifier"`
	Solution variables    `toml:"solution"`
	Steps    []struct {
		Name     string       `toml:"name"`
		Verifier verifierTOML `toml:"verifier"`
	} `toml:"steps"`
}

// label is the task_name of a result.
func (t *task) label() string {
	if t.toml.Task != nil {
		return t.toml.Task.Name
	}
	return t.Name
}

func (d *double) loadTasks(c *config, scratch string) (all []*task, err error) {
	for i, set := range c.Datasets {
		tasks, err := d.loadDataset(set, filepath.Join(scratch, fmt.Sprint(i)))
		if err == nil {
			tasks, err = filter(tasks, set)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, tasks...)
	}
	var p problems
	p.unless(len(all) > 0, "Either datasets or tasks must be provided.")
	for _, t := range all {
		p.unless(c.Environment.Type != "hf-sandbox" || t.toml.Environment.DockerImage != "", "hf-sandbox builds no Dockerfile, and %s has no docker_image", t.Name)
		p.checkVariables(t.toml.Environment.Env)
		p.checkVariables(t.toml.Verifier.Env)
		if slices.ContainsFunc(c.Agents, func(a agent) bool { return a.Name == "oracle" }) {
			p.checkVariables(t.toml.Solution.Env)
		}
		if t.Digest, err = digestTask(t.dir); err != nil {
			return nil, err
		}
	}
	return all, errors.Join(p...)
}

func (d *double) loadDataset(set dataset, scratch string) (tasks []*task, err error) {
	root, origin := set.Path, task{Type: "local", Source: filepath.Base(set.Path)}
	if pin := pinnedRepo.FindStringSubmatch(set.Repo); pin != nil {
		origin.Type, origin.GitURL, origin.Commit = "git", cmp.Or(pin[2], "https://github.com/"+pin[1]+".git"), pin[3]
		if err := clone(origin.GitURL, origin.Commit, scratch); err != nil {
			return nil, err
		}
		root = filepath.Join(scratch, set.Path)
	} else if set.Name != "" {
		origin.Type, origin.Source = "package", set.Name
		if root = d.Packages[set.Name]; root == "" {
			return nil, fmt.Errorf("the registry has no package %s", set.Name)
		}
	}
	children, err := os.ReadDir(root)
	for _, child := range children {
		t := origin
		t.Name, t.dir = child.Name(), filepath.Join(root, child.Name())
		if !t.load() {
			continue
		}
		if set.Name == "" {
			t.Path = path.Join(set.Path, t.Name)
		} else {
			t.Name = path.Dir(set.Name) + "/" + t.Name
			t.Name = t.label()
		}
		tasks = append(tasks, &t)
	}
	return tasks, err
}

// clone runs git in the environment that Harbor was given, so a test sees whatever that would send.
func clone(remote, commit, dir string) error {
	git := func(args ...string) (string, error) {
		out, err := exec.Command("git", append([]string{"-C", dir}, args...)...).CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("git %s: %w: %s", args[0], err, out)
		}
		return strings.TrimSpace(string(out)), nil
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if _, err := git("init", "-q", "--template="); err != nil {
		return err
	}
	rewritten, err := git("ls-remote", "--get-url", remote)
	if err != nil {
		return err
	}
	if err := needLoopback(rewritten); err != nil {
		return err
	}
	if _, err := git("fetch", "-q", "--depth=1", remote, commit); err != nil {
		return err
	}
	_, err = git("checkout", "-q", "FETCH_HEAD")
	return err
}

func needLoopback(address string) error {
	if u, err := url.Parse(address); err != nil || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return fmt.Errorf("the double reaches loopback only, not %s", address)
	}
	return nil
}

var namePart = regexp.MustCompile(`^[\w-][\w.-]*$`)

func (t *task) load() bool {
	text, err := os.ReadFile(filepath.Join(t.dir, "task.toml"))
	text = regexp.MustCompile(`\r\n?`).ReplaceAll(text, []byte("\n"))
	if err != nil || strings.HasPrefix(string(text), "\ufeff") || toml.Unmarshal(text, &t.toml) != nil || !exists(t.dir, "environment") {
		return false
	}
	if t.toml.Task != nil {
		org, name, _ := strings.Cut(t.toml.Task.Name, "/")
		if !namePart.MatchString(org) || !namePart.MatchString(name) || strings.Contains(t.toml.Task.Name, "..") {
			return false
		}
	}
	script := "tests/test.sh"
	if t.toml.Environment.OS == "windows" {
		script = "tests/test.bat"
	}
	tested := t.toml.Verifier.separate() || exists(t.dir, script)
	for _, step := range t.toml.Steps {
		dir := filepath.Join(t.dir, "steps", step.Name)
		if !exists(dir, "instruction.md") || !tested && !step.Verifier.separate() && !exists(dir, script) {
			return false
		}
	}
	return len(t.toml.Steps) > 0 || tested && exists(t.dir, "instruction.md")
}

func filter(tasks []*task, set dataset) ([]*task, error) {
	if len(tasks) == 0 {
		return nil, nil
	}
	include, err := matchedNames(tasks, set.Include)
	if err != nil {
		return nil, err
	}
	exclude, err := matchedNames(tasks, set.Exclude)
	tasks = slices.DeleteFunc(tasks, func(t *task) bool { return !include[t.Name] || exclude[t.Name] })
	if set.Limit != nil {
		tasks = tasks[:min(*set.Limit, len(tasks))]
	}
	return tasks, err
}

func matchedNames(tasks []*task, patterns []string) (map[string]bool, error) {
	names := map[string]bool{}
	for _, pattern := range patterns {
		re, err := regexp.Compile("(?s)^" + globToRegexp(pattern, ".", false) + "$")
		if err != nil {
			return nil, err
		}
		matched := false
		for _, t := range tasks {
			if re.MatchString(t.Name) {
				names[t.Name], matched = true, true
			}
		}
		if !matched {
			return nil, fmt.Errorf("no tasks matched the filter %q", pattern)
		}
	}
	return names, nil
}
