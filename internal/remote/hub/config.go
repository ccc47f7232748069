package hub

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	defaultEndpoint = "https://huggingface.co"
	maxTokenBytes   = 16 << 10
	loginHint       = "set HF_TOKEN to a token with write access, or log in again with `hf auth login`"
)

// Config says where the Hub is and who asks.
type Config struct {
	Endpoint string // without a trailing slash
	Token    string
	Retry    retry.Policy
}

// FromEnv finds the endpoint and the token as the Hub's own clients do. The token stays in memory.
func FromEnv(getenv func(string) string) (Config, error) {
	policy, err := retry.FromEnv(getenv)
	if err != nil {
		return Config{}, err
	}
	endpoint := strings.TrimRight(cmp.Or(strings.TrimSpace(getenv("HF_ENDPOINT")), defaultEndpoint), "/")
	if _, ok := parseBase(endpoint); !ok {
		// The value is not echoed: it may hold a password.
		return Config{}, fault.Usage("HF_ENDPOINT is not an http or https URL without user, query and fragment").
			WithHint("unset it, or give one such as %s", defaultEndpoint)
	}
	token, err := findToken(getenv)
	return Config{Endpoint: endpoint, Token: token, Retry: policy}, err
}

func parseBase(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && u.User == nil && !strings.ContainsAny(text, "?#")
}

func findToken(getenv func(string) string) (string, error) {
	for _, name := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"} {
		if token, err := cleanToken(getenv(name), name); token != "" || err != nil {
			return token, err
		}
	}
	path := tokenPath(getenv)
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, maxTokenBytes+1))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return "", fault.Env("hub_token", "cannot read the Hub token: %w", err).WithHint(loginHint)
	}
	token, err := cleanToken(string(text), path)
	if token == "" && err == nil {
		err = fault.Env("hub_token", "no Hub token in HF_TOKEN or %s", fault.Quote(path)).WithHint(loginHint)
	}
	return token, err
}

func cleanToken(text, source string) (string, error) {
	token := strings.TrimSpace(strings.NewReplacer("\r", "", "\n", "", "\ufeff", "").Replace(text))
	if len(text) > maxTokenBytes || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fault.Env("hub_token", "this is no Hub token: a token is one word of ASCII, of at most %d bytes", maxTokenBytes).
			At(source).WithHint(loginHint)
	}
	return token, nil
}

var variable = regexp.MustCompile(`\$(\w+|\{[^}]*\})`)

// tokenPath uses ~/.cache on macOS too. As in Python, a variable that is not set stays as it is written.
func tokenPath(getenv func(string) string) string {
	home := cmp.Or(getenv("HF_HOME"), filepath.Join(cmp.Or(getenv("XDG_CACHE_HOME"), "~/.cache"), "huggingface"))
	path := cmp.Or(getenv("HF_TOKEN_PATH"), filepath.Join(home, "token"))
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(cmp.Or(getenv("HOME"), "~"), rest)
	}
	return variable.ReplaceAllStringFunc(path, func(written string) string {
		return cmp.Or(getenv(strings.Trim(written, "${}")), written)
	})
}
