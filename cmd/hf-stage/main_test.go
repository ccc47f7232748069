package main

import (
	"io"
	"os/exec"
	"regexp"
	"testing"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/miniotest"
)

var programs = []string{"hf-stage", "hf-bundle", "hf-verify", "hf-extract"}

func TestScripts(t *testing.T) {
	t.Parallel()
	clitest.Scripts(t, testscript.Params{}, programs...)
}

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "store-diff", "Difference between two stored bundles (hf-stage diff)", difference{})
}

func TestATerminalGetsTables(t *testing.T) {
	t.Parallel()
	const script = `mkdir -p t/a; touch t/a/task.toml; hf-stage ls; old=$(hf-bundle t | hf-stage put --get content_digest)
		echo x >t/a/more; new=$(hf-bundle t | hf-stage put --get content_digest); hf-stage ls; hf-stage diff $old $new`
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = t.TempDir(), []string{"HFPIPE_STORE=store", "PATH=" + clitest.Bin(t, programs...) + ":/usr/bin:/bin"}
	terminal, err := pty.Start(cmd)
	clitest.Must(t, err)
	defer terminal.Close()
	shown, _ := io.ReadAll(terminal) // ends in an error when the command exits
	want := regexp.MustCompile(`(?s)has no bundle.*DIGEST +STORED +SIZE +FILES +UNPACKED +STATE\s+[0-9a-f]{12}  20.*complete.*complete.*changed +task +a +1`)
	if err := cmd.Wait(); err != nil || !want.Match(shown) {
		t.Errorf("%v:\n%s", err, shown)
	}
}

// onRemote runs the one remote script with $HFPIPE_STORE private and absent, and $PUBLIC public.
func onRemote(t *testing.T, vars ...string) {
	clitest.Scripts(t, testscript.Params{Files: []string{"testdata/remote.txtar"}, Setup: func(env *testscript.Env) error {
		env.Vars = append(env.Vars, vars...)
		return nil
	}}, programs...)
}

func TestBucket(t *testing.T) {
	t.Parallel()
	server := hubtest.Start(t)
	server.CreateBucket("acme/public", hubtest.Public)
	onRemote(t, append(server.Env(), "HFPIPE_STORE=hf://buckets/acme/jobs-artifacts", "PUBLIC=hf://buckets/acme/public", "ENDPOINT=HF_ENDPOINT", "SECRET=HF_TOKEN")...)
}

func TestS3(t *testing.T) {
	t.Parallel()
	server := miniotest.Start(t)
	server.Publish(t, "public", "*")
	vars := []string{"HFPIPE_STORE=s3://acme/bench", "PUBLIC=s3://public", "ENDPOINT=AWS_ENDPOINT_URL", "SECRET=AWS_SECRET_ACCESS_KEY"}
	for name, value := range miniotest.Env(server.URL) {
		if name != "AWS_REGION" { // the bucket's region is looked up
			vars = append(vars, name+"="+value)
		}
	}
	onRemote(t, vars...)
}
