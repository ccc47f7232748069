package hubtest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
)

// clients are the official client and our commands, pointed at one server.
type clients struct {
	t      *testing.T
	server *Server
	python string
	env    []string
}

func newClients(t *testing.T) *clients {
	t.Parallel()
	python, ok := Python()
	if !ok {
		clitest.Skip(t, python+" lacks huggingface_hub or hf-xet; HFPIPE_TEST_PYTHON names another")
	}
	c, home := &clients{t: t, server: Start(t), python: python}, t.TempDir()
	c.server.PageSize = 1
	c.env = append(c.server.PythonEnv(home), "HOME="+home, "PATH="+clitest.Bin(t, "hf-bundle", "hf-stage")+":"+os.Getenv("PATH"))
	return c
}

func (c *clients) run(program string, args ...string) string {
	c.t.Helper()
	cmd := exec.CommandContext(c.t.Context(), program, args...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = c.env, &stderr
	out, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("%s %q: %v\n%s\n%v", program, args, err, &stderr, c.server.Requests())
	}
	return string(out)
}

func (c *clients) official(args ...string) string {
	c.t.Helper()
	return c.run(c.python, append([]string{"testdata/client.py"}, args...)...)
}

func (c *clients) shell(script string, args ...string) string {
	c.t.Helper()
	return c.run("bash", append([]string{"-eo", "pipefail", "-c", script, "bash"}, args...)...)
}

// bundle returns a bundle directory whose payload fills more than one of our xorbs, and its prefix in a store.
func (c *clients) bundle() (dir, prefix string) {
	tree, dir := c.t.TempDir(), filepath.Join(c.t.TempDir(), "bundle")
	clitest.Must(c.t, os.WriteFile(filepath.Join(tree, "noise"), objectstest.Random(1, 18<<20), 0o644))
	digest := c.shell(`hf-bundle "$1" -o "$2" >/dev/null; hf-bundle "$1" --emit digest`, tree, dir)
	return dir, "benchmark-bundles/sha256/" + strings.TrimSpace(strings.TrimPrefix(digest, "sha256:")) + "/"
}

func TestTheOfficialClientDownloadsOurUpload(t *testing.T) {
	c, downloaded := newClients(t), t.TempDir()
	dir, prefix := c.bundle()
	c.shell(`hf-stage put "$1" --store "$2"`, dir, "hf://buckets/"+testBucket)
	c.official("download", testBucket, prefix, downloaded)
	c.shell(`diff -r "$1" "$2"`, dir, downloaded)
	if !strings.Contains(paths(c.server), "/v1/reconstructions/") {
		t.Error("the download did not go through Xet")
	}
}

func TestTheOfficialClientDownloadsOurDeltaUploads(t *testing.T) {
	c, work := newClients(t), t.TempDir()
	c.env = append(c.env, "HFPIPE_STORE=hf://buckets/"+testBucket, "HFPIPE_CACHE="+t.TempDir())
	for n := range 600 { // enough for an index
		clitest.Must(t, os.WriteFile(filepath.Join(work, fmt.Sprintf("file-%03d", n)), objectstest.Random(byte(n), 70_000)[n/256*20_000:][:20_000], 0o644))
	}
	put := func(edited string) (sent int64) {
		t.Helper()
		c.server.Count()
		dir := filepath.Join(t.TempDir(), "bundle")
		digest := c.shell(`echo edit >>"$1/$2"; hf-bundle "$1" -o "$3" >/dev/null; hf-stage put "$3" --get content_digest`, work, edited, dir)
		sent = c.server.Count().Received
		if edited == "file-450" || edited == "file-451" {
			downloaded := t.TempDir()
			c.official("download", testBucket, "benchmark-bundles/sha256/"+strings.TrimSpace(strings.TrimPrefix(digest, "sha256:"))+"/", downloaded)
			c.shell(`diff -r "$1" "$2"`, dir, downloaded)
		}
		return sent
	}
	whole := put("file-000")
	for _, edited := range []string{"file-100", "file-450"} {
		if sent := put(edited); sent > whole/3 {
			t.Errorf("an edit of %s sent %d of %d bytes", edited, sent, whole)
		}
	}
	c.server.ForgetXorbs()
	if sent := put("file-451"); sent < whole*9/10 {
		t.Errorf("only %d of %d bytes were sent after the base was refused", sent, whole)
	}
}

func TestWeGetTheOfficialClientsUpload(t *testing.T) {
	c, got := newClients(t), t.TempDir()
	dir, prefix := c.bundle()
	c.official("upload", testBucket, prefix, dir)
	c.shell(`hf-stage get "sha256:$1" --store "$2" | tar -xf - -C "$3"; diff -r "$3" "$4"`, filepath.Base(prefix), "hf://buckets/"+testBucket, got, dir)
	if receipt := c.shell(`hf-stage put "$1" --store "$2"`, dir, "hf://buckets/"+testBucket); !strings.Contains(receipt, `"reused"`) {
		t.Error(receipt)
	}
}

func TestTheOfficialClientsCompressedChunksAreUnderstood(t *testing.T) {
	c, dir := newClients(t), t.TempDir()
	var floats []byte
	for i := range 200_001 {
		floats = binary.LittleEndian.AppendUint32(floats, math.Float32bits(float32(math.Sin(float64(i)))))
	}
	files := map[string][]byte{"floats": floats[:len(floats)-1], "text": bytes.Repeat([]byte("so it goes "), 100_000), "empty": {}}
	for name, data := range files {
		clitest.Must(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	c.official("upload", testBucket, "", dir)
	for name, want := range files {
		// Our encoder must arrive at the hash that the official one sent.
		sent := c.server.find(testBucket).entries[name].hash
		if got, ok := c.server.File(testBucket, name); !ok || !bytes.Equal(got, want) || c.server.ingest(want).Hash != sent {
			t.Errorf("%s has other bytes, or another hash", name)
		}
	}
}

func TestTheOfficialClientRunsAJob(t *testing.T) {
	c := newClients(t)
	c.server.Put(testBucket, "folder/greeting", []byte("hello\n"))
	if got := c.official("jobs", testBucket); got != "hello\ntest 5\nTrue True\n167\n" {
		t.Errorf("%q", got)
	}
}

func paths(s *Server) (all string) {
	for _, request := range s.Requests() {
		all += request.Path + "\n"
	}
	return all
}
