package gittest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
)

// Canary is part of every credential that [Plant] makes up.
const Canary = "git-canary-7f3a9c"

// Plant fills home with each way that git has to find a credential for the server at url, and returns the variables
// that complete the set, HOME among them. The test fails at its end if a planted program ran or the SSH agent was asked.
func Plant(t testing.TB, home, url string) []string {
	t.Helper()
	dir := t.TempDir()
	trap, sprung := filepath.Join(dir, "trap"), filepath.Join(dir, "sprung")
	config := fmt.Sprintf(`[credential]
helper = "!%[1]s"
[core]
askPass = %[1]s
sshCommand = %[1]s
hooksPath = %[2]s/template/hooks
[init]
templateDir = %[2]s/template
[http]
extraHeader = Authorization: Bearer %[3]s-config
[url "ssh://git@127.0.0.1/"]
insteadOf = %[4]s/
insteadOf = https://github.com/
`, trap, dir, Canary, url)
	script := fmt.Sprintf("#!/bin/sh\necho \"$0 $*\" >>'%s'\necho %s-program\n", sprung, Canary)
	for name, content := range map[string]string{
		trap:                                                       script,
		filepath.Join(dir, "bin", "gh"):                            script,
		filepath.Join(dir, "gitconfig"):                            config,
		filepath.Join(home, ".gitconfig"):                          config,
		filepath.Join(home, ".config/git/config"):                  config,
		filepath.Join(home, ".netrc"):                              "default login operator password " + Canary + "-netrc\n",
		filepath.Join(home, ".git-credentials"):                    "https://operator:" + Canary + "-store@github.com\n",
		filepath.Join(dir, "template/hooks/reference-transaction"): script,
		filepath.Join(dir, "template/hooks/post-checkout"):         script,
		filepath.Join(dir, "template/hooks/post-index-change"):     script,
	} {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() {
		if ran, err := os.ReadFile(sprung); err == nil {
			t.Errorf("a planted program ran:\n%s", ran)
		}
	})
	return []string{
		"HOME=" + home, "XDG_CONFIG_HOME=" + filepath.Join(home, ".config"), "NETRC=" + filepath.Join(home, ".netrc"),
		"GITHUB_TOKEN=" + Canary + "-github", "GH_TOKEN=" + Canary + "-gh",
		"GIT_ASKPASS=" + trap, "SSH_ASKPASS=" + trap, "GIT_SSH=" + trap, "GIT_SSH_COMMAND=" + trap, "GIT_PROXY_COMMAND=" + trap,
		"GIT_TEMPLATE_DIR=" + filepath.Join(dir, "template"), "GIT_CONFIG_SYSTEM=" + filepath.Join(dir, "gitconfig"),
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http.extraHeader", "GIT_CONFIG_VALUE_0=X-Token: " + Canary + "-count",
		"GIT_CONFIG_PARAMETERS='http.extraHeader=X-Token: " + Canary + "-parameters'",
		"SSH_AUTH_SOCK=" + plantAgent(t),
		"HFPIPE_TEST_PLANTED_BIN=" + filepath.Join(dir, "bin"), // holds a gh, for a test that puts it on PATH
	}
}

func plantAgent(t testing.TB) string {
	dir, err := os.MkdirTemp("", "agent") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	socket := filepath.Join(dir, "s")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	asked := make(chan bool, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			conn.Close()
			listener.Close()
		}
		asked <- err == nil
	}()
	t.Cleanup(func() {
		listener.Close()
		os.RemoveAll(dir)
		if <-asked {
			t.Error("the planted SSH agent was asked")
		}
	})
	return socket
}
