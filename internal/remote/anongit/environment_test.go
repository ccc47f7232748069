package anongit

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
)

func TestMirrors(t *testing.T) {
	for mirror, valid := range map[string]bool{
		"": true, "https://git.example/github/": true, "HTTP://127.0.0.1:8080": true,
		"https://secret@git.example": false, "https://u:secret@git.example": false, "https://git.example?t=secret": false,
		"https://git.example#secret": false, "ssh://git.example": false, "git.example": false, "ext::secret": false,
		"https://": false, "https://git.example/\nsecret": false, "--upload-pack=secret": false,
	} {
		if err := CheckMirror(mirror); (err == nil) != valid || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", mirror, err)
		}
	}
	if got := CloneURL("", "acme/bench"); got != "https://github.com/acme/bench.git" {
		t.Error(got)
	}
}

func TestAMisspeltProxyShowsNoPartOfItsPassword(t *testing.T) {
	server := gittest.NewServer(t)
	session, err := Open(server.URL)
	clitest.Must(t, err)
	defer session.Close()
	t.Setenv("no_proxy", "")
	t.Setenv("NO_PROXY", "")
	for _, password := range []string{"secret#", "secret/more", "secret?"} {
		t.Setenv("http_proxy", "http://user:"+password+"@127.0.0.1:1")
		err := session.Run(t.Context(), Call{GitDir: session.Scratch(), Args: []string{"ls-remote", server.URL + "/acme/bench.git"}})
		if err == nil || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), "$http_proxy") {
			t.Errorf("%s: got %v", password, err)
		}
	}
}

func TestAnotherProgramsGitIsSentToTheMirror(t *testing.T) {
	server := gittest.NewServer(t)
	for _, variable := range gittest.Plant(t, t.TempDir(), server.URL) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	t.Setenv("https_proxy", "http://proxy.invalid")
	s, err := Open(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if environ := strings.Join(s.Environ(), "\n"); strings.Contains(environ, gittest.Canary) || !strings.Contains(environ, "https_proxy=http://proxy.invalid") {
		t.Errorf("got\n%s", environ)
	}
	cmd := exec.Command("git", "ls-remote", "--get-url", "https://github.com/acme/bench.git") // expands the URL and contacts nobody
	cmd.Env, cmd.Dir = s.Environ(), s.Home()
	if out, err := cmd.Output(); string(out) != server.URL+"/acme/bench.git\n" {
		t.Errorf("got %q, %v", out, err)
	}
}
