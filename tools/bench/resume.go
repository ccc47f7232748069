package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/sshtest"
)

func init() { topics["resume"] = benchResume }

// maxResent is the share of a transfer that may be sent after a cut at 80%.
const maxResent = 0.4

// benchResume kills an upload at 80%, and counts what the next command sends. The topic "fetch" does so for a fetch.
func benchResume(b *bench) error {
	const size = 210_000_000
	noise, _ := io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{}), size))
	if err := writeFile(filepath.Join(b.work, "tree", "noise"), noise, 0o644); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "hfpipe-bench-ssh-") // programs may not run from the work directory's file system
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	host, err := sshtest.New(dir)
	if err != nil {
		return err
	}
	defer host.Close()
	server, received := hubtest.New(), int64(0)
	defer server.Close()
	env := append(server.Env(), "HFPIPE_CACHE="+filepath.Join(b.work, "cache"), "HFPIPE_SSH_CONFIG="+host.Config, "SSH_STORE=ssh://box"+b.work+"/store")
	if _, err := b.shell(`hf-bundle tree -o bundle; hf-stage ls --store "$SSH_STORE"`, env...); err != nil { // which sends the toolkit
		return err
	}
	b.row("an upload of %d MB, cut at 80%%\tsent again\tgoal", size/1_000_000)
	for _, c := range []struct {
		name, store string
		received    func() int64
	}{
		{"to a Bucket", hub.BucketScheme + benchBucket, func() int64 { received += server.Count().Received; return received }},
		{"over SSH", `"$SSH_STORE"`, host.Received},
	} {
		resent, err := b.resentAfterCut("hf-stage put bundle --store "+c.store, size, c.received, env...)
		if err != nil {
			return err
		}
		b.row("%s\t%.2f\t%s", c.name, resent, verdict(resent, maxResent))
	}
	return nil
}

// resentAfterCut kills a command once it has moved 80% of size, and runs it again. It returns what that moved, as a share of size.
// moved is the server's count of bytes so far.
func (b *bench) resentAfterCut(command string, size int64, moved func() int64, env ...string) (float64, error) {
	cmd, cutAt := b.command(command, env...), moved()+size*8/10
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for moved() < cutAt {
		select {
		case err := <-ended:
			return 0, errors.Join(fmt.Errorf("%s ended before it was cut", command), err)
		case <-time.After(200 * time.Microsecond):
		}
	}
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	<-ended
	time.Sleep(time.Second) // for what was on its way
	before := moved()
	_, err := b.shell(command, env...)
	return float64(moved()-before) / float64(size), err
}
