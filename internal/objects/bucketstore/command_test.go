package bucketstore_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
)

// staged is a bundle directory, and hf-stage to put it.
type staged struct {
	program, dir, digest, prefix string
	manifest, payload            []byte
}

func newBundle(t *testing.T) staged {
	bin, tree := clitest.Bin(t, "hf-bundle", "hf-stage"), t.TempDir()
	b := staged{program: filepath.Join(bin, "hf-stage"), dir: filepath.Join(t.TempDir(), "bundle")}
	clitest.Must(t, os.WriteFile(filepath.Join(tree, "noise"), objectstest.Random(1, 20_000), 0o644))
	out, err := exec.Command(filepath.Join(bin, "hf-bundle"), tree, "-o", b.dir).Output()
	clitest.Must(t, err)
	var summary struct {
		Digest string `json:"content_digest"`
	}
	clitest.Must(t, json.Unmarshal(out, &summary))
	b.digest, b.prefix = summary.Digest, "benchmark-bundles/sha256/"+strings.TrimPrefix(summary.Digest, "sha256:")+"/"
	b.manifest, err = os.ReadFile(filepath.Join(b.dir, "bundle.json"))
	clitest.Must(t, err)
	b.payload, err = os.ReadFile(filepath.Join(b.dir, "payload.tar.zst"))
	clitest.Must(t, err)
	return b
}

// stage runs hf-stage, which is killed when ctx ends.
func (b staged) stage(ctx context.Context, env []string, args ...string) (code int, stdout, stderr string) {
	cmd := exec.CommandContext(ctx, b.program, append(args, "--store", "hf://buckets/"+bucket)...)
	var out, messages bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = env, &out, &messages
	_ = cmd.Run()
	return cmd.ProcessState.ExitCode(), out.String(), messages.String()
}

// state returns the action that a put must end in, and fails if the bucket holds a manifest without its whole bundle.
func (b staged) state(t *testing.T, server *hubtest.Server) string {
	t.Helper()
	manifest, hasManifest := server.File(bucket, b.prefix+"bundle.json")
	payload, hasPayload := server.File(bucket, b.prefix+"payload.tar.zst")
	switch {
	case !hasManifest && !hasPayload:
		return "uploaded"
	case !bytes.Equal(payload, b.payload) || hasManifest && !bytes.Equal(manifest, b.manifest):
		t.Fatalf("the bundle is not whole: %v", server.Keys(bucket))
	case !hasManifest:
		return "repaired"
	}
	return "reused"
}

func TestFailOrKillAtEveryRequest(t *testing.T) {
	t.Parallel()
	b, clean := newBundle(t), hubtest.Start(t)
	if code, _, stderr := b.stage(t.Context(), clean.Env(), "put", b.dir); code != 0 || len(clean.Requests()) < 12 {
		t.Fatalf("%d requests: %s", len(clean.Requests()), stderr)
	}
	for name, fault := range map[string]hubtest.Fault{
		"503": {Failure: hubtest.Unavailable}, "500 after": {Failure: hubtest.InternalError, Applied: true}, "429": {Failure: hubtest.RateLimited},
		"reset": {Failure: hubtest.Reset}, "stall": {Failure: hubtest.Stall}, "success false": {Failure: hubtest.Unsuccessful}, "cut": {Failure: hubtest.Cut},
		"kill": {Failure: hubtest.Stall}, "kill after": {Failure: hubtest.Stall, Applied: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var actions []string
			for n := range len(clean.Requests()) {
				actions = append(actions, b.failAt(t, n+1, name, fault))
			}
			if name != "stall" && (!slices.Contains(actions, "uploaded") || !slices.Contains(actions, "repaired") || !slices.Contains(actions, "reused")) {
				t.Errorf("the reruns ended in %v", actions)
			}
		})
	}
}

// failAt has request n, and all that follow, meet the fault. It returns the action of the rerun.
func (b staged) failAt(t *testing.T, n int, name string, fault hubtest.Fault) string {
	server := hubtest.Start(t)
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	env := append(server.Env(), "HFPIPE_RETRIES=0")
	if strings.HasPrefix(name, "kill") {
		fault.Then = kill
	} else if name == "stall" {
		env = append(env, "HFPIPE_STALL_TIMEOUT=100ms")
	}
	server.Inject(func(r hubtest.Request) hubtest.Fault { return map[bool]hubtest.Fault{true: fault}[r.Number >= n] })
	code, stdout, stderr := b.stage(ctx, env, "put", b.dir)
	server.Inject(nil)
	want := b.state(t, server)
	if code == 0 && want != "reused" || code != 0 && stdout != "" || strings.Contains(stderr, hubtest.Token) || strings.Contains(stderr, "grant-") {
		t.Errorf("request %d: exit %d with a bundle to be %s: %s%s", n, code, want, stdout, stderr)
	}
	// On a busy machine a healthy request can pass the short stall timeout, and land after the look above.
	code, stdout, stderr = b.stage(t.Context(), server.Env(), "put", b.dir)
	if code != 0 || name != "stall" && !strings.Contains(stdout, fmt.Sprintf("%q", want)) || b.state(t, server) != "reused" {
		t.Errorf("request %d: the rerun should have %s: exit %d: %s%s", n, want, code, stdout, stderr)
	}
	return want
}

func TestOnlyAPutCreatesTheBucket(t *testing.T) {
	t.Parallel()
	b, server := newBundle(t), hubtest.Start(t)
	for want, commands := range [][][]string{{{"put", b.dir, "--dry-run"}, {"ls"}, {"gc", "--delete"}}, {{"get", b.digest}}} {
		for _, args := range commands {
			if code, _, stderr := b.stage(t.Context(), server.Env(), args...); code != want || len(server.Buckets()) > 0 {
				t.Errorf("%v: exit %d, buckets %v: %s", args, code, server.Buckets(), stderr)
			}
		}
	}
	// The token of a login is used where it lies.
	home := t.TempDir()
	clitest.Must(t, os.WriteFile(filepath.Join(home, "token"), []byte(hubtest.Token+"\r\n"), 0o600))
	code, _, stderr := b.stage(t.Context(), []string{"HF_ENDPOINT=" + server.URL, "HF_HOME=" + home, "HOME=" + t.TempDir()}, "put", b.dir)
	if left, _ := os.ReadDir(home); code != 0 || len(left) != 1 || len(server.Buckets()) != 1 || server.Buckets()[bucket] != hubtest.Private {
		t.Errorf("exit %d, buckets %v, files %v: %s", code, server.Buckets(), left, stderr)
	}
}

func TestGCLeavesAPublicBucketWhole(t *testing.T) {
	t.Parallel()
	b, server := newBundle(t), hubtest.Start(t)
	server.CreateBucket(bucket, hubtest.Public)
	server.Put(bucket, b.prefix+"payload.tar.zst", b.payload)
	server.Put(bucket, b.prefix+"bundle.json", b.manifest)
	code, _, stderr := b.stage(t.Context(), server.Env(), "gc", "--grace", "0", "--delete")
	if code != 1 || !strings.Contains(stderr, "public") || b.state(t, server) != "reused" {
		t.Errorf("exit %d, with %v: %s", code, server.Keys(bucket), stderr)
	}
}

func TestATokenThatWillNotDo(t *testing.T) {
	t.Parallel()
	b, server := newBundle(t), hubtest.Start(t)
	for token, want := range map[string]string{"": "hf auth login", "hf_revoked_token": "hf auth login", hubtest.ReadToken: "may write"} {
		code, _, stderr := b.stage(t.Context(), append(server.Env(), "HOME="+t.TempDir(), "HF_TOKEN="+token), "put", b.dir)
		if code != 3 || !strings.Contains(stderr, want) || token != "" && strings.Contains(stderr, token) {
			t.Errorf("%q: exit %d: %s", token, code, stderr)
		}
	}
}

func TestRotBehindAGoodHashIsFound(t *testing.T) {
	t.Parallel()
	b := newBundle(t)
	for _, flags := range [][]string{nil, {"--read-back"}} {
		server := hubtest.Start(t)
		// The payload rots as soon as it has its key, and the Hub goes on reporting its hash.
		server.Inject(func(r hubtest.Request) hubtest.Fault {
			if bytes.Contains(r.Body, []byte("addFile")) && bytes.Contains(r.Body, []byte("payload")) && count(server, "/batch") == 1 {
				return hubtest.Fault{Failure: hubtest.InternalError, Applied: true, Then: func() { server.Rot(bucket, b.prefix+"payload.tar.zst") }}
			}
			return hubtest.Fault{}
		})
		code, _, stderr := b.stage(t.Context(), server.Env(), append([]string{"put", b.dir}, flags...)...)
		if _, published := server.File(bucket, b.prefix+"bundle.json"); code != len(flags) || published != (flags == nil) {
			t.Errorf("%v: exit %d: %s", flags, code, stderr)
		}
		for _, args := range [][]string{{"put", b.dir, "--read-back"}, {"get", b.digest}} { // a plain put goes by the hash
			if code, stdout, stderr := b.stage(t.Context(), server.Env(), args...); code != 1 || strings.HasSuffix(stdout, string(make([]byte, 1024))) {
				t.Errorf("%v after %v: exit %d: %s", args, flags, code, stderr)
			}
		}
	}
}
