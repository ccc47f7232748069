//go:build llama

package models

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

// The port is free, since the test has a network namespace of its own.
const llamaURL = "http://127.0.0.1:8080"

// grammar holds a model this small to terminus-2's format. The command is the model's own.
const grammar = `root ::= "{\"analysis\":\"a\",\"plan\":\"p\",\"commands\":[{\"keystrokes\":\"echo " [a-z ]{1,12} "\\n\",\"duration\":0.5}],\"task_complete\":true}"`

// `make test-llama` prepares the server and the model, and runs this.
func TestTokensEqualThoseOfARealServer(t *testing.T) {
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, _ harbortest.Real) {
		u, dir := newUser(t), os.Getenv("HFPIPE_TEST_LLAMA")
		// Without its prompt cache, the server's counter covers every input token.
		server := exec.CommandContext(t.Context(), filepath.Join(dir, "bin", "llama-server"), "--model", filepath.Join(dir, "model.gguf"),
			"--ctx-size", "4096", "--temp", "0", "--metrics", "--no-cache-prompt", "--grammar", grammar, "--api-key", modelKey, "--log-disable")
		server.Stderr = os.Stderr
		clitest.Must(t, server.Start())
		t.Cleanup(func() { _ = server.Wait() })
		for deadline := time.Now().Add(2 * time.Minute); metrics() == ""; time.Sleep(time.Second) {
			if time.Now().After(deadline) {
				t.Fatal("llama-server does not answer")
			}
		}

		u.submit(modelKey, 0, llamaURL+"/v1")
		counter := func(name string) int64 {
			found := regexp.MustCompile(`(?m)^llamacpp:` + name + ` (\d+)$`).FindStringSubmatch(metrics())
			if found == nil {
				t.Fatalf("the server has no counter %s", name)
			}
			count, _ := strconv.ParseInt(found[1], 10, 64)
			t.Log(name, count)
			return count
		}
		u.assertTokens(counter("prompt_tokens_total"), counter("tokens_predicted_total"))
	})
}

// metrics returns "" until the server is ready.
func metrics() string {
	request, _ := http.NewRequest(http.MethodGet, llamaURL+"/metrics", nil)
	request.Header.Set("Authorization", "Bearer "+modelKey)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return ""
	}
	text, _ := io.ReadAll(response.Body)
	return string(text)
}
