// Package workspace prepares and verifies the directory in which a Job starts on an SSH host.
//
// A workspace belongs to its user. Nothing here resets, cleans or stashes, so commits, edits and untracked files survive;
// only the files of a first checkout that was cut short are written anew.
// The network is reached only from a new repository in an anonymous environment, so a credential in the
// workspace's own configuration is never sent. A repository that encloses the workspace does not count as its checkout.
package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Workspace is a directory, and what should be checked out in it.
type Workspace struct {
	Path       string // absolute
	TaskBranch string
	Repository
}

// Repository is the origin of a workspace. Its zero value is none.
type Repository struct {
	URL    string
	Branch string // the base branch
	Commit string // pins the base; with no branch it is the base
}

// checkout is git at work in a workspace.
type checkout struct {
	Workspace
	session *anongit.Session
}

func (w Workspace) withGit(use func(checkout) error) error {
	if w.URL == "" {
		return nil
	}
	session, err := anongit.Open("")
	if err != nil {
		return err
	}
	defer session.Close()
	return use(checkout{w, session})
}

func (c checkout) gitDir() string { return filepath.Join(c.Path, ".git") }

func (c checkout) git(ctx context.Context, args ...string) (string, error) {
	return c.session.Output(ctx, anongit.Call{GitDir: c.gitDir(), Dir: c.Path, Args: args, Protocol: "file"})
}

// ask returns git's answer, or "" where git says no by failing.
func (c checkout) ask(ctx context.Context, args ...string) (string, error) {
	answer, err := c.git(ctx, args...)
	if _, refused := errors.AsType[*anongit.Failure](err); refused {
		return "", nil
	}
	return answer, err
}

func (c checkout) commitOf(ctx context.Context, revision string) (string, error) {
	return c.ask(ctx, "rev-parse", "--verify", "--quiet", revision+"^{commit}")
}

// holdsPin reports whether the commit head descends from the pinned one, or nothing is pinned.
func (c checkout) holdsPin(ctx context.Context, head string) (bool, error) {
	if c.Commit == "" || head == "" {
		return head != "", nil
	}
	base, err := c.ask(ctx, "merge-base", c.Commit, head)
	return base == c.Commit, err
}

// Verify fails unless the workspace is a directory and, if it has a repository, the top of a checkout of that
// with a HEAD that contains the pinned commit. It changes nothing.
func (w Workspace) Verify(ctx context.Context) error {
	if info, err := os.Stat(w.Path); err != nil || !info.IsDir() {
		return w.invalid("workspace_missing", "the workspace is gone")
	}
	return w.withGit(func(c checkout) error {
		if err := c.checkRoot(ctx); err != nil {
			return err
		}
		switch found, err := c.checkOrigin(ctx); {
		case err != nil:
			return err
		case !found:
			return w.invalid("workspace_origin", "the checkout has no remote called origin")
		}
		head, err := c.commitOf(ctx, "HEAD")
		if err != nil {
			return err
		}
		if head == "" {
			return w.invalid("workspace_no_head", "the checkout has no commit at HEAD")
		}
		if holds, err := c.holdsPin(ctx, head); err != nil || holds {
			return err
		}
		return w.invalid("workspace_moved", "HEAD is %s, which does not contain the pinned commit %s", head, w.Commit)
	})
}

func (w Workspace) invalid(code, format string, args ...any) error {
	return fault.Reject(code, format, args...).At(w.Path).
		WithHint("a prepare script must leave a checkout of %s there, as {{workspace.checkout}} does", w.URL)
}

func (c checkout) checkRoot(ctx context.Context) error {
	top, err := c.ask(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return err
	}
	if top == "" {
		return c.invalid("workspace_missing", "the workspace is not a Git checkout")
	}
	if physical, err := filepath.EvalSymlinks(c.Path); err != nil || top == physical {
		return err
	}
	return c.invalid("workspace_root", "the top of the checkout is %s, not the workspace", fault.Quote(top))
}

// checkOrigin reports whether there is an origin, and fails if it is another. That one is not shown: it may hold a token.
func (c checkout) checkOrigin(ctx context.Context) (found bool, err error) {
	fetch, err := c.ask(ctx, "config", "--get-all", "remote.origin.url")
	if err != nil || fetch == "" {
		return false, err
	}
	push, err := c.ask(ctx, "config", "--get-all", "remote.origin.pushurl")
	if err != nil || fetch == c.URL && (push == "" || push == c.URL || c.Commit == "") {
		return true, err
	}
	return true, fault.Reject("workspace_origin", "the checkout's origin is not %s", c.URL).At(c.Path).
		WithHint("look at `git remote -v` there; correct it, or move the workspace away")
}
