package hub

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestTokenIsFoundAsTheOfficialClientsFindIt(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	for path, text := range map[string]string{
		".cache/huggingface/token": "default\n", "xdg/huggingface/token": "xdg\r\n", "hf/token": "\ufeff home ", "own": "own", "$UNSET/token": "literal",
		"blank": "\n", "longest": strings.Repeat("x", maxTokenBytes), "long": strings.Repeat("x", maxTokenBytes+1),
	} {
		path = filepath.Join(home, path)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	type env = map[string]string
	for _, c := range []struct {
		env  env
		want string // "": a fault
	}{
		{env{}, "default"},
		{env{"XDG_CACHE_HOME": home + "/xdg"}, "xdg"},
		{env{"XDG_CACHE_HOME": home + "/xdg", "HF_HOME": "~/hf"}, "home"},
		{env{"HF_HOME": "~/hf", "HF_TOKEN_PATH": "${HOME}/own"}, "own"},
		{env{"HF_HOME": "$HOME/$UNSET"}, "literal"},
		{env{"HF_TOKEN": " \r\n", "HUGGING_FACE_HUB_TOKEN": "old"}, "old"},
		{env{"HF_TOKEN": "new\n", "HUGGING_FACE_HUB_TOKEN": "old"}, "new"},
		{env{"HF_TOKEN_PATH": "~/longest"}, strings.Repeat("x", maxTokenBytes)},
		{env{"HF_TOKEN_PATH": "~/long"}, ""},
		{env{"HF_TOKEN_PATH": "~/blank"}, ""},
		{env{"HF_TOKEN_PATH": "~/hf"}, ""},
		{env{"HF_HOME": "~/absent"}, ""},
		{env{"HF_TOKEN": "Bearer hush"}, ""},
	} {
		c.env["HOME"] = home
		config, err := FromEnv(func(name string) string { return c.env[name] })
		if config.Token != c.want || c.want == "" && (fault.CodeOf(err) != "hub_token" || strings.Contains(err.Error(), "hush")) {
			t.Errorf("%v: %.20q, %v", c.env, config.Token, err)
		}
	}
}

func TestEndpoint(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{
		"": defaultEndpoint, "http://hub.test:8080//": "http://hub.test:8080", "https://hub.test/hf/": "https://hub.test/hf",
		"hub.test": "", "ftp://hub.test": "", "https://me:hush@hub.test": "", "https://hub.test?hush": "", "https://": "",
	} {
		config, err := FromEnv(func(name string) string { return map[string]string{"HF_ENDPOINT": given, "HF_TOKEN": "x"}[name] })
		if config.Endpoint != want || want == "" && (fault.KindOf(err) != fault.Misuse || strings.Contains(err.Error(), "hush")) {
			t.Errorf("%q: %q, %v", given, config.Endpoint, err)
		}
	}
}

func TestBucketIDs(t *testing.T) {
	t.Parallel()
	for id, valid := range map[string]bool{
		"acme/jobs-artifacts": true, "A_1/b.c": true, "a/" + strings.Repeat("b", 96): true, "a/" + strings.Repeat("b", 97): false,
		"": false, "acme": false, "acme/": false, "a/b/c": false, "../b": false, "a/b..c": false, "a/b?x": false, "me:pw@a/b": false, "a/b\n": false,
	} {
		if err := CheckBucketID(id); (err == nil) != valid {
			t.Errorf("%q: %v", id, err)
		}
	}
}
