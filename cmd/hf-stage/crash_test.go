package main

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// victim is a bundle whose put is about to go wrong.
type victim struct {
	program string
	stream  []byte
	summary bundle.Summary
}

func newVictim(t *testing.T) victim {
	dir := t.TempDir()
	for i := range 200 {
		clitest.Must(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), nil, 0o644))
	}
	clitest.Must(t, os.WriteFile(filepath.Join(dir, "data"), objectstest.Random(1, 3<<20), 0o644))
	var stream bytes.Buffer
	m, err := bundle.Build(t.Context(), dir, &stream, bundle.BuildOptions{})
	clitest.Must(t, err)
	return victim{filepath.Join(clitest.Bin(t, "hf-stage"), "hf-stage"), stream.Bytes(), m.Summary}
}

func (v victim) file(root, name string) string {
	return filepath.Join(root, "benchmark-bundles", "sha256", strings.TrimPrefix(v.summary.ContentDigest, "sha256:"), name)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func files(root string) (found []string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found = append(found, path)
		}
		return nil
	})
	return found
}

// rerun demands the action that fits what was left, and then exactly the bundle.
func (v victim) rerun(t *testing.T, root string) store.Action {
	t.Helper()
	manifest, payload := v.file(root, bundle.ManifestName), v.file(root, bundle.PayloadName)
	want := store.Uploaded
	if exists(manifest) {
		want = store.Reused
	} else if exists(payload) {
		want = store.Repaired
	}
	cmd := exec.Command(v.program, "put", "--store", root)
	cmd.Stdin = bytes.NewReader(v.stream)
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), `"action":"`+string(want)) {
		t.Fatalf("the rerun should have %s: %v\n%s", want, err, out)
	}
	if left := files(root); !slices.Equal(left, []string{manifest, payload}) {
		t.Fatalf("after the rerun the store holds %q", left)
	}
	s, err := store.Open(t.Context(), root)
	clitest.Must(t, err)
	clitest.Must(t, s.Get(t.Context(), v.summary.ContentDigest, io.Discard, store.GetOptions{Lock: new(v.summary.Lock())}))
	return want
}

// signal starts a put, feeds it the first bytes of the stream, and signals it once the file named awaited exists and delay has passed.
func (v victim) signal(t *testing.T, root string, fed int, awaited string, delay time.Duration, signal syscall.Signal) {
	cmd := exec.Command(v.program, "put", "--store", root)
	stdin, err := cmd.StdinPipe()
	clitest.Must(t, err)
	clitest.Must(t, cmd.Start())
	_, err = stdin.Write(v.stream[:fed])
	clitest.Must(t, err)
	if fed == len(v.stream) {
		stdin.Close()
	}
	for deadline := time.Now().Add(time.Minute); awaited != "" && !exists(v.file(root, awaited)) && time.Now().Before(deadline); {
		time.Sleep(20 * time.Microsecond)
	}
	time.Sleep(delay)
	clitest.Must(t, cmd.Process.Signal(signal))
	if err := cmd.Wait(); err == nil && fed < len(v.stream) {
		t.Fatal("exit 0 on half a stream")
	}
}

func TestKilledAtSeededPoints(t *testing.T) {
	t.Parallel()
	v, random, parent := newVictim(t), rand.New(rand.NewPCG(9, 3)), t.TempDir()
	actions, leftovers := map[store.Action]int{}, 0
	for point := range 100 {
		root := filepath.Join(parent, fmt.Sprint(point))
		fed, awaited, delay := len(v.stream), "", time.Duration(random.IntN(1000))*time.Microsecond
		switch point % 10 {
		case 0, 1, 2, 3:
			fed = random.IntN(fed)
		case 4, 5, 6:
			delay *= 10
		case 7, 8:
			awaited, delay = bundle.PayloadName, delay/4
		default:
			awaited, delay = bundle.ManifestName, delay/4
		}
		v.signal(t, root, fed, awaited, delay, syscall.SIGKILL)
		leftovers += len(files(filepath.Join(root, ".tmp")))
		actions[v.rerun(t, root)]++
		clitest.Must(t, os.RemoveAll(root))
	}
	t.Logf("reruns: %v; leftovers cleared: %d", actions, leftovers)
	if leftovers == 0 || actions[store.Uploaded] == 0 || actions[store.Reused] == 0 {
		t.Error("the kills missed a stage")
	}
}

func TestInterruptLeavesNothing(t *testing.T) {
	t.Parallel()
	v, root := newVictim(t), t.TempDir()
	v.signal(t, root, len(v.stream)-1, "", 0, syscall.SIGTERM)
	if left := files(root); left != nil {
		t.Errorf("left: %q", left)
	}
}

// TestFileSizeLimit needs no mount, so it runs where the test of a really full disk in test/chain cannot.
func TestFileSizeLimit(t *testing.T) {
	t.Parallel()
	v := newVictim(t)
	for _, c := range []struct {
		kib        int64
		hasPayload bool // so that it is the manifest that does not fit
	}{{0, false}, {1000, false}, {(v.summary.PayloadBytes - 1) / 1024, false}, {4, true}} {
		root := t.TempDir()
		if c.hasPayload {
			v.rerun(t, root)
			clitest.Must(t, os.Remove(v.file(root, bundle.ManifestName)))
		}
		before := files(root)
		cmd := exec.Command("bash", "-c", `ulimit -f "$1"; exec "$0" put --store "$2"`, v.program, fmt.Sprint(c.kib), root)
		cmd.Stdin = bytes.NewReader(v.stream)
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != 3 || !strings.Contains(string(out), root) || !strings.Contains(string(out), "free some space") {
			t.Errorf("with %d KiB: %v\n%s", c.kib, cmd.ProcessState, out)
		}
		if left := files(root); !slices.Equal(left, before) {
			t.Errorf("with %d KiB, left: %q", c.kib, left)
		}
		v.rerun(t, root)
	}
}
