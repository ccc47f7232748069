package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	remoteRefs = "refs/remotes/origin/"
	// pinRef holds a pinned commit that came without a branch.
	pinRef = "refs/hfpipe/pinned"
)

// Checkout is the default prepare step. It makes the workspace a checkout of its repository, if it has one,
// and puts it on the task branch. A HEAD that is there already stays, unless it lacks the pinned commit.
func (w Workspace) Checkout(ctx context.Context) error {
	return w.withGit(func(c checkout) error {
		_, err := os.Lstat(c.gitDir())
		fresh, hasOrigin := errors.Is(err, fs.ErrNotExist), false
		if !fresh {
			if err := c.checkRoot(ctx); err != nil {
				return err
			}
			if hasOrigin, err = c.checkOrigin(ctx); err != nil {
				return err
			}
		}
		base, err := c.download(ctx)
		if err != nil {
			return err
		}
		var steps [][]string
		if fresh {
			steps = append(steps, []string{"init", "--quiet"})
		}
		if !hasOrigin {
			steps = append(steps, []string{"remote", "add", "--", "origin", c.URL})
		}
		steps = append(steps, []string{"fetch", "--quiet", "--no-tags", "--recurse-submodules=no", "--no-auto-gc", c.session.Scratch(), "+refs/*:refs/*"})
		if err := c.run(ctx, steps...); err != nil {
			return err
		}
		return c.enterTaskBranch(ctx, base)
	})
}

func (c checkout) run(ctx context.Context, steps ...[]string) error {
	for _, args := range steps {
		if _, err := c.git(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// download fetches the base and origin's task branches into the scratch repository, and returns the base's commit.
func (c checkout) download(ctx context.Context) (string, error) {
	protocol, _, _ := strings.Cut(c.URL, ":")
	git := func(args ...string) (string, error) {
		return c.session.Output(ctx, anongit.Call{GitDir: c.session.Scratch(), Args: args, Protocol: "https:" + protocol})
	}
	from, base, name := "refs/heads/"+c.Branch, remoteRefs+c.Branch, fmt.Sprintf("branch %q", c.Branch)
	if c.Branch == "" {
		from, base, name = c.Commit, pinRef, "commit "+c.Commit
	}
	if _, err := git("init", "--quiet", "--bare", "--template="); err != nil {
		return "", err
	}
	_, err := git("fetch", "--quiet", "--no-tags", "--", c.URL, "+"+from+":"+base, "+refs/heads/"+c.TaskBranch+"*:"+remoteRefs+c.TaskBranch+"*")
	switch {
	case anongit.NotPublic(err):
		return "", fault.Reject("git_not_public", "the repository is private or does not exist").At(c.URL).
			WithHint("it is fetched without credentials; a prepare script of your own can use those of the host")
	case anongit.Says(err, "couldn't find remote ref", "not our ref", "invalid refspec"):
		return "", fault.Reject("git_revision_missing", "there is no %s", name).At(c.URL)
	case err != nil:
		return "", err
	}
	head, err := git("rev-parse", "--verify", base+"^{commit}")
	if err == nil && c.Commit != "" && head != c.Commit {
		err = fault.Reject("workspace_moved", "the %s is at %s, not at the pinned commit %s", name, head, c.Commit).At(c.URL).
			WithHint("pin the new commit, or leave out --workspace-branch")
	}
	return head, err
}

func (c checkout) enterTaskBranch(ctx context.Context, base string) error {
	head, holds, err := c.inspect(ctx, "HEAD")
	if err != nil || holds {
		return err
	}
	commit, steps, err := c.planTaskBranch(ctx, base)
	switch {
	case err != nil:
		return err
	case head == "":
		return c.checkOutFirst(ctx, commit, steps)
	}
	return c.run(ctx, steps...)
}

// planTaskBranch takes the first of TASK, TASK-2, … that is free or holds the pin.
func (c checkout) planTaskBranch(ctx context.Context, base string) (commit string, steps [][]string, _ error) {
	name := c.TaskBranch
	for n := 2; ; n++ {
		local, holds, err := c.inspect(ctx, "refs/heads/"+name)
		if err != nil || holds {
			return local, [][]string{switchTo(name)}, err
		}
		if local == "" {
			return c.planNewBranch(ctx, name, base)
		}
		name = fmt.Sprintf("%s-%d", c.TaskBranch, n)
	}
}

func (c checkout) inspect(ctx context.Context, ref string) (commit string, holdsPin bool, err error) {
	if commit, err = c.commitOf(ctx, ref); err == nil {
		holdsPin, err = c.holdsPin(ctx, commit)
	}
	return commit, holdsPin, err
}

func (c checkout) planNewBranch(ctx context.Context, name, base string) (commit string, steps [][]string, _ error) {
	pushed, holds, err := c.inspect(ctx, remoteRefs+name)
	if err != nil {
		return "", nil, err
	}
	start, upstream := base, c.Branch
	if holds {
		start, upstream = pushed, name
	}
	steps = [][]string{switchTo("-b", name, start)}
	if upstream != "" {
		steps = append(steps,
			[]string{"config", "branch." + name + ".remote", "origin"},
			[]string{"config", "branch." + name + ".merge", "refs/heads/" + upstream})
	}
	return start, steps, nil
}

// switchTo fails rather than overwrite a file, even an ignored one.
func switchTo(args ...string) []string {
	return append(append([]string{"checkout", "--quiet", "--no-overwrite-ignore"}, args...), "--")
}
