package tree

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/text/nfc"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// GitFiles is what Git keeps of a directory: the tracked files, the others that are not ignored, and their parents.
// Git itself is asked, since only its index knows which files were added in spite of a pattern.
type GitFiles struct {
	root  string
	paths map[string]bool
	sum   [sha256.Size]byte // changes with paths
}

// ListGitFiles runs git in root, which is absolute.
func ListGitFiles(ctx context.Context, root string) (*GitFiles, error) {
	g := &GitFiles{root: root, paths: map[string]bool{}}
	return g, g.add(ctx, "")
}

// keeps also tries NFC, in which Git on macOS lists names. A name that is not in NFC is then refused, not lost.
func (g *GitFiles) keeps(path string) bool {
	return g == nil || g.paths[path] || g.paths[nfc.String(path)]
}

// add lists dir, and each repository or submodule below it by its own rules.
func (g *GitFiles) add(ctx context.Context, dir string) error {
	listed, err := lsFiles(ctx, filepath.Join(g.root, dir))
	if err != nil {
		return err
	}
	g.sum = sha256.Sum256(append(g.sum[:], listed...))
	for line := range strings.FieldsFuncSeq(listed, func(r rune) bool { return r == 0 }) {
		// With -t and --stage, an untracked path follows "? ", and a tracked one a tag, its mode, its object and a tab.
		path, isRepository := line[2:], strings.HasSuffix(line, "/")
		if line[0] != '?' {
			_, path, _ = strings.Cut(line, "\t")
			isRepository = strings.HasPrefix(line[2:], "160000 ")
		}
		path = join(dir, strings.TrimSuffix(path, "/"))
		for p := path; p != "" && !g.paths[p]; p = parentOf(p) {
			g.paths[p] = true
		}
		if isRepository && hasGitEntry(filepath.Join(g.root, path)) {
			if err := g.add(ctx, path); err != nil {
				return err
			}
		}
	}
	return nil
}

func hasGitEntry(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// lsFiles takes a directory that lies in no clone, or that its clone ignores as a whole, for the top of an empty repository.
func lsFiles(ctx context.Context, dir string) (string, error) {
	list := []string{"-c", "core.fsmonitor=false", "ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard"}
	top := dir
	for !hasGitEntry(top) && top != filepath.Dir(top) {
		top = filepath.Dir(top)
	}
	if hasGitEntry(top) {
		if listed, err := git(ctx, dir, list...); err != nil || listed != "" {
			return listed, err
		}
	}
	empty, err := os.MkdirTemp("", "hfpipe-git-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(empty)
	if empty, err = filepath.Abs(empty); err == nil {
		_, err = git(ctx, empty, "init", "--quiet", "--bare", "--template=")
	}
	if err != nil {
		return "", err
	}
	return git(ctx, dir, append([]string{"--git-dir", empty, "--work-tree", "."}, list...)...)
}

func git(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = dir
	// In a hook these point at the hook's repository, by paths that are relative to its top.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}, name)
	})
	out, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fault.Env("git_failed", "git cannot say which files it ignores: %s", bytes.TrimSpace(failed.Stderr)).At(dir)
	} else if err != nil {
		return "", fault.Env("git_failed", "git is needed to say which files it ignores: %w", err).WithHint("install git, or exclude the files by pattern")
	}
	return string(out), nil
}
