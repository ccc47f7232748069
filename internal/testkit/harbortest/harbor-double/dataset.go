package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/text/fnmatch"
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
	toml struct {
		Task  *struct{ Name string }
		Steps []struct{ Name string }
	}
}

// label is the task_name of a result.
func (t *task) label() string {
	if t.toml.Task != nil {
		return t.toml.Task.Name
	}
	return t.Name
}

func (d *double) loadTasks(ctx context.Context, c *config, scratch string) (all []*task, err error) {
	loaded := map[[3]string][]*task{}
	for i, set := range c.Datasets {
		place := [3]string{set.Repo, set.Name, set.Path}
		if loaded[place] == nil {
			if loaded[place], err = d.loadDataset(ctx, set, filepath.Join(scratch, fmt.Sprint(i))); err != nil {
				return nil, err
			}
		}
		names := map[string]bool{}
		for _, pattern := range set.Include {
			names[pattern] = true
		}
		// hfpipe names each task by an escaped pattern.
		all = append(all, slices.DeleteFunc(slices.Clone(loaded[place]), func(t *task) bool {
			return len(names) > 0 && !names["*"] && !names[fnmatch.Escape(t.Name)]
		})...)
	}
	if len(all) == 0 {
		return nil, errors.New("no tasks matched")
	}
	return all, nil
}

func (d *double) loadDataset(ctx context.Context, set dataset, scratch string) (tasks []*task, err error) {
	root, origin := set.Path, task{Type: "local", Source: filepath.Base(set.Path)}
	if repository, commit, pinned := strings.Cut(set.Repo, "@"); pinned {
		if !strings.Contains(repository, "://") {
			repository = "https://github.com/" + repository + ".git"
		}
		origin.Type, origin.GitURL, origin.Commit = "git", repository, commit
		if err := clone(repository, commit, scratch); err != nil {
			return nil, err
		}
		root = filepath.Join(scratch, set.Path)
	} else if set.Name != "" {
		origin.Type, origin.Source = "package", set.Name
		if root = d.Packages[set.Name]; root == "" {
			return nil, fmt.Errorf("the registry has no package %s", set.Name)
		}
	}
	found, err := harbor.Scanner{Release: release}.Dir(ctx, root)
	if err != nil {
		return nil, err
	}
	for _, child := range found.Tasks {
		t := origin
		t.Name, t.Digest, t.dir = child.Name, child.Digest, filepath.Join(root, child.Name)
		if text, err := os.ReadFile(filepath.Join(t.dir, "task.toml")); err == nil {
			_ = toml.Unmarshal(text, &t.toml) // the scan has accepted it
		}
		if set.Name == "" {
			t.Path = path.Join(set.Path, t.Name)
		} else {
			t.Name = path.Dir(set.Name) + "/" + t.Name
			t.Name = t.label()
		}
		tasks = append(tasks, &t)
	}
	return tasks, nil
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
