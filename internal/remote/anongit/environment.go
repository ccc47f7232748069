// Package anongit runs git so that it has no credential to send.
//
// The environment is built from nothing: PATH, the proxy and CA variables, and an empty home. There is no system or
// global configuration, and no helper, prompt, askpass program, SSH, hook or enclosing repository.
package anongit

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/internal/sys/stagedir"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const github = "https://github.com"

// inherited says how to reach the network, and nothing about who is asking.
var inherited = []string{
	"PATH",
	"http_proxy", "https_proxy", "all_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
}

var settings = [][2]string{
	{"credential.helper", ""},
	{"core.hooksPath", os.DevNull},
	{"http.emptyAuth", "false"}, // or a Kerberos ticket would answer a 401
}

// CheckMirror reports why mirror cannot stand in for https://github.com. An empty one is GitHub itself.
func CheckMirror(mirror string) error {
	if mirror == "" {
		return nil
	}
	// The value is never echoed: it may hold a token.
	u, err := url.Parse(mirror)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(mirror, " "):
		return fault.Usage("--mirror takes an http or https URL")
	case u.User != nil || strings.ContainsAny(mirror, "?#"):
		return fault.Usage("--mirror takes no user, password, query or fragment").
			WithHint("Git sources are read anonymously; check a private one out and use type: directory")
	}
	return nil
}

// CloneURL returns where a repository, given as owner/name, is fetched from.
func CloneURL(mirror, repository string) string {
	return base(mirror) + "/" + repository + ".git"
}

func base(mirror string) string {
	if mirror == "" {
		return github
	}
	scheme, rest, _ := strings.Cut(strings.TrimRight(mirror, "/"), ":")
	return strings.ToLower(scheme) + ":" + rest
}

// Variables returns what keeps git anonymous in another program's environment, and sends its requests for GitHub to
// the mirror, if there is one. That environment must be an allowlist, and its HOME must hold no .netrc.
func Variables(mirror string) []string {
	protocols, config := "https", settings
	if mirror != "" {
		config = append([][2]string{{"url." + base(mirror) + "/.insteadOf", github + "/"}}, settings...)
		if strings.HasPrefix(base(mirror), "http:") {
			protocols += ":http"
		}
	}
	variables := []string{
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_SYSTEM=" + os.DevNull, "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_ATTR_NOSYSTEM=1",
		"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=false", "SSH_ASKPASS=false",
		"GIT_ALLOW_PROTOCOL=" + protocols, "GIT_LFS_SKIP_SMUDGE=1",
		fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(config)),
	}
	for i, setting := range config {
		variables = append(variables, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, setting[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, setting[1]))
	}
	return variables
}

// Session is an empty home, and the environment that points git at it.
type Session struct {
	dir    *stagedir.Scratch
	mirror string
}

// Open makes a session, which the caller closes.
func Open(mirror string) (*Session, error) {
	if err := CheckMirror(mirror); err != nil {
		return nil, err
	}
	parent, err := fsys.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	dir, err := stagedir.NewScratch(parent, ".hfpipe-git-")
	if err != nil {
		return nil, scratchFault(parent, err)
	}
	s := &Session{dir: dir, mirror: mirror}
	if err := os.Mkdir(s.Home(), 0o700); err != nil {
		s.Close()
		return nil, scratchFault(parent, err)
	}
	return s, nil
}

// Close removes the home and all under [Session.Scratch].
func (s *Session) Close() error { return s.dir.Close() }

// Home returns the empty home.
func (s *Session) Home() string { return filepath.Join(s.dir.Path(), "home") }

// Scratch returns a path that is free for a temporary repository.
func (s *Session) Scratch() string { return filepath.Join(s.dir.Path(), "scratch") }

// Environ returns the whole environment for git.
func (s *Session) Environ() []string {
	environ := []string{"HOME=" + s.Home(), "XDG_CONFIG_HOME=" + s.Home()}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			environ = append(environ, name+"="+value)
		}
	}
	return append(environ, Variables(s.mirror)...)
}
