package main

import (
	"os"

	"github.com/hfpipe/hfpipe/internal/testkit/sshtest"
)

func init() { topics["ssh-delta"] = benchSSHDelta }

// sshSenders each bring ./tree to a real sshd on loopback. With nothing to do, "idle" is the fixed cost of their connection.
var sshSenders = []struct{ name, send, idle string }{
	{"hfpipe", `hf-bundle tree | hf-stage put`, `hf-bundle tree | hf-stage put`},
	{"rsync", `rsync -az --delete -e "$GIT_SSH_COMMAND" tree/ box:"$FAR/copy"`, `$GIT_SSH_COMMAND box true`},
	{"git", `git add -A && git commit -qm edit && git push -q box:"$FAR/far.git" HEAD:main`, `git push -q box:"$FAR/far.git" HEAD:main`},
}

// benchSSHDelta counts the bytes, in both directions, with which an edit reaches an SSH host.
func benchSSHDelta(b *bench) error {
	for _, name := range editCorpora {
		if err := b.sshDelta(name); err != nil {
			return err
		}
	}
	return nil
}

func startSSHD() (_ *sshtest.Server, stop func(), _ error) {
	dir, err := os.MkdirTemp("", "hfpipe-bench-ssh-") // programs may not run from the work directory's file system
	if err != nil {
		return nil, nil, err
	}
	server, err := sshtest.New(dir)
	if err != nil {
		os.RemoveAll(dir)
		return nil, nil, err
	}
	return server, func() { server.Close(); os.RemoveAll(dir) }, nil
}

func (b *bench) sshDelta(name string) error {
	corpus, err := b.corpus(name)
	if err != nil {
		return err
	}
	server, stop, err := startSSHD()
	if err != nil {
		return err
	}
	defer stop()
	env := []string{
		"CORPUS=" + corpus, "FAR=" + b.work, "HFPIPE_STORE=ssh://box" + b.work + "/store", "HFPIPE_CACHE=" + b.work + "/cache",
		"HFPIPE_SSH_CONFIG=" + server.Config, "GIT_SSH_COMMAND=ssh -F " + server.Config, "GIT_CONFIG_GLOBAL=" + b.work + "/gitconfig",
		"GIT_DIR=" + b.work + "/near.git", "GIT_WORK_TREE=" + b.work + "/tree",
	}
	travelled := func(command string) (float64, error) {
		before := server.Received() + server.Sent()
		_, err := b.shell(command, env...)
		return float64(server.Received() + server.Sent() - before), err
	}
	if _, err := travelled(`rm -rf ./*; cp -R "$CORPUS" tree; git init -q; (unset GIT_DIR GIT_WORK_TREE; git init -q --bare far.git)
		printf '[user]\nname=bench\nemail=bench@localhost\n[gc]\nauto=0\n' >gitconfig`); err != nil {
		return err
	}
	fixed := make([]float64, len(sshSenders))
	for i, sender := range sshSenders {
		if _, err := travelled(sender.send); err != nil {
			return err
		}
		if fixed[i], err = travelled(sender.idle); err != nil {
			return err
		}
	}
	b.row("bytes over SSH, %s\thfpipe\trsync\tgit\tratio\t", name)
	b.row("fixed cost of a connection\t%.0f\t%.0f\t%.0f\t\t", fixed[0], fixed[1], fixed[2])
	for _, c := range []struct {
		name, edit string
		peer       int
		goal       float64
	}{
		{"one file", `echo 'One more line.' >>tree/tasks/task-01783/instruction.md`, 1, 0.01},
		{"1% of the tasks", `for file in tree/tasks/task-*37/instruction.md; do echo "One more line, $RANDOM." >>"$file"; done`, 2, 0.25},
	} {
		if _, err := travelled(c.edit); err != nil {
			return err
		}
		sent := make([]float64, len(sshSenders))
		for i, sender := range sshSenders {
			if sent[i], err = travelled(sender.send); err != nil {
				return err
			}
			sent[i] -= fixed[i]
		}
		ratio := sent[0] / sent[c.peer]
		b.row("%s, beyond that\t%.0f\t%.0f\t%.0f\t%.4f × %s\t%s", c.name, sent[0], sent[1], sent[2], ratio, sshSenders[c.peer].name, verdict(ratio, c.goal))
	}
	return nil
}
