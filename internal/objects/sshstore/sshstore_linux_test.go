package sshstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/internal/remote/sshlink"
	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
	"github.com/hfpipe/hfpipe/internal/testkit/sshtest"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func programs(t *testing.T) string {
	return clitest.Bin(t, append([]string{"hf-job", "hf-bundle"}, toolpack.Filters...)...)
}

// connect returns a session whose agent runs.
func connect(t *testing.T, server *sshtest.Server, retries int) *sshlink.Session {
	session := &sshlink.Session{
		Address: sshlink.Address{Host: sshtest.Host, Root: sshlink.DefaultRoot}, Config: server.Config, Programs: programs(t),
		Retry: retry.Policy{Retries: retries, Delay: 10 * time.Millisecond},
	}
	t.Cleanup(session.Close)
	clitest.Must(t, session.Once(t.Context(), func(*sshlink.Link) error { return nil }))
	return session
}

func TestTheContract(t *testing.T) {
	t.Parallel()
	session := connect(t, sshtest.Start(t), 0)
	objectstest.Run(t, objectstest.Backend{New: func(t *testing.T) objects.Store { return On(session, filepath.Join(t.TempDir(), "a 'store'")) }})
}

func TestTransfersResume(t *testing.T) {
	t.Parallel()
	const size = 12 << 20
	server, data := sshtest.Start(t), objectstest.Random(1, size)
	content := objects.Bytes(data)
	again := func(count func() int64, transfer func()) {
		t.Helper()
		before := count()
		transfer()
		if total := count() - before; total < size || total > size*12/10 {
			t.Errorf("cut at 80%%, %d bytes travelled for %d", total, size)
		}
	}

	impatient, patient := On(connect(t, server, 0), "~/store"), On(connect(t, server, 1), "~/store")
	again(server.Received, func() { // in a later command
		server.CutAfter(size*8/10, 0)
		if err := impatient.Put(t.Context(), "one", content); !sshlink.IsOutage(err) {
			t.Fatalf("got %v", err)
		}
		if _, err := patient.Stat(t.Context(), "one"); !errors.Is(err, objects.ErrNotFound) {
			t.Fatalf("a part was published: %v", err)
		}
		clitest.Must(t, patient.Put(t.Context(), "one", content))
	})
	again(server.Received, func() {
		server.CutAfter(size*8/10, 0)
		clitest.Must(t, patient.Put(t.Context(), "two", content))
	})
	again(server.Sent, func() {
		server.CutAfter(0, size*8/10)
		if got, err := objects.ReadAll(t.Context(), patient, "two", size); err != nil || !bytes.Equal(got, data) {
			t.Errorf("read %d bytes: %v", len(got), err)
		}
	})

	// More cuts than retries do no harm while each connection gets somewhere.
	r, err := patient.Open(t.Context(), "one")
	clitest.Must(t, err)
	defer r.Close()
	var got bytes.Buffer
	for err == nil {
		server.Drop()
		_, err = io.CopyN(&got, r, size/3+1)
	}
	if !errors.Is(err, io.EOF) || !bytes.Equal(got.Bytes(), data) {
		t.Errorf("read %d bytes: %v", got.Len(), err)
	}

	server.CutAfter(size/2, 0)
	_ = impatient.Put(t.Context(), "three", content)
	parts, _ := filepath.Glob(filepath.Join(server.Home, "store", PartPrefix+"*"))
	if len(parts) != 1 {
		t.Fatalf("the parts are %q", parts)
	}
	part, err := os.OpenFile(parts[0], os.O_WRONLY, 0)
	clitest.Must(t, err)
	_, err = part.WriteString("damage")
	clitest.Must(t, errors.Join(err, part.Close(), patient.Put(t.Context(), "three", content), objects.Compare(t.Context(), patient, "three", content)))
}

func TestAnEditCostsAnEdit(t *testing.T) {
	t.Parallel()
	server, work, bin := sshtest.Start(t), t.TempDir(), programs(t)
	random := rand.New(rand.NewPCG(1, 1))
	write := func(task int) {
		var text []byte
		for range 600 {
			text = fmt.Appendf(text, "%x\n", random.Uint64())
		}
		clitest.Must(t, os.MkdirAll(work+"/tasks", 0o700))
		clitest.Must(t, os.WriteFile(fmt.Sprintf("%s/tasks/%03d", work, task), text, 0o600))
	}
	for task := range 500 {
		write(task)
	}
	run := func(script string) (travelled int64) {
		t.Helper()
		before := server.Received() + server.Sent()
		cmd := exec.Command("bash", "-eo", "pipefail", "-c", script)
		cmd.Dir = work
		cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HFPIPE_SSH_CONFIG=" + server.Config, "HFPIPE_CACHE=" + work + "/cache", "HFPIPE_STORE=ssh://box/~/my store"}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return server.Received() + server.Sent() - before
	}
	const (
		put   = "hf-bundle tasks | hf-stage put >receipt"
		check = `hf-stage get "$(hf-bundle tasks --emit digest)" | hf-verify --against tasks`
		whole = 2 << 20
	)
	run(put)
	unchanged := run(put)
	if edit := run("echo more >>tasks/007; echo more >>tasks/400;" + put); unchanged > 20<<10 || edit > unchanged+10<<10 {
		t.Errorf("%d bytes travelled for no change, and %d for two lines", unchanged, edit)
	}
	run(check)

	stored := strings.ReplaceAll(server.Home, " ", `\ `) + `/my\ store/benchmark-bundles/sha256/`
	for name, damage := range map[string]string{
		"the cache's copy is damaged": `for item in cache/*; do printf damage | dd of="$item" bs=1 seek=9000 conv=notrunc status=none; done`,
		"the host's base is damaged":  `for payload in ` + stored + `*/payload*; do printf damage | dd of="$payload" bs=1 seek=9000 conv=notrunc status=none; done`,
		"the host's base is gone":     `rm -r ` + stored,
		"there is no cache":           `export HFPIPE_CACHE=off`,
	} {
		run("rm -r cache; echo more >>tasks/250;" + put)
		if sent := run(damage + "; echo more >>tasks/300;" + put); sent > 2*whole {
			t.Errorf("when %s, %d bytes travelled", name, sent)
		}
		run(check)
	}
}

func TestALocationNeedsADirectoryAndAListingStaysInIt(t *testing.T) {
	for location, want := range map[string]string{"ssh://box": "", "ssh://box//": "", "ssh://me@box:22/~/a b/": "ssh://me@box:22/~/a b", "ssh://box/srv/x": "ssh://box/srv/x"} {
		if store, err := New(location, retry.Default()); want == "" && fault.KindOf(err) != fault.Misuse || want != "" && (err != nil || store.URI("") != want) {
			t.Errorf("%s: got %v, %v", location, store, err)
		}
	}
	for key, want := range map[string]bool{"runs/a/x": true, "runs/a/../../../x": false, "runs/ab/x": false, "/runs/a/x": false} {
		if isBelow(key, "runs/a") != want {
			t.Errorf("%s is below runs/a: want %v", key, want)
		}
	}
}
