package sshtarget

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
)

// stuck leaves children that ignore TERM or flee its session, and then waits.
const stuck = `trap 'echo got TERM; exit 1' TERM
(trap '' TERM; exec sleep 600) >/dev/null 2>&1 &
setsid sleep 600 >/dev/null 2>&1 &
echo "waiting with $SETUP_KEY and $SETUP_PIN"; : >~/waiting; wait`

func TestWhatIsRefusedWithoutAConnection(t *testing.T) {
	f := setUp(t)
	good := f.options
	for code, damage := range map[string]func(*Options){
		"placeholder_unresolved": func(o *Options) { o.Cleanup = "echo {{repository.branch}}" },
		"secret_missing":         func(o *Options) { o.PrepareEnv = []string{"HFPIPE_TEST_UNSET"} },
		"git_credential":         func(o *Options) { o.PrepareEnv = []string{"ALIAS"} },
		"secret_found":           func(o *Options) { o.Prepare = "# " + prepareSecret },
		"ssh_config":             func(o *Options) { o.SSHConfig += ".absent" },
	} {
		f.options = good
		damage(&f.options)
		_, err := f.submit(t.Context())
		f.failedClosed(err, code)
	}
	if n := f.server.Connections(); n > 0 {
		t.Errorf("%d connections", n)
	}
}

func TestAFailedStartLeavesNothingAndDoesNotBlockTheNext(t *testing.T) {
	prepare := func(script string) func(*fixture) { return func(f *fixture) { f.options.Prepare = script } }
	run := func(text string) func(*fixture) {
		return func(f *fixture) { f.request.Environment["CONTROLLER"] = text }
	}
	for name, c := range map[string]struct {
		damage func(*fixture)
		code   string
		texts  []string
	}{
		"host key":  {func(f *fixture) { f.must(f.server.Trust("stranger")) }, "ssh_host_key", nil},
		"directory": {func(f *fixture) { f.write(f.root+"/tasks", "") }, "workspace_unwritable", nil},
		"profile":   {prepare("echo exit >~/.bash_profile"), "ssh_profile", nil},
		"prepare fails": {
			prepare(`seq 100; sleep 600 >/dev/null 2>&1 & echo "$SETUP_KEY, $SETUP_PIN" >&2; (exit 7); echo after`),
			"prepare_failed", []string{"prepare script failed (it exited with 7); its last lines:\n82\n", "100\n[redacted], [redacted]"},
		},
		"prepare times out": {
			func(f *fixture) { f.options.Prepare, f.options.PrepareTimeoutSeconds = stuck, 1 }, "prepare_timeout", []string{"did not finish in 1s"},
		},
		"controller exits early": {run(`echo "no GPU for $JOB_KEY"; sleep 600 & exit 1`), "controller_exited", []string{"no GPU for [redacted]"}},
		"controller is never ready": {
			func(f *fixture) {
				run(`trap 'beat; exit' TERM; sleep 600 & wait`)(f)
				f.options.ReadyTimeoutSeconds = 1
			}, "controller_not_ready", nil,
		},
		"its heartbeat does not parse": {run(`echo() { printf {; }; beat; exit 1`), "controller_exited", nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			options, healthy := f.options, f.request.Environment["CONTROLLER"]
			c.damage(f)
			_, err := f.submit(t.Context())
			f.failedClosed(err, c.code, c.texts...)

			f.must(f.server.Trust("host"))
			os.Remove(f.root + "/tasks")
			os.Remove(f.server.Home + "/.bash_profile")
			f.options, f.request.Environment["CONTROLLER"] = options, "sleep 0.2; : >loaded; "+healthy
			job := f.started()
			if _, err := os.Stat(f.workspace() + "/loaded"); err != nil || job.Adopted {
				t.Errorf("the next start adopted, or did not wait for its own heartbeat: %+v, %v", job, err)
			}
			f.cancel(job)
		})
	}
}

func TestAnUnsupportedPlatform(t *testing.T) {
	f := setUp(t)
	f.write(f.server.Home+"/bin/uname", "#!/bin/sh\necho Darwin arm64\n")
	f.must(f.server.Setenv("PATH", f.server.Home+"/bin:/usr/bin:/bin"))
	_, err := f.submit(t.Context())
	f.failedClosed(err, "platform_unsupported", "Darwin arm64")
}

func TestTheToolkitIsUploadedOnlyWhenItDiffers(t *testing.T) {
	f := setUp(t)
	upload := func() int64 {
		before := f.server.Received()
		f.cancel(f.started())
		return f.server.Received() - before
	}
	if sent := upload(); sent > 64<<10 {
		t.Errorf("%d bytes went to a host that has the toolkit", sent)
	}

	f.must(os.Remove(f.kitDir() + "/hf-job"))
	f.write(f.kitDir()+"/hf-job", "#!/bin/sh\nexit 1\n")
	f.must(os.RemoveAll(f.root + "/store"))
	agent, err := os.Stat(kit.dir + "/hf-launch")
	f.must(err)
	f.server.CutAfter(agent.Size()*8/10, 0) // the upload goes on where it was cut
	if sent := upload(); sent < agent.Size() || sent > agent.Size()*12/10 || !f.wasTold("the connection was lost") {
		t.Errorf("%d bytes went to replace a toolkit of %d, and the user was told %q", sent, agent.Size(), f.told)
	}
	if left, _ := os.ReadDir(f.root + "/toolkits"); len(left) != 1 {
		t.Errorf("the uploads left %v", left)
	}

	f.must(os.RemoveAll(f.root))
	f.write(f.root, "")
	_, err = f.submit(t.Context())
	f.failedClosed(err, "ssh_toolkit", "mkdir")
}

func TestACheckoutThatDoesNotVerifyStartsNothing(t *testing.T) {
	f := setUp(t)
	git := gittest.NewServer(t)
	origin := git.Repository("acme/tools")
	first := origin.Commit("-b;$(touch${IFS}ran)", gittest.Files{"file": gittest.Text("one")})
	second := origin.Commit("-b;$(touch${IFS}ran)", gittest.Files{"file": gittest.Text("two")})
	f.options.WorkspaceRepo, f.options.WorkspaceBranch = git.URL+"/acme/tools.git", "-b;$(touch${IFS}ran)"
	for _, c := range []struct{ script, commit, code, text string }{
		{"true", second, "workspace_missing", "not a Git checkout"},
		{"", first, "prepare_failed", "not at the pinned commit"},
		{"git init -q; git remote add origin {{repository.clone_url}}", second, "workspace_no_head", ""},
		{"{{workspace.checkout}}; git checkout -q HEAD^", second, "workspace_moved", first},
		{`{{workspace.checkout}}; mkdir "$SETUP_KEY"; git config core.worktree "$PWD/$SETUP_KEY"`, second, "workspace_root", "/[redacted],"},
		{"git init -q; git remote add origin https://git.example/other", second, "workspace_origin", ""},
	} {
		f.must(os.RemoveAll(f.workspace()))
		f.write(f.workspace()+"/notes", "mine")
		f.options.Prepare, f.options.WorkspaceCommit = c.script, c.commit
		_, err := f.submit(t.Context())
		f.failedClosed(err, c.code, c.text)
		f.awaitFile(f.workspace() + "/notes")
	}
	f.options.Prepare = ""
	_, err := f.submit(t.Context())
	f.failedClosed(err, "prepare_failed", "origin is not")

	f.must(os.RemoveAll(f.workspace()))
	f.cancel(f.started())
	git.AssertAnonymous(t)
}

func TestCancellingAStart(t *testing.T) {
	for name, c := range map[string]struct{ prepare, controller, mark, warning string }{
		"in prepare":    {stuck, "", "../../../waiting", "prepare script was cancelled; its last lines:\na noisy profile\nwaiting with [redacted] and [redacted]\ngot TERM"},
		"before a beat": {"", "echo loading; sleep 0.2; : >waiting; exec sleep 600", "waiting", "start was cancelled; its last lines:\nloading"},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.options.Prepare, f.request.Environment["CONTROLLER"] = c.prepare, c.controller
			ctx, cancel := context.WithCancel(t.Context())
			result := f.submitAside(ctx)
			f.awaitFile(filepath.Join(f.workspace(), c.mark))
			f.auditArguments()
			cancel()
			f.failedClosed(result(), "io", "context canceled")
			if !f.wasTold(c.warning) {
				t.Errorf("the user was told %q", f.told)
			}
		})
	}
}

func TestLosingTheConnectionEndsThePrepareScript(t *testing.T) {
	f := setUp(t)
	f.options.Prepare = stuck
	result := f.submitAside(t.Context())
	f.awaitFile(f.server.Home + "/waiting")
	f.server.Drop()
	f.failedClosed(result(), "ssh_lost")
}

func TestACancelFromElsewhereEndsThePrepareScript(t *testing.T) {
	f := setUp(t)
	f.options.Prepare = stuck
	result := f.submitAside(t.Context())
	f.awaitFile(f.server.Home + "/waiting")
	other := f.open()
	f.must(other.StopStart(t.Context()))
	f.must(other.Close())
	f.failedClosed(result(), "prepare_cancelled", "got TERM")
}

func TestTheScriptOfAKilledAgentIsEndedByTheNextStartOrItsLimit(t *testing.T) {
	f := setUp(t)
	killAgent := func() {
		result := f.submitAside(t.Context())
		f.awaitFile(f.server.Home + "/waiting")
		for pid, args := range f.processes() {
			if strings.Contains(args, "ssh-host serve") {
				f.must(syscall.Kill(pid, syscall.SIGKILL))
			}
		}
		if result() == nil {
			t.Fatal("the start succeeded")
		}
		f.must(os.Remove(f.server.Home + "/waiting"))
	}
	f.options.Prepare, f.options.PrepareTimeoutSeconds = stuck, 8
	killAgent()
	f.awaitQuiet()

	f.options.PrepareTimeoutSeconds = 600
	killAgent()
	f.options.Prepare = ""
	f.cancel(f.started())
}
