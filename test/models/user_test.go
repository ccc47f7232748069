package models

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
)

// writeTask writes a task that the scripted model solves.
func writeTask(t *testing.T, dir, instruction string) {
	harbortest.Files{
		"task.toml": "", "instruction.md": instruction, "environment/Dockerfile": "FROM debian:bookworm-slim\nWORKDIR /app\n",
		"tests/test.sh": "#!/bin/bash\n{ grep -c done /app/answer || echo 0; } | tail -n 1 >/logs/verifier/reward.txt\n",
	}.Write(t, dir)
}

// user runs terminus-2 on one task with the real programs. The home is also the working directory, and holds the store.
type user struct {
	*testing.T
	home, bin string
}

func newUser(t *testing.T) user {
	clitest.Need(t, "tmux")
	u := user{t, t.TempDir(), clitest.Bin(t, launchtest.Programs...)}
	writeTask(t, filepath.Join(u.home, "tasks", "answer"), "Write done into /app/answer.")
	return u
}

// run calls hf-run with key in $MODEL_KEY, and returns what the command printed on stdout.
func (u user) run(key string, wantExit int, args ...string) string {
	u.Helper()
	cmd := exec.Command(filepath.Join(u.bin, "hf-run"), args...)
	cmd.Dir = u.home
	cmd.Env = append([]string{"HOME=" + u.home, "PATH=" + u.bin + ":" + os.Getenv("PATH"), "MODEL_KEY=" + key}, harbortest.QuietEnv...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != wantExit {
		u.Fatalf("hf-run %q: %v, want exit %d\n%s%s", args, err, wantExit, out, stderr.Bytes())
	}
	return string(out)
}

// submit waits for the run, and returns its status.
func (u user) submit(key string, wantExit int, baseURL string, more ...string) string {
	u.Helper()
	flags := strings.Fields("submit -p tasks -e host -a terminus-2 --ak record_terminal_session=false -m openai/scripted " +
		"--api-key-name MODEL_KEY --secret MODEL_KEY --wait --base-url " + baseURL)
	return u.run(key, wantExit, append(flags, more...)...)
}

// assertTokens fetches the run, and checks its summary and that no file holds the key.
func (u user) assertTokens(input, output int64) {
	u.Helper()
	u.run("", 0, "fetch", "latest", "results")
	var summary struct{ Figures evidence.Figures }
	data, err := os.ReadFile(filepath.Join(u.home, "results", "summary.json"))
	clitest.Must(u, err)
	clitest.Must(u, json.Unmarshal(data, &summary))
	if got := summary.Figures.Usage; got[evidence.InputTokens].Total != float64(input) || got[evidence.OutputTokens].Total != float64(output) || output == 0 {
		u.Errorf("the summary has %+v, and the server counted %d and %d", got, input, output)
	}
	clitest.Must(u, filepath.WalkDir(u.home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(modelKey)) {
			u.Errorf("%s holds the key", path)
		}
		return err
	}))
}
