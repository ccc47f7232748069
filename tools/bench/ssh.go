package main

import (
	"errors"
	"math/rand/v2"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

func init() { topics["ssh"] = benchSSH }

// sshOverheadBytes is room for a handshake and the input package of one task.
const sshOverheadBytes = 32 << 10

const sshManifest = `api_version: harbor-hf/v1alpha1
kind: Experiment
metadata: {name: ssh}
benchmark:
  dataset: bench
  source: {type: directory, path: tasks}
matrix:
  agents: [{id: oracle, name: oracle}]
`

// benchSSH counts what load-only submits of a task with 64 MiB of random data send to a real sshd on loopback.
func benchSSH(b *bench) error {
	server, stop, err := startSSHD()
	if err != nil {
		return err
	}
	defer stop()
	data := make([]byte, 64<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for name, text := range harbortest.MinimalTask() {
		if err := writeFile(filepath.Join(b.work, "tasks", "one", name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	if err := errors.Join(
		writeFile(filepath.Join(b.work, "tasks", "one", "data"), data, 0o644),
		writeFile(filepath.Join(b.work, "run.yaml"), []byte(sshManifest), 0o644),
	); err != nil {
		return err
	}
	env := []string{"CONFIG=" + server.Config, "HFPIPE_STORE=" + filepath.Join(b.work, "store"), "XDG_DATA_HOME=" + b.work}
	const submit = `hf-run submit run.yaml --target ssh://box --ssh-config "$CONFIG" --load-only --get run_id >id`
	b.row("submit\twall\tbytes sent\tconnections\tone connection\tno payload")
	for i, c := range []struct{ name, command string }{
		{"first: toolkit and bundle", submit},
		{"again: adopted", submit},
		{"a new run of the same bundle", submit + " --rerun second"},
	} {
		sent, connections := server.Received(), server.Connections()
		took, err := b.shell(c.command, env...)
		if err != nil {
			return err
		}
		sent, connections = server.Received()-sent, server.Connections()-connections
		if _, err := b.shell(`hf-run wait "$(<id)"`, env...); err != nil {
			return err
		}
		payload := ""
		if i > 0 {
			payload = verdict(float64(sent), sshOverheadBytes)
		}
		b.row("%s\t%.2f s\t%d\t%d\t%s\t%s", c.name, took.wall.Seconds(), sent, connections, verdict(float64(connections), 1), payload)
	}
	return nil
}
