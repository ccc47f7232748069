package main

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
)

func TestSeveralUsersOfADirectoryStore(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as other users; package dirstore tests the modes for anyone")
	}
	const first, second, stranger, team = 61001, 61002, 61003, 61000
	dir, err := os.MkdirTemp("", "users-") // t.TempDir is closed to others
	clitest.Must(t, err)
	defer os.RemoveAll(dir)
	as := func(user, group uint32, script string) (string, error) {
		cmd := exec.Command("sh", "-ec", "umask 077; "+script)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir + ":/usr/bin:/bin", "BIN=" + clitest.Bin(t, programs...)}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user, Groups: []uint32{group}}}
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	for _, step := range []struct {
		user, group  uint32
		script, want string
		fails        bool
	}{
		{0, 0, `cp "$BIN/hf-stage" .; mkdir t shared own; for n in 1 2; do echo $n >t/file; "$BIN/hf-bundle" t >$n.tar; done
			chmod -R a+rX .; chgrp 61000 shared; chmod 2770 shared; chown 61001 own`, "", false},
		{first, team, "hf-stage put 1.tar --store shared", "uploaded", false},
		{second, team, "hf-stage put 2.tar --store shared; hf-stage put 1.tar --store shared", "reused", false},
		{stranger, stranger, "hf-stage ls --store shared", "belongs to the user with id 0", true},
		{first, team, "hf-stage gc --store shared --grace 0 --delete --get action", "deleted\ndeleted\n", false},
		{first, team, "hf-stage put 1.tar --store own", "uploaded", false},
		{0, 0, "hf-stage put 2.tar --store own", "uploaded", false},
		{first, team, "hf-stage gc --store own", "sudo chown -R", true},
	} {
		if out, err := as(step.user, step.group, step.script); (err != nil) != step.fails || !strings.Contains(out, step.want) {
			t.Fatalf("%s: %v\n%s", step.script, err, out)
		}
	}
}
