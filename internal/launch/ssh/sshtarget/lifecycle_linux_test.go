package sshtarget

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/run/storepath"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/store"
)

func TestEachProcessGetsOnlyItsOwnVariablesWhateverTheConfigurationSays(t *testing.T) {
	f := setUp(t)
	socket := shared + "/agent"
	agent := exec.Command(clitest.Need(t, "ssh-agent"), "-D", "-a", socket)
	f.must(agent.Start())
	defer agent.Wait()         //nolint:errcheck // it is killed
	defer agent.Process.Kill() //nolint:errcheck // it runs
	f.await("the agent has the key", func() bool {
		add := exec.Command("ssh-add", f.server.Dir+"/user")
		add.Env = []string{"SSH_AUTH_SOCK=" + socket}
		return add.Run() == nil
	})
	f.must(os.Remove(f.server.Dir + "/user")) // so the login is the agent's
	f.must(f.server.Configure(`IdentityAgent ` + socket + `
SendEnv AMB?ENT SETUP_* GH_TOKEN
ForwardAgent yes
ForwardX11 yes
RemoteForward 127.0.0.1:0 127.0.0.1:1
RequestTTY force
RemoteCommand touch ran
PermitLocalCommand yes
LocalCommand touch ` + f.server.Home + `/ran
ControlMaster auto
ControlPersist yes
ControlPath ` + shared + `/master
StdinNull yes
SessionType none`))
	f.options.Prepare = `compgen -e >~/prepare-names; printf %s "$SETUP_KEY" | sha256sum >~/sum
mkdir -p ~/.local/bin; echo : >~/.local/bin/installed; chmod +x ~/.local/bin/installed`
	f.request.Environment["CONTROLLER"] = `installed || exit; compgen -e >job-names; echo "$JOB_KEY"; beat; exec sleep 600`
	job := f.started()
	f.auditArguments()
	names, err := os.ReadFile(f.workspace() + "/job-names")
	f.must(err)
	for name, want := range map[string][2]bool{
		"SETUP_KEY": {true, false}, "HOST_ONLY": {true, false}, "JOB_KEY": {false, true}, "DOCKER_HOST": {true, true},
		"AMBIENT": {}, "GH_TOKEN": {}, "SSH_AUTH_SOCK": {}, "DISPLAY": {}, "SSH_TTY": {}, "HFPIPE_SECRET_SETUP_KEY": {},
	} {
		if got := [2]bool{slices.Contains(strings.Fields(f.home("prepare-names")), name), slices.Contains(strings.Fields(string(names)), name)}; got != want {
			t.Errorf("%s reached prepare and the controller: %v, want %v", name, got, want)
		}
	}
	if !strings.HasPrefix(f.home("sum"), canonical.SHA256([]byte(prepareSecret))) {
		t.Error("the secret arrived changed")
	}
	f.cancel(job)
}

func TestARunOutlivesItsConnectionsAndIsPreparedOnce(t *testing.T) {
	f := setUp(t)
	f.options.Prepare = "echo >>~/prepared; {{controller.start}}\nnohup sleep 600 >/dev/null 2>&1 &"
	f.request.Environment["CONTROLLER"] = `echo one; beat; until [ -e go ]; do sleep 0.05; done; echo two; head -c 600000 /dev/zero >"$dir/a 'file'"; ln -s /etc/passwd "$dir/link"`
	rival := f.submitAside(t.Context())
	job := f.started()
	f.must(rival())
	if again := f.started(); !again.Adopted || again.ID != job.ID || f.home("prepared") != "\n" || f.server.Connections() != 3 {
		t.Errorf("got %+v after %q prepares on %d connections", again, f.home("prepared"), f.server.Connections())
	}

	target, log, followed := f.open(), logTo(f), make(chan error)
	go func() { followed <- target.Logs(t.Context(), job.ID, true, log) }()
	f.await("the first line", func() bool { return f.wasTold("log: one") })
	for range 2 {
		f.server.Drop()
		if jobs, err := target.List(t.Context()); err != nil || len(jobs) != 1 || jobs[0].State != launch.Running {
			t.Fatalf("after a drop: %+v, %v", jobs, err)
		}
	}
	f.write(f.workspace()+"/go", "")
	if err := <-followed; err != nil || log.String() != "one\ntwo\n" {
		t.Errorf("the log is %q, %v", log.String(), err)
	}

	files, err := target.ListOutput(t.Context(), "runs/run-1")
	if err != nil || len(files) != 2 {
		t.Fatalf("the output has %v: %v", files, err)
	}
	rest, err := target.OpenOutput(t.Context(), "runs/run-1/controller/attempt-1/a 'file'", 1000)
	f.must(err)
	if n, err := io.Copy(io.Discard, rest); n != 599000 || errors.Join(err, rest.Close()) != nil {
		t.Errorf("read %d bytes: %v", n, err)
	}
	if _, err := target.OpenOutput(t.Context(), "runs/run-1/absent", 0); !errors.Is(err, objects.ErrNotFound) {
		t.Error(err)
	}
}

// toldLog keeps a log, and tells the fixture of each piece.
type toldLog struct {
	strings.Builder
	f *fixture
}

func logTo(f *fixture) *toldLog { return &toldLog{f: f} }

func (l *toldLog) Write(p []byte) (int, error) {
	l.f.Note("", "log: %s", p)
	return l.Builder.Write(p)
}

func TestADropWhileTheControllerLoadsLeavesItToBeAdopted(t *testing.T) {
	f := setUp(t)
	f.request.Environment["CONTROLLER"] = ": >loading; exec sleep 600"
	result := f.submitAside(t.Context())
	f.awaitFile(f.workspace() + "/loading")
	f.server.Drop()
	if err := result(); fault.CodeOf(err) != "ssh_lost" {
		t.Fatal(err)
	}
	job := f.started()
	if !job.Adopted || job.State != launch.Running {
		t.Errorf("got %+v", job)
	}
	f.cancel(job)
}

func TestResumingWithAnotherHostKeyFailsAndLeavesTheRun(t *testing.T) {
	f := setUp(t)
	job := f.started()
	f.must(f.server.Trust("stranger"))
	if _, err := f.open().List(t.Context()); fault.CodeOf(err) != "ssh_host_key" {
		t.Error(err)
	}
	f.await("the connection is closed", func() bool { return f.server.Open() == 0 })
	f.must(f.server.Trust("host"))
	if again := f.started(); again.State != launch.Running {
		t.Errorf("got %+v", again)
	}
	f.cancel(job)
}

func TestCleanupRunsForACancelledCallerAndTheWorkspaceStays(t *testing.T) {
	f := setUp(t)
	f.options.Cleanup = `test {{workspace.path}} -ef .; echo >>~/cleaned; sleep 600 >/dev/null 2>&1 & echo "cannot log out $SETUP_KEY"; exit 3`
	job := f.started()
	target := f.open()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := target.Cleanup(ctx); fault.CodeOf(err) != "cleanup_failed" || !strings.HasSuffix(err.Error(), "cannot log out [redacted]") {
		t.Error(err)
	}
	for range 2 {
		f.must(target.Cancel(t.Context(), job.ID))
	}
	for range 2 {
		f.must(target.Forget(t.Context()))
	}
	if jobs, err := target.List(t.Context()); len(jobs) > 0 || err != nil || f.home("cleaned") != "\n" {
		t.Errorf("got %v, %v, and %q cleanups", jobs, err, f.home("cleaned"))
	}
	f.must(os.Remove(f.workspace()))
	f.must(target.Cleanup(t.Context()))
}

func TestABundleTravelsOncePerDigest(t *testing.T) {
	f := setUp(t)
	tasks, payload := t.TempDir(), make([]byte, 6<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload)
	f.write(tasks+"/data", string(payload))
	var stream strings.Builder
	manifest, err := bundle.Build(t.Context(), tasks, &stream, bundle.BuildOptions{})
	f.must(err)
	reader, err := bundle.NewReader(strings.NewReader(stream.String()))
	f.must(err)
	bundles, err := store.Open(t.Context(), f.store.URI(""))
	f.must(err)
	_, err = bundles.Put(t.Context(), reader, store.PutOptions{})
	f.must(err)
	f.request.SourceLock = manifest.Summary.Lock()
	f.request.Volumes = append(f.request.Volumes, plan.Volume{Variable: "HFPIPE_SOURCE", Prefix: storepath.Bundles + "/" + manifest.Summary.ContentDigest[len("sha256:"):]})
	for attempt, wantPayloads := range []int64{1, 0} {
		f.request.Labels["attempt"] = fmt.Sprint(attempt)
		before := f.server.Received()
		f.cancel(f.started())
		if sent := f.server.Received() - before; sent/int64(len(payload)) != wantPayloads || sent%int64(len(payload)) > 128<<10 {
			t.Errorf("start %d sent %d bytes", attempt, sent)
		}
	}
	onHost, err := store.Open(t.Context(), f.root+"/store")
	f.must(errors.Join(err, onHost.Check(t.Context(), f.request.SourceLock)))
	f.must(os.RemoveAll(f.root + "/store")) // random bytes would trip the search for a short secret
}
