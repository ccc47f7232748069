package launchtest

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
)

// The secrets of a Job. They belong in the environments of its controller and of Harbor, and nowhere else.
const (
	JobToken = "job-secret-token-41d7c0"
	JudgeKey = "job-secret-judge-9be215"
)

const (
	// Canary is part of each credential of the operator's: for Git, SSH and the Hub, and an ambient API key.
	Canary = gittest.Canary
	// PathCanary is part of the operator's working directory.
	PathCanary = "path-canary-5e21"
)

// transcript keeps all that the operator's commands have printed.
type transcript struct {
	sync.Mutex
	text []byte
}

func (t *transcript) add(text string) {
	t.Lock()
	defer t.Unlock()
	t.text = append(t.text, text...)
}

func (o *Operator) plant() []string {
	for name, content := range map[string]string{
		".ssh/id_ed25519":          "-----BEGIN OPENSSH PRIVATE" + " KEY-----\n" + Canary + "-ssh-key\n",
		".cache/huggingface/token": Canary + "-hub-login\n",
	} {
		path := filepath.Join(o.Home, name)
		clitest.Must(o.t, os.MkdirAll(filepath.Dir(path), 0o700))
		clitest.Must(o.t, os.WriteFile(path, []byte(content), 0o600))
	}
	return append(gittest.Plant(o.t, o.Home, o.Git.URL), "HF_TOKEN="+Canary+"-hub", "OPENAI_API_KEY="+Canary+"-openai", "AMBIENT="+Canary+"-ambient")
}

// AssertAbsent fails for each of the values that one of the named texts holds.
func (o *Operator) AssertAbsent(texts map[string][]byte, values ...string) {
	o.t.Helper()
	for name, text := range texts {
		for _, value := range values {
			if at := bytes.Index(text, []byte(value)); at >= 0 {
				o.t.Errorf("%s holds %s: …%q…", name, value, text[max(at-60, 0):min(at+60, len(text))])
			}
		}
	}
}

// AssertClean looks at a run that has ended: its logs and results, a directory store, all that the operator's commands
// have printed, what Harbor was given, and what the Git server was sent. None may hold a canary or a value of also,
// only Harbor's environment a secret of the Job, and nothing that left the machine the operator's path.
func (o *Operator) AssertClean(runID string, also ...string) {
	o.t.Helper()
	never := append([]string{Canary}, also...)
	texts := Files(o.t, o.Fetch(runID))
	if len(texts) == 0 {
		o.t.Error("the run has no results to look at")
	}
	texts["the log"] = []byte(o.Must("hf-run", "logs", runID, "--tail", "0"))
	if filepath.IsAbs(o.Store) {
		for name, data := range Files(o.t, o.Store) {
			texts["the store's "+name] = data
		}
	}
	for _, call := range o.Harbor.Calls(o.t) {
		o.AssertAbsent(map[string][]byte{"Harbor's environment": []byte(strings.Join(call.Env, "\n"))}, append(never, PathCanary, "HOME="+o.Home+"\n")...)
		call.Env = nil
		given, err := json.Marshal(call)
		clitest.Must(o.t, err)
		texts["Harbor's arguments and configs"] = append(texts["Harbor's arguments and configs"], given...)
	}
	o.AssertAbsent(texts, append(never, PathCanary, JobToken, JudgeKey)...)
	o.AssertAbsent(map[string][]byte{"the operator's terminal": o.printed.text}, append(never, JobToken, JudgeKey)...)
	if leaks := o.Git.Leaks(); len(leaks) > 0 {
		o.t.Errorf("the Git server got a credential: %v", leaks)
	}
}
