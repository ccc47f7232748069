package workspace

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/remote/anongit"
	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

type fixture struct {
	*testing.T
	Workspace
	server *gittest.Server
	origin *gittest.Repository
	first  string
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, server: gittest.NewServer(t)}
	f.origin = f.server.Repository("acme/tools")
	f.first = f.push("main", "one")
	f.Workspace = Workspace{
		Path: filepath.Join(t.TempDir(), "-a b;$(c)'"), TaskBranch: "hfpipe/run",
		Repository: Repository{URL: f.server.URL + "/acme/tools.git", Branch: "main"},
	}
	if err := os.Mkdir(f.Path, 0o700); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *fixture) push(branch, content string) string {
	return f.origin.Commit(branch, gittest.Files{"file": gittest.Text(content), "other": gittest.Text("other")})
}

// sh runs a script in the workspace, as its user would.
func (f *fixture) sh(script string) string {
	f.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = f.Path
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "URL=" + f.URL, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=t", "GIT_COMMITTER_NAME=t", "EMAIL=t@example.invalid",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (f *fixture) want(script, output string) {
	f.Helper()
	if got := f.sh(script); got != output {
		f.Errorf("%s: got %q, want %q", script, got, output)
	}
}

func (f *fixture) prepare() {
	f.Helper()
	if err := f.Checkout(f.Context()); err != nil {
		f.Fatal(err)
	}
	if err := f.Verify(f.Context()); err != nil {
		f.Fatal(err)
	}
}

// refused demands the code, and that no file has changed.
func (f *fixture) refused(code string, step func() error) {
	f.Helper()
	const snapshot = "find . -type f -exec cksum {} + | sort"
	before := f.sh(snapshot)
	if err := step(); fault.CodeOf(err) != code {
		f.Errorf("got %v, want %s", err, code)
	}
	f.want(snapshot, before)
}

func (f *fixture) checkout() error { return f.Checkout(f.Context()) }
func (f *fixture) verify() error   { return f.Verify(f.Context()) }

func TestAFreshWorkspaceKeepsItsFilesAndIgnoresAnEnclosingRepository(t *testing.T) {
	f := setUp(t)
	f.sh(`git init -q ..; git -C .. remote add origin "$URL"; git -C .. commit -q --allow-empty -m outer; echo mine >notes`)
	f.refused("workspace_missing", f.verify)
	f.prepare()
	f.want("git status -sb; cat file; git -C .. log --format=%s", "## hfpipe/run...origin/main\n?? notes\noneouter\n")
	f.server.AssertAnonymous(t)
}

// killFirstCheckout lets git write a and file, and kills it as it comes to other.
func (f *fixture) killFirstCheckout() {
	f.Helper()
	f.origin.Commit("main", gittest.Files{"a": gittest.Link("file"), "file": gittest.Text("whole"), "other": gittest.Text("other")})
	f.sh(`git init -q; git config filter.die.smudge 'kill -KILL $PPID'; mkdir -p .git/info; echo 'other filter=die' >.git/info/attributes; echo mine >notes`)
	if f.checkout() == nil {
		f.Fatal("git was not killed")
	}
	f.want("rm .git/info/attributes; ls . .git/index.lock", ".git/index.lock\n\n.:\na\nfile\nnotes\n")
}

func TestAKilledFirstCheckoutDoesNotBlockTheNext(t *testing.T) {
	f := setUp(t)
	f.killFirstCheckout()
	f.sh("printf who >file")
	f.push("main", "moved on")
	f.prepare()
	f.want("git status -sb; cat file; find .git -name "+begunName, "## hfpipe/run...origin/main\n?? notes\nmoved on")
}

func TestARefusedFirstCheckoutLeavesNothingToTakeBack(t *testing.T) {
	files := gittest.Files{}
	for _, name := range strings.Fields("0 1 2 3 4 5 6 7 8 9") {
		files[name] = gittest.Text("whole")
	}
	for name, own := range map[string]string{
		"files in the way": "for n in $(seq 0 9); do printf who >$n; done",
		"a git at work":    "git init -q; echo mine >notes; git add notes; touch .git/index.lock",
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.origin.Commit("main", files)
			const state = "cat *; git ls-files 2>/dev/null || :; ls .git/*.lock 2>/dev/null || :"
			before := f.sh(own + "; " + state)
			for range 2 {
				if f.checkout() == nil {
					t.Error("the checkout succeeded")
				}
				f.want(state, before)
			}
		})
	}
}

func TestAnEditAfterAKilledCheckoutSurvives(t *testing.T) {
	for _, edit := range []string{"whole and more", "wrong"} {
		t.Run(edit, func(t *testing.T) {
			f := setUp(t)
			f.killFirstCheckout()
			f.sh("printf '" + edit + "' >file")
			if err := f.checkout(); !anongit.Says(err, "would be overwritten") {
				t.Errorf("got %v", err)
			}
			f.want("cat file", edit)
		})
	}
}

func TestReuseKeepsCommitsEditsBranchAndUntrackedFiles(t *testing.T) {
	f := setUp(t)
	f.prepare()
	f.sh("git checkout -qb mine; git commit -q --allow-empty -m mine; echo edit >file; echo staged >other; git add other; echo new >untracked")
	const state = "git rev-parse HEAD; git status -sb; git diff HEAD; git stash list"
	before := f.sh(state)
	moved := f.push("main", "two")
	f.prepare()
	f.want(state, before)
	f.want("git rev-parse origin/main", moved+"\n")
}

func TestTheWorkspacesOwnConfigurationSendsNothing(t *testing.T) {
	f := setUp(t)
	f.sh(`git init -q; git config http.extraHeader 'Authorization: Bearer saved'; git config credential.helper '!touch ran'
		mkdir -p .git/hooks; printf '#!/bin/sh\ntouch ran' >.git/hooks/post-checkout; chmod +x .git/hooks/post-checkout`)
	f.prepare()
	f.want("git remote get-url origin; ls", f.URL+"\nfile\nother\n")
	f.sh("git remote remove origin")
	f.URL = f.server.URL + "/acme/private.git"
	f.refused("git_not_public", f.checkout)
	f.server.AssertAnonymous(t)
}

func TestTheTaskBranchIsTheLocalOneThenOrigins(t *testing.T) {
	f := setUp(t)
	f.push("hfpipe/run", "pushed")
	f.prepare()
	f.want("git status -sb; cat file", "## hfpipe/run...origin/hfpipe/run\npushed")
	f.sh("echo local >file; git commit -qam local; git checkout -q --orphan unborn; git rm -qrf .")
	f.prepare()
	f.want("git branch --show-current; cat file", "hfpipe/run\nlocal\n")
}

func TestPinnedCommit(t *testing.T) {
	f := setUp(t)
	second := f.push("main", "two")
	f.Commit = f.first
	f.refused("workspace_moved", f.checkout)

	f.Branch = ""
	f.prepare()
	f.want("git rev-parse HEAD", f.first+"\n")
	f.sh("git commit -q --allow-empty -m mine; echo edit >other")
	f.prepare()
	mine := f.sh("git rev-parse HEAD")

	f.Branch, f.Commit = "main", second
	f.refused("workspace_moved", f.verify)
	f.prepare()
	f.want("git status -sb; git rev-parse HEAD hfpipe/run", "## hfpipe/run-2...origin/main\n M other\n"+second+"\n"+mine)

	f.sh("git checkout -q hfpipe/run; echo precious >file")
	if err := f.checkout(); err == nil {
		t.Error("the checkout did not stop at an edit that it would overwrite")
	}
	f.want("cat file", "precious\n")
}

func TestBranchNamesStayText(t *testing.T) {
	f := setUp(t)
	f.Branch = "--upload-pack=x;$(touch${IFS}ran)`id`'"
	f.refused("git_revision_missing", f.checkout)
	f.push(f.Branch, "odd")
	f.prepare()
	f.want("ls; cat file", "file\nother\nodd")
}

func TestWhatVerificationRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		damage, code string
		stopsDefault bool
	}{
		"no checkout":    {"rm -rf .git", "workspace_missing", false},
		"broken":         {"rm -rf .git/*", "workspace_missing", true},
		"another root":   {"mkdir sub; git config core.worktree \"$PWD/sub\"", "workspace_root", true},
		"no origin":      {"git remote remove origin", "workspace_origin", false},
		"another origin": {`git remote set-url origin "${URL%.git}"`, "workspace_origin", true},
		"another push":   {`git remote set-url --push origin "$URL/fork"`, "workspace_origin", true},
		"no head":        {"git checkout -q --orphan unborn", "workspace_no_head", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.Commit = f.first
			f.prepare()
			f.sh(c.damage)
			f.refused(c.code, f.verify)
			if c.stopsDefault {
				f.refused(c.code, f.checkout)
			}
		})
	}
}

func TestWithoutARepositoryTheDirectoryIsEnough(t *testing.T) {
	f := setUp(t)
	f.Repository = Repository{}
	f.prepare()
	f.want("ls -A", "")
	os.Remove(f.Path)
	if err := f.verify(); fault.CodeOf(err) != "workspace_missing" {
		t.Error(err)
	}
}
