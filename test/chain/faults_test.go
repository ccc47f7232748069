package chain

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	ossignal "os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestKillAtSeededPoints(t *testing.T) {
	for name, c := range map[string]struct{ script, whole string }{
		"extract": {"exec hf-extract place/out --from stream", "hf-verify stream --shallow --against place/out"},
		"save":    {"exec hf-bundle tree -o place/out", "hf-verify --shallow place/out | cmp - stream"},
		"pack":    {"exec hf-plan pack examples/demo.yaml --source-lock lock --tasks tasks -o place/out", "hf-plan check place/out"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSandbox(t)
			clitest.Bin(t, "hf-plan")
			s.addPlanInputs()
			clitest.KillAtSeededPoints(t, func() *exec.Cmd { return s.command(c.script) }, func(killed bool) {
				if !killed {
					s.expectOnly("out") // so it has cleared what those before it left
				}
				if _, err := os.Stat(filepath.Join(s.dir, "place", "out")); err == nil {
					s.sh(c.whole + " && rm -r place/out")
				}
			})
		})
	}
}

// A killed collector may leave unreachable bundles incomplete. Those are never served, and the locked one is untouched.
func TestKilledCollectorLosesNoLockedBundle(t *testing.T) {
	s := newSandbox(t)
	clitest.Bin(t, "hf-stage")
	s.sh(`for i in 0 1 2 3; do mkdir $i && echo $i >$i/file && hf-bundle $i | hf-stage put --store full; done
		hf-bundle 0 --emit lock >lock && hf-bundle 0 --emit digest >kept && cp -R full store`)
	const collect = "hf-stage gc --store store --grace 0 --keep lock --delete"
	clitest.KillAtSeededPoints(t, func() *exec.Cmd { return s.command("exec " + collect) }, func(bool) {
		s.sh(`set -e
			for manifest in store/benchmark-bundles/sha256/*/bundle.json; do cmp ${manifest%/*}/payload.tar.zst full/$(dirname ${manifest#*/})/payload.tar.zst; done
			discards=$(` + collect + ` | sed -n '/"not_complete"/s/.*"content_digest":"\([^"]*\)".*/--discard \1/p')
			[ -z "$discards" ] || ` + collect + ` $discards
			test "$(find store -type f ! -path '*/deleted-bundles/*' | wc -l)" -eq 2
			folder=benchmark-bundles/sha256/$(cut -d : -f 2 kept) && diff -r full/$folder store/$folder
			rm -r store && cp -R full store`)
	})
}

func TestSignalWhileWaitingForInputCleansUp(t *testing.T) {
	s := newSandbox(t)
	stream, err := os.ReadFile(filepath.Join(s.dir, "stream"))
	s.must(err)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		if ossignal.Ignored(signal) { // as under nohup, which the filter honours
			continue
		}
		cmd := s.command("exec hf-extract place/new/out")
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		stdin, err := cmd.StdinPipe()
		s.must(err)
		s.must(cmd.Start())
		_, err = stdin.Write(stream[:len(stream)-2000]) // more than a pipe holds, so the work has begun
		s.must(err)
		s.must(cmd.Process.Signal(signal))
		_ = cmd.Wait()
		if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != signal || stderr.Len() > 0 {
			t.Errorf("%v: %v, %s", signal, cmd.ProcessState, &stderr)
		}
		s.expectOnly()
	}
}

func TestClosedPipeEndsQuietly(t *testing.T) {
	s := newSandbox(t)
	for _, filter := range []string{"hf-bundle tree", "hf-verify stream"} {
		if out := s.sh("{ " + filter + "; echo $? >&2; } | head -c 1 >/dev/null"); out != "141\n" {
			t.Errorf("%s: %q", filter, out)
		}
	}
	s.expectOnly()
}

func TestFailedWriteIsExit3(t *testing.T) {
	s := newSandbox(t)
	const limited = "ulimit -f 2000; "
	s.expect(3, "place/out/large: cannot be written", limited+"hf-extract place/out --from stream")
	s.expect(3, "place/out/payload.tar.zst: cannot be written", limited+"hf-bundle tree -o place/out")
	s.expect(3, "tmp: cannot write a temporary file", limited+"hf-bundle tree >/dev/null")
	s.expectOnly()
	if _, err := os.Stat("/dev/full"); err != nil {
		return
	}
	for _, filter := range []string{"hf-bundle tree", "hf-bundle tree --emit digest", "hf-verify stream", "hf-verify stream -t", "hf-verify stream --emit list"} {
		s.expect(3, "no space left", filter+" >/dev/full")
	}
}

func TestFewDescriptorsAndNoRoot(t *testing.T) {
	s := newSandbox(t)
	for i := range 2000 {
		s.write(fmt.Sprintf("tree/many/%d/%d", i%300, i), nil)
	}
	clitest.Bin(t, "hf-stage")
	s.sh(`mkdir bin && for name in bundle stage verify extract; do cp "$(command -v hf-$name)" bin; done && chmod -R a+rX . .. && chmod 777 place tmp`)
	s.sh("mkdir -p closed/dir && touch closed/file && chmod 755 closed && chmod 0 closed/*")
	s.Cleanup(func() { s.try("chmod 700 closed/dir") })
	cmd := s.command(`ulimit -n 64; export GOMAXPROCS=64 PATH=bin:$PATH
		export HFPIPE_STORE=place/store && hf-bundle tree | hf-stage put &&
		hf-stage get "$(hf-bundle tree --emit digest)" | hf-verify | hf-extract place/out && diff -r tree place/out && ! hf-bundle closed`)
	if os.Geteuid() == 0 {
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if out, err := cmd.CombinedOutput(); err != nil || bytes.Count(out, []byte("cannot be read: permission denied")) != 2 {
		t.Fatalf("%v: %s", err, out)
	}
}
