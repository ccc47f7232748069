package sshtarget

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/internal/testkit/sshtest"
	"github.com/hfpipe/hfpipe/internal/text/shell"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// operate returns an operator with the real programs, and a host whose login shell finds the Harbor double.
func operate(t *testing.T) (*launchtest.Operator, *fixture) {
	t.Parallel()
	f := &fixture{T: t, server: sshtest.Start(t)}
	o := launchtest.New(t)
	f.root = filepath.Join(f.server.Home, ".hfpipe")
	f.write(f.server.Home+"/.profile", "export PATH="+shell.Quote(o.Harbor.Path(os.Getenv("PATH"))))
	f.must(f.server.Configure("SendEnv AMBIENT *TOKEN *KEY HARBOR_*"))
	o.Env = append(o.Env, "SETUP_KEY="+prepareSecret)
	o.Flags = append(o.Flags, "--target", "ssh://"+sshtest.Host, "--ssh-config", f.server.Config)
	t.Cleanup(f.audit)
	return o, f
}

func TestEverySourceRunsOnTheHost(t *testing.T) {
	o, f := operate(t)
	f.write(o.Dir+"/prepare.sh", "\uFEFF{{workspace.checkout}}\r\necho {{task.branch}} >>~/prepared\r\necho \"$SETUP_KEY\"\r\n")
	o.Flags = append(o.Flags, "--prepare", "prepare.sh", "--prepare-env", "SETUP_KEY")

	dry := o.Must("hf-run", o.SubmitArgs(o.Manifest(source.Directory, plan.Provider), "--dry-run")...)
	if _, err := os.Stat(f.root); err == nil || !strings.Contains(dry, "ssh://box/~/.hfpipe/store/") {
		t.Errorf("the dry run wrote on the host, or does not name it: %s", dry)
	}
	prepared := ""
	for i, from := range launchtest.Sources {
		manifest, before := o.Manifest(from, launchtest.Modes[i%2]), f.server.Connections()
		run := o.Submit(manifest)
		if opened := f.server.Connections() - before; opened != 1 {
			t.Errorf("the submit of a %s opened %d connections", from, opened)
		}
		if status := o.Wait(run.RunID, launch.Succeeded); status.Trials.Completed != launchtest.Trials {
			t.Errorf("%s: %+v", from, status.Trials)
		}
		o.AssertClean(run.RunID, prepareSecret)
		prepared += "hfpipe/" + run.RunID + "\n"
	}
	if f.home("prepared") != prepared {
		t.Errorf("prepared %q, want %q", f.home("prepared"), prepared)
	}
	o.AssertAbsent(launchtest.Files(t, f.root+"/store"), launchtest.Canary, launchtest.PathCanary, launchtest.JobToken, launchtest.JudgeKey)
}

func TestCancelRetryArchiveAndDelete(t *testing.T) {
	o, f := operate(t)
	f.write(o.Dir+"/bad.sh", "echo no room; exit 1")
	f.write(o.Dir+"/cleanup.sh", `echo "$SETUP_KEY"; for job in ../../store/local/jobs/*/*/; do test -e "$job/end.json" || state=running; done; echo "${state-ended}" >>~/cleaned; false`)
	manifest := o.Manifest(source.Git, plan.NoInference)
	if failed := o.Run("hf-run", o.SubmitArgs(manifest, "--prepare", "bad.sh")...); failed.Code != 1 || failed.Stdout != "" || !strings.Contains(failed.Stderr, "no room") {
		t.Fatalf("got %+v", failed)
	}
	f.awaitQuiet()

	f.write(o.Dir+"/stuck.sh", stuck)
	interrupted := o.Command("hf-run", o.SubmitArgs(manifest, "--prepare", "stuck.sh")...)
	interrupted.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	f.must(interrupted.Start())
	f.awaitFile(f.server.Home + "/waiting")
	f.must(syscall.Kill(-interrupted.Process.Pid, syscall.SIGTERM))
	if interrupted.Wait() == nil {
		t.Error("an interrupted submit succeeded")
	}
	f.awaitQuiet()

	o.SetFaults(control.Fault{Kind: control.Hang, Task: "primes"})
	id := o.Submit(manifest, "--cleanup", "cleanup.sh", "--prepare-env", "SETUP_KEY").RunID
	o.Harbor.AwaitHang(t)
	f.auditArguments()
	if again := o.Submit(manifest, "--cleanup", "cleanup.sh", "--prepare-env", "SETUP_KEY"); !again.Jobs[0].Adopted {
		t.Errorf("got %+v", again)
	}
	o.Must("hf-run", "cancel", id)
	f.awaitQuiet()

	// The edit survives the next attempt, and is not what that runs: the task's digest would differ.
	edited := filepath.Join(f.root, "tasks", id, "my $tasks/primes/instruction.md")
	f.awaitFile(edited)
	f.write(edited, "edited")
	o.Must("hf-run", "retry", id)
	if archived := o.Run("hf-run", "archive", id); archived.Code != 0 || !strings.Contains(archived.Stderr, "cleanup script failed") || o.Status(id).State != launch.Cancelled {
		t.Errorf("got %+v", archived)
	}
	f.awaitQuiet()
	o.SetFaults()
	o.Must("hf-run", "retry", id)
	o.Wait(id, launch.Succeeded)
	o.AssertClean(id, prepareSecret)

	o.Must("hf-run", "delete", id)
	if kept, _ := os.ReadFile(edited); string(kept) != "edited" || f.home("cleaned") != "running\nended\n" {
		t.Errorf("the workspace holds %q after the cleanups %q", kept, f.home("cleaned"))
	}
}
