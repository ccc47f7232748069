package gitpin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	localTimeout = 30 * time.Second
	// downloadTimeouts is how many timeouts the files may take in all, as long as they keep coming.
	downloadTimeouts = 30

	useDirectory = "check it out locally and use a source of type: directory"
)

// repository is a new, partial, bare clone.
type repository struct {
	git     *anongit.Session
	name    string
	timeout time.Duration
	retry   retry.Policy
	absent  map[string]bool // the blobs of the commit that have not been fetched
}

func newRepository(ctx context.Context, name, mirror string, timeout time.Duration) (*repository, error) {
	policy, err := retry.FromEnv(os.Getenv)
	if err != nil {
		return nil, err
	}
	git, err := anongit.Open(mirror)
	if err != nil {
		return nil, err
	}
	r := &repository{git: git, name: name, timeout: timeout, retry: policy}
	if err = git.Run(ctx, r.local("init", "--quiet", "--bare", "--template=")); err == nil {
		err = os.WriteFile(filepath.Join(git.Scratch(), "config"), r.config(anongit.CloneURL(mirror, name)), 0o600)
	}
	if err != nil {
		defer git.Close()
		return nil, git.BlameFullDisk(err)
	}
	return r, nil
}

func (r *repository) config(url string) []byte {
	return fmt.Appendf(nil, `[core]
repositoryformatversion = 1
bare = true
[extensions]
partialclone = origin
[remote "origin"]
url = "%s"
promisor = true
partialclonefilter = blob:none
[protocol]
version = 2
[fetch]
negotiationAlgorithm = noop
unpackLimit = 1
[http]
lowSpeedLimit = 100
lowSpeedTime = %d
[gc]
auto = 0
[maintenance]
auto = false
`, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(url), int(math.Ceil(r.timeout.Seconds())))
}

func (r *repository) local(args ...string) anongit.Call {
	return anongit.Call{GitDir: r.git.Scratch(), Args: args, Timeout: localTimeout}
}

func (r *repository) remote(args ...string) anongit.Call {
	return anongit.Call{GitDir: r.git.Scratch(), Args: args, Timeout: r.timeout}
}

// persist repeats a call to the server while that is overloaded or drops the connection. It returns the last failure as it is.
func (r *repository) persist(ctx context.Context, call func() error) error {
	var last error
	_ = r.retry.Do(ctx, func() error {
		if last = call(); anongit.Transient(last) {
			return retry.Again(last)
		}
		return nil
	})
	if last != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return last
}

// resolve returns the commit of a branch, a tag, a full ref or HEAD.
func (r *repository) resolve(ctx context.Context, ref string) (string, error) {
	names := []string{"refs/heads/" + ref, "refs/tags/" + ref}
	if ref == "HEAD" || strings.HasPrefix(ref, "refs/") {
		names = []string{ref}
	}
	args := []string{"ls-remote", "origin"}
	for _, name := range names {
		args = append(args, name, name+"^{}")
	}
	var listing string
	err := r.persist(ctx, func() (err error) {
		listing, err = r.git.Output(ctx, r.remote(args...))
		return err
	})
	if err != nil {
		return "", r.explain(err)
	}
	commits := commitsOf(names, listing)
	switch {
	case len(commits) == 1:
		return commits[0], nil
	case len(commits) > 1:
		return "", fault.Reject("git_revision_ambiguous", "%q is both a branch and a tag", ref).At(r.name).
			WithHint("say %s or %s", fault.Quote(names[0]), fault.Quote(names[1]))
	case isHex(ref):
		return "", r.noRevision("there is no branch or tag %q", ref).WithHint("a commit needs all its 40 digits")
	}
	return "", r.noRevision("there is no branch or tag %q", ref)
}

// commitsOf returns the distinct commits that the output of ls-remote gives to exactly these names.
func commitsOf(names []string, listing string) []string {
	ids := map[string]string{}
	for line := range strings.SplitSeq(listing, "\n") {
		if id, name, _ := strings.Cut(line, "\t"); isObjectID(id) {
			ids[name] = id
		}
	}
	var commits []string
	for _, name := range names {
		if peeled, annotated := ids[name+"^{}"]; annotated {
			commits = append(commits, peeled)
		} else if id, ok := ids[name]; ok {
			commits = append(commits, id)
		}
	}
	return slices.Compact(commits)
}

// fetchCommit fetches a commit and its trees. A server that cannot filter sends the files too.
func (r *repository) fetchCommit(ctx context.Context, commit string) error {
	err := r.persist(ctx, func() error {
		return r.git.Run(ctx, r.remote("fetch", "--quiet", "--no-tags", "--recurse-submodules=no", "--depth=1", "--filter=blob:none", "origin", commit))
	})
	if anongit.Says(err, "not our ref", "couldn't find remote ref", "unadvertised object") {
		return r.noRevision("there is no commit %s", commit).WithHint("push it, or pin a commit that is public")
	}
	if anongit.Says(err, "bad revision", "did not send all necessary objects") {
		return r.noRevision("%s is not a commit", commit)
	}
	if err != nil {
		return r.explain(err)
	}
	fetched, err := r.git.Output(ctx, r.local("rev-parse", "--verify", "--quiet", "FETCH_HEAD^{commit}"))
	if _, failed := errors.AsType[*anongit.Failure](err); err != nil && !failed {
		return err
	}
	if fetched != commit {
		return r.noRevision("%s is not a commit", commit).WithHint("for a tag, pin the commit that it points to")
	}
	r.absent = map[string]bool{}
	call := r.local("rev-list", "--objects", "--quiet", "--missing=print", commit)
	call.Read = func(out io.Reader) error {
		lines := bufio.NewScanner(out)
		for lines.Scan() {
			r.absent[strings.TrimPrefix(lines.Text(), "?")] = true
		}
		return lines.Err()
	}
	return r.git.Run(ctx, call)
}

// fetchBlobs fetches the content of the entries in one request.
func (r *repository) fetchBlobs(ctx context.Context, entries []entry) error {
	var wanted strings.Builder
	for _, e := range entries {
		if r.absent[e.id] {
			delete(r.absent, e.id)
			wanted.WriteString(e.id + "\n")
		}
	}
	if wanted.Len() == 0 {
		return nil
	}
	call := r.remote("fetch", "--quiet", "--no-tags", "--recurse-submodules=no", "--no-write-fetch-head", "--filter=blob:none", "--stdin", "origin")
	call.Timeout = max(r.timeout, r.timeout*downloadTimeouts)
	return r.explain(r.persist(ctx, func() error {
		call.Stdin = strings.NewReader(wanted.String())
		return r.git.Run(ctx, call)
	}))
}

func (r *repository) noRevision(format string, args ...any) *fault.Error {
	return fault.Reject("git_revision_missing", format, args...).At(r.name)
}

// explain turns what git says of a server into a fault.
func (r *repository) explain(err error) error {
	switch {
	case fault.CodeOf(err) == "git_timeout" || anongit.Says(err, "Operation too slow"):
		return fault.Env("git_timeout", "timed out after %s waiting for the Git server", r.timeout).At(r.name).
			WithHint("try again, or raise --timeout")
	case anongit.NotPublic(err):
		return fault.Reject("git_not_public", "the repository is private or does not exist").At(r.name).
			WithHint("Git sources are read without credentials; for a private one, " + useDirectory)
	}
	if failure, ok := errors.AsType[*anongit.Failure](err); ok {
		return fault.Env("git_failed", "%w", failure).At(r.name).WithHint("check the network and the proxy variables, and try again")
	}
	return err
}
